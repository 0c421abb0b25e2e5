"""A file, packed or not, to its text."""

import codecs
import zipfile
from pathlib import Path, PurePosixPath
from typing import IO

import pyarrow as pa
from charset_normalizer import from_bytes

from decursus.base.errors import InputError, listed, unknown
from decursus.cohort import limits

_USUAL = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}  # of Excel's and of OpenDocument's archives
_WINDOWS = {"shift_jis": "cp932", "gb2312": "gbk", "euc_kr": "cp949"}  # what it saves by each name


def is_archive(path: Path) -> bool:
    """Whether this is a ZIP file other than a workbook."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return _WORKBOOK_PARTS.isdisjoint(archive.namelist())


def read_text(path: Path, member: str | None, encoding: str | None) -> str:
    """Unicode shows itself. `encoding` is that of any other text, in place of Windows-1252."""
    if is_archive(path):
        with zipfile.ZipFile(path) as archive, archive.open(_member(path, archive, member)) as file:
            content = _read(path, file)
    else:
        with pa.input_stream(path) as stream:  # which unpacks .gz, .bz2 and .zst
            content = _read(path, stream)
    choices = ["utf_8", "utf_16", _codec(encoding)] if encoding else _USUAL
    decoded = from_bytes(content, cp_isolation=choices, threshold=1.0).best()
    if decoded is None or "\0" in str(decoded)[:200]:
        raise InputError(
            f"{path} is not a text table{f' in {encoding}' if encoding else ''}. Save it as CSV in "
            "UTF-8 or as Excel, or give its encoding= (--encoding), such as shift_jis or gbk."
        )
    return str(decoded)


def _codec(encoding: str) -> str:
    try:
        name = codecs.lookup(encoding).name.replace("-", "_")
    except LookupError:
        raise unknown(
            "encoding", encoding, ["shift_jis", "gbk", "big5", "euc_kr", "cp1251"]
        ) from None
    return _WINDOWS.get(name, name)


def _read(path: Path, stream: IO[bytes]) -> bytearray:
    content = bytearray()
    while piece := stream.read(2**22):
        content += piece
        limits.check_bytes(path, len(content))
    return content


def _member(path: Path, archive: zipfile.ZipFile, chosen: str | None) -> str:
    """The archive's one table. Folders, hidden files and a text to read first are none."""
    files = [
        x for x in archive.namelist() if not x.endswith("/") and PurePosixPath(x).name[0] != "."
    ]
    if chosen:
        if chosen not in files:
            raise unknown("file in the archive", chosen, files)
        return chosen
    tables = [name for name in files if name.lower().endswith((".csv", ".tsv"))] or files
    if len(tables) != 1:
        raise InputError(
            f"{path} holds {len(tables)} files that could be meant: {listed(tables)}. Choose one "
            "with sheet= (--sheet), or unpack it."
        )
    return tables[0]
