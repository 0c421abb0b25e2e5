"""A large cohort is first fitted on a sample, since iterations on everyone are dear."""

from collections.abc import Callable

import numpy as np

from decursus.inference.density import Subjects
from decursus.inference.saem import Solution, maximise

PILOT = 2000  # subjects


def pilot_sample(subjects: Subjects, rng: np.random.Generator) -> Subjects:
    """Some subjects of a large cohort, or all of a small one."""
    count = len(subjects.counts)
    return subjects.take(rng.choice(count, PILOT, replace=False)) if count > 2 * PILOT else subjects


def with_everyone(
    pilot: Solution,
    subjects: Subjects,
    rng: np.random.Generator,
    *,
    iterations: int,
    precise: Callable[[Solution], bool] | None = None,
) -> Solution:
    """Go on from the pilot's estimate, under its prior."""
    if pilot.problem.size == len(subjects.counts):
        return pilot
    problem = pilot.problem._replace(subjects=subjects, tuned=True)
    return maximise(problem, pilot.theta, rng, iterations=iterations, precise=precise)
