"""What a model remembers of its cohort's events."""

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from decursus.base.errors import InputError
from decursus.cohort import Cohort
from decursus.cohort.followup import follow_up
from decursus.cohort.screening.events import MOST_CAUSES

EARLIEST, LONGEST = 0.01, 0.99  # quantiles, since an extreme would be somebody's


class Causes(BaseModel):
    """Times are in SDs of the visits' times, so that they are the same in any unit.

    `rates` are the crude ones. The population is everyone who is free of events at the `origin`,
    which counts from the visits' mean time. It is None if nobody enters later. Events come a
    `usual` time after entry, and follow-up is hardly ever longer than the `longest`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    labels: tuple[str, ...] = Field(min_length=1, max_length=MOST_CAUSES)
    terminal: tuple[str, ...] = ()
    rates: tuple[PositiveFloat, ...]
    origin: float | None = None
    usual: PositiveFloat
    longest: PositiveFloat
    intervals: bool = False  # some events are only known to lie between two times
    factors: tuple[PositiveFloat, ...] = (1.0,)  # of the hazards in risks, for each cause or all


def learn_causes(cohort: Cohort) -> Causes | None:
    """Everything is rounded, so that it is nobody's."""
    if not (columns := cohort.layout.events):
        return None
    if cohort.events.empty:
        raise InputError("This cohort was read without its events. Read it with read_cohort.")
    cause, free, time, entry = (cohort.events[x].to_numpy() for x in cohort.EVENTS)
    labels, counts = np.unique(cause[cause != ""], return_counts=True)
    unit = cohort.time.std()
    followed = follow_up(cohort, list(labels)).time / unit
    if not followed[cause != ""].any():
        raise InputError(f"By column {columns.status!r}, no event comes after entry.")
    first, last = (np.quantile(entry, [EARLIEST, LONGEST]) - cohort.time.mean()) / unit
    return Causes(
        labels=tuple(labels),
        terminal=tuple(x for x in labels if x in columns.terminal),
        rates=tuple(map(_short, counts / followed.sum())),
        origin=round(first, 2) if last - first > 0.02 else None,
        usual=_short(np.median(followed[(cause != "") & (followed > 0)])),
        longest=_short(np.quantile(followed[followed > 0], LONGEST)),
        intervals=bool((free < time).any()),
    )


def _short(x: float) -> float:
    return float(f"{x:.3g}")
