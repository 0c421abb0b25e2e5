"""Long tables, with a row a measurement: one column names the marker and another has its value."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, listed
from decursus.base.notes import Note
from decursus.cohort.cells.text import (
    LIMIT_WORDS,
    as_label,
    as_text,
    cell,
    distinct_labels,
    fits,
    is_blank,
    is_missing,
)
from decursus.cohort.columns import WITHIN, column, find, fold
from decursus.cohort.layout import Layout

_VALUES = r"aval|p?chg|base|r2\w+|[a-z]{2}(stres[nc]|orres)"


class Long(NamedTuple):
    """The column that names each row's marker, and the column with its value."""

    marker: str
    value: str


def find_long(table: pd.DataFrame, markers: Sequence[str], taken: Iterable[str]) -> Long | None:
    """A trial table's two columns, unless `markers` are columns that need not be taken apart."""
    used = {find(table.columns, name) for name in taken}
    pairs = list(_standard_pairs(sorted(set(table.columns) - used)))
    if not pairs:
        return None
    given = [name for name in markers if find(table.columns, name)]
    if given:  # as AVAL or CHG
        several = re.fullmatch(_VALUES, fold(given[0])) and len(names_in(table, pairs[0])) > 1
        return Long(pairs[0].marker, given[0]) if several and len(markers) == 1 else None
    return max(pairs, key=lambda x: sum(bool(find(names_in(table, x), name)) for name in markers))


def long_of(table: pd.DataFrame, layout: Layout) -> Long | None:
    """How this table is long, if it is. A model reads its markers from either shape."""
    marker, value = layout.marker_column, layout.value_column
    if marker and value and find(table.columns, marker) and find(table.columns, value):
        return Long(marker, value)
    if any(find(table.columns, name) for name in layout.markers):
        return None
    return find_long(table, layout.markers, layout.subject + layout.covariates)


def _standard_pairs(names: list[str]) -> Iterator[Long]:
    options = [("PARAMCD", "AVAL"), ("PARAM", "AVAL")]
    for domain in sorted({name[:2] for name in names if "test" in fold(name)}):
        values = [domain + ending for ending in ("STRESN", "STRESC", "ORRES")]
        options += [(domain + test, value) for value in values for test in ("TESTCD", "TEST")]
    for marker, value in options:
        if (found := find(names, marker)) and (valued := find(names, value)):
            yield Long(found, valued)


def names_in(table: pd.DataFrame, long: Long) -> list[str]:
    """The markers that the table names, in alphabetical order."""
    return sorted(set(distinct_labels(column(table, long.marker))[1]) - {""})


def measurements(
    table: pd.DataFrame, long: Long, markers: Sequence[str]
) -> dict[str, tuple[np.ndarray, pd.Series]]:
    """For each of the markers that the table has, the positions of its rows and their cells."""
    position, labels = distinct_labels(column(table, long.marker))
    entries, found = _with_limits(table, long), {}
    if (nameless := (labels == "").to_numpy(bool)[position]).any():
        nameless &= ~is_blank(entries)
    if nameless.any():
        raise InputError(
            f"{cell(entries, nameless)}, with no {long.marker!r}. Say what was measured."
        )
    for name in markers:
        # Another spelling is the same marker, unless it is a marker of its own.
        own = [x == name or (x not in markers and fold(x) == fold(name)) for x in labels]
        if any(own):
            rows = np.flatnonzero(np.array(own)[position])
            found[name] = rows, entries.iloc[rows].rename(name)
            found[name][1].attrs[WITHIN] = long.value
    return found


def _companion(table: pd.DataFrame, long: Long, letter: str) -> pd.Series | None:
    """The standard column with the value as text (C), or with its unit (U)."""
    standard = re.fullmatch(r"(?i)(aval|..orres)|(..stres)[nc]", long.value)
    name = standard and find(table.columns, (standard[1] or standard[2]) + letter)
    return as_text(table[name]) if name else None


def _with_limits(table: pd.DataFrame, long: Long) -> pd.Series:
    """The values. Of a result such as <5 or BLQ, a trial's table has only the text."""
    entries, text = column(table, long.value), _companion(table, long, "C")
    if text is None:
        return entries
    limited = fits(text, f"[<>≤≥].*|{LIMIT_WORDS}") & is_blank(entries)
    return entries.astype(object).mask(limited, text.astype(object)) if limited.any() else entries


def check_units(table: pd.DataFrame, long: Long, found: dict[str, np.ndarray]) -> None:
    """Refuse a marker whose rows differ in their unit, as glucose does in blood and in urine."""
    units = _companion(table, long, "U")
    if units is None:
        return
    for name, rows in found.items():
        own = units.iloc[rows]
        own = own[~is_missing(own)]
        if len(first := own[~own.str.lower().duplicated()]) > 1:
            raise InputError(
                f"Marker {name!r} is in {first.iloc[0]} in row {first.index[0]}, and in "
                f"{first.iloc[1]} in row {first.index[1]}. Convert them, or give each its own "
                f"{long.marker}. If they are the same, say so with trust={name!r} (--trust)."
            )


def without_derived(table: pd.DataFrame, layout: Layout) -> tuple[pd.DataFrame, list[Note]]:
    """Without ADaM's records that were not measured: carried forward, averaged or copied."""
    long = next(_standard_pairs(list(table.columns)), None)
    if long is None:
        return table, []
    derived = np.zeros(len(table), bool)
    marker = as_label(table[long.marker]).to_numpy()
    if find(table.columns, "DTYPE"):
        kind = as_text(column(table, "DTYPE"))
        derived = ~is_missing(kind)
        # A total score may be marked as derived throughout, and is a marker all the same.
        total = pd.Series(derived).groupby(marker).transform("all").to_numpy()
        derived &= ~total | kind.str.contains("OC", case=False).to_numpy(bool)
    # A record is repeated for each baseline and analysis visit that it serves.
    if uses := [name for name in ("BASETYPE", "AVISIT") if find(table.columns, name)]:
        names = dict.fromkeys((*layout.subject, layout.visit_time, *long))
        record = [pd.factorize(column(table, name))[0][~derived] for name in names]
        use = pd.DataFrame({name: as_text(column(table, name)) for name in uses})[~derived]
        number = use.groupby(uses).ngroup()
        derived[~derived] = (number != number.groupby(record).transform("min")).to_numpy()
    if not derived.any():
        return table, []
    reasons = listed(name for name in ("DTYPE", *uses) if find(table.columns, name))
    note = Note(t"Left out {derived.sum():,} derived or copied record(s), by {reasons:public}.")
    return table[~derived], [note]
