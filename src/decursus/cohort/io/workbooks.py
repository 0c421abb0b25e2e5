"""Excel and OpenDocument sheets as tables of text, in which fractions stay numbers."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineWorkbook, CellError

from decursus.base.errors import InputError, unknown
from decursus.cohort.columns import POINTS_MAY_GROUP
from decursus.cohort.io.headers import Wanted, as_table, find_header
from decursus.cohort.limits import HEADER_WITHIN, check_size


def read_workbook(path: Path, wanted: Wanted, sheet: str | None) -> pd.DataFrame:
    """Rows are numbered as the sheet shows them."""
    with path.open("rb") as file:  # by content, since a name's ending is often wrong
        book = CalamineWorkbook.from_filelike(file)
    if sheet is not None and sheet not in book.sheet_names:
        raise unknown("sheet", sheet, book.sheet_names)
    name = sheet or _choose_sheet(path, book, wanted)
    records = _rows(book, name)
    top = list(islice(records, HEADER_WITHIN))
    if not top:
        raise InputError(f"{path} is empty. It needs a header and then one row a visit.")
    header, names = find_header([list(map(_text, row)) for row in top], wanted)
    numbered = enumerate(chain(top[header + 1 :], records), header + 2)
    filled = {n: [row[k] for k in names] for n, row in numbered if row.count("") < len(row)}
    check_size(len(filled), len(names))
    cells = np.array(list(filled.values()), object).reshape(len(filled), len(names))
    texts = [pa.array(map(_text, column), pa.large_string()) for column in cells.T]
    rows = np.fromiter(filled, int)
    table = as_table(texts, list(names.values()), rows)
    # As text, the number 1.234 could be taken for 1234 where the decimal mark is a comma.
    for k, column in enumerate(cells[np.isin(rows, table.index)].T):
        if any(fractions := [isinstance(x, float) and not x.is_integer() for x in column]):
            table.isetitem(k, table.iloc[:, k].astype(object).mask(np.array(fractions), column))
    table.attrs[POINTS_MAY_GROUP] = True
    return table


def _rows(book: CalamineWorkbook, name: str) -> Iterator[Sequence[object]]:
    """One at a time, since a stray cell can stretch a sheet over a million rows."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    return sheet.iter_rows(preserve_errors=True) if sheet.height else iter(())


def _choose_sheet(path: Path, book: CalamineWorkbook, wanted: Wanted) -> str:
    """The one with most of the wanted columns."""
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    scores = {}
    for name in book.sheet_names:
        top = islice(_rows(book, name), HEADER_WITHIN)
        scores[name] = max((wanted.among(map(_text, row)) for row in top), default=-1)
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and scores[best[0]] >= 0:
        raise InputError(
            f"{path} has several sheets that could be meant: {', '.join(best)}. Choose one, as in "
            f"sheet={best[0]!r} (--sheet), or save it as a file of its own."
        )
    return best[0]


def _text(cell: object) -> str:
    if isinstance(cell, CellError):  # #DIV/0! is a mistake to point out, not an empty cell
        return cell.value
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
