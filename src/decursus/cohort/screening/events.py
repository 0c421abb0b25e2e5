"""Events that cannot have happened as the table says, or are too few to model."""

import numpy as np

from decursus.base.errors import InputError, check_choice, listed
from decursus.cohort.cohort import Cohort
from decursus.cohort.visits.subjects import named

FEWEST, MOST_CAUSES = 5, 8  # events of a cause, and causes
# Follow-up for events, over that by visits. Months are 12 times years, and days 7 times weeks.
SHORTER, LONGER = 0.2, 6
ROUNDING = 1e-4  # of the usual follow-up: times that close are the same day


def check_events(cohort: Cohort) -> None:
    """Refuse them, with their subjects."""
    columns = cohort.layout.events
    if not columns:
        return
    cause, free, time, entry = (cohort.events[x].to_numpy() for x in cohort.EVENTS)
    name, ids, had = columns.time or columns.status, cohort.ids, cause != ""
    _check_causes(cohort, cause)
    if columns.time and name not in cohort.trusted:
        _check_clock(cohort, name, time - entry, had)
    slack = ROUNDING * np.median(np.abs(time - entry))
    for wrong, problem in (
        (
            had & (time < entry - slack),
            "puts an event before entry for {}. Leave them out, or say with entry= (--entry) when "
            "they came under observation.",
        ),
        (free > time, f"is before {columns.after!r} for {{}}. Swap the two, or correct them."),
        (
            np.isin(cause, columns.terminal) & (cohort.last_visit > time + slack),
            "puts visits after a terminal event for {}. Correct the times, or leave that cause "
            "out of terminal= (--terminal) if visits can follow it.",
        ),
    ):
        if wrong.any():
            raise InputError(f"Column {name!r} {problem.replace('{}', named(ids[wrong]), 1)}")


def _check_causes(cohort: Cohort, cause: np.ndarray) -> None:
    assert cohort.layout.events
    name, causes = cohort.layout.events.status, sorted(set(cause) - {""})
    if not 0 < len(causes) <= MOST_CAUSES:
        raise InputError(
            f"Column {name!r} has {len(causes)} causes of events, and a model takes 1 to "
            f"{MOST_CAUSES}. Check that it is the status{f': {listed(causes, 5)}' * bool(causes)}."
        )
    for each in cohort.layout.events.terminal:
        check_choice("cause", each, causes)
    for each in causes:
        if len(who := cohort.ids[cause == each]) < FEWEST:
            raise InputError(
                f"Cause {each!r} of column {name!r} has events only for {named(who)}, and needs "
                f"{FEWEST}. Join it with another cause, or add it to censored= (--censored)."
            )


def _check_clock(cohort: Cohort, name: str, followed: np.ndarray, had: np.ndarray) -> None:
    """The censored show the clock best, since visits may go on long after an event."""
    visited = cohort.last_visit - cohort.events.entry.to_numpy()
    judged = (visited > 0) & (~had if np.sum(~had & (visited > 0)) >= FEWEST else True)
    wrong = judged & (followed < SHORTER * visited)
    wrong |= judged & (followed > LONGER * np.maximum(visited, np.median(visited[visited > 0])))
    if judged.any() and wrong.sum() > judged.sum() / 2:
        raise InputError(
            f"Column {name!r} seems to be on another clock than {cohort.layout.visit_time!r}: it "
            f"ends follow-up far from the visits of {named(cohort.ids[wrong])}. If it counts from "
            "entry, say event_clock='entry', with any event_unit= (--event-clock, --event-unit). "
            f"If it is meant as it stands, say so with trust={name!r} (--trust)."
        )
