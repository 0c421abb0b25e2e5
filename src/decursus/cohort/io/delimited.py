"""CSV and TSV files as tables of text."""

import csv
import io
import re
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow

from decursus.base.errors import InputError
from decursus.cohort import limits
from decursus.cohort.columns import POINTS_MAY_GROUP
from decursus.cohort.io.headers import Wanted, as_table, find_header

TOP = 2_000_000  # characters in which the header is sought: 100 for each column that is allowed
SNIFFED = 200_000  # characters in which the delimiter is sought, which is slow


def read_delimited(path: Path, text: str, wanted: Wanted) -> pd.DataFrame:
    """Rows are numbered as a spreadsheet shows them."""
    if not text or text.isspace():
        raise InputError(f"{path} is empty. It needs a header and then one row a visit.")
    delimiter = _delimiter(path, _top(text), wanted)
    if delimiter == " ":
        text, delimiter = _with_tabs(text, wanted), "\t"
    lines = _top(text)
    tops = list(csv.reader(lines, delimiter=delimiter))
    header, names = find_header(tops, wanted)
    width = len(tops[header])
    if row_names := _has_row_names(lines[header + 1 :], tops[header + 1 :], width, delimiter):
        width, names = width + 1, {position + 1: name for position, name in names.items()}
    breaks = text.count("\n") or text.count("\r")
    limits.check_size(breaks - header - text.endswith(("\n", "\r")), width)
    grid, rows = _split(text, delimiter, width, header)
    if row_names and not pd.Index(grid[0].filter(pc.not_equal(grid[0], "")).to_pandas()).is_unique:
        raise _too_many_cells(rows[0], width, width - 1, delimiter)
    if header + 1 + len(rows) <= breaks:
        _check_quotes(grid, rows, delimiter)
    table = as_table([grid[position] for position in names], list(names.values()), rows)
    table.attrs[POINTS_MAY_GROUP] = delimiter == ";"
    return table


def _top(text: str) -> list[str]:
    return list(islice(io.StringIO(text[:TOP], newline=None), limits.HEADER_WITHIN))


def _has_row_names(lines: list[str], rows: list[list[str]], width: int, delimiter: str) -> bool:
    """Whether each row starts with a name for which the header has no cell, as R writes them."""
    rows = [row for row in rows if row]
    if not rows or any(len(row) != width + 1 for row in rows):
        return False
    if all(line.startswith('"') for line in lines if line.strip()):
        return any(row[-1].strip() for row in rows)
    # Unquoted, a decimal comma or a last column without a name would add a cell too.
    pointed = any(re.search(r"\d\.\d", line) for line in lines)
    return (delimiter != "," or pointed) and all(
        row[0].isdigit() and row[-1].strip() for row in rows
    )


def _with_tabs(text: str, wanted: Wanted) -> str:
    """Cells parted by one space each, or lined up with several."""
    lines = text.replace('\\"', '""').splitlines()  # R escapes a quotation mark with a backslash
    rows = list(csv.reader(lines, delimiter=" "))
    header = find_header(rows, wanted)[0]
    if "" in rows[header][1:] or len({len(row) for row in rows[header:] if row}) > 1:
        rows = list(csv.reader(map(str.strip, lines), delimiter=" ", skipinitialspace=True))
        header = find_header(rows, wanted)[0]
    body = [(n, row) for n, row in enumerate(rows[header + 1 :], header + 2) if row]
    width = max(len(rows[header]), int(np.median([len(row) for _, row in body] or 0)))
    for n, row in body:
        if len(row) < width and re.search(r"\d", "".join(row[1:])):
            raise InputError(
                f"Row {n} has {len(row)} cells, not {width}, and spaces do not show which is "
                "missing. Write NA for no value."
            )
    tabbed = io.StringIO()
    csv.writer(tabbed, delimiter="\t", lineterminator="\n").writerows(rows)
    return tabbed.getvalue()


def _delimiter(path: Path, lines: list[str], wanted: Wanted) -> str:
    top = "".join(lines)
    present = [each for each in ",;\t|" if each in top]

    def names_in(line: str, delimiter: str) -> int:
        return wanted.among(next(csv.reader([line], delimiter=delimiter), []))

    header = max(lines, key=lambda line: names_in(line, " "))
    unquoted = re.sub('"[^"]*"', "", header)
    # Commas in a table with spaces are decimal marks or text, so its header has none.
    spaced = names_in(header, " ") > 1 and not any(each in unquoted for each in present)
    spaced = spaced and all(names_in(line, each) < 2 for line in lines for each in present)
    if spaced or (not present and " " in top.strip()):
        return " "
    if not present:
        raise InputError(
            f"{path} has one column. Separate its cells with commas, semicolons, tabs or spaces."
        )
    if len(present) == 1:
        return present[0]
    from clevercsv import Detector  # half a second, which most files can do without

    dialect = Detector().detect(top[:SNIFFED], delimiters=present)
    return getattr(dialect, "delimiter", "") or present[0]


def _split(text: str, delimiter: str, width: int, header: int) -> tuple[pa.Table, np.ndarray]:
    """The records below the header as `width` cells of text each, and their numbers."""
    ragged: dict[int, str] = {}

    def set_aside(row: arrow.InvalidRow) -> str:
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
        raise _too_many_cells(number, len(cells), width, delimiter)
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


def _too_many_cells(row: int, cells: int, width: int, delimiter: str) -> InputError:
    return InputError(
        f"Row {row} has {cells} cells, and the header has {width}. Give every column a name, and "
        f"put quotes around cells with {delimiter!r}."
    )


def _open_quotation(row: int) -> InputError:
    return InputError(f'Row {row} opens a quotation (") that runs on. Close or remove it.')
