"""The two ways to read visits: as a cohort to fit, and as a history to forecast from."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, unknown
from decursus.base.notes import Note, announce
from decursus.cohort.cells.dates import check_not_disguised, is_dates, is_day_numbers
from decursus.cohort.cells.text import LIMIT_WORDS, MaybeCode, as_words
from decursus.cohort.cohort import Cohort, check_markers_vary, without_markers
from decursus.cohort.columns import Names, as_names, check_role, column, find
from decursus.cohort.io.tables import Source, is_file, read_table
from decursus.cohort.layout import Codes, Layout, checked_layout
from decursus.cohort.screening.bookkeeping import find_bookkeeping
from decursus.cohort.screening.pooling import check_not_pooled
from decursus.cohort.screening.strays import check_strays
from decursus.cohort.screening.suspicions import with_suspicions
from decursus.cohort.visits import subjects
from decursus.cohort.visits.long import Long, check_markers, find_long
from decursus.cohort.visits.markers import default_markers
from decursus.cohort.visits.rows import read_rows
from decursus.cohort.visits.spelling import respelled
from decursus.cohort.visits.times import is_durations

type Missing = float | str | Sequence[float | str]
type Limits = Mapping[Any, float | Mapping[Any, float]]


def read_cohort(
    source: Source,
    *,
    subject: Names | None = None,
    time: str | None = None,
    markers: Names | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    directions: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    covariates: Names = (),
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
        time: Numbers in any unit, dates, or the time at entry; `TIME` by default.
        markers: The columns to model; by default all other numbers that are not bookkeeping.
        bounds: The range of a score, as in `{"MMSE": (0, 30)}`. Either side may be None.
        directions: `"rising"` or `"falling"` by marker, to overrule what the fit finds.
        units: Markers' units, as in `{"bili": "mg/dL"}`, for figures and reports.
        covariates: Columns with one value a subject.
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
    roles = (*subject_names, time_name, *as_names(covariates), *filter(None, (birth, elapsed)))
    if bool(marker_column) != bool(value_column):
        raise InputError(
            "A long table needs both marker_column= and value_column= (--marker-column, "
            "--value-column)."
        )
    long = Long(marker_column, value_column) if marker_column and value_column else None
    read = partial(
        read_table, source, expect=(*roles, *(long or chosen)), sheet=sheet, encoding=encoding
    )
    table = read(only=bool(long) or markers is not None)
    for role, given, default in (("subject", subject, "ID"), ("time", time, "TIME")):
        if given is None:
            check_role(table, default, role)
    long = long or find_long(table, chosen, roles)
    for name in (*roles, *(long or chosen)):
        column(table, name)

    by_column = dict(missing) if isinstance(missing, Mapping) else {"*": missing}
    shared = _codes(by_column.pop("*", ()))
    notes: list[Note] = []
    by_default = markers is None or bool(long and len(chosen) == 1 and find(chosen, long.value))
    if by_default:
        limit_codes = [*_limit_codes(below), *_limit_codes(above)]
        chosen, notes = default_markers(table, long, roles, (*shared, *limit_codes))
    elif long:
        check_markers(table, long, chosen)
    if long and (key := find(by_column, long.value)):  # the codes of all its markers
        of_values = _codes(by_column.pop(key))
        by_column = _by_name("missing", by_column, chosen)
        by_column |= {name: of_values + _codes(by_column.get(name, ())) for name in chosen}
    if is_durations(column(table, elapsed or time_name)):
        elapsed_unit = (elapsed_unit or "days") if elapsed else elapsed_unit
        time_unit = time_unit if elapsed else (time_unit or "days")
    times = column(table, time_name)
    time_codes = shared + _codes(_by_name("missing", by_column, [time_name]).get(time_name, ()))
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
        missing=shared,
        missing_by_column={
            name: _codes(codes)
            for name, codes in _by_name("missing", by_column, (*roles, *chosen)).items()
        },
        decimal=decimal,
        date_order=date_order,
        encoding=encoding,
        day_numbers=dated and not (birth or elapsed) and is_day_numbers(times, time_codes),
        marker_column=long.marker if long else None,
        value_column=long.value if long else None,
        below=_limits("below", below, chosen),
        above=_limits("above", above, chosen),
    )
    trusted, from_file = _trusted(trust, layout), is_file(source)
    if time_name not in trusted:
        check_not_disguised(times, time_codes)
    with _offering_codes():
        cohort, rows = read_rows(table, layout, from_file=from_file, trusted=trusted)
    if by_default:
        meant = {*layout.bounds, *layout.directions, *layout.units, *trusted}
        idle, reasons = find_bookkeeping(cohort, meant)
        cohort, notes = without_markers(cohort, idle), notes + reasons
    check_not_pooled(cohort, rows, read if from_file and markers is not None else None)
    check_strays(cohort, rows)
    check_markers_vary(cohort)
    cohort = with_suspicions(cohort, rows, declarable=True)
    if len(unseen := np.delete(cohort.ids, cohort.subject)):
        notes.append(Note(t"Left out {subjects.named(unseen)}, with no timed value of any marker."))
        cohort = cohort.take(np.ones(len(cohort.time), bool))
    cohort = replace(cohort, notes=(*cohort.notes, *notes))
    announce(cohort.notes)
    return cohort


def read_history(
    source: Cohort | Source,
    layout: Layout,
    *,
    decimal: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    trust: Names = (),
) -> Cohort:
    """Read old or new subjects by a model's layout. They may lack markers, or all values."""
    spelling = {"decimal": decimal, "date_order": date_order, "encoding": encoding}
    if stated := {name: value for name, value in spelling.items() if value}:
        layout = checked_layout(**dict(layout) | stated)
    trusted = _trusted(trust, layout)
    if isinstance(source, Cohort):
        return _realign(source, layout, trusted)
    table = read_table(
        source, expect=layout.columns, only=True, sheet=sheet, encoding=layout.encoding
    )
    layout = respelled(table, layout, stated=set(stated))
    history, rows = read_rows(table, layout, from_file=is_file(source), trusted=trusted)
    check_not_pooled(history, rows)
    history = with_suspicions(history, rows)
    announce(history.notes)
    return history


