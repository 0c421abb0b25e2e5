"""Refuse a history that is not in the units of the training table.

The margins are wide. What lies within them is forecast, and marked if it is unusual.
"""

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.cohort import Cohort
from decursus.cohort.layout import DAYS_IN
from decursus.course.core.fitted import Fitted
from decursus.course.setting.ranges import Range

# How many widths of a range lie between it and the values that are out of reach.
BEYOND_USUAL, BEYOND_WHOLE = 2, 3
SMALLER = 7  # times below the middle of a positive range. Units differ tenfold, or more
# The share and the number of subjects that extreme cases cannot explain, and one site can give.
SOME, SEVERAL = 0.05, 3
MANY = 10  # subjects, who would not all be at the very bottom of a scale

# Times the last time in training, if time is since entry. Months are 12 times years.
LONGER = 6
OLDER, YOUNGER = 1.5, 3  # the same for ages: 150 for 100, and 22 for 66
LONGEST_STUDY = 50  # years
FORECAST = 3  # how many times further than a history its forecasts may go
SPACING = 6  # times the usual gaps between visits. Days are 7 times weeks


def check_history(fitted: Fitted, history: Cohort) -> None:
    """Its times, covariates and markers."""
    check_design(fitted, history)
    for name, values in zip(history.markers, history.values.T, strict=True):
        if name not in history.trusted and (seen := fitted.ranges.columns.get(name)):
            wrong = _are_fractions(fitted, name, values, history.subject)
            # Two bounds have said what is possible, and the reader has held the values to them.
            if None in fitted.layout.bounds.get(name, (None, None)):
                wrong |= _out_of_reach(values, history.subject, seen)
            _refuse(name, values, wrong, history.ids[history.subject], seen)


def check_design(fitted: Fitted, history: Cohort) -> None:
    """Its times and covariates."""
    ranges, layout = fitted.ranges, fitted.layout
    _check_covariates(fitted, history, history.covariates, np.arange(len(history.ids)))
    _check_covariates(fitted, history, history.changes, history.changed.subject)
    if history.trusted & set(layout.time_columns):
        return
    who, time = (
        np.r_[history.subject, history.blank.subject],
        np.r_[history.time, history.blank.time],
    )
    earliest, latest = _possible_times(fitted)
    wrong = _too_early(fitted, time, earliest) | (time > latest)
    name = layout.visit_time
    if layout.elapsed and history.origins is not None and wrong.any():
        name = name if earliest <= history.origins[who[wrong][0]] <= latest else layout.time
    _refuse(name, time, wrong, history.ids[who], ranges.time, _as_time(fitted))
    # Dates carry their unit, and so do ages that are in range.
    if layout.kind == "elapsed" or (layout.kind == "numbers" and not _counts_ages(fitted)):
        _check_spacing(fitted, history)


def _check_covariates(
    fitted: Fitted, history: Cohort, table: pd.DataFrame, who: np.ndarray
) -> None:
    for name, column in table.select_dtypes("number").items():
        if name not in history.trusted and (seen := fitted.ranges.columns.get(name)):
            values, (low, high) = column.to_numpy(float), seen.usual
            wrong = _out_of_reach(values, who, seen)
            wrong |= seen.binary & ((values < low) | (values > high))
            _refuse(name, values, wrong, history.ids[who], seen)


def check_times(fitted: Fitted, history: Cohort, who: np.ndarray, time: np.ndarray) -> None:
    """The times to forecast at, and the covariates then."""
    _check_covariates(fitted, history, history.changes, history.changed.subject)
    if history.trusted & set(fitted.layout.time_columns):
        return
    earliest, latest = _possible_times(fitted)
    if _counts_ages(fitted):  # a cohort may hold children, and an adult is still not 2
        earliest = np.fmax(earliest, history.entry[who] / YOUNGER**2)
    wrong = _too_early(fitted, time, earliest) | (time > latest + (FORECAST - 1) * abs(latest))
    # Days 1 and 2, for someone who has been seen for years.
    since, spacing = time - history.entry[who], fitted.frame.design.spacing
    followed = (history.last_visit - history.entry)[who] > spacing / 2
    wrong |= bool(np.all(followed & (since > 0) & (since < spacing / SPACING**2)))
    hint = "`at` (--at) takes times as the history has them, and `ahead` counts from the last visit"
    name = fitted.layout.visit_time
    _refuse(name, time, wrong, history.ids[who], fitted.ranges.time, _as_time(fitted), hint)


