"""What is maximised: the likelihood under the parts' priors, with its invariances pinned.

The prior is so weak on the course itself that it matters only where the data say nothing. On
learned shapes it is a ridge, whose strength the fit sets from the data.
"""

from functools import partial
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np

from decursus.base.arrays import Arrays
from decursus.course.core.density import Course
from decursus.course.parts.kinds import NoiseLaw, of_kind
from decursus.course.parts.records import Moments, Parameter
from decursus.inference.density import Subjects, flatten, unflatten
from decursus.inference.matrices import Blocked
from decursus.inference.problem import Problem, Ridge

MOST_DENSE = 600  # parameters: with more, the curvature is in blocks by marker
# Bounds on a ridge's largest precision. Under a looser one, weights use wild values where data
# are absent to mimic other misfits, and the likelihood grows too rough to climb.
LOOSEST, TIGHTEST = 6.0, 1e6
# Bounds on other pooled strengths: a tenth of the first SD is as good as none.
ALIKE = (0.25, 100.0)


def first_guess(course: Course, moments: Moments) -> Arrays:
    """Where each parameter starts."""
    return {name: np.array(x.start, float) for name, x in course.parameters(moments).items()}


def pose(course: Course, subjects: Subjects, moments: Moments) -> Problem:
    """The fit of a model to subjects, under a prior about the first guess."""
    parameters, start = course.parameters(moments), first_guess(course, moments)
    means = {k: np.full_like(start[k], x.mean) for k, x in parameters.items() if x.mean is not None}
    sd = flatten({name: np.full_like(start[name], x.sd) for name, x in parameters.items()})
    each, pins = np.arange(len(sd)), {name for x in course.parts for name in x.pins(moments)}
    pinned = flatten({name: np.full(x.shape, name in pins) for name, x in start.items()})
    in_blocks = moments.many and len(sd) > MOST_DENSE
    groups = _markers(course, moments) if in_blocks else np.zeros(len(sd))
    where = unflatten(each, start)
    shrunk = [
        _Shrunk.of(x, where[name], pooled=x.pooled and moments.many)
        for name, x in parameters.items()
        if x.ridge is not None or (x.pooled and moments.many)
    ]
    prior = partial(_precision, Blocked.zero(groups), sd, shrunk)
    shared = (each == each[groups < 0, None]).astype(float)
    fixed = np.vstack([shared, *(x.common(len(sd)).T for x in shrunk if x.pooled)])
    return Problem(
        model=course,
        subjects=subjects,
        centre=flatten(start | means),
        precision=prior(np.ones(len(sd))),
        scale=sd,
        invariances=partial(_invariances, course),
        collective=partial(_collective, course, fixed) if in_blocks else lambda _: fixed[:0],
        pinned=pinned | (groups < 0),
        ridges=tuple(ridge for x in shrunk for ridge in x.ridges),
        prior=prior,
    )


class _Shrunk(NamedTuple):
    """Rows of parameters, each with the precision `matrix` at first: about their mean if pooled."""

    rows: np.ndarray
    matrix: np.ndarray
    bounds: tuple[float, float]
    pooled: bool

    @classmethod
    def of(cls, parameter: Parameter, where: np.ndarray, *, pooled: bool) -> Self:
        if (ridge := parameter.ridge) is None:
            return cls(where.reshape(-1, 1), np.eye(1) / parameter.sd**2, ALIKE, pooled)
        bounds = LOOSEST / ridge.max(), TIGHTEST / ridge.max()
        return cls(where.reshape(-1, len(ridge)), ridge, bounds, pooled)

    @property
    def ridges(self) -> list[Ridge]:
        return [Ridge(x, self.bounds) for x in ([self.rows.ravel()] if self.pooled else self.rows)]

    def common(self, count: int) -> np.ndarray:
        """The moves of all rows at once, as columns of so many parameters."""
        moves = np.zeros((count, len(self.matrix)))
        moves[self.rows, np.arange(len(self.matrix))] = 1
        return moves


def _precision(
    zero: Blocked, sd: np.ndarray, shrunk: list[_Shrunk], strengths: np.ndarray
) -> Blocked:
    """The mean of pooled rows keeps the prior that one of them had at first."""
    precision, vague = zero, sd**-2.0
    for each in shrunk:
        strength, count = strengths[each.rows[:, :1, None]], len(each.rows)
        precision, vague[each.rows] = precision.plus_at(each.rows, strength * each.matrix), 0
        if each.pooled:
            axes = each.common(len(sd)) @ np.linalg.cholesky(each.matrix)
            precision = precision.plus(axes, (1 / count - strength.mean()) / count)
    return precision.plus_diagonal(vague)


def _markers(course: Course, moments: Moments) -> np.ndarray:
    """The marker that each of the flattened parameters belongs to, or −1."""
    found = {}
    for part in course.parts:
        own = next((law.markers for law in of_kind([part], NoiseLaw)), range(len(moments.noise)))
        for name, x in part.parameters(moments).items():
            found[name] = np.full(np.shape(x.start)[::-1], -1 if x.shared else own).T
    return flatten(found)


def _invariances(course: Course, theta: Arrays) -> np.ndarray:
    """Those of each part, and the rotations of the sources, which turn all loadings together."""
    velocity = course.curve.velocity(theta)
    changes = [change for part in course.parts for change in part.invariances(theta, velocity)]
    pairs = combinations(np.eye(course.population.sources), 2)
    changes += [_mixed(course, theta, np.outer(a, b) - np.outer(b, a)) for a, b in pairs]
    return _rows(changes, theta)


def _collective(course: Course, fixed: np.ndarray, theta: Arrays) -> np.ndarray:
    """Those `fixed` directions, what each part names, and the covariances of the sources."""
    velocity = course.curve.velocity(theta)
    changes = [change for part in course.parts for change in part.absorbed(theta, velocity)]
    pairs = combinations_with_replacement(np.eye(course.population.sources), 2)
    changes += [_mixed(course, theta, np.outer(a, b) + np.outer(b, a)) for a, b in pairs]
    return np.vstack([fixed, _rows(changes, theta)])


def _mixed(course: Course, theta: Arrays, matrix: np.ndarray) -> Arrays:
    return {name: theta[name] @ matrix for name in course.loadings}


def _rows(changes: list[Arrays], theta: Arrays) -> np.ndarray:
    zero = {name: np.zeros_like(value) for name, value in theta.items()}
    return np.reshape([flatten(zero | change) for change in changes], (-1, len(flatten(theta))))
