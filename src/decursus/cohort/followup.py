"""Times from entry to events, and their incidence without any model."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from decursus.cohort.cohort import Cohort

ROUND_OFF = 1e-9  # of the range of times, within which a visit is at a landmark


class FollowUp(NamedTuple):
    """How long each subject was followed, and which cause ended that: (causes, subjects)."""

    time: np.ndarray
    events: np.ndarray

    def incidence(self, at: np.ndarray, side: Literal["left", "right"] = "right") -> np.ndarray:
        """Aalen and Johansen's, (causes, times). For one cause it is one less Kaplan and Meier's.

        From the left, it leaves out the events at those very times.
        """
        moments, which, counts = np.unique(self.time, return_inverse=True, return_counts=True)
        at_risk = np.cumsum(counts[::-1])[::-1]
        hazards = np.array([np.bincount(which, x) for x in self.events]) / at_risk
        free = np.r_[1, np.cumprod(1 - hazards.sum(axis=0))[:-1]]
        steps = np.pad(np.cumsum(free * hazards, axis=1), ((0, 0), (1, 0)))
        return steps[:, np.searchsorted(moments, at, side)]


def follow_up(cohort: Cohort, labels: Sequence[str]) -> FollowUp:
    """An event that lies between two times counts at their middle."""
    cause, free, time, entry = (cohort.events[x].to_numpy() for x in cohort.EVENTS)
    return FollowUp(((free + time) / 2 - entry).clip(0), np.array([cause == x for x in labels]))


def at_landmark(cohort: Cohort, landmark: float, labels: Sequence[str]) -> tuple[Cohort, FollowUp]:
    """The visits so far of those at risk at a time since entry, and their follow-up from there."""
    entry, reached = cohort.events.entry.to_numpy(), landmark + ROUND_OFF * np.ptp(cohort.time)
    at_risk, who = follow_up(cohort, labels).time > reached, cohort.subject
    history = cohort.take(at_risk[who] & (cohort.time - entry[who] <= reached))
    time, events = follow_up(history, labels)
    return history, FollowUp(time - landmark, events)
