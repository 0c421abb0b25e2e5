"""CSV and TSV files as tables of text."""

import csv
import io
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from charset_normalizer import from_bytes
from pyarrow import csv as arrow

from decursus.base.errors import InputError
from decursus.cohort import limits
from decursus.cohort.cells import POINTS_MAY_GROUP
from decursus.cohort.headers import Wanted, as_table, find_header

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


def read_delimited(path: Path, wanted: Wanted) -> pd.DataFrame:
    """Rows are numbered as a spreadsheet shows them."""
    text = _decode(path)
    lines = list(islice(io.StringIO(text[:2_000_000], newline=None), limits.HEADER_WITHIN))
    if not text or text.isspace():
        raise InputError(f"{path} is empty. It needs a header and then one row a visit.")
    delimiter = _delimiter(path, "".join(lines))
    tops = list(csv.reader(lines, delimiter=delimiter))
    header, names = find_header(tops, wanted)
    width = len(tops[header])
    breaks = text.count("\n") or text.count("\r")
    limits.check_size(breaks - header - text.endswith(("\n", "\r")), width)
    grid, rows = _split(text, delimiter, width, header)
    if header + 1 + len(rows) <= breaks:
        _check_quotes(grid, rows, delimiter)
    table = as_table([grid[position] for position in names], list(names.values()), rows)
    table.attrs[POINTS_MAY_GROUP] = delimiter == ";"
    return table


def _decode(path: Path) -> str:
    content = bytearray()
    with pa.input_stream(path) as stream:  # which unpacks .gz, .bz2 and .zst
        while piece := stream.read(2**22):
            content += piece
            limits.check_bytes(path, len(content))
    decoded = from_bytes(content, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if decoded is None or "\0" in str(decoded)[:200]:
        raise InputError(f"{path} is not a text table. Save it as CSV in UTF-8, or as Excel.")
    return str(decoded)


def _delimiter(path: Path, top: str) -> str:
    present = [each for each in ",;\t|" if each in top]
    if not present:
        raise InputError(
            f"{path} has one column. Separate its cells with commas, semicolons or tabs."
        )
    if len(present) == 1:
        return present[0]
    from clevercsv import Detector  # half a second, which most files can do without

    dialect = Detector().detect(top[:200_000], delimiters=present)
    return getattr(dialect, "delimiter", "") or present[0]


def _split(text: str, delimiter: str, width: int, header: int) -> tuple[pa.Table, np.ndarray]:
    """The records below the header as `width` cells of text each, and their numbers."""
    ragged: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number] = row.text
        return "skip"

    schema = pa.schema([(str(position), pa.large_string()) for position in range(width)])
    grid = arrow.read_csv(
        pa.py_buffer(text.encode()),
        arrow.ReadOptions(column_names=schema.names, use_threads=False, block_size=2**24),
        arrow.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow.ConvertOptions(column_types=schema),
    )
    rows = np.delete(np.arange(len(grid) + len(ragged)), np.fromiter(ragged, int) - 1) + 1
    above = int(np.searchsorted(rows, header + 2))
    grid, rows = grid.slice(above), rows[above:]
    mended = {n: _mend(n, row, delimiter, width) for n, row in ragged.items() if n > header + 1}
    if not mended:
        return grid, rows
    rest = pa.table(list(zip(*mended.values(), strict=True)), schema=schema)
    rows = np.concatenate([rows, list(mended)])
    return pa.concat_tables([grid, rest]).take(np.argsort(rows)), np.sort(rows)


def _mend(number: int, row: str, delimiter: str, width: int) -> list[str]:
    """Pad a row whose last cells were left off, or trim one that ends in empty cells."""
    if row.count('"') % 2 and "\n" in row.rstrip():
        raise _open_quotation(number)
    cells = next(csv.reader([row], delimiter=delimiter), [])
    if any(cell.strip() for cell in cells[width:]):
        raise InputError(
            f"Row {number} has {len(cells)} cells, and the header has {width}. Give every column "
            f"a name (in R, row.names=FALSE), and put quotes around cells with {delimiter!r}."
        )
    return (cells + [""] * width)[:width]


def _check_quotes(grid: pa.Table, rows: np.ndarray, delimiter: str) -> None:
    """A stray quote takes the rows after it into its cell, and their visits would be lost."""
    for column in grid.columns:
        broken = np.flatnonzero(pc.match_substring(column, "\n"))
        for row, cell in zip(rows[broken], column.take(broken).to_pylist(), strict=True):
            # A row has a delimiter between each two cells. In prose, a space follows it.
            second = cell.split("\n", 2)[1]
            bare = second.count(delimiter) - second.count(f"{delimiter} ")
            if bare >= max(grid.num_columns - 1, 2):
                raise _open_quotation(row)


def _open_quotation(row: int) -> InputError:
    return InputError(f'Row {row} opens a quotation (") that runs on. Close or remove it.')
