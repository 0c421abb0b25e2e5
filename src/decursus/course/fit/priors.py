"""What is maximised: the likelihood under the parts' priors, with its invariances pinned.

The prior is so weak on the course itself that it matters only where the data say nothing. On
learned shapes it is a ridge, whose strength the fit sets from the data.
"""

from functools import partial
from itertools import combinations

import numpy as np

from decursus.base.arrays import Arrays
from decursus.course.core.density import Course
from decursus.course.parts.records import Moments
from decursus.inference.density import Subjects, flatten, unflatten
from decursus.inference.problem import Problem


def first_guess(course: Course, moments: Moments) -> Arrays:
    """Where each parameter starts."""
    return {name: np.array(x.start, float) for name, x in course.parameters(moments).items()}


def pose(course: Course, subjects: Subjects, moments: Moments) -> Problem:
    """The fit of a model to subjects, under a prior about the first guess."""
    parameters, start = course.parameters(moments), first_guess(course, moments)
    means = {k: np.full_like(start[k], x.mean) for k, x in parameters.items() if x.mean is not None}
    sd = flatten({name: np.full_like(start[name], x.sd) for name, x in parameters.items()})
    precision, where, shrunk = np.diag(sd**-2.0), unflatten(np.arange(len(sd)), start), []
    for name, parameter in parameters.items():
        if parameter.ridge is not None:
            for row in where[name].reshape(-1, len(parameter.ridge)):
                precision[np.ix_(row, row)] = parameter.ridge
                shrunk.append(row)
    invariances = partial(_invariances, course)
    return Problem(
        course, subjects, flatten(start | means), precision, invariances, sd, tuple(shrunk)
    )


def _invariances(course: Course, theta: Arrays) -> np.ndarray:
    """Those of each part, and the rotations of the sources, which turn all loadings together."""
    velocity = course.curve.velocity(theta)
    changes = [change for part in course.parts for change in part.invariances(theta, velocity)]
    changes += [
        {name: theta[name] @ (np.outer(a, b) - np.outer(b, a)) for name in course.loadings}
        for a, b in combinations(np.eye(course.population.sources), 2)
    ]
    zero = {name: np.zeros_like(value) for name, value in theta.items()}
    return np.reshape([flatten(zero | change) for change in changes], (-1, len(flatten(theta))))
