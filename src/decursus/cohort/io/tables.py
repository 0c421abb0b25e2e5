"""Any file of rows and columns to a DataFrame. `cells` gives the columns their meaning."""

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
from decursus.cohort.io.headers import Wanted, join_rows
from decursus.cohort.io.texts import is_archive, read_text


class ArrowStream(Protocol):
    """A table of pyarrow, Polars, DuckDB and the like."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


type Source = StrPath | pd.DataFrame | ArrowStream

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how a ZIP archive and an old Office file begin
_STATISTICS = {
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}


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
    if isinstance(source, pd.DataFrame):
        limits.check_size(len(source), 1)
        frame = source
        if frame.columns.nlevels == 2:
            levels = [
                [re.sub("^Unnamed: .*", "", str(x)) for x in frame.columns.get_level_values(k)]
                for k in (0, 1)
            ]
            frame = frame.set_axis(join_rows(levels[0], levels[1], Wanted(expect, only)), axis=1)
        frame = _with_index_as_columns(frame)
    elif is_file(source):
        frame = _read_file(existing_file(source), Wanted(expect, only), sheet, encoding)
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
        start, suffix = file.read(4), path.suffix.lower()
    try:
        if suffix in _STATISTICS:
            from decursus.cohort.io.statfiles import read_statistics

            frame = read_statistics(path, _STATISTICS[suffix], encoding)
        elif start == b"PAR1":
            frame = _read_parquet(path, wanted)
        elif start in _WORKBOOKS and not is_archive(path):
            from decursus.cohort.io.workbooks import read_workbook

            return read_workbook(path, wanted, sheet)
        else:
            from decursus.cohort.io.delimited import read_delimited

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
