"""Any file of rows and columns to a DataFrame. `cells` gives the columns their meaning."""

import csv
import io
import os
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.base.files import FORMULA, StrPath
from decursus.cohort.cells import TEXT, as_text
from decursus.cohort.columns import fold

Source: TypeAlias = StrPath | pd.DataFrame

MAX_ROWS = 10_000_000
MAX_BYTES = 2**30
HEADER_WITHIN = 50
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_STATISTICS = {
    ".sav": "sav",
    ".zsav": "sav",
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}


def read_table(
    source: Source, *, expect: Sequence[str] = (), sheet: str | None = None
) -> pd.DataFrame:
    """Read a table without interpreting it: cells of text files and workbooks stay text.

    `expect` names columns that help to find the header and the sheet. The index holds the row
    numbers that a spreadsheet would show, or a DataFrame's own labels, for use in messages.
    """
    if isinstance(source, pd.DataFrame):
        frame = _with_index_as_columns(source)
    elif isinstance(source, str | os.PathLike):
        frame = _read_file(Path(source).expanduser(), expect, sheet)
    else:
        raise InputError(f"A table is a path or a pandas DataFrame, not {type(source).__name__}.")
    if len(frame) > MAX_ROWS:
        raise InputError(f"The table has {len(frame):,} rows, and the limit is {MAX_ROWS:,}.")
    if frame.empty:
        raise InputError("The table has no rows. It needs a header and then one row a visit.")
    return frame.set_axis([str(name).strip() for name in frame.columns], axis=1)


def _with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if names:
        frame = frame.reset_index(names)
    return frame.reset_index(drop=True) if frame.index.nlevels > 1 else frame


def _read_file(path: Path, expect: Sequence[str], sheet: str | None) -> pd.DataFrame:
    if not path.exists():
        raise InputError(f"There is no file {str(path)!r}. Check its name and folder.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of 1 GiB. Save only the columns you need.")
    suffix = path.suffix.lower()
    try:
        if suffix in _WORKBOOKS:
            return _read_workbook(path, expect, sheet)
        if suffix in _STATISTICS:
            import pyreadstat

            frame = getattr(pyreadstat, f"read_{_STATISTICS[suffix]}")(str(path))[0]
        elif suffix in {".parquet", ".pq"}:
            frame = _with_index_as_columns(pd.read_parquet(path))
        else:
            return _read_text(path, expect)
    except (InputError, PermissionError, MemoryError):
        raise
    except Exception as error:  # each format's library has errors of its own
        raise InputError(
            f"{path} cannot be read as a table ({error}). Save it again as CSV or Excel."
        ) from error
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _read_text(path: Path, expect: Sequence[str]) -> pd.DataFrame:
    from charset_normalizer import from_bytes
    from clevercsv import Detector

    decoded = from_bytes(
        path.read_bytes(), cp_isolation=["utf_8", "utf_16", "utf_16_le", "cp1252"], threshold=1.0
    ).best()
    if decoded is None:
        raise InputError(f"{path} is not a text table. Save it as CSV in UTF-8, or as Excel.")
    text = str(decoded)
    lines = list(islice(io.StringIO(text[:2_000_000], newline=None), 2 * HEADER_WITHIN))
    if not "".join(lines).strip():
        raise InputError(f"{path} is empty. It needs a header and then one row a visit.")
    dialect = Detector().detect("".join(lines), delimiters=[",", ";", "\t", "|"])
    delimiter = getattr(dialect, "delimiter", "") or ","
    rows = list(csv.reader(lines, delimiter=delimiter))
    header = _find_header(rows, expect)
    return _below_header(_split(text, delimiter, len(rows[header]), header), header)


