"""Each subject's first event, or the end of their follow-up."""

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, listed, within
from decursus.cohort.cells.covariates import read_groups
from decursus.cohort.cells.dates import is_dates
from decursus.cohort.cells.numbers import decimal_mark
from decursus.cohort.cells.text import as_label, fits
from decursus.cohort.cohort import Cohort
from decursus.cohort.columns import column
from decursus.cohort.io.tables import Source, is_file, read_table
from decursus.cohort.layout import EventColumns, Layout
from decursus.cohort.visits.remarks import without_remarks
from decursus.cohort.visits.rows import Rows
from decursus.cohort.visits.subjects import keys, named, per_subject, read_labels
from decursus.cohort.visits.times import is_durations, read_time

TRUTHS = {"true": "1", "false": "0"}
ONE_STATUS = (
    "Give each subject the status that goes with their event time. If it is the status at each "
    "visit, leave out event_time= (--event-time)."
)


def labels_of(given: object) -> tuple[str, ...]:
    """Statuses as the user names them, spelled as a column's are."""
    values = given if isinstance(given, list | tuple | set) else [] if given is None else [given]
    return tuple(_spelled(as_label(pd.Series(list(values), dtype=object))))


def read_events(rows: Rows, cohort: Cohort, source: Source | None) -> pd.DataFrame:
    """`Cohort.events`, from the table of visits or from a `source` with a row for each subject."""
    if source is None:
        return _read(rows.table, rows.subject, rows.time, cohort, rows.decimal)
    layout = cohort.layout
    assert layout.events
    if not layout.events.time:
        raise InputError("A table of subjects needs event_time= (--event-time) too.")
    with within("the table of subjects"):
        expect = (*layout.subject, *layout.events.names)
        table = read_table(source, expect=expect, only=True, encoding=layout.encoding)
        table, _ = without_remarks(table, layout.timed_by(layout.events.time), ())
        labels = read_labels(table, layout.subject, from_file=is_file(source))
        known = cohort.subject_columns(np.arange(len(cohort.ids)))
        subject = pd.Index(keys(known)).get_indexer(keys(labels))
        if len(absent := np.delete(cohort.ids, subject[subject >= 0])):
            raise InputError(f"There is no row for {named(absent)}. Give everyone a status.")
        table, subject = table[subject >= 0], subject[subject >= 0]
        decimal = layout.decimal or decimal_mark(column(table, x) for x in layout.events.names)
        return _read(table, subject, np.zeros(0), cohort, decimal)


def _read(
    table: pd.DataFrame, subject: np.ndarray, time: np.ndarray, cohort: Cohort, decimal: str | None
) -> pd.DataFrame:
    layout = cohort.layout.model_copy(update={"decimal": decimal})
    columns, ids = layout.events, cohort.ids
    assert columns
    cells = column(table, columns.status)
    cause = _causes(_spelled(read_groups(cells, layout.codes(columns.status))), columns)

    def times(name: str, clock: Layout, origins: np.ndarray | None, **excused: bool) -> np.ndarray:
        own, remedy = column(table, name), "Give each subject one time."
        found = per_subject(own, _recorded(own, clock), subject, ids, remedy, **excused)
        return clock.to_axis(found.to_numpy(float), origins)

    entry = cohort.entry
    if isinstance(columns.entry, float):
        on_axis = layout.kind == "dates"  # where a number can only be an age
        entry = layout.to_axis(
            np.full(len(ids), columns.entry), None if on_axis else cohort.origins
        )
    elif columns.entry and layout.elapsed and columns.entry == layout.time:
        entry = np.asarray(cohort.origins)
    elif columns.entry:
        entry = times(columns.entry, layout, cohort.origins)
    if not columns.time:
        return _from_visits(cause, subject, time, cohort).assign(entry=entry)
    clock, origins = layout.event_clock(entry, cohort.origins)
    end = times(columns.time, clock, origins)
    own = per_subject(cells, cause, subject, ids, ONE_STATUS).to_numpy(object)
    free = times(columns.after, clock, origins, excused=True) if columns.after else end
    free = np.where((own == "") | np.isnan(free), end, free)
    return pd.DataFrame({"cause": own, "free": free, "time": end, "entry": entry})


def _spelled(status: pd.Series) -> pd.Series:
    """1.0 and TRUE are 1."""
    status = status.astype(object).replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)
    return status.map(lambda x: TRUTHS.get(str(x).lower(), x))


def _causes(status: pd.Series, columns: EventColumns) -> pd.Series:
    """Empty for the censored, and NaN where the status is missing."""
    name, present = columns.status, pd.Series(sorted(set(status.dropna())), dtype=str)
    shown, remedy = listed(present, 8), "Say which status means no event with censored="
    if not columns.censored and not fits(present, r"\d+").all():
        raise InputError(f"Column {name!r} has the statuses {shown}. {remedy} (--censored).")
    if not columns.censored and len(present) > 1 and "0" not in present.array:
        raise InputError(
            f"Column {name!r} has {shown} and no 0, so {present[0]} may be a cause or may mean "
            f"censored, as in R. {remedy}{present[0]} (--censored), or give censored=0 if all are "
            "causes."
        )
    if unknown := sorted({*columns.censored} - {*present, "0"}):
        raise InputError(f"Column {name!r} has no status {unknown[0]!r}. It has {shown}.")
    return status.mask(status.isin(columns.censored or ["0"]), "")


def _recorded(cells: pd.Series, clock: Layout) -> np.ndarray:
    """Dates and numbers cannot stand in for each other."""
    dated = not is_durations(cells) and is_dates(cells, clock.codes(str(cells.name)))
    if dated and clock.kind != "dates":
        raise InputError(
            f"Column {cells.name!r} holds dates, which are on another clock than the numbers that "
            "it must be compared with. Give the visits as dates too, or both as numbers."
        )
    try:
        return read_time(cells, clock)
    except InputError as error:
        raise InputError(
            f"{error} Event times are on the clock of {clock.visit_time!r}, unless "
            "event_clock='entry' (--event-clock) makes them times since entry."
        ) from None


def _from_visits(
    cause: pd.Series, subject: np.ndarray, time: np.ndarray, cohort: Cohort
) -> pd.DataFrame:
    """The event lies between the last visit without it and the first visit with it."""
    assert cohort.layout.events
    name, ids = cohort.layout.events.status, cohort.ids
    visits = pd.DataFrame({"who": subject, "time": time, "cause": cause.to_numpy()}).dropna()
    visits, everyone = visits.sort_values(["time", "cause"]), range(len(ids))
    first = visits[visits.cause != ""].groupby("who").first().reindex(everyone)
    free = visits[visits.cause == ""].groupby("who").time.max().reindex(everyone)
    for wrong, problem in (
        (free.isna() & first.time.isna(), "is missing for {}. Give them a status."),
        (
            free >= first.time,
            "changes back from an event to none within {}. Correct it, or give each subject one "
            "status, and its time in event_time= (--event-time).",
        ),
        (
            free.isna(),
            "shows an event already at the first visit of {}. Give the times of events in "
            "event_time= (--event-time), or leave out those who had one before entry.",
        ),
    ):
        if wrong.any():
            raise InputError(f"Column {name!r} {problem.format(named(ids[wrong]))}")
    found = {"cause": first.cause.fillna(""), "free": free, "time": first.time.fillna(free)}
    return pd.DataFrame(found).reset_index(drop=True)