def _out_of_reach(values: np.ndarray, who: np.ndarray, seen: Range) -> np.ndarray:
    """Subjects whose values are all far from the usual ones, or a value very far from any."""
    low, high = seen.usual
    floor, ceiling = _widened(low, high, BEYOND_USUAL)
    counts = np.bincount(who, ~np.isnan(values))
    present = np.count_nonzero(counts)
    if low > 0:  # a smaller unit leaves values positive
        least = seen.whole[0] if seen.whole and present < SEVERAL else low  # or one may be extreme
        floor = max(floor, min(np.sqrt(low * high) / SMALLER, least / 2))
    if seen.whole and present < SEVERAL:
        floor, ceiling = min(floor, seen.whole[0]), max(ceiling, seen.whole[1])
    far = (values != 0) & ((values < floor) | (values > ceiling))  # zero is zero in any unit
    off = (counts > 0) & (np.bincount(who, far) == counts)
    if off.any() and off.sum() >= max(SOME * present, min(SEVERAL, present)):
        return far & off[who]
    low, high = seen.whole or (-np.inf, np.inf)
    floor, ceiling = _widened(low, high, BEYOND_WHOLE)
    if low > 0:  # one that spans powers of ten has a long tail
        ceiling = max(ceiling, high * np.sqrt(high / low))
    return (values < floor) | (values > ceiling)


def _are_fractions(fitted: Fitted, name: str, values: np.ndarray, who: np.ndarray) -> np.ndarray:
    """Values of a score that was scaled to between 0 and 1, which its bounds let through."""
    seen, support = ~np.isnan(values), fitted.frame.supports[name]
    own = values[seen]
    if not len(own) or own.min() < 0 or own.max() > 1 or fitted.ranges.columns[name].usual[1] < 5:
        return np.zeros_like(seen)
    if support.discrete:
        return seen & (np.mean(~np.isclose(support.nearest(own), own)) > 0.5)
    return seen & (len(np.unique(who[seen])) >= MANY and np.mean(own % 0.5 > 0) > 0.5)


def _widened(low: float, high: float, widths: float) -> tuple[float, float]:
    return low - widths * (high - low), high + widths * (high - low)


def _counts_ages(fitted: Fitted) -> bool:
    """Whether time starts far from zero, or subjects enter at all sorts of times but near zero."""
    design, (low, high) = fitted.frame.design, fitted.ranges.time.usual
    return low > high / 2 > 0 or (design.entry_sd > design.time_sd / 2 and low > high / 20)


def _possible_times(fitted: Fitted) -> tuple[float, float]:
    low, high = fitted.ranges.time.whole or fitted.ranges.time.usual
    if _counts_ages(fitted):
        return min(low, fitted.ranges.time.usual[0] / YOUNGER), OLDER * high
    earliest, latest = _widened(low, high, LONGER - 1)
    if fitted.layout.kind == "dates":  # their unit is certain, so only a wrong year is left
        latest = max(latest, LONGEST_STUDY * DAYS_IN["years"] / DAYS_IN[fitted.layout.unit])
    return earliest, latest


def _too_early(fitted: Fitted, time: np.ndarray, earliest: np.ndarray | float) -> np.ndarray:
    """A range that was inferred, not recorded, may have missed a few children."""
    early = time < earliest
    return early & bool(fitted.frame.ranges or early.sum() >= SOME * len(time))


def _check_spacing(fitted: Fitted, history: Cohort) -> None:
    (gaps, who), usual = history.gaps, fitted.ranges.gaps
    if len(gaps) < 2 or usual is None:
        return
    typical, name = np.median(gaps), fitted.layout.visit_time
    # One subject may have odd gaps. Many together have those of the training table, roughly.
    low, high = (fitted.frame.design.spacing,) * 2
    if len(np.unique(who)) < MANY:
        low, high = usual.usual
    longest = pd.Series(gaps).groupby(who).max().median()  # an admission adds many short gaps
    if longest < low / SPACING or typical > high * SPACING:
        raise InputError(
            f"The visits are about {typical:.3g} {fitted.layout.unit} apart, and in training they "
            f"were about {fitted.frame.design.spacing:.3g}. Give {name!r} in the training table's "
            f"unit. {_overrule(name)}"
        )


def _as_time(fitted: Fitted) -> str:
    layout = fitted.layout
    return "" if layout.kind == "numbers" else f"{layout.unit} since {layout.origin}"


def _refuse(
    name: str,
    values: np.ndarray,
    wrong: np.ndarray,
    ids: np.ndarray,
    seen: Range,
    unit: str = "",
    remedy: str = "Give it in the training table's unit and coding, or correct the value",
) -> None:
    if not wrong.any():
        return
    first, (low, high) = np.argmax(wrong), seen.whole or seen.usual
    value = f"{values[first]:.6g}"
    what = f"is at {value} {unit}, by column {name!r}" if unit else f"has {value} for {name!r}"
    more = f", one of {wrong.sum():,} such values" if wrong.sum() > 1 else ""
    raise InputError(
        f"Subject {ids[first]} {what}{more}, and the model knows about {low:.4g} to {high:.4g}. "
        f"{remedy}. {_overrule(name)}"
    )


def _overrule(name: str) -> str:
    return f"If it is meant as it stands, say so with trust={name!r} (--trust {name})."