def _split(text: str, delimiter: str, width: int, header: int) -> pd.DataFrame:
    """Every record as `width` cells of text, numbered from 1."""
    import pyarrow as pa
    from pyarrow import csv as arrow

    ragged: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number] = row.text
        return "skip"

    names = [str(position) for position in range(width)]
    table = arrow.read_csv(
        pa.py_buffer(text.encode()),
        arrow.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
        arrow.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    grid = table.to_pandas(types_mapper=lambda _: TEXT)
    numbers = np.arange(1, len(grid) + len(ragged) + 1)
    grid.index = numbers[~np.isin(numbers, list(ragged))]
    mended = {n: _mend(n, row, delimiter, width) for n, row in ragged.items() if n > header}
    if not mended:
        return grid
    rest = pd.DataFrame(mended.values(), index=list(mended), columns=names, dtype=TEXT)
    return pd.concat([grid, rest]).sort_index()


def _mend(number: int, row: str, delimiter: str, width: int) -> list[str]:
    """Pad a row whose last cells were left off, or trim one that ends in empty cells."""
    cells = next(csv.reader([row], delimiter=delimiter), [])
    if any(cell.strip() for cell in cells[width:]):
        raise InputError(
            f"Row {number} has {len(cells)} cells, and the header has {width}. "
            f"Put quotes around cells that contain {delimiter!r}."
        )
    if row.count('"') % 2 and "\n" in row:
        raise InputError(f'Row {number} opens a quotation (") that never ends. Close or remove it.')
    return (cells + [""] * width)[:width]


def _read_workbook(path: Path, expect: Sequence[str], sheet: str | None) -> pd.DataFrame:
    with pd.ExcelFile(path, engine="calamine") as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"{path} has no sheet {sheet!r}. It has {book.sheet_names}.")
        grids = {
            name: pd.read_excel(book, name, header=None, dtype=object, na_filter=False)
            for name in (book.sheet_names if sheet is None else [sheet])
        }
    tops = {
        name: grid.head(HEADER_WITHIN).map(str).to_numpy().tolist()
        for name, grid in grids.items()
        if not grid.empty
    }
    if not tops:
        raise InputError(f"{path} is empty. It needs a header and then one row a visit.")
    scores = {name: max(_matches(row, expect) for row in top) for name, top in tops.items()}
    best = [name for name in tops if scores[name] == max(scores.values())]
    if len(best) > 1:
        raise InputError(
            f"{path} has several sheets that could be meant: {', '.join(best)}. "
            f"Choose one, as in sheet={best[0]!r} (--sheet)."
        )
    grid = grids[best[0]].apply(as_text)
    return _below_header(grid.set_axis(grid.index + 1), _find_header(tops[best[0]], expect))


def _matches(row: Iterable[str], expect: Sequence[str]) -> int:
    return len({fold(cell) for cell in row} & {fold(name) for name in expect})


def _find_header(rows: list[list[str]], expect: Sequence[str]) -> int:
    """The first row with most expected names or, failing that, the first well-filled one."""
    rows = rows[:HEADER_WITHIN]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    scores = [
        (_matches(row, expect), n > max(filled) / 2) for row, n in zip(rows, filled, strict=True)
    ]
    return scores.index(max(scores))


def _below_header(grid: pd.DataFrame, header: int) -> pd.DataFrame:
    """Name the columns, and drop what is not data: titles, blank rows, the header repeated."""
    grid = grid.loc[header + 1 :].apply(_clean)
    names, body = grid.iloc[0], grid.iloc[1:]
    junk = body.eq("").all(axis=1) | body.eq(names).all(axis=1)
    named = (names != "").to_numpy(bool)
    return body.loc[~junk.to_numpy(bool), named].set_axis(names[named].tolist(), axis=1)


def _clean(column: pd.Series) -> pd.Series:
    """Strip padding, quotes that followed a space, and the apostrophe of `write_table`."""
    column = column.str.strip()
    if column.str.startswith("'").any():
        column = column.str.replace(f"^'({FORMULA})", r"\1", regex=True).str.strip()
    if (column.str.endswith('"')).any():
        column = column.str.replace(r'^=?"([^"]*)"$', r"\1", regex=True)
    return column
