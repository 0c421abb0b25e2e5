"""Ages at sessions, from ages that are rounded or capped and dates that are shifted.

BIDS lets all of a subject's dates be shifted alike, so only their differences are used. They give
the intervals, and the stated ages only say where those lie in the subject's life.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.cohort.layout import DAYS_IN

YEAR = DAYS_IN["years"]
CAPS = (89 * YEAR, 90 * YEAR)  # what stands for any greater age, in BIDS and under HIPAA
STEPS = (1, 0.5, 0.25, 0.1)  # to which ages are rounded, in their own unit
SLACK = 4  # days, for leap years and for a session that took more than one


class Stated(NamedTuple):
    """For each session, in days. `step` is 0 if the subject's ages show no rounding."""

    age: pd.Series
    step: pd.Series
    capped: pd.Series


def stated_ages(given: pd.Series, marked: pd.Series, unit: pd.Series, subject: pd.Series) -> Stated:
    """`marked` is where an age is written as 89+, and `unit` is in days."""
    age = given * unit
    capped = marked | (age.isin(CAPS) & (age == age.max()))
    return Stated(age, given.groupby(subject).transform(_step) * unit, capped)


def any_of(flags: pd.Series, subject: pd.Series) -> pd.Series:
    """All sessions of the subjects who have a flag."""
    return flags.astype(bool).groupby(subject).transform("any")


def dated_ages(stated: Stated, day: pd.Series, subject: pd.Series) -> pd.Series:
    """The youngest ages that keep the dates' intervals and fall short of no stated age.

    Ages count completed years, so each is a lower bound, whether it is capped or not.
    """
    offset = stated.age - day
    latest = offset.groupby(subject).transform("max")
    ages_move = _range(stated.age.where(day.notna()), subject) > 0
    one_date = ages_move & (_range(day, subject) < 1) & (_range(stated.age, subject) > SLACK)
    allowed = stated.step.where(stated.step > 0, YEAR * min(STEPS)) + SLACK
    # An age that never moves is the one at entry, and a date that never moves is a placeholder.
    wrong = (latest - offset > allowed) & ~stated.capped & ages_move & ~one_date
    if wrong.any():
        other = (offset == latest) & (subject == subject[wrong].iloc[0])
        raise InputError(
            f"The ages and the dates of {wrong.idxmax()} and {other.idxmax()} give intervals that "
            f"differ by {(latest - offset)[wrong].iloc[0]:,.0f} days. Correct them, or say which "
            "to go by: time='age' or time='acq_time' (--time)."
        )
    exact = (stated.step == 0) & stated.age.notna() & ~stated.capped
    ages = (day + latest).mask(exact | one_date)
    stuck = stated.capped & ages.isna() & (stated.capped.groupby(subject).transform("sum") > 1)
    if stuck.any():
        raise InputError(
            f"The age of {stuck.idxmax()} looks capped, as that of another of its sessions does, "
            "and no date tells them apart. Give their acq_time, or leave them out by declaring "
            "that age with missing= (--missing). If it is exact, give time='age' (--time)."
        )
    return ages.fillna(stated.age)


def _step(numbers: pd.Series) -> float:
    known = numbers.dropna().to_numpy()
    return next((x for x in STEPS if np.allclose(known / x, np.round(known / x), rtol=0)), 0)


def _range(values: pd.Series, subject: pd.Series) -> pd.Series:
    return values.groupby(subject).transform("max") - values.groupby(subject).transform("min")
