"""Any file of rows and columns to a DataFrame. Its cells get their meaning later."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, TypeGuard

import pandas as pd
import pyarrow as pa

from decursus.base.errors import InputError
from decursus.base.files import StrPath, existing_file
from decursus.cohort import limits
from decursus.cohort.io.delimited import read_delimited
from decursus.cohort.io.headers import Wanted, join_rows
from decursus.cohort.io.statfiles import PACKAGES, read_statistics
from decursus.cohort.io.texts import is_archive, read_text
from decursus.cohort.io.workbooks import read_workbook


class ArrowStream(Protocol):
    """A table of pyarrow, Polars, DuckDB and the like."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


type Source = StrPath | pd.DataFrame | ArrowStream

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how a ZIP archive and an old Office file begin


def is_file(source: object) -> TypeGuard[StrPath]:
    return isinstance(source, str | os.PathLike)


def read_table(
    source: Source,
    *,
    expect: Sequence[str] = (),
    only: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a table without interpreting it: what was typed stays text.

    `expect` names columns that help to find the header and the sheet. With `only`, a file's other
    columns may be skipped. The index holds the row numbers that a spreadsheet would show, or a
    DataFrame's own labels, for use in messages.
    """
    wanted = Wanted(expect, only)
    if isinstance(source, pd.DataFrame):
        limits.check_size(len(source), 1)
        if source.columns.nlevels == 2:
            upper, lower = (
                [re.sub("^Unnamed: .*", "", str(name[k])) for name in source] for k in (0, 1)
            )
            source = source.set_axis(join_rows(upper, lower, wanted), axis=1)
        frame = _with_index_as_columns(source)
    elif is_file(source):
        frame = _read_file(existing_file(source), wanted, sheet, encoding)
    elif hasattr(source, "__arrow_c_stream__"):
        frame = _read_stream(source)
    else:
        raise InputError(
            f"A table is a path, a DataFrame or an Arrow table, not {type(source).__name__}."
        )
    if frame.empty:
        raise InputError("The table has no rows. It needs a header and then one row a visit.")
    return frame.set_axis(pd.Index([str(name).strip() for name in frame.columns], object), axis=1)


def _with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if names:
        frame = frame.reset_index(names)
    return frame.reset_index(drop=True) if frame.index.nlevels > 1 else frame


def _read_file(path: Path, wanted: Wanted, sheet: str | None, encoding: str | None) -> pd.DataFrame:
    limits.check_bytes(path, path.stat().st_size)
    with path.open("rb") as file:
        start = file.read(4)
    try:
        if path.suffix.lower() in PACKAGES:
            frame = read_statistics(path, encoding)
        elif start == b"PAR1":
            frame = _read_parquet(path, wanted)
        elif start in _WORKBOOKS and not is_archive(path):
            return read_workbook(path, wanted, sheet)
        else:
            return read_delimited(path, read_text(path, sheet, encoding), wanted)
    except InputError, MemoryError:
        raise
    except Exception as error:  # each format's library has errors of its own
        raise InputError(
            f"{path} cannot be read as a table ({error}). Save it again as CSV or Excel."
        ) from error
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _read_stream(source: object) -> pd.DataFrame:
    batches, rows = [], 0
    try:
        stream = pa.RecordBatchReader.from_stream(source)
        for batch in stream:
            limits.check_size(rows := rows + len(batch), 1)
            batches.append(batch)
        return _with_index_as_columns(pa.Table.from_batches(batches, stream.schema).to_pandas())
    except pa.ArrowException as error:
        raise InputError(f"This {type(source).__name__} is not a table ({error}).") from error


def _read_parquet(path: Path, wanted: Wanted) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        names = list(wanted.choose(file.schema_arrow.names).values())
        limits.check_size(file.metadata.num_rows, len(names))
        return _with_index_as_columns(file.read(names, use_pandas_metadata=True).to_pandas())
