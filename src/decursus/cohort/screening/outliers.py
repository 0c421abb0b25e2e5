"""Mistyped times and covariates: values so far from all others that they would rule a fit.

Nothing here knows the unit of a column of numbers, so the yardsticks are the cohort's own. A value
is doubted only if a gap parts it from the rest, so that a long tail passes however far it reaches.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from decursus.base import ragged
from decursus.base.errors import InputError
from decursus.cohort.cells.dates import today
from decursus.cohort.cells.text import cell, is_blank
from decursus.cohort.cohort import Cohort
from decursus.cohort.columns import column, has_word
from decursus.cohort.layout import DAYS_IN
from decursus.cohort.visits.rows import Rows

FEWEST = 3  # other subjects, without whom nothing is usual
FAR = 4.5  # times as far as the rest reach: week 52 may follow a trial of 12 weeks
TENFOLD = 9.5  # as far as a digit too many, which is asked of values that bear each other out
LONG = 1.5  # times the longest follow-up of the rest, which a true gap between visits may be
OLDEST, INFANT, ADULT, MIDDLE_AGED = 125, 3, 18, 30  # years
YEAR = DAYS_IN["years"]
PAUSE, GENERATION = 5 * YEAR, 25 * YEAR  # a study may rest for the one, but not for the other
FEWEST_FOR_COVARIATES = 10  # subjects, to tell a compact distribution from a skewed one
COMPACT = 3  # interquartile ranges from the median, within which a compact distribution ends
WINDOW = 0.1  # of its time, by which a planned visit may be early or late
CALENDAR = 1900  # from here on, a time that several subjects share may be a year or a day's number
CODES = (99, 888, 999)  # subjects share these too
AMPLE = 40  # adults, who show about half of the range of ages from which they come
_AGE, _NOT_YEARS = r"age\w*", r"\w*(hour|day|week|wk|month|mth)s?|a?dy|mos?|min(ute)?s?"


class Gap(NamedTuple):
    """An empty stretch between most values and the others, which lie `beyond` it."""

    near: float
    far: float
    reach: float  # of most values, up to the gap
    beyond: np.ndarray
    subjects: int  # with a value beyond
    common: bool  # too many subjects for typos
    straddled: bool  # a subject has values on both sides
    repeated: bool  # a subject has several values beyond, and no others

    @property
    def width(self) -> float:
        return abs(self.far - self.near)


def check_outliers(cohort: Cohort, rows: Rows) -> None:
    """Refuse a time or a covariate that is all but surely mistyped, unless it is trusted."""
    layout = cohort.layout

    def refuse(name: str, wrong: np.ndarray) -> None:
        cells = column(rows.table, name)
        if wrong.any() and (wrong := wrong & ~is_blank(cells)).any():
            raise InputError(
                f"{cell(cells, wrong)}, for subject {cohort.ids[rows.subject[np.argmax(wrong)]]}. "
                "That is so far from the others that it would distort the fit for everyone. "
                f"Correct it, or declare a code with missing={{{name!r}: [...]}}. If it is right, "
                f"say so with trust={name!r} (--trust)."
            )

    if (name := layout.visit_time) not in cohort.trusted:
        subject, time, recorded = _visits(cohort)
        if layout.kind == "dates":
            wrong = _outlying_dates(subject, recorded)
        else:
            unit = layout.elapsed_unit or layout.time_unit
            in_years = unit == "years" if unit else not has_word(name, _NOT_YEARS)
            wrong = _outlying_numbers(subject, recorded, name if in_years else None)
        if visits := list(zip(subject[wrong], time[wrong], strict=True)):
            refuse(name, pd.MultiIndex.from_arrays([rows.subject, rows.time]).isin(visits))
    start = layout.time if layout.elapsed else layout.birth
    if start and start not in cohort.trusted and cohort.origins is not None:
        entry = (cohort.origins if layout.elapsed else cohort.entry) * DAYS_IN[layout.unit] / YEAR
        known = np.flatnonzero(~np.isnan(entry))
        wrong = _outlying_numbers(known, entry[known], "age" if layout.birth else start)
        refuse(start, np.isin(rows.subject, known[wrong]))
    for name, values in cohort.covariates.items():
        if values.dtype.kind == "f" and name not in cohort.trusted:
            refuse(name, _outlying_covariate(values.to_numpy())[rows.subject])


def _visits(cohort: Cohort) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The subject, the time and the table's own reading of it, for each visit that matters."""
    layout, subject, time = cohort.layout, cohort.subject, cohort.time
    if cohort.origins is None:
        return subject, time, time
    if layout.elapsed:
        return subject, time, cohort.time_columns(subject, time)[layout.elapsed]
    if not layout.birth:  # time counts from the first date, whether or not it has a value
        late = np.flatnonzero(cohort.entry > 0)
        places = np.searchsorted(subject, late)
        subject, time = np.insert(subject, places, late), np.insert(time, places, 0)
    return subject, time, cohort.origins[subject] + time * DAYS_IN[layout.unit]


