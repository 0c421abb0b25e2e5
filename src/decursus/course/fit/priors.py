"""The prior on the parameters, in the model's own units, where all are of order one.

It is so weak on the course itself that it matters only where the data say nothing. On learned
shapes it is a ridge, whose strength the fit sets from the data.
"""

import numpy as np

from decursus.course.core.density import Course
from decursus.course.parts.trajectory import PIECES, gauge
from decursus.inference.density import Parameters, Subjects, flatten, unflatten
from decursus.inference.problem import Problem

SPREADS = {
    "level": 5.0,
    "onset": 5.0,
    "pace_spread": 2.0,
    "log_tail": 1.0,
    "skew": 0.7,
    "slip_odds": 2.0,
    "noise_tilt": 1.0,
    "noise_bow": 1.0,
    "log_drift": 1.5,
    "log_memory": 1.5,
    "tempo": 0.3,
    "pace_with": 0.3,
    "warp": 2.0,
    "coupling": 0.1,
}
OTHERWISE = 3.0


def pose(course: Course, subjects: Subjects, start: Parameters) -> Problem:
    """The fit of a model to subjects, under a prior about the first guess."""
    centre = flatten(start | {"mixing": np.zeros_like(start["mixing"])})
    spread = flatten({k: np.full_like(x, SPREADS.get(k, OTHERWISE)) for k, x in start.items()})
    precision, where = np.diag(spread**-2.0), unflatten(np.arange(len(centre)), start)
    shrunk = []
    # A warp's log slope is a random walk. Its mean, which changes nothing, is held at zero.
    differences = np.diff(np.eye(PIECES), axis=0)
    for own in where.get("warp", ()):
        precision[np.ix_(own, own)] = PIECES * differences.T @ differences + 1 / PIECES
        shrunk.append(own)
    shrunk += [own.ravel() for own in where.get("coupling", ())]
    return Problem(course, subjects, centre, precision, gauge, spread, tuple(shrunk))
