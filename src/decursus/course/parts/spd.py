"""The curve and the noise of a course of SPD matrices, which `course.spd` puts together."""

import jax.numpy as jnp
import numpy as np

from decursus.base.arrays import Arrays, Tensor
from decursus.course.parts.kinds import Curve, Observation, Path, part
from decursus.course.parts.records import LOG_ROOT_2PI, VAGUE, Moments, Parameter, Predictive
from decursus.geometry.algebra import constants, pick, stored
from decursus.geometry.polynomials import exponential, log_square, powers, times
from decursus.geometry.small import places, size


@part
class ExpParallel(Curve):
    """P^½ exp(r V/2) exp(W) exp(r V/2) P^½ at stage r, with P = exp(level) and the shift W ⊥ V.

    That is Exp of the shift, transported along the geodesic (Schiratti et al., 2015). Parameters
    are orthonormal coordinates. The expected matrix M is handed on as an F with F M Fᵀ = I.
    """

    separable = False

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        sd = VAGUE * moments.reach
        return {"level": Parameter(moments.level, sd), "velocity": Parameter(moments.velocity, sd)}

    def velocity(self, theta: Arrays) -> Tensor:
        return theta["velocity"]

    def path(self, theta: Arrays, shift: Tensor) -> Path:
        unshift, unlevel = (exponential(powers(matrix(x)), -0.5) for x in (shift, theta["level"]))
        return unshift, unlevel, *powers(matrix(theta["velocity"]))

    def at(self, path: Path, stage: Tensor) -> Tensor:
        unshift, unlevel, *velocity = path
        return times(times(unshift, exponential(tuple(velocity), -stage / 2)), unlevel)

    def precision(self, theta: Arrays, seen: np.ndarray) -> np.ndarray:
        return np.sum(theta["velocity"] ** 2) * np.exp(-2 * theta["log_noise"]) * seen[0]


@part
class TangentNoise(Observation):
    """Log_M(y) is Gaussian in the tangent space, with one SD for every orthonormal coordinate."""

    def log_density(self, weights: Arrays, predictive: Predictive, visit: Arrays) -> Tensor:
        white, log_sd = predictive.centre, predictive.log_scale
        value = jnp.moveaxis(visit["value"], 2, 0)
        squares = log_square(times(times(white, value), white.swapaxes(1, 2)))
        coordinates = white.shape[1] * (white.shape[1] + 1) / 2
        return (-squares * jnp.exp(-2 * log_sd) / 2 - coordinates * (log_sd + LOG_ROOT_2PI))[None]


def matrix(coordinates: Tensor) -> Tensor:
    """The symmetric matrices with these orthonormal coordinates (dim, chains, subjects)."""
    n = size(coordinates)
    weights = constants(np.where(np.arange(len(coordinates)) < n, 1, 0.5**0.5), coordinates)
    return stored(jnp.moveaxis(pick(coordinates * weights, places(n)), 2, 0))