def _outlying_numbers(subject: np.ndarray, time: np.ndarray, name: str | None) -> np.ndarray:
    """Times are sorted within subjects. `name` is given if they may be in years."""
    if len(time) <= FEWEST:
        return np.zeros(len(time), bool)
    lowest, low, middle, highest = np.quantile(time, [0.1, 0.3, 0.5, 0.9], method="nearest")
    own = _follow_up(subject, time)
    caution, entry = _caution(own), np.median(own.start)
    lifelike = ADULT <= middle <= OLDEST and low > middle * 2 / 3  # bunched as adults' ages are
    is_age = name is not None and has_word(name, _AGE)
    grown = entry >= ADULT if is_age else lowest >= MIDDLE_AGED
    adults = name is not None and grown and _is_staggered(own)

    def leaps(gap: np.ndarray, span: np.ndarray, others: np.ndarray) -> np.ndarray:
        late = span > caution * others * np.where(np.arange(len(gap), 0, -1) > 1, TENFOLD, FAR)
        # A typo moves an adult's age by much of a lifetime, which no true gap does.
        aged = (gap > middle / 2) | (gap > np.maximum(TENFOLD * others, highest - lowest))
        return (gap > LONG * others) & np.where(lifelike & (entry > others), aged, late)

    def parts(gap: Gap) -> bool:
        if gap.far > gap.near and adults and gap.near <= OLDEST < gap.far:
            return gap.width > middle / 2
        if gap.common:
            return False
        # A child among adults is ordinary, unless seen once at a tenth of their ages.
        child = gap.far < ADULT <= gap.near <= highest <= OLDEST
        tenth = child and 10 * gap.far <= gap.near + LONG * gap.reach
        if tenth and (lifelike or is_age) and not (gap.repeated or gap.straddled):
            return True
        if 0 <= gap.far < gap.near <= OLDEST or gap.width < min(middle, OLDEST) / 2:
            return False
        alone = (gap.subjects == 1 or gap.far < 0) and not gap.repeated
        return gap.width + gap.reach > gap.reach * (FAR if alone else TENFOLD) * caution

    wrong = _leaping(subject, time, own, leaps) | _parted(subject, time, parts)
    if not adults:
        wrong &= ~np.isin(subject, _extended(subject, time, wrong))
    return wrong if name is None else wrong | np.isin(subject, _off_scale(own, is_age))


def _follow_up(subject: np.ndarray, time: np.ndarray) -> np.recarray:
    """Each subject's first and last time, and their usual step and longest gap between visits."""
    who, counts = np.unique(subject, return_counts=True)
    first = ragged.starts(counts)
    steps = np.diff(time, prepend=np.nan)
    steps[first], steps[steps == 0] = np.nan, np.nan
    start, end = time[first], time[first + counts - 1]
    step, gap = pd.Series(steps).groupby(subject).median(), np.fmax.reduceat(steps, first)
    fields = who, start, end, end - start, step, gap
    return np.rec.fromarrays(fields, names="subject, start, end, span, step, gap")


