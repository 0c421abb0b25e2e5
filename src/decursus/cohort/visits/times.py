"""A table's time columns as numbers, and each subject's origin of time."""

from functools import partial

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from decursus.base.errors import InputError
from decursus.cohort.cells.dates import CENTURY, epoch_of, read_dates, today
from decursus.cohort.cells.numbers import read_numbers
from decursus.cohort.cells.text import (
    SAMPLE,
    as_text,
    as_words,
    cell,
    fits,
    is_blank,
    is_missing,
    may_be_text,
)
from decursus.cohort.cohort import Cohort
from decursus.cohort.columns import EPOCH, column, has_word
from decursus.cohort.layout import DAYS_IN, Layout
from decursus.cohort.visits.subjects import per_subject

CENTENARIAN = 110  # years, up to which a child among the elderly is rather one of them
ELDERLY = 60  # years, which the median age must pass for that
# Ages in years go beyond a pregnancy's weeks, and lie closer together than a child's in months.
ADULT, OLDEST, TERM, QUARTERLY = 18, 120, 45, 3


def evident_unit(cohort: Cohort) -> str | None:
    """The unit of plain numbers, if their column names it or they can only be adults' ages."""
    name, (gaps, _) = cohort.layout.time, cohort.gaps
    if cohort.layout.kind != "numbers" or not len(gaps):
        return None
    if named := [unit for unit in DAYS_IN if has_word(name, f"{unit}?")]:
        return named[0] if len(named) == 1 else None
    adults = np.median(cohort.time) >= ADULT and TERM < cohort.time.max() <= OLDEST
    return "years" if has_word(name, "age") and adults and np.median(gaps) < QUARTERLY else None


def is_durations(cells: pd.Series) -> bool:
    """Whether a column holds lengths of time, or their text as pandas and R write it."""
    if not may_be_text(cells):
        return cells.dtype.kind == "m"
    sample = cells.dropna().head(SAMPLE)
    days = fits(as_text(sample), r"-?[\d.]+ days?(?:,? \+?[\d:.]+)?")
    return infer_dtype(sample) == "timedelta" or 2 * days.sum() > (~is_blank(sample)).sum()


def read_time(cells: pd.Series, layout: Layout, latest: float | None = None) -> np.ndarray:
    """One of the time columns as numbers (days, for dates), NaN where it is missing."""
    codes = layout.codes(str(cells.name))
    if layout.has_calendar:
        return read_dates(cells, order=layout.date_order, codes=codes, latest=latest)
    if is_durations(cells):
        return _read_durations(cells, layout)
    numbers = read_numbers(cells, decimal=layout.decimal, codes=codes)
    if numbers.censored.any():
        raise InputError(f"{cell(cells, numbers.censored != 0)}. A time must be an exact number.")
    return numbers.values


def _read_durations(cells: pd.Series, layout: Layout) -> np.ndarray:
    unit = layout.time_unit
    if layout.elapsed:
        unit = layout.elapsed_unit if cells.name == layout.elapsed else layout.unit
    if unit not in DAYS_IN:
        raise InputError(
            f"Column {cells.name!r} holds durations, and time is in {layout.unit}. Give it as "
            "numbers in those, or fit with a time_unit= such as 'days'."
        )
    if may_be_text(cells):
        text = as_text(cells)
        absent = is_missing(text, as_words(layout.codes(str(cells.name))))
        # A bare number would pass as nanoseconds.
        typed = text.where(text.str.contains("[a-z:]") & ~absent)
        durations = pd.to_timedelta(typed.astype(object), errors="coerce")
        if (wrong := durations.isna().to_numpy() & ~absent).any():
            raise InputError(f"{cell(cells, wrong)}, which is no duration. Write it as 30 days.")
        cells = durations
    return (cells / pd.Timedelta(days=DAYS_IN[unit])).to_numpy(np.float64, na_value=np.nan)


def _read_births(
    cells: pd.Series, visits: pd.Series, layout: Layout, first: np.ndarray
) -> np.ndarray:
    """A two-digit year lies in the century before the subject's `first` visit."""
    epoch = epoch_of(visits, layout.codes(layout.time)) or cells.attrs.get(EPOCH)
    codes = layout.codes(str(cells.name))
    read = partial(read_dates, cells, order=layout.date_order, codes=codes, epoch=epoch)
    latest = np.where(np.isnan(first), today(), first)
    born, year = read(latest=latest), DAYS_IN["years"]
    ages, youngest = (latest - born)[~np.isnan(born)], CENTENARIAN * year - CENTURY
    if len(ages) and ages.min() < youngest and np.median(ages) > ELDERLY * year:
        return read(latest=latest - youngest)
    return born


def read_origins(
    table: pd.DataFrame, layout: Layout, recorded: np.ndarray, subject: np.ndarray, ids: np.ndarray
) -> np.ndarray | None:
    """Each subject's time at entry, date of birth or first date, as the layout has it."""
    if layout.kind == "numbers":
        return None
    if layout.elapsed:
        cells = column(table, layout.time)
        remedy = f"Give each subject one time at entry, to which {layout.elapsed!r} adds."
        return per_subject(cells, read_time(cells, layout), subject, ids, remedy).to_numpy()
    first = pd.Series(recorded).groupby(subject).min().to_numpy()
    if not layout.birth:
        return first
    cells = column(table, layout.birth)
    born = _read_births(cells, column(table, layout.time), layout, first[subject])
    born = per_subject(cells, born, subject, ids, "Give each subject one date of birth.").to_numpy()
    if (unborn := recorded < born[subject]).any():
        raise InputError(f"{cell(cells, unborn)}, which is after the visit. Correct it.")
    return born