@contextmanager
def _offering_codes() -> Iterator[None]:
    """Add to a message on a bad cell the options that declare it."""
    try:
        yield
    except MaybeCode as error:
        code = repr(error.code) if isinstance(error.code, str) else f"{error.code:g}"
        remedy = f"If it is a code, declare it with missing=[{code}] (--missing)."
        if re.fullmatch(LIMIT_WORDS, str(error.code), re.IGNORECASE):
            side = (
                "above"
                if str(error.code)[0] in ">aAU" and "detect" not in code.lower()
                else "below"
            )
            remedy = (
                f"If it means {side} a limit, declare that with {side}={{{code}: LIMIT}} "
                f"(--{side}), and if it means no value, with missing=[{code}] (--missing)."
            )
        raise InputError(f"{error} {remedy}") from None


def _trusted(trust: Names, layout: Layout) -> frozenset[str]:
    def spelled(name: str) -> str:
        if found := find(layout.columns, name):
            return found
        raise unknown("column in use", name, layout.columns)

    return frozenset(map(spelled, as_names(() if trust is None else trust)))


def _realign(cohort: Cohort, layout: Layout, trusted: frozenset[str]) -> Cohort:
    own = cohort.layout
    # How ambiguous cells are spelled belongs to the user's files, not to the model.
    spelling = {
        name: getattr(own, name) or getattr(layout, name)
        for name in ("decimal", "date_order", "encoding")
    }
    layout = layout.model_copy(update=spelling | {"day_numbers": own.day_numbers})
    if own == layout:
        return (
            cohort
            if trusted <= cohort.trusted
            else replace(cohort, trusted=cohort.trusted | trusted)
        )
    axes = [(each.kind, bool(each.birth), each.elapsed_unit) for each in (own, layout)]
    units = {each.unit for each in (own, layout) if each.time_unit or each.kind != "numbers"}
    if axes[0] != axes[1] or len(units) > 1 or len(own.subject) != len(layout.subject):
        raise InputError(
            f"The cohort has {', '.join(own.subject + own.time_columns)} ({own.unit}), and the "
            f"model needs {', '.join(layout.subject + layout.time_columns)} ({layout.unit}). "
            "Pass the table itself, or read it with the options used for the fit."
        )
    names = dict(
        zip(own.subject + own.time_columns, layout.subject + layout.time_columns, strict=True)
    )
    table = cohort.to_frame().rename(columns=names)
    # The frame is in Python's own spelling, whatever that of the cohort's file was.
    plain = layout.model_copy(update={"decimal": ".", "below": {}, "above": {}})
    kept = (find(layout.columns, names.get(name, name)) for name in cohort.trusted)
    realigned = read_visits(
        table, plain, from_file=False, trusted=trusted.union(filter(None, kept))
    )
    # The second reading finds the same things, but may give other remedies after them.
    found = {note.partition(". ")[0] for note in cohort.notes}
    new = [note for note in realigned.notes if note.partition(". ")[0] not in found]
    return replace(realigned, layout=layout, notes=(*cohort.notes, *new))


def _limit_codes(given: Limits | None) -> list[str]:
    pairs = given.items() if isinstance(given, Mapping) else ()
    return as_words([code for key, x in pairs for code in (x if isinstance(x, Mapping) else [key])])


def _limits(option: str, given: Limits | None, markers: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each marker's codes with their limits, from those given for all markers or for one."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"{option}= takes codes with their limits, as in {option}={{'BLQ': 0.5}}.")
    own = {name: x for name, x in (given or {}).items() if isinstance(x, Mapping)}
    shared = {code: x for code, x in (given or {}).items() if code not in own}
    if named := [code for code in shared if find(markers, str(code))]:
        raise InputError(f"Give the code too, as in {option}={{{named[0]!r}: {{'BLQ': 0.5}}}}.")
    found = {name: shared for name in markers if shared} | _by_name(option, own, markers)
    merged = {name: shared | dict(codes) for name, codes in found.items()}
    return {k: dict(zip(as_words(list(x)), x.values(), strict=True)) for k, x in merged.items()}


def _codes(missing: Missing) -> Codes:
    several = isinstance(missing, Iterable) and not isinstance(missing, str)
    given = pd.Series(list(missing) if several else [missing], dtype=object).dropna()  # type: ignore[arg-type]
    numbers = pd.to_numeric(given, errors="coerce").astype(float)
    pairs = zip(given, numbers, strict=True)
    return tuple(number if np.isfinite(number) else str(code).strip() for code, number in pairs)


def _by_name(option: str, given: Mapping[str, Any] | None, names: Sequence[str]) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise InputError(f"{option}= takes a dictionary with an entry for each column it concerns.")
    distinct = dict.fromkeys(names)
    return {find(distinct, str(name)) or name: value for name, value in (given or {}).items()}


def read_visits(
    table: pd.DataFrame, layout: Layout, *, from_file: bool, trusted: frozenset[str] = frozenset()
) -> Cohort:
    """Markers that the table lacks are missing throughout. Subjects without values are kept."""
    return with_suspicions(*read_rows(table, layout, from_file=from_file, trusted=trusted))
