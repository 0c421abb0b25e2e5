"""A large cohort is first fitted on a sample, since iterations on everyone are dear."""

from collections.abc import Callable

import numpy as np

from decursus.inference.blocks import breadth
from decursus.inference.density import Subjects
from decursus.inference.saem import Solution, maximise

PILOT, BROADEST = 2000, 8  # subjects, and how many times fewer they may be if visits are broad


def pilot_sample(subjects: Subjects, rng: np.random.Generator) -> Subjects:
    """Some subjects of a large cohort, or all of a small one."""
    count, size = len(subjects.counts), int(PILOT / np.clip(breadth(subjects), 1, BROADEST))
    return subjects.take(rng.choice(count, size, replace=False)) if count > 2 * size else subjects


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
