"""A table and its layout to a cohort."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, listed
from decursus.base.notes import Note
from decursus.cohort.axis import to_axis
from decursus.cohort.cells.covariates import read_covariate
from decursus.cohort.cells.numbers import decimal_mark
from decursus.cohort.cohort import Cohort, in_canonical_order
from decursus.cohort.columns import column, find, wide_table
from decursus.cohort.layout import Layout
from decursus.cohort.limits import check_size
from decursus.cohort.visits import subjects
from decursus.cohort.visits.long import (
    Long,
    as_visits,
    check_units,
    long_of,
    measurements,
    without_derived,
)
from decursus.cohort.visits.markers import read_marker
from decursus.cohort.visits.remarks import without_remarks
from decursus.cohort.visits.times import read_clock, read_origins


class Rows(NamedTuple):
    """A table's rows of data as they were read, for checks that name them."""

    table: pd.DataFrame
    subject: np.ndarray
    clock: np.ndarray
    time: np.ndarray  # on the model's axis
    decimal: str | None
    long: Long | None


def read_rows(
    table: pd.DataFrame, layout: Layout, *, from_file: bool, trusted: frozenset[str]
) -> tuple[Cohort, Rows]:
    """The cohort before it is looked over, and the rows that it came from."""
    long = long_of(table, layout)
    valued = [long.value] if long else [x for x in layout.markers if find(table.columns, x)]
    if not valued:
        raise wide_table(table.columns, layout.markers[0]) or _no_markers(layout)
    table, notes = without_remarks(table, layout, valued)
    table, derived = without_derived(table, layout)
    notes += derived
    numeric = (*layout.time_columns, *valued, *layout.covariates)
    decimal = layout.decimal or decimal_mark(column(table, name) for name in numeric)
    labels = subjects.read_labels(table, layout.subject, from_file=from_file)
    subject, labels = subjects.group(labels)
    ids = subjects.identifiers(labels)

    clock = read_clock(column(table, layout.visit_time), layout, decimal)
    origins = read_origins(table, layout, clock, subject, ids, decimal)
    if long:
        found = measurements(table, long, layout.markers)
        if not found:
            raise _no_markers(layout)
        check_units(table, long, {x: rows for x, (rows, _) in found.items() if x not in trusted})
        present = list(found)
        visit, values, censored, measured = _read_long(found, layout, decimal, subject, clock)
    else:
        present, visit = valued, np.arange(len(table))
        values, censored = _empty(len(table), layout)
        for name in present:
            k = layout.markers.index(name)
            values[:, k], censored[:, k] = read_marker(column(table, name), layout, decimal)
        measured = ~np.isnan(values).all(axis=1)
    if absent := [name for name in layout.markers if name not in present]:
        notes.append(
            Note(t"The table has no column for {listed(absent):public}: taken as not measured.")
        )
    if (untimed := np.isnan(clock) & measured).any():
        if np.isnan(clock).all():
            raise InputError(f"Column {layout.visit_time!r} is empty. Give each visit its time.")
        notes.append(
            Note(
                t"Left out {untimed.sum():,} row(s) with no {layout.visit_time!r:public}, "
                t"of {subjects.named(ids[np.unique(subject[untimed])])}."
            )
        )
        values[np.isnan(clock[visit])] = np.nan
    covariates = _read_covariates(table, layout, decimal, subject, ids)
    time = to_axis(layout, clock, None if origins is None else origins[subject])
    visits = (subject[visit], time[visit], values, censored)
    cohort = Cohort(layout, ids, *visits, covariates, tuple(notes), labels, origins, None, trusted)
    return in_canonical_order(cohort), Rows(table, subject, clock, time, decimal, long)


def _no_markers(layout: Layout) -> InputError:
    return InputError(
        f"The table has none of the markers {listed(layout.markers)}. "
        "Name its columns as they were when the model was fitted."
    )


def _empty(visits: int, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    shape = (visits, len(layout.markers))
    return np.full(shape, np.nan), np.zeros(shape, np.int8)


def _read_long(
    found: dict[str, tuple[np.ndarray, pd.Series]],
    layout: Layout,
    decimal: str | None,
    subject: np.ndarray,
    clock: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A row of each visit, the visits' values and their censoring, and which rows have a value."""
    value, side, marker = np.full(len(clock), np.nan), *np.zeros((2, len(clock)), int)
    for name, (rows, entries) in found.items():
        value[rows], side[rows] = read_marker(entries, layout, decimal)
        marker[rows] = layout.markers.index(name)
    has = ~np.isnan(value)
    visit = as_visits(subject[has], clock[has], marker[has], value[has], side[has])
    first = np.flatnonzero(has)[np.unique(visit, return_index=True)[1]]
    check_size(len(first), len(layout.markers))
    values, censored = _empty(len(first), layout)
    values[visit, marker[has]], censored[visit, marker[has]] = value[has], side[has]
    return first, values, censored, has


def _read_covariates(
    table: pd.DataFrame, layout: Layout, decimal: str | None, subject: np.ndarray, ids: np.ndarray
) -> pd.DataFrame:
    remedy = (
        "A covariate needs one value a subject, such as that at their first visit. Mend the "
        "column, or leave out the covariate or those subjects."
    )
    found = {}
    for name in layout.covariates:
        entries = column(table, name)
        values = read_covariate(entries, decimal=decimal, codes=layout.codes(name))
        found[name] = subjects.per_subject(entries, values, subject, ids, remedy=remedy)
    return pd.DataFrame(found, index=pd.RangeIndex(len(ids)))
