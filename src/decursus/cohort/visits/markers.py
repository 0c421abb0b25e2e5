"""Which columns may be markers, and their cells as values: bounded, and censored where coded."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, listed
from decursus.base.notes import Note
from decursus.cohort.cells.numbers import is_numeric, parse_numbers, read_numbers
from decursus.cohort.cells.text import (
    LIMIT_WORDS,
    Codes,
    MaybeCode,
    as_text,
    as_words,
    cell,
    fits,
    is_blank,
    may_be_text,
)
from decursus.cohort.columns import column, find, fold
from decursus.cohort.layout import Layout
from decursus.cohort.limits import MAX_MARKERS
from decursus.cohort.visits.long import Long, measurements, names_in


def default_markers(
    table: pd.DataFrame, long: Long | None, roles: Sequence[str], codes: Codes
) -> tuple[tuple[str, ...], list[Note]]:
    """Whatever has no other role and holds numbers, and a note on the rest."""
    if long:
        others = list({fold(name): name for name in names_in(table, long)[::-1]}.values())[::-1]
        columns = (entries for _, entries in measurements(table, long, others).values())
    else:
        taken = {find(table.columns, name) for name in roles}
        others = [name for name in table if name not in taken and not name.startswith("Unnamed: ")]
        columns = (column(table, name) for name in others)
    numeric = (str(entries.name) for entries in columns if _holds_numbers(entries, codes))
    chosen = tuple(islice(numeric, MAX_MARKERS + 1))  # enough to refuse the table
    skipped = [name for name in others if name not in chosen]
    if skipped and not chosen:
        raise InputError(
            f"There are no markers, since these columns are not numbers: {listed(skipped)}. "
            "Write the markers as plain numbers, without units."
        )
    note = Note(t"Left out columns that are not numbers: {listed(skipped):public}.")
    return chosen, [note] if skipped else []


def _holds_numbers(entries: pd.Series, codes: Codes) -> bool:
    if is_numeric(entries, codes):
        return not (is_blank(entries.head(100)).all() and is_blank(entries).all())
    if not may_be_text(entries):
        return False
    # An assay may be below its limit more often than not.
    rest = entries[~fits(as_text(entries), LIMIT_WORDS)]
    return len(rest) < len(entries) and _holds_numbers(rest, codes)


def read_marker(entries: pd.Series, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """The values, and -1 or +1 where a value is only a limit."""
    name, codes = str(entries.name), layout.codes(str(entries.name))
    limit, side = _declared_limits(entries, layout)
    typed = entries.astype(object).mask(side != 0, None) if side.any() else entries
    values, censored, _ = read_numbers(typed, decimal=layout.decimal, codes=codes)
    if may_be_text(typed):
        _check_not_detected(typed[np.isnan(values)], as_words(codes))
    values[side != 0], censored[side != 0] = limit[side != 0], side[side != 0]
    lower, upper = layout.bounds.get(name, (None, None))
    if lower is not None:
        _check_bound(entries, values, values < lower, f"below its lower bound of {lower:g}")
    if upper is not None:
        _check_bound(entries, values, values > upper, f"above its upper bound of {upper:g}")
    return values, censored


def _check_bound(entries: pd.Series, values: np.ndarray, outside: np.ndarray, where: str) -> None:
    if outside.any():
        message = f"{cell(entries, outside)}, {where}. Correct the value or the bounds."
        raise MaybeCode(message, values[outside][0])


def _declared_limits(entries: pd.Series, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    limit, side = np.zeros(len(entries)), np.zeros(len(entries), np.int8)
    for sign, declared in ((-1, layout.below), (1, layout.above)):
        for code, value in declared.get(str(entries.name), {}).items():
            found = (as_text(entries).str.lower() == code.lower()).to_numpy(bool)
            if np.isfinite(number := pd.to_numeric(code, errors="coerce")):
                numbers = parse_numbers(entries, decimal=layout.decimal)
                found = (numbers.values == number) & (numbers.censored == 0)
            limit[found], side[found] = value, sign
    return limit, side


def _check_not_detected(absent: pd.Series, declared: list[str]) -> None:
    """To drop the lowest values as missing would bias a marker upward."""
    text = as_text(absent).str.lower()
    doubtful = text.isin({"nd", "n.d."} - {code.lower() for code in declared}).to_numpy(bool)
    if doubtful.any():
        raise MaybeCode(
            f"{cell(absent, doubtful)}, which may mean not done or not detected. Empty the "
            "cell, or write the limit as in <0.5.",
            as_text(absent[doubtful]).iloc[0],
        )
