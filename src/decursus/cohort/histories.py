"""Later tables, read by a model's layout: histories, and the times to forecast at."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, within
from decursus.base.notes import announce
from decursus.cohort.cells.dates import CENTURY, date_order, is_dates, is_day_numbers, today
from decursus.cohort.cells.numbers import decimal_mark, later_decimal_mark
from decursus.cohort.cohort import Cohort
from decursus.cohort.columns import Names, column, find
from decursus.cohort.io.tables import Source, is_file, read_table
from decursus.cohort.layout import Layout, checked_layout
from decursus.cohort.reading import read_visits
from decursus.cohort.screening.pooling import check_not_pooled
from decursus.cohort.screening.suspicions import with_suspicions
from decursus.cohort.visits.events import read_events
from decursus.cohort.visits.long import long_of
from decursus.cohort.visits.remarks import without_remarks
from decursus.cohort.visits.rows import read_rows
from decursus.cohort.visits.subjects import identifiers, keys, named, read_labels
from decursus.cohort.visits.times import read_time
from decursus.cohort.visits.varying import filled, read_changes


class Asked(NamedTuple):
    """`rows` has the columns `subject` and `time` as the user gave them.

    `who` is each one's index into `history.ids`, and `time` is on the model's axis.
    """

    rows: pd.DataFrame
    who: np.ndarray
    time: np.ndarray
    history: Cohort


def read_history(
    source: Cohort | Source,
    layout: Layout,
    *,
    decimal: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    trust: Names = (),
    events: bool = False,
) -> Cohort:
    """Read old or new subjects by a model's layout. They may lack markers, or all values.

    Their `events` are read only on request, and if the table has them.
    """
    spelling = {"decimal": decimal, "date_order": date_order, "encoding": encoding}
    if stated := {name: value for name, value in spelling.items() if value}:
        layout = checked_layout(**dict(layout) | stated)
    trusted = layout.in_use(trust)
    if isinstance(source, Cohort):
        return _realigned(source, layout, trusted)
    table = read_table(
        source, expect=layout.columns, only=True, sheet=sheet, encoding=layout.encoding
    )
    layout = _respelled(table, layout, stated)
    history, rows = read_rows(table, layout, from_file=is_file(source), trusted=trusted)
    check_not_pooled(history, rows)
    if events and layout.events and all(find(table.columns, x) for x in layout.event_columns):
        history = replace(history, events=read_events(rows, history, None))
    history = with_suspicions(history, rows)
    announce(history.notes)
    return history


@within("the times to forecast at")
def read_times(source: Source, history: Cohort) -> Asked:
    """Read the times to forecast at, and any values that varying covariates will have then."""
    layout, from_file = history.layout, is_file(source)
    expect = (*layout.subject, layout.visit_time, *layout.varying)
    table = read_table(source, expect=expect, only=True, encoding=layout.encoding)
    # Day numbers can only be placed among the history's own.
    layout = _respelled(table, layout, stated={"day_numbers"})
    table, notes = without_remarks(table, layout, ())
    announce(notes)
    labels = read_labels(table, layout.subject, from_file=from_file)
    known = history.subject_columns(np.arange(len(history.ids)))
    index, ids = pd.Index(keys(known)).get_indexer(keys(labels)), identifiers(labels)
    if (index < 0).any():
        raise InputError(
            f"The history lacks {named(pd.unique(ids[index < 0]))}. Add their visits to it, or "
            f"spell them as it does ({named(history.ids[:3])})."
        )
    cells = column(table, layout.visit_time)
    layout = layout.model_copy(update={"decimal": layout.decimal or decimal_mark([cells])})
    recorded = read_time(cells, layout, latest=today() + CENTURY / 2)
    time = layout.to_axis(recorded, None if history.origins is None else history.origins[index])
    if len(lost := np.flatnonzero(np.isnan(time))):
        raise InputError(
            f"Row {table.index[lost[0]]} cannot be placed in time. Give subject {ids[lost[0]]} a "
            f"{layout.visit_time!r}, there and in the history."
        )
    echo = {
        "subject": labels.iloc[:, 0] if labels.shape[1] == 1 else ids,
        "time": cells.reset_index(drop=True) if layout.has_calendar or not from_file else recorded,
    }
    if any(find(table.columns, name) for name in layout.varying):
        changes = read_changes(table, layout, index, time, history.ids)
        changes = changes.combine_first(history.changes).sort_index()
        history = replace(history, changes=filled(changes, layout.varying, history.ids))
    return Asked(pd.DataFrame(echo), index, time, history)


def _respelled(table: pd.DataFrame, layout: Layout, stated: Collection[str]) -> Layout:
    """What was said of another file gives way to this one's evidence, unless `stated` for it."""
    long = long_of(table, layout)
    names = (*layout.time_columns, *layout.covariates, *layout.varying, *layout.treatment_columns)
    names += (long.value,) if long else layout.markers
    columns = {name: column(table, name) for name in names if find(table.columns, name)}
    found: dict[str, object] = {}
    if layout.decimal and "decimal" not in stated:
        found["decimal"] = later_decimal_mark(list(columns.values()), layout.decimal)
    if layout.kind == "dates":
        if layout.time in columns and not layout.birth and "day_numbers" not in stated:
            days, codes = columns[layout.time], layout.codes(layout.time)
            kept = layout.day_numbers and not is_dates(days, codes)
            found["day_numbers"] = kept or is_day_numbers(days, codes)
        if layout.date_order and "date_order" not in stated:
            shown = date_order(x for name, x in columns.items() if name in layout.time_columns)
            found["date_order"] = shown or layout.date_order
    return layout.model_copy(update=found)


