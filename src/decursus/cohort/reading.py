"""A table and the user's options to a cohort that can be fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import ValidationError

from decursus.base.errors import InputError, check_choice, first_problem
from decursus.base.notes import Note, announce
from decursus.cohort.cells.dates import check_not_disguised, is_dates, is_day_numbers
from decursus.cohort.cells.text import MaybeCode, as_label, as_words
from decursus.cohort.cohort import Cohort, check_markers_vary
from decursus.cohort.columns import Names, as_list, as_names, check_role, column, find
from decursus.cohort.io.tables import Source, is_file, read_table
from decursus.cohort.layout import DeclaredCodes, EventColumns, Layout, checked_layout
from decursus.cohort.screening.arms import check_starts
from decursus.cohort.screening.bookkeeping import without_bookkeeping
from decursus.cohort.screening.events import check_events
from decursus.cohort.screening.outliers import check_outliers
from decursus.cohort.screening.pooling import check_not_pooled
from decursus.cohort.screening.redundancy import without_redundant
from decursus.cohort.screening.suspicions import with_suspicions
from decursus.cohort.visits.clusters import evident_cluster, read_clusters
from decursus.cohort.visits.events import labels_of, read_events
from decursus.cohort.visits.long import Long, find_long, names_in
from decursus.cohort.visits.markers import default_markers
from decursus.cohort.visits.rows import read_rows
from decursus.cohort.visits.subjects import named
from decursus.cohort.visits.times import evident_unit, is_durations

type Missing = float | str | Sequence[float | str]
type Limits = Mapping[Any, float | Mapping[Any, float]]  # keys are text or numbers


def read_cohort(
    source: Source,
    *,
    subject: Names | None = None,
    cluster: str | Literal[False] | None = None,
    time: str | None = None,
    markers: Names | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    directions: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    covariates: Names = (),
    varying: Names = (),
    treatment: str | None = None,
    arm: str | None = None,
    control_arm: object = None,
    event: str | None = None,
    event_time: str | None = None,
    event_after: str | None = None,
    event_clock: str | None = None,
    event_unit: str | None = None,
    event_table: Source | None = None,
    censored: object = None,
    terminal: object = None,
    entry: str | float | None = None,
    time_unit: str | None = None,
    birth: str | None = None,
    elapsed: str | None = None,
    elapsed_unit: str | None = None,
    missing: Missing | Mapping[str, Missing] = (),
    below: Limits | None = None,
    above: Limits | None = None,
    marker_column: str | None = None,
    value_column: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    trust: Names = (),
) -> Cohort:
    """Read and check a table with one row a visit, or one a measurement.

    Args:
        source: A DataFrame or an Arrow table, or a text, Excel, Parquet, SPSS, Stata or SAS file.
        subject: The column or columns that identify a subject; `ID` by default.
        cluster: The column that joins subjects who are not independent, such as a patient's eyes.
            By default it is a subject column that has at most two values of the other.
        time: Numbers in any unit, dates, or the time at entry; `TIME` by default.
        markers: The columns to model; by default all other numbers that are not bookkeeping.
        bounds: The range of a score, as in `{"MMSE": (0, 30)}`. Either side may be None.
        directions: `"rising"` or `"falling"` by marker, to overrule what the fit finds.
        units: Markers' units, as in `{"bili": "mg/dL"}`, for figures and reports.
        covariates: Columns with one value a subject.
        varying: Covariates that change over time. A value holds until the next one.
        treatment: When treatment began, on the visits' clock. It is empty for the untreated.
        arm: Which treatment it was. Without `treatment`, it began at the first visit.
        control_arm: The arm that is untreated, such as `"placebo"`.
        event: Each subject's status: 0 if censored, and otherwise the cause of their event.
        event_time: When that was. Without it, `event` is the status at each visit.
        event_after: When they were last seen free of it, if that is all that is known.
        event_clock: `"entry"` if those are times since entry, and not on the visits' clock.
        event_unit: The unit of such times, if it is not `time_unit`.
        event_table: A table with a row for each subject, if the events' columns are there.
        censored: The status or statuses that mean no event, if not 0.
        terminal: The causes after which there are no visits.
        entry: A column or a number: when subjects came at risk, if not at their first visit.
        time_unit: The unit of `time`, or the one that dates are turned into (years).
        birth: Dates of birth. Without them, dates count from each subject's first visit.
        elapsed: Time since entry, which is added to `time`.
        elapsed_unit: Its unit: hours, days, weeks, months or years.
        missing: Codes for a missing value, as `[-4, 999]` or by column as `{"MMSE": [-1]}`,
            where `"*"` stands for all columns.
        below: Codes for a value below a limit, as `{"BLQ": 0.5}` or `{"CRP": {"BLQ": 0.5}}`.
        above: Likewise for a value above a limit.
        marker_column: In a long table, the column that names each row's marker.
        value_column: In a long table, the column of values. Those of ADaM and SDTM are found.
        decimal: `"."` or `","`, to settle 1,234.
        date_order: `"dmy"` or `"mdy"`, to settle 03/04/2020.
        encoding: That of text which is neither Unicode nor Western, such as `"shift_jis"`.
        sheet: The sheet of a workbook in which several could be meant.
        trust: Columns whose values are meant as they stand, however implausible they look.
    """
    subject_names, time_name = as_names("ID" if subject is None else subject), time or "TIME"
    chosen = () if markers is None else as_names(markers)
    roles = (*subject_names, time_name, *as_names(covariates), *as_names(varying))
    roles += tuple(filter(None, (birth, elapsed, treatment, arm, cluster or None)))
    outcome = {"time": event_time, "after": event_after, "clock": event_clock, "unit": event_unit}
    labels = {"censored": labels_of(censored), "terminal": labels_of(terminal)}
    events = _event_columns(event, outcome | labels | {"entry": entry}, event_table)
    if events and event_table is None:
        roles += events.names
    if bool(marker_column) != bool(value_column):
        raise InputError(
            "A long table needs both marker_column= and value_column= (--marker-column, "
            "--value-column)."
        )
    long = Long(marker_column, value_column) if marker_column and value_column else None
    expect = (*roles, *(long or chosen))
    read = partial(read_table, source, expect=expect, sheet=sheet, encoding=encoding)
    table = read(only=bool(long) or markers is not None)
    if subject is None:
        check_role(table, "ID", "subject")
    if time is None:
        check_role(table, "TIME", "time")
    long = long or find_long(table, chosen, roles)
    columns = {name: column(table, name) for name in (*roles, *(long or chosen))}

    by_column = dict(missing) if isinstance(missing, Mapping) else {"*": missing}
    shared = _codes(by_column.pop("*", ()))
    notes: list[Note] = []
    by_default = markers is None or bool(long and len(chosen) == 1 and find(chosen, long.value))
    if by_default:
        limit_codes = [*_limit_codes(below), *_limit_codes(above)]
        chosen, notes = default_markers(table, long, roles, (*shared, *limit_codes))
    elif long:
        tests = names_in(table, long)
        for name in chosen:
            check_choice(f"{long.marker} entry", find(tests, name) or name, tests)
    own_codes = _own_codes(by_column, (*roles, *(events.names if events else ())), chosen, long)

    times, time_codes = columns[time_name], shared + own_codes.get(time_name, ())
    if elapsed and is_durations(columns[elapsed]):
        elapsed_unit = elapsed_unit or "days"
    if not elapsed and is_durations(times):
        time_unit = time_unit or "days"
    dated = not is_durations(times) and is_dates(times, time_codes, meant=bool(birth))
    layout = checked_layout(
        subject=subject_names,
        time=time_name,
        markers=chosen,
        kind="elapsed" if elapsed else "dates" if dated else "numbers",
        time_unit=time_unit,
        birth=birth,
        elapsed=elapsed,
        elapsed_unit=elapsed_unit,
        bounds=_by_name("bounds", bounds, chosen),
        directions=_by_name("directions", directions, chosen),
        units=_by_name("units", units, chosen),
        covariates=as_names(covariates),
        varying=as_names(varying),
        treatment=treatment,
        arm=arm,
        control=None if control_arm is None else as_label(pd.Series([control_arm])).item(),
        events=events,
        missing=shared,
        missing_by_column=own_codes,
        decimal=decimal,
        date_order=date_order,
        encoding=encoding,
        day_numbers=dated and not (birth or elapsed) and is_day_numbers(times, time_codes),
        marker_column=long.marker if long else None,
        value_column=long.value if long else None,
        below=_limits("below", below, chosen),
        above=_limits("above", above, chosen),
    )
    trusted, from_file = layout.in_use(trust), is_file(source)
    if time_name not in trusted:
        check_not_disguised(times, time_codes)
    try:
        cohort, rows = read_rows(table, layout, from_file=from_file, trusted=trusted)
        if cluster is None:
            cluster, reasons = evident_cluster(cohort)
            notes += reasons
        if cluster:
            cohort = replace(cohort, clusters=read_clusters(rows, cohort, cluster))
        if events:
            cohort = replace(cohort, events=read_events(rows, cohort, event_table))
    except MaybeCode as error:
        raise InputError(f"{error} {error.remedy}") from None

    if by_default:
        cohort, reasons = without_bookkeeping(cohort)
        notes += reasons
    check_not_pooled(cohort, rows, read if from_file and markers is not None else None)
    check_outliers(cohort, rows)
    cohort, reasons = without_redundant(cohort)
    notes += reasons
    check_markers_vary(cohort)
    cohort = with_suspicions(cohort, rows, declarable=True)
    if len(unseen := np.delete(cohort.ids, cohort.subject)):
        notes.append(Note(t"Left out {named(unseen)}, with no timed value of any marker."))
        cohort = cohort.take(np.ones(len(cohort.time), bool))
    notes += check_starts(cohort)
    check_events(cohort)
    found = {"time_unit": time_unit or evident_unit(cohort), "cluster": cluster or None}
    layout = cohort.layout.model_copy(update=found)
    cohort = replace(cohort, layout=layout, notes=(*cohort.notes, *notes))
    announce(cohort.notes)
    return cohort


def read_visits(
    table: pd.DataFrame, layout: Layout, *, from_file: bool, trusted: frozenset[str] = frozenset()
) -> Cohort:
    """Markers that the table lacks are missing throughout. Subjects without values are kept."""
    return with_suspicions(*read_rows(table, layout, from_file=from_file, trusted=trusted))


def _event_columns(
    status: str | None, options: Mapping[str, object], table: Source | None
) -> EventColumns | None:
    given = {name: x for name, x in options.items() if x is not None and x != ()}
    if status is None:
        if given or table is not None:
            raise InputError("Events need their status too. Name its column in event= (--event).")
        return None
    try:
        return EventColumns.model_validate(given | {"status": status})
    except ValidationError as error:
        raise InputError(f"The event's {first_problem(error)}") from None


def _limit_codes(given: Limits | None) -> list[str]:
    pairs = given.items() if isinstance(given, Mapping) else ()
    return as_words([code for key, x in pairs for code in (x if isinstance(x, Mapping) else [key])])


def _limits(option: str, given: Limits | None, markers: Sequence[str]) -> dict[str, dict]:
    """Each marker's codes with their limits, from those given for all markers or for one."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"{option}= takes codes with their limits, as in {option}={{'BLQ': 0.5}}.")
    own = {name: x for name, x in (given or {}).items() if isinstance(x, Mapping)}
    shared = {code: x for code, x in (given or {}).items() if code not in own}
    if bare := [code for code in shared if find(markers, str(code))]:
        raise InputError(f"Give the code too, as in {option}={{{bare[0]!r}: {{'BLQ': 0.5}}}}.")
    found = {name: shared for name in markers if shared} | _by_name(option, own, markers)
    merged = {name: shared | dict(codes) for name, codes in found.items()}
    return {k: dict(zip(as_words(list(x)), x.values(), strict=True)) for k, x in merged.items()}


def _codes(missing: Missing) -> DeclaredCodes:
    given = pd.Series(as_list(missing), dtype=object).dropna()
    pairs = zip(given, pd.to_numeric(given, errors="coerce").astype(float), strict=True)
    return tuple(number if np.isfinite(number) else str(code).strip() for code, number in pairs)


def _own_codes(
    given: Mapping[str, Missing], roles: Sequence[str], markers: Sequence[str], long: Long | None
) -> dict[str, DeclaredCodes]:
    """Codes by column. Those of a long table's values are those of all its markers."""
    own = {name: _codes(x) for name, x in _by_name("missing", given, (*roles, *markers)).items()}
    if long and (key := find(own, long.value)):
        of_values = own.pop(key)
        own |= {name: of_values + own.get(name, ()) for name in markers}
    return own


def _by_name[T](option: str, given: Mapping[str, T] | None, names: Sequence[str]) -> dict[str, T]:
    if not isinstance(given, Mapping | None):
        raise InputError(f"{option}= takes a dictionary with an entry for each column it concerns.")
    distinct = dict.fromkeys(names)
    return {find(distinct, str(name)) or name: value for name, value in (given or {}).items()}
