"""Notes on what can be read as it stands, but is more often a mistake than meant."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from decursus.base.notes import Note
from decursus.cohort.cells.dates import to_dates
from decursus.cohort.cells.text import as_label, fits, is_missing, may_be_text, rewritten
from decursus.cohort.cohort import Cohort
from decursus.cohort.visits.rows import Rows
from decursus.cohort.visits.subjects import named

MANY_AGAIN = 1 / 3  # of the rows: with two eyes under one label it is a half
_REPEATED = [int(digit * count) for digit in "789" for count in (2, 3, 4, 5)]
_LARGE = [*_REPEATED, 97, 98, 997, 998, 9997, 9998, 99.9, 999.9]
_CODES = [*range(-9, 0), *_LARGE, *(-code for code in _LARGE)]
_LAST_EMPTY_DAY, _FIRST_ENDLESS_DAY = np.array(["1900-01-01", "2999-01-01"], "M8[D]").astype(int)


def with_suspicions(cohort: Cohort, rows: Rows, *, declarable: bool = False) -> Cohort:
    """With `declarable`, the caller takes `missing=`, and notes on likely codes say so."""
    notes, time = list(cohort.notes), cohort.layout.visit_time
    if cohort.layout.has_calendar:
        notes += _likely_code_dates(time, rows.recorded, declarable)
    else:  # a few visits before baseline are ordinary, so a negative time must also be far off
        notes += _likely_codes(time, rows.recorded, declarable, signed=True)
    for name, values, side in zip(cohort.markers, cohort.values.T, cohort.censored.T, strict=True):
        notes += _likely_codes(name, values[side == 0], declarable)
    for name, labels in cohort.subject_columns(np.arange(len(cohort.ids))).items():
        if may_be_text(labels):
            notes += [*lookalikes(name, labels), *_lost_labels(name, as_label(labels))]
    for name, values in cohort.covariates.items():
        notes += lookalikes(name, values)
        if values.dtype.kind == "f":
            notes += _likely_codes(name, values.to_numpy(), declarable)
    return replace(cohort, notes=(*notes, *_tied_rows(cohort)))


def _likely_codes(
    name: str, values: np.ndarray, declarable: bool, *, signed: bool = False
) -> Iterator[Note]:
    """Usual codes that lie far from all other values, or are the only negative ones."""
    usual = np.isin(values, _CODES)
    others = values[~usual & ~np.isnan(values)]
    if not usual.any() or len(others) < 3:
        return
    low, high = others.min(), others.max()
    codes, counts = np.unique(values[usual], return_counts=True)
    # A scale that runs on through −1, −2, −3 and −4 is only negative.
    signed |= bool(np.isin([-1, -2, -3, -4], codes).all())
    for code, count in zip(codes, counts, strict=True):
        far = max(low - code, code - high) > (high - low) / 2 and not (signed and -10 < code < 0)
        if far or (code < 0 <= low and not signed):
            context = f", and otherwise {low:g} to {high:g}"
            yield _about_code(name, f"{code:g}", int(count), context, declarable)


def _likely_code_dates(name: str, days: np.ndarray, declarable: bool) -> Iterator[Note]:
    """What databases hold for no date, such as 1900-01-01 and 9999-12-31."""
    odd = days[(days <= _LAST_EMPTY_DAY) | (days >= _FIRST_ENDLESS_DAY)]
    for day, count in list(zip(*np.unique(odd, return_counts=True), strict=True))[:3]:
        yield _about_code(name, str(to_dates(day))[:10], int(count), "", declarable)


def lookalikes(name: str, column: pd.Series) -> Iterator[Note]:
    """Labels that differ only in case, spaces, leading zeros or a full stop."""
    if not may_be_text(column):
        return
    labels = as_label(column.dropna().drop_duplicates()).drop_duplicates()
    plain = rewritten(labels.str.lower(), (r"[\s\pZ]|^0+|\.$", ""))
    if (alike := plain.duplicated(keep=False)).any():
        first, second = labels[plain == plain[alike].iloc[0]].iloc[:2]
        both = Note.private(f"both {first!r} and {second!r}", instead="labels that look alike")
        yield Note(
            t"Column {name!r:public} has {both}, which count as different. If they are the same, "
            t"spell them alike."
        )


def _lost_labels(name: str, labels: pd.Series) -> Iterator[Note]:
    """Subjects whose own labels may be gone, so that several count as one."""
    lost = labels[fits(labels, r"\d[.,]\d+E\+\d+") | is_missing(labels)]
    if len(lost):
        odd = Note.private(repr(lost.iloc[0]), instead="an odd label")
        yield Note(
            t"Column {name!r:public} has {odd}, and its rows count as one subject. If their "
            t"labels were lost or rounded, restore them."
        )


def _tied_rows(cohort: Cohort) -> Iterator[Note]:
    """Rows that are there twice, as after a careless merge, or that differ in a test or an eye."""
    ties = cohort.ties
    one, other = cohort.values[ties], cohort.values[ties + 1]
    if len(same := ties[((one == other) | (np.isnan(one) & np.isnan(other))).all(axis=1)]):
        yield Note(
            t"{len(same):,} row(s) repeat the time and values of another, of "
            t"{named(cohort.ids[np.unique(cohort.subject[same])])}. They count as further "
            t"measurements, so remove any that are copies."
        )
    again = (abs(one - other) > 0).any(axis=1).sum()
    if again > MANY_AGAIN * len(cohort.time):
        yield Note(
            t"{again:,} of {len(cohort.time):,} rows have the subject and time of another, and "
            t"count as repeated measurements. If a column tells them apart, add it to subject= "
            t"(--subject), or if it names tests give it as marker_column= (--marker-column)."
        )


def _about_code(name: str, code: str, count: int, context: str, declarable: bool) -> Note:
    written = code if context else repr(code)
    remedy = "empty those cells"
    if declarable:
        remedy = f"declare it: missing={{{name!r}: [{written}]}} (--missing {name}={code})"
    return Note.private(
        f"Column {name!r} has {code} in {count:,} row(s){context}. If that is a code, {remedy}.",
        instead=f"Column {name!r} has what may be a code for no value in {count:,} row(s).",
    )