def _realigned(cohort: Cohort, layout: Layout, trusted: frozenset[str]) -> Cohort:
    """A cohort that was read with other options, as the model's layout would have read it."""
    own = cohort.layout
    # How ambiguous cells are spelled belongs to the user's files, not to the model.
    spelling = own.model_dump(include={"decimal", "date_order", "encoding"}, exclude_none=True)
    layout = layout.model_copy(update=spelling | {"day_numbers": own.day_numbers})
    if own.kind == "numbers" and not (own.time_unit and layout.time_unit):
        own = own.model_copy(update={"time_unit": layout.time_unit})
        cohort = cohort if own == cohort.layout else replace(cohort, layout=own)
    if own == layout:
        trusted |= cohort.trusted
        return cohort if trusted == cohort.trusted else replace(cohort, trusted=trusted)
    has, needs = (each.subject + each.time_columns for each in (own, layout))
    axes = {(x.kind, bool(x.birth), x.elapsed_unit, len(x.subject)) for x in (own, layout)}
    units = {x.unit for x in (own, layout) if x.time_unit or x.kind != "numbers"}
    if len(axes) > 1 or len(units) > 1:
        raise InputError(
            f"The cohort has {', '.join(has)} ({own.unit}), and the model needs {', '.join(needs)} "
            f"({layout.unit}). Pass the table itself, or read it with the options used for the fit."
        )
    names = dict(zip(has, needs, strict=True))
    table = cohort.to_frame().rename(columns=names)
    kept = (find(layout.columns, names.get(name, name)) for name in cohort.trusted)
    trusted = trusted.union(filter(None, kept))
    # The frame is in Python's own spelling, whatever that of the cohort's file was.
    plain = layout.model_copy(update={"decimal": ".", "below": {}, "above": {}})
    realigned = read_visits(table, plain, from_file=False, trusted=trusted)
    # The second reading finds the same things, but may give other remedies after them.
    found = {note.partition(". ")[0] for note in cohort.notes}
    new = [note for note in realigned.notes if note.partition(". ")[0] not in found]
    realigned = replace(realigned, events=cohort.events, clusters=cohort.clusters)
    return replace(realigned, layout=layout, notes=(*cohort.notes, *new))
