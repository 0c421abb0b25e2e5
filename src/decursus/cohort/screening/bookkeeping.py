"""Columns of numbers that describe the study rather than the disease, and so are no markers."""

from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, listed
from decursus.base.notes import Note
from decursus.cohort.cohort import Cohort
from decursus.cohort.columns import has_word
from decursus.cohort.layout import DAYS_IN

FEWEST_STEPS = 8  # from visit to visit; fewer show a pattern by chance
NEARLY_ALL = 0.98  # bookkeeping has typos too
OUTNUMBER = 4  # subjects who keep a value of their own, for each with a typo in it
FLAG_CODES = 4  # the most that a flag has, as for censored, transplanted, dead and lost
EXACT, CLOSE = 0.9995, 0.9  # the share of change that time explains, without and with such a name
_RATIOS = {a / b for a in DAYS_IN.values() for b in DAYS_IN.values() if a <= b}
_COUNTER = r"a?vis(it)?(n|no|nr|num|number|id|code)?|wave|session|occasion|round|timepoint|\w*seq"
_ROW = r"row(names?|id|num|number)?|obs|record|id"
_CLOCK = r"a?(hour|day|dy|week|month|year|yr|time)s?|age|\w*date"
# Beside such a word, any but these makes the name a measurement's, as in walk_time or brain_age.
_STUDY = rf"{_CLOCK}|{_COUNTER}|study|exam|scan|follow\w*|up|fu|bl|base\w*|nominal|calendar|in|of"
_EVENT = r"status|event|censor\w*|cnsr|dropout|last"
_DEATH = r"death|dead|died|deceased|alive"
_TRAIT = r"age|sex|gender|educ\w*|site|cent(re|er)|futime"


def without_bookkeeping(cohort: Cohort) -> tuple[Cohort, list[Note]]:
    """Only the true markers, and notes on the rest. An option for a column shows that it is one."""
    layout, kinds = cohort.layout, defaultdict(list)
    meant = {*layout.bounds, *layout.directions, *layout.units, *cohort.trusted}
    for name, values in zip(cohort.markers, cohort.values.T, strict=True):
        seen = ~np.isnan(values)
        visits = cohort.subject[seen], cohort.time[seen], values[seen]
        if name not in meant and (kind := _kind(name, *visits)):
            kinds[kind].append(name)
    names = [name for each in kinds.values() for name in each]
    if not names:
        return cohort, []
    if len(names) == len(cohort.markers):
        reasons = "; ".join(f"{listed(each)} {kind}" for kind, each in kinds.items())
        raise InputError(
            f"There are no markers, only columns that seem to keep the books: {reasons}. Check the "
            "subject and time columns, or name the markers with markers=[...] (--markers)."
        )
    remedy = "Name a column in markers= (--markers) to model it."
    return cohort.without_markers(names), [
        Note(t"Left out {listed(each):public}, as {kind:public}. {remedy:public}")
        for kind, each in kinds.items()
    ]


def _kind(name: str, subject: np.ndarray, time: np.ndarray, values: np.ndarray) -> str | None:
    """What a column is, if not a marker. Its values are sorted by subject and time."""
    named = partial(has_word, name)
    if not len(values) or np.ptp(values) == 0:
        return "the same throughout"
    same = np.diff(subject) == 0
    later = same & (np.diff(time) > 0)
    steps = np.diff(values)[later]
    if not len(steps):  # a marker may be measured once
        trait = named(_TRAIT) or len(np.unique(values)) == 2 < len(values) / FEWEST_STEPS
        return "constant within subjects" if trait else None
    if _is_constant(subject, values, named(_TRAIT)) and (len(steps) >= 3 or named(_TRAIT)):
        return "constant within subjects"
    enough = len(steps) >= FEWEST_STEPS
    whole = not (values % 1).any()
    # Numbers of rows fill half of their range or more.
    dense = 2 * FEWEST_STEPS <= np.ptp(values) < 2 * len(values)
    if whole and (dense or (named(_ROW) and enough)) and pd.Index(values).is_unique:
        return "numbering the rows"
    if named(_DEATH) and len(np.unique(values)) == 2:
        return "flagging an event"
    if np.mean(steps < 0) > np.mean(steps > 0):
        steps = -steps
    if np.mean(steps >= 0) < NEARLY_ALL:
        return None
    if _is_flag(same, values, named(_EVENT)) and (enough or named(_EVENT)):
        return "flagging an event"
    # A sign that appears between two visits also goes up by one.
    counts = values.max() > 1 and np.mean(steps > 0) >= NEARLY_ALL and np.mean(steps == 1) > 1 / 2
    if (enough and counts and whole) or (named(_COUNTER) and np.mean(steps > 0) > CLOSE):
        return "numbering the visits"
    counted = np.ptp(values[np.r_[True, ~same]]) == 0 or named("at|since|from")
    clock = named(_CLOCK) and (counted or not named(rf"(?!(?:{_STUDY})$)\w+"))
    if (enough or clock) and _follows_time(subject, time, values, clock):
        return "telling the time again"
    return None


def _is_constant(subject: np.ndarray, values: np.ndarray, named: bool) -> bool:
    """Whether values differ between subjects, and within them only by a few typos."""
    own = pd.Series(values).groupby(subject)
    changed = own.nunique() > 1
    if changed.sum() > max(1, (1 - NEARLY_ALL) * (own.size() > 1).sum()):
        return False
    # A rare sign changes in few subjects too, but then all the others are alike.
    others = own.first()[~changed & (own.size() > 1)].value_counts()
    unlike = others.sum() if named else others.iloc[1:].sum()
    return bool(unlike >= OUTNUMBER * changed.sum())


def _is_flag(same: np.ndarray, values: np.ndarray, named: bool) -> bool:
    """Whether a few codes mark only the last visits, or one code marks all the first."""
    if len(np.unique(values)) > FLAG_CODES:
        return False
    first, last = np.r_[True, ~same], np.r_[~same, True]
    # With two visits each, a sign that nobody has at first would look the same.
    telling = named or (~first & ~last).sum() >= FEWEST_STEPS
    ends = np.ptp(values[~last]) == 0 and (named or np.sum(values != values[~last][0]) >= 3)
    return bool(telling and (ends or np.ptp(values[first]) == np.ptp(values[~first]) == 0))


def _follows_time(subject: np.ndarray, time: np.ndarray, values: np.ndarray, named: bool) -> bool:
    """Whether the values are the time from another origin, in another unit or rounded."""
    both = pd.DataFrame({"time": time, "value": values})
    at_once = both.value.groupby(time)
    if 3 * at_once.ngroups <= len(time) and (at_once.nunique() == 1).all():
        return True
    if ((values >= 19000101) & (values <= 21001231) & (values % 100 <= 31)).all():  # as 20200304
        return True
    t, y = (both - both.groupby(subject).transform("mean")).to_numpy().T
    if (t @ y) ** 2 > (CLOSE if named else EXACT) * (t @ t) * (y @ y):
        return True
    # Whole years of age or of the calendar keep within one of the time itself.
    slope = (t @ y) / (t @ t)
    ratio = min(_RATIOS, key=lambda each: abs(slope / each - 1))
    if (values % 1).any() or not (named or (abs(slope / ratio - 1) < 0.1 and np.ptp(values) > 4)):
        return False
    offset = pd.Series(y - ratio * t).groupby(subject)
    within_one = (offset.max() - offset.min() < 1.01)[offset.size() > 1]
    return bool(within_one.mean() >= NEARLY_ALL and 1 / 2 < slope / ratio < 2)
