"""A table and its layout to a cohort."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, listed
from decursus.base.notes import Note
from decursus.cohort.cells.covariates import read_covariate
from decursus.cohort.cells.numbers import decimal_mark
from decursus.cohort.cohort import Cohort, in_canonical_order
from decursus.cohort.columns import column, find, wide_table
from decursus.cohort.layout import Layout
from decursus.cohort.limits import check_size
from decursus.cohort.visits import subjects
from decursus.cohort.visits.long import Long, check_units, long_of, measurements, without_derived
from decursus.cohort.visits.markers import read_marker
from decursus.cohort.visits.remarks import without_remarks
from decursus.cohort.visits.times import read_origins, read_time
from decursus.cohort.visits.treatment import read_treatment
from decursus.cohort.visits.varying import filled, read_changes

_ONE_VALUE = (
    "A covariate needs one value a subject, such as that at their first visit. Mend the column, or "
    "leave out the covariate or those subjects. One that changes goes in varying= (--varying)."
)


class Rows(NamedTuple):
    """A table's rows of data as they were read, for checks that name them."""

    table: pd.DataFrame
    subject: np.ndarray
    recorded: np.ndarray  # the time as the table has it; days, for dates
    time: np.ndarray  # on the model's axis
    decimal: str | None
    long: Long | None


def read_rows(
    table: pd.DataFrame, layout: Layout, *, from_file: bool, trusted: frozenset[str]
) -> tuple[Cohort, Rows]:
    """The cohort before it is screened, and the rows that it came from."""
    long = long_of(table, layout)
    valued = [long.value] if long else [x for x in layout.markers if find(table.columns, x)]
    if not valued:
        raise wide_table(table.columns, layout.markers[0]) or _no_markers(layout)
    table, remarks = without_remarks(table, layout, valued)
    table, derived = without_derived(table, layout)
    notes = remarks + derived
    numeric = (*layout.time_columns, *valued, *layout.covariates)
    optional = (layout.treatment, *layout.varying, *layout.event_columns[1:])
    numeric += tuple(x for x in optional if x and find(table.columns, x))
    decimal = layout.decimal or decimal_mark(column(table, name) for name in numeric)
    settled = layout.model_copy(update={"decimal": decimal})

    labels = subjects.read_labels(table, layout.subject, from_file=from_file)
    subject, labels = subjects.group(labels)
    ids = subjects.identifiers(labels)
    recorded = read_time(column(table, layout.visit_time), settled)
    origins = read_origins(table, settled, recorded, subject, ids)
    time = layout.to_axis(recorded, None if origins is None else origins[subject])
    rows = Rows(table, subject, recorded, time, decimal, long)

    if long:
        found = measurements(table, long, layout.markers)
        if not found:
            raise _no_markers(layout)
        check_units(table, long, {x: own for x, (own, _) in found.items() if x not in trusted})
        valued = list(found)
        visit, values, censored, measured = _read_long(found, settled, rows)
    else:
        visit, (values, censored) = np.arange(len(table)), _empty(len(table), layout)
        for name in valued:
            k = layout.markers.index(name)
            values[:, k], censored[:, k] = read_marker(column(table, name), settled)
        measured = ~np.isnan(values).all(axis=1)
    if absent := listed(name for name in layout.markers if name not in valued):
        notes.append(Note(t"The table has no column for {absent:public}: taken as not measured."))
    if (untimed := np.isnan(recorded) & measured).any():
        name, whose = layout.visit_time, subjects.named(ids[np.unique(subject[untimed])])
        if np.isnan(recorded).all():
            raise InputError(f"Column {name!r} is empty. Give each visit its time.")
        notes.append(
            Note(t"Left out {untimed.sum():,} row(s) with no {name!r:public}, of {whose}.")
        )
        values[np.isnan(recorded[visit])] = np.nan

    traits = {}
    for name in layout.covariates:
        cells = column(table, name)
        read = read_covariate(cells, decimal=decimal, codes=layout.codes(name))
        traits[name] = subjects.per_subject(cells, read, subject, ids, _ONE_VALUE)
    covariates = pd.DataFrame(traits, index=pd.RangeIndex(len(ids)))
    visits = (subject[visit], time[visit], values, censored)
    cohort = Cohort(layout, ids, *visits, covariates, tuple(notes), labels, origins, None, trusted)
    cohort = in_canonical_order(cohort)
    if layout.treatment_columns:
        treatment, assumed = read_treatment(table, settled, subject, cohort)
        cohort = replace(cohort, treatment=treatment, notes=(*notes, *assumed))
    if layout.varying:
        changes = read_changes(table, settled, subject, time, ids)
        cohort = replace(cohort, changes=filled(changes, layout.varying, ids))
    return cohort, rows


def _no_markers(layout: Layout) -> InputError:
    return InputError(
        f"The table has none of the markers {listed(layout.markers)}. "
        "Name its columns as they were when the model was fitted."
    )


def _empty(visits: int, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    shape = (visits, len(layout.markers))
    return np.full(shape, np.nan), np.zeros(shape, np.int8)


def _read_long(
    found: dict[str, tuple[np.ndarray, pd.Series]], layout: Layout, rows: Rows
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A row of each visit, the visits' values and their censoring, and which rows have a value."""
    value, side, marker = np.full(len(rows.time), np.nan), *np.zeros((2, len(rows.time)), int)
    for name, (own, entries) in found.items():
        value[own], side[own] = read_marker(entries, layout)
        marker[own] = layout.markers.index(name)
    measured = ~np.isnan(value)
    order = np.lexsort((side, value))[: measured.sum()]
    keys = pd.DataFrame({"subject": rows.subject, "time": rows.recorded, "marker": marker})
    keys = keys.iloc[order]
    # A marker's repeats at one time go to further visits, the least value first.
    keys["repeat"] = keys.groupby(["subject", "time", "marker"], dropna=False).cumcount()
    visit = keys.groupby(["subject", "time", "repeat"], dropna=False).ngroup().to_numpy()
    first = order[np.unique(visit, return_index=True)[1]]
    check_size(len(first), len(layout.markers))
    values, censored = _empty(len(first), layout)
    values[visit, marker[order]], censored[visit, marker[order]] = value[order], side[order]
    return first, values, censored, measured
