"""Events drawn for simulated subjects."""

from dataclasses import replace

import numpy as np
import pandas as pd

from decursus.cohort import Cohort
from decursus.course.core.fitted import Fitted
from decursus.course.core.hazards import Point
from decursus.course.parts.records import Effects, of_some

PIECES = 8  # of a gap between visits, in each of which the hazards count as constant


def with_events(
    fitted: Fitted, cohort: Cohort, effects: Effects, rng: np.random.Generator
) -> tuple[Cohort, np.ndarray]:
    """The cohort, followed for events to each subject's last visit, and the visits that remain."""
    causes, who, time = fitted.frame.causes, cohort.subject, cohort.time
    hazards = _between_visits(fitted, cohort, effects)
    # Each cause has a clock of its own in each piece, and the first to ring within one counts.
    waits = rng.standard_exponential(hazards.shape) / np.maximum(hazards, 1e-300)
    share = (np.arange(PIECES)[:, None, None] + np.where(waits < 1, waits, np.inf)).min(axis=0)
    rows = np.flatnonzero(np.isfinite(share).any(axis=0))
    had, first = np.unique(who[rows], return_index=True)
    rows, cause, end = rows[first], np.full(len(cohort.ids), "", object), cohort.last_visit
    cause[had] = np.array(causes.labels)[share[:, rows].argmin(axis=0)]
    end[had] = time[rows - 1] + (time[rows] - time[rows - 1]) * share[:, rows].min(axis=0) / PIECES
    free = end.copy()
    if causes.intervals:  # they are found at the next visit, as in training
        found = (
            np.ones(len(had), bool) if _by_visit(cohort) else ~np.isin(cause[had], causes.terminal)
        )
        free[had[found]], end[had[found]] = time[rows[found] - 1], time[rows[found]]
    events = pd.DataFrame({"cause": cause, "free": free, "time": end, "entry": cohort.entry})
    return replace(cohort, events=events), ~np.isin(cause, causes.terminal)[who] | (
        time <= end[who]
    )


def _by_visit(cohort: Cohort) -> bool:
    return bool(cohort.layout.events and not cohort.layout.events.time)


def _between_visits(fitted: Fitted, cohort: Cohort, effects: Effects) -> np.ndarray:
    """The cumulative hazards since the visit before: (pieces, causes, visits)."""
    process, who = fitted.process, cohort.subject
    subjects = fitted.encode(replace(cohort, censored=np.zeros_like(cohort.censored)))
    traits, time = subjects.by_draw, subjects.visits["time"][:, None]
    before, after = np.zeros((2, len(fitted.frame.causes.labels), *time.shape))
    for rows, step in process.filter.run(process.trajectory(effects), subjects):
        hazards = process.hazards(*of_some((effects, traits), who[rows]))
        for into, state in ((before, step.before), (after, step.state)):
            into[:, rows] = hazards.point(time[rows], step.expected, state).log_ratio
    earlier = np.maximum(np.arange(len(who)) - 1, np.searchsorted(who, who))
    a, b = Point(time[earlier], after[:, earlier]), Point(time, before)
    return np.array(process.hazards(*of_some((effects, traits), who)).in_pieces(a, b, PIECES))[
        ..., 0
    ]
