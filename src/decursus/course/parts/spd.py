"""The trajectory and the observation model of a course of SPD matrices."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.tree_util import register_dataclass

from decursus.base.arrays import Tensor, apply
from decursus.course.parts.effects import LOG_ROOT_2PI, Effects
from decursus.course.parts.trajectory import idle_changes, orthogonal
from decursus.geometry.polynomials import Powers, exponential, log_square, powers, times
from decursus.geometry.small import constants, pick, places, size, stored
from decursus.inference.density import Parameters, Subjects


class Parallel(NamedTuple):
    """A subject's exp-parallel of the typical geodesic."""

    unshift: Tensor
    velocity: Powers
    unlevel: Tensor
    stage: Tensor
    pace: Tensor


@register_dataclass
@dataclass(frozen=True)
class ExpParallel:
    """P^½ exp(r V/2) exp(W) exp(r V/2) P^½ at stage r, with P = exp(level) and W = A s ⊥ V.

    That is Exp of the shift W, transported along the geodesic (Schiratti et al., 2015). Parameters
    are orthonormal coordinates. The expected matrix M is handed on as an F with F M Fᵀ = I.
    """

    def path(self, theta: Parameters, effects: Effects) -> Parallel:
        """Whatever about a subject's path does not depend on time."""
        shift = orthogonal(apply(theta["mixing"], effects.sources), theta["velocity"])
        unshift, unlevel = (exponential(powers(matrix(x)), -0.5) for x in (shift, theta["level"]))
        velocity = powers(matrix(theta["velocity"]))
        return Parallel(unshift, velocity, unlevel, effects.stage, effects.pace)

    def at(self, path: Parallel, time: Tensor) -> Tensor:
        """F at a time."""
        back = exponential(path.velocity, -(path.stage + path.pace * time) / 2)
        return times(times(path.unshift, back), path.unlevel)

    def arrange(self, subjects: Subjects) -> Subjects:
        """A matrix is seen whole, so there is nothing to save."""
        return subjects


@register_dataclass
@dataclass(frozen=True)
class TangentNoise:
    """Log_M(y) is Gaussian in the tangent space, with one SD for every orthonormal coordinate."""

    def law(self, theta: Parameters) -> Tensor:
        """The log of that SD."""
        return theta["log_noise"]

    def begin(self, law: Tensor, lanes: tuple[int, ...], time: Tensor) -> None:
        """Visits are independent."""

    def score(self, law: Tensor, memory: None, expected: Tensor, visit: dict[str, Tensor]) -> Any:
        """The visit's log density."""
        n, value = expected.shape[1], jnp.moveaxis(visit["value"], 2, 0)
        squares = log_square(times(times(expected, value), expected.swapaxes(1, 2)))
        return None, (-squares * jnp.exp(-2 * law) / 2 - n * (n + 1) / 2 * (law + LOG_ROOT_2PI))[
            None
        ]


def matrix(coordinates: Tensor) -> Tensor:
    """The symmetric matrices with these orthonormal coordinates (dim, chains, subjects)."""
    n = size(coordinates)
    weights = constants(np.where(np.arange(len(coordinates)) < n, 1, 0.5**0.5), coordinates)
    return stored(jnp.moveaxis(pick(coordinates * weights, places(n)), 2, 0))


def gauge(theta: Parameters) -> np.ndarray:
    """The changes to A that change nothing: adding V to a column, and turning two columns."""
    return idle_changes(theta, theta["velocity"], [])
