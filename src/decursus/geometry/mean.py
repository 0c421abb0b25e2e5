"""The Fréchet mean."""

import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from decursus.base.arrays import Tensor, total
from decursus.geometry.space import Space, length, precision, working_type

ITERATIONS = 200


class Mean(NamedTuple):
    """The mean's coordinates, the mean squared distance to it, and whether it was reached."""

    at: Tensor
    variance: Tensor
    converged: Tensor


def average(values: Tensor, shares: Tensor) -> Tensor:
    """The weighted sum over axis 1, which holds the points of one mean."""
    return total((values * shares).swapaxes(0, 1))


def descend(space: Space, points: Tensor, shares: Tensor, start: Tensor, tolerance: float) -> Mean:
    """Gradient descent for packed points (entries, count, ...) whose shares add up to 1.

    Each mean stops by itself, so that none depends on the others in its batch.
    """

    def step(state: tuple[Any, Mean]) -> tuple[Any, Mean]:
        count, mean = state
        logs = space.seen_from(mean.at[:, None], points)
        pull, square = average(logs, shares), total(total(logs**2) * shares)
        # The Hessian lies between 1 and x coth x. A unit step diverges on scattered points.
        bend = space.curvature * square
        slack = jnp.minimum(bend / 3, jnp.sqrt(1 + bend) - 1)
        at = space.chart(space.reached_from(mean.at, pull * (2 / (2 + slack))))
        left = jnp.minimum(slack, 1) * length(pull)  # what the step cannot have removed
        new = Mean(at, square - total(pull**2), ~(left > tolerance * (1 + square)))
        return count + 1, jax.tree.map(lambda a, b: jnp.where(mean.converged, a, b), mean, new)

    first = Mean(start, jnp.zeros_like(start[0]), jnp.zeros(start.shape[1:], bool))
    _, mean = lax.while_loop(
        lambda state: (state[0] < ITERATIONS) & ~state[1].converged.all(), step, (0, first)
    )
    return mean._replace(converged=mean.converged & jnp.isfinite(mean.variance))


def locate(space: Space, points: Tensor, shares: Tensor, tolerance: float) -> Mean:
    """`descend`, from the plain average. Sliding that to the origin first keeps rounding small."""
    start = space.chart(average(points, shares))
    mean = descend(space, space.slide(-start[:, None], points), shares, 0 * start, tolerance)
    return mean._replace(at=space.chart(space.reached_from(start, mean.at)))


def frechet_mean(space: Space, points: Tensor, weights: Tensor = None) -> np.ndarray:
    """The point with the least weighted sum of squared distances to `points[0]`, `points[1]`, …

    Warns if the iteration does not converge.
    """
    points = np.asarray(points)
    dtype, batch = working_type(points), space.batch_shape(points.shape)
    weights = np.ones(batch[0]) if weights is None else np.asarray(weights, float)
    shares = (weights / weights.sum()).reshape(-1, *[1] * (len(batch) - 1))
    with precision(dtype):
        mean, converged = jax.device_get(_mean(space, points.astype(dtype), shares.astype(dtype)))
    if not converged.all():
        message = f"{np.sum(~converged)} of {converged.size} Fréchet means did not converge."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return np.array(mean)


@jax.jit(static_argnums=0)
def _mean(space: Space, points: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    mean = locate(space, space.pack(points), shares, 1e-6 if points.dtype == np.float32 else 1e-12)
    return space.unpack(space.point(mean.at)), mean.converged
