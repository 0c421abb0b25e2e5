"""How a later table spells its numbers and dates, where a model remembers how its own did."""

import pandas as pd

from decursus.base.errors import InputError
from decursus.cohort.cells.dates import date_order, is_dates, is_day_numbers
from decursus.cohort.cells.numbers import (
    decimal_mark,
    may_be_thousands,
)
from decursus.cohort.cells.text import (
    cell,
)
from decursus.cohort.columns import column, find
from decursus.cohort.layout import Layout
from decursus.cohort.visits.long import long_of


def respelled(table: pd.DataFrame, layout: Layout, *, stated: set[str]) -> Layout:
    """What was said of another file gives way to this one's evidence, unless `stated` for it."""
    long = long_of(table, layout)
    names = (*layout.time_columns, *layout.covariates, *([long.value] if long else layout.markers))
    columns = {name: column(table, name) for name in names if find(table.columns, name)}
    found: dict[str, object] = {}
    if (
        layout.kind == "dates"
        and not layout.birth
        and layout.time in columns
        and "day_numbers" not in stated
    ):
        days, codes = columns[layout.time], layout.codes(layout.time)
        kept = layout.day_numbers and not is_dates(days, codes)
        found["day_numbers"] = kept or is_day_numbers(days, codes)
    if layout.decimal and "decimal" not in stated:
        found["decimal"] = _decimal(list(columns.values()), layout.decimal)
    if layout.date_order and layout.kind == "dates" and "date_order" not in stated:
        shown = date_order(x for name, x in columns.items() if name in layout.time_columns)
        found["date_order"] = shown or layout.date_order
    return layout.model_copy(update=found)


def _decimal(columns: list[pd.Series], stored: str) -> str:
    shown = decimal_mark(columns) or stored
    for entries in columns if shown != stored else ():
        # The columns of one file may differ, which may be why the mark was stated for the fit.
        doubtful = may_be_thousands(entries, stored)
        if doubtful.any() and decimal_mark([entries]) != shown:
            raise InputError(
                f"{cell(entries, doubtful)}. The decimal mark was {stored!r} before, and "
                f"other columns here have {shown!r}. Give this table's with decimal= (--decimal)."
            )
    return shown
