"""Excel and OpenDocument sheets as tables of text, in which fractions stay numbers."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineWorkbook

from decursus.base.errors import InputError, unknown
from decursus.cohort.cells import POINTS_MAY_GROUP
from decursus.cohort.headers import Wanted, as_table, find_header
from decursus.cohort.limits import HEADER_WITHIN


def read_workbook(path: Path, wanted: Wanted, sheet: str | None) -> pd.DataFrame:
    """Rows are numbered as the sheet shows them."""
    with path.open("rb") as file:  # by content, since a name's ending is often wrong
        book = CalamineWorkbook.from_filelike(file)
    if sheet is not None and sheet not in book.sheet_names:
        raise unknown("sheet", sheet, book.sheet_names)
    sheets = {
        name: book.get_sheet_by_name(name) for name in book.sheet_names if sheet in {None, name}
    }
    tops = {
        name: [list(map(_text, row)) for row in each.to_python(False, nrows=HEADER_WITHIN)]
        for name, each in sheets.items()
        if each.height
    }
    name = _choose_sheet(path, tops, wanted)
    header, names = find_header(tops[name], wanted)
    records = enumerate(sheets[name].to_python(False)[header + 1 :], header + 2)
    filled = {number: row for number, row in records if row.count("") < len(row)}
    cells = [[row[position] for row in filled.values()] for position in names]
    texts = [pa.array(map(_text, column), pa.large_string()) for column in cells]
    rows = np.fromiter(filled, int)
    table = as_table(texts, list(names.values()), rows)
    # As text, the number 1.234 could be taken for 1234 where the decimal mark is a comma.
    for k, column in enumerate(cells):
        fractions = np.array([isinstance(x, float) and not x.is_integer() for x in column])
        if fractions.any():
            kept = np.searchsorted(rows, table.index)
            mixed = np.where(fractions[kept], np.array(column, object)[kept], table.iloc[:, k])
            table.isetitem(k, pd.Series(mixed, table.index, object))
    table.attrs[POINTS_MAY_GROUP] = True
    return table


def _choose_sheet(path: Path, tops: dict[str, list[list[str]]], wanted: Wanted) -> str:
    if not tops:
        raise InputError(f"{path} is empty. It needs a header and then one row a visit.")
    scores = {name: max(map(wanted.among, top)) for name, top in tops.items()}
    best = [name for name in tops if scores[name] == max(scores.values())]
    if len(best) > 1:
        raise InputError(
            f"{path} has several sheets that could be meant: {', '.join(best)}. Choose one, as in "
            f"sheet={best[0]!r} (--sheet), or save it as a file of its own."
        )
    return best[0]


def _text(cell: Any) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