def _is_staggered(own: np.recarray) -> bool:
    """Whether subjects enter more than a visit apart, as at their ages and not on a schedule."""
    return bool(np.ptp(np.quantile(own.start, [0.1, 0.9])) > _usual_step(own))


def _usual_step(own: np.recarray) -> float:
    return 0.0 if np.isnan(own.step).all() else float(np.nanmedian(own.step))


def _extended(subject: np.ndarray, time: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Doubted subjects who were followed like the rest, and then at a late time that they share."""
    doubted = np.isin(subject, subject[wrong])
    if doubted.all() or not doubted.any():
        return np.empty(0, int)
    start, end = time[~doubted].min(), time[~doubted].max()
    visits = pd.DataFrame({"subject": subject, "time": time})[doubted]
    # A whole column in a smaller unit would leave only its zero among the others' times.
    usual = visits.time.where(visits.time <= end).groupby(visits.subject).transform("nunique")
    visits = visits[(usual > 1) & ~visits.subject.isin(subject[(time < start) & wrong])]
    late = visits[(visits.time > end) & (visits.time < CALENDAR) & ~visits.time.isin(CODES)]
    sharing = {x: late.subject[abs(late.time - x) <= WINDOW * x].nunique() for x in set(late.time)}
    shared = [x for x, count in sharing.items() if count >= FEWEST]
    last = visits.groupby("subject").time.max()
    return last.index[last <= FAR * max(shared, default=-np.inf)].to_numpy()


def _off_scale(own: np.recarray, is_age: bool) -> np.ndarray:
    """Subjects a generation below a cohort of adults, with times that do not look like ages."""
    young, adults = own[own.start < MIDDLE_AGED], own[own.start >= MIDDLE_AGED]
    if not len(young) or len(adults) < FEWEST:
        return np.empty(0, int)
    width, oldest = adults.start.min() - young.end.max(), np.quantile(adults.end, 0.9)
    parted = width > GENERATION / YEAR and oldest <= OLDEST and (is_age or _is_staggered(adults))
    from_zero = (young.start < INFANT).sum()  # as time since entry is
    tenth = 10 * young.start.max() <= adults.end.max() + ADULT
    crowded = 0 < FEWEST * _usual_step(young) < _usual_step(adults)
    # A small sample of a clinic for all ages may hold a child and otherwise only the old.
    room = (1 / 2 if from_zero else 1) + AMPLE / len(adults)
    remote = width > room * (oldest - adults.start.min())
    few = not _is_common(len(young), len(own))
    doubted = from_zero >= FEWEST or (tenth and crowded) or (remote and few)
    return young.subject if parted and doubted else np.empty(0, int)


def _outlying_dates(subject: np.ndarray, day: np.ndarray) -> np.ndarray:
    def parts(gap: Gap) -> bool:
        if gap.width > max(2 * gap.reach, 2 * GENERATION):
            return True
        if gap.common or gap.repeated:
            return False
        if gap.near <= today() < gap.far and gap.width > PAUSE:
            return True
        if gap.far < gap.near:
            return gap.width > max(gap.reach, PAUSE if gap.straddled else 2 * PAUSE)
        # Several subjects may be called back long after the study.
        alone = gap.straddled and gap.subjects == 1
        return gap.width > max(gap.reach, PAUSE if alone else GENERATION)

    def leaps(gap: np.ndarray, _: np.ndarray, others: np.ndarray) -> np.ndarray:
        return gap > np.maximum(LONG * others, GENERATION)

    return _leaping(subject, day, _follow_up(subject, day), leaps) | _parted(subject, day, parts)


def _outlying_covariate(values: np.ndarray) -> np.ndarray:
    """Only in a compact distribution, since a skewed one has true values far out."""
    if len(values) < FEWEST_FOR_COVARIATES:
        return np.zeros(len(values), bool)
    lower, middle, upper = np.quantile(values, [0.25, 0.5, 0.75])

    def parts(gap: Gap) -> bool:
        varied = len(np.unique(values[~gap.beyond])) > FEWEST
        compact = varied and abs(gap.near - middle) < COMPACT * (upper - lower)
        # Positive values that come close to zero are often skewed beyond what a sample shows.
        skewed = gap.far > gap.near and 0 <= 2 * lower < upper
        factor = TENFOLD**2 if skewed else FAR
        return compact and not gap.common and gap.width > factor * gap.reach

    return _parted(np.arange(len(values)), values, parts)


def _caution(own: np.recarray) -> float:
    """How much farther a true time may lie, if follow-up is uneven or the subjects are few."""
    spans = own.span[own.span > 0] if (own.span > 0).sum() > FEWEST else abs(own.end[own.end != 0])
    short, long = np.quantile(spans, [0.2, 0.6], method="nearest") if len(spans) else (1, 1)
    # Set so that samples of real cohorts with skewed follow-up pass, down to five subjects.
    return 1 + FEWEST / len(own) + np.log(long / short) * (1 / 8 + 2 * FEWEST / len(own))


def _is_common(count: np.ndarray | int, subjects: int) -> np.ndarray | bool:
    """More than a handful and a tenth of the subjects, or most of them, is the study's design."""
    return count > min(max(5, subjects / 10), subjects / 2)


def _leaping(
    subject: np.ndarray, time: np.ndarray, own: np.recarray, leaps: Callable[..., np.ndarray]
) -> np.ndarray:
    """The visits that lie a leap away from their subject's others.

    Subjects are ranked by their longest gap, so that typos cannot hide each other. `leaps` gets
    these gaps in order, each one's follow-up, and the longest follow-up of those ranked lower.
    """
    ranked = own[np.lexsort((own.span, own.gap))][: np.sum(own.gap > 0)]
    judged, others = ranked[FEWEST:], np.maximum.accumulate(ranked.span)[FEWEST - 1 : -1]
    found = leaps(judged.gap, judged.span, others)
    found &= np.logical_not(_is_common(np.arange(len(judged), 0, -1), len(ranked)))
    wrong, middle = np.zeros(len(time), bool), pd.Series(time).median()
    for who in judged.subject[np.logical_or.accumulate(found)]:
        visits = np.arange(*np.searchsorted(subject, [who, who + 1]))
        sides = np.split(visits, [np.argmax(np.diff(time[visits])) + 1])
        # The typo is on the side with fewer visits, or else on that farther from everyone.
        wrong[min(sides, key=lambda x: (len(x), -abs(time[x[0]] - middle)))] = True
    return wrong


def _parted(subject: np.ndarray, values: np.ndarray, parts: Callable[[Gap], bool]) -> np.ndarray:
    """The values beyond the innermost gap on either side that `parts` them from the rest."""
    wrong = np.zeros(len(values), bool)
    for side in (1, -1):
        if gap := next(filter(parts, _gaps(subject, values, side)), None):
            wrong |= gap.beyond
    return wrong


def _gaps(subject: np.ndarray, values: np.ndarray, side: int) -> Iterator[Gap]:
    """The wide gaps in the outer third of the values, from the inside out."""
    if len(values) <= FEWEST:
        return
    ordered = np.sort(side * values)
    # From the other side's tenth, since the very end may be a typo too.
    reach = ordered[:-1] - ordered[max(len(ordered) // 10, 1)]
    wide = np.flatnonzero((np.diff(ordered) > reach / 2) & (reach > 0))
    for k in wide[3 * (wide + 1) >= 2 * len(ordered)]:
        beyond = side * values > ordered[k]
        out, inside = np.unique(subject[beyond]), np.unique(subject[~beyond])
        if len(inside) >= FEWEST:
            apart = beyond & ~np.isin(subject, inside)
            repeated = (pd.Series(values[apart]).groupby(subject[apart]).nunique() > 1).any()
            common = bool(_is_common(len(out), len(np.union1d(out, inside))))
            straddled = bool(np.isin(out, inside).any())
            near, far = side * ordered[k : k + 2]
            yield Gap(near, far, reach[k], beyond, len(out), common, straddled, repeated)
