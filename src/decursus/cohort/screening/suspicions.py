"""Notes on what can be read as it stands, but is more often a slip than meant."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from decursus.base.notes import Note
from decursus.cohort.cells.dates import to_dates
from decursus.cohort.cells.text import as_label, is_missing, may_be_text
from decursus.cohort.cohort import Cohort
from decursus.cohort.visits.rows import Rows
from decursus.cohort.visits.subjects import named

_REPEATED = [int(digit * count) for digit in "789" for count in (2, 3, 4, 5)]
_LARGE = [*_REPEATED, 97, 98, 997, 998, 9997, 9998, 99.9, 999.9]
_CODES = [*range(-9, 0), *_LARGE, *(-code for code in _LARGE)]
_LAST_EMPTY_DAY, _FIRST_ENDLESS_DAY = np.array(["1900-01-01", "2999-01-01"], "M8[D]").astype(int)


def likely_codes(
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


def likely_code_dates(name: str, days: np.ndarray, declarable: bool) -> Iterator[Note]:
    """What databases hold for no date, such as 1900-01-01 and 9999-12-31."""
    odd = days[(days <= _LAST_EMPTY_DAY) | (days >= _FIRST_ENDLESS_DAY)]
    for day, count in list(zip(*np.unique(odd, return_counts=True), strict=True))[:3]:
        yield _about_code(name, str(to_dates(day))[:10], int(count), "", declarable)


def lookalikes(name: str, column: pd.Series) -> Iterator[Note]:
    """Labels that differ only in case, spaces, leading zeros or a full stop."""
    if not may_be_text(column):
        return
    labels = as_label(column.dropna().drop_duplicates()).drop_duplicates()
    plain = labels.str.lower().str.replace(r"\s|^0+|\.$", "", regex=True)
    if (alike := plain.duplicated(keep=False)).any():
        first, second = labels[plain == plain[alike].iloc[0]].iloc[:2]
        both = Note.private(f"both {first!r} and {second!r}", instead="labels that look alike")
        yield Note(
            t"Column {name!r:public} has {both}, which count as different. If they are the same, "
            t"spell them alike."
        )


def likely_lost_labels(name: str, column: pd.Series) -> Iterator[Note]:
    """Subjects whose own labels may be gone, so that several count as one."""
    if not may_be_text(column):
        return
    labels = as_label(column)
    rounded = labels.str.fullmatch(r"\d[.,]\d+E\+\d+").to_numpy(bool)
    for label in labels[rounded | is_missing(labels)].iloc[:1]:
        odd = Note.private(repr(label), instead="an odd label")
        yield Note(
            t"Column {name!r:public} has {odd}, and its rows count as one subject. If their "
            t"labels were lost or rounded, restore them."
        )


def repeated_rows(cohort: Cohort) -> Iterator[Note]:
    """Rows that are there twice, as after a careless merge. They lie side by side once sorted."""
    tied = _tied(cohort)
    one, other = cohort.values[tied], cohort.values[tied + 1]
    same = tied[((one == other) | (np.isnan(one) & np.isnan(other))).all(axis=1)]
    if len(same):
        yield Note(
            t"{len(same):,} row(s) repeat the time and values of another, of "
            t"{named(cohort.ids[np.unique(cohort.subject[same])])}. They count as further "
            t"measurements, so remove any that are copies."
        )


def shared_times(cohort: Cohort) -> Iterator[Note]:
    """Many rows that measure a marker again at once, as when a column names the test or the eye."""
    tied = _tied(cohort)
    again = (np.abs(cohort.values[tied] - cohort.values[tied + 1]) > 0).any(axis=1).sum()
    if 3 * again > len(cohort.time):
        yield Note(
            t"{again:,} of {len(cohort.time):,} rows have the subject and time of another, and "
            t"count as repeated measurements. If a column tells them apart, add it to subject= "
            t"(--subject), or if it names tests give it as marker_column= (--marker-column)."
        )


def _tied(cohort: Cohort) -> np.ndarray:
    """The rows whose subject and time the next row has too."""
    return np.flatnonzero((np.diff(cohort.subject) == 0) & (np.diff(cohort.time) == 0))


def _about_code(name: str, code: str, count: int, context: str, declarable: bool) -> Note:
    written = code if context else repr(code)
    remedy = "empty those cells"
    if declarable:
        remedy = f"declare it: missing={{{name!r}: [{written}]}} (--missing {name}={code})"
    return Note.private(
        f"Column {name!r} has {code} in {count:,} row(s){context}. If that is a code, {remedy}.",
        instead=f"Column {name!r} has what may be a code for no value in {count:,} row(s).",
    )


def with_suspicions(cohort: Cohort, rows: Rows, *, declarable: bool = False) -> Cohort:
    """With `declarable`, the caller takes `missing=`, and notes on likely codes say so."""
    return replace(cohort, notes=(*cohort.notes, *_suspect(cohort, rows.clock, declarable)))


def _suspect(cohort: Cohort, clock: np.ndarray, declarable: bool) -> Iterator[Note]:
    layout = cohort.layout
    if layout.kind == "dates" and not layout.day_numbers:
        yield from likely_code_dates(layout.visit_time, clock, declarable)
    else:
        # A few visits before baseline are ordinary, so a negative time must also be far off.
        yield from likely_codes(layout.visit_time, clock, declarable, signed=True)
    for name, values, side in zip(layout.markers, cohort.values.T, cohort.censored.T, strict=True):
        yield from likely_codes(name, values[side == 0], declarable)
    for name, labels in cohort.subject_columns(np.arange(len(cohort.ids))).items():
        yield from lookalikes(name, labels)
        yield from likely_lost_labels(name, labels)
    for name, values in cohort.covariates.items():
        yield from lookalikes(name, values)
        if values.dtype.kind == "f":
            yield from likely_codes(name, values.to_numpy(), declarable)
    yield from repeated_rows(cohort)
    yield from shared_times(cohort)
