"""The Fréchet mean."""

import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from decursus.base.arrays import SHORT, Tensor
from decursus.base.errors import InputError
from decursus.geometry.algebra import add_up, constants, dot, square
from decursus.geometry.columns import UNFOLDED, Columns
from decursus.geometry.space import Space, precision, working_type

ITERATIONS = 200  # a cap: only points with no clear mean come near it
ROUNDING = 0.03  # the most that single precision can leave of the pull, on the worst matrices


class Mean(NamedTuple):
    """The mean's coordinates, the points slid so that it is the origin, and their charts."""

    at: Tensor
    points: Tensor
    logs: Tensor
    converged: Tensor


def average(values: Tensor, shares: Tensor, columns: Columns = UNFOLDED) -> Tensor:
    """The weighted sum over axis 1, which holds the points of one mean."""
    if len(shares) <= SHORT:
        return columns.by_group(dot([values[:, k] for k in range(len(shares))], shares))
    return columns.by_group(add_up(values * shares, 1))


def descend(
    space: Space,
    points: Tensor,
    shares: Tensor,
    start: Tensor,
    tolerance: float,
    columns: Columns = UNFOLDED,
) -> Mean:
    """Gradient descent for packed points (entries, count, ...) whose shares add up to 1.

    Each mean stops by itself, so that none depends on the others in its batch.
    """

    def step(state: tuple[Tensor, Tensor, Mean]) -> tuple[Tensor, Tensor, Mean]:
        count, before, (at, _, _, done) = state
        slid = space.slide(-columns.by_column(at)[:, None], points)
        logs = space.chart(slid)
        pull = average(logs, shares, columns)
        spread = average(square(logs)[None], shares, columns)[0]
        left = square(pull) / (spread + (space.curvature > 0) + 1e-36)
        # The pull falls at every step, until all that is left is the rounding of the points.
        done |= (left <= tolerance**2) | ((left >= before) & (left < ROUNDING**2))
        done |= (space.curvature == 0) & (count > 0)
        # The Hessian lies between 1 and x coth x. A unit step diverges on scattered points.
        bend = space.curvature * spread
        pull *= 2 / (2 + jnp.minimum(bend / 3, jnp.sqrt(1 + bend) - 1))
        ahead = lax.cond(done.all(), lambda: at, lambda: space.chart(space.reached_from(at, pull)))
        return count + 1, left, Mean(jnp.where(done, at, ahead), slid, logs, done)

    logs = jnp.zeros((len(start), *points.shape[1:]), points.dtype)
    first = Mean(start, jnp.zeros_like(points), logs, jnp.zeros(start.shape[1:], bool))
    return lax.while_loop(
        lambda state: (state[0] < ITERATIONS) & ~state[2].converged.all(),
        step,
        (0, jnp.full_like(start[0], jnp.inf), first),
    )[2]


def locate(space: Space, points: Tensor, weights: Tensor, tolerance: float) -> Mean:
    """`descend`, from the plain average. Where no point has weight, all count alike."""
    whole = add_up(weights, 0)
    shares = jnp.where(whole > 0, weights / whole, 1 / len(weights))
    return descend(space, points, shares, space.chart(average(points, shares)), tolerance)


def frechet_mean(space: Space, points: Tensor, weights: Tensor = None) -> np.ndarray:
    """The point with the least weighted sum of squared distances to `points[0]`, `points[1]`, …

    A point with NaN is missing, and the mean of none is NaN. That gives a warning, as does an
    iteration that does not converge.
    """
    points = np.asarray(points)
    dtype, batch = working_type(points), space.batch_shape(points.shape)
    if not batch or not batch[0]:
        raise InputError(f"points has shape {points.shape}. Stack the points along its first axis.")
    weights = np.ones(batch[0]) if weights is None else np.asarray(weights, float)
    if weights.shape != batch[:1] or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise InputError(f"weights must be {batch[0]} numbers, none negative and not all 0.")
    points, shares = points.astype(dtype), (weights / weights.sum()).astype(dtype)
    with precision(dtype):
        if fault := space.first_fault(points):
            raise InputError(f"points{fault}. Set it to NaN to leave it out.")
        mean, converged = jax.device_get(_mean(space, points, shares))
    if not converged.all():
        count = f"{np.sum(~converged)} of {converged.size}"
        message = f"{count} Fréchet means did not converge, or are NaN since all their points are."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return np.array(mean)


@jax.jit(static_argnums=0)
def _mean(space: Space, points: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    packed = space.pack(points)
    present = ~jnp.isnan(packed).any(axis=0)
    weights = present * weights.reshape(-1, *[1] * (present.ndim - 1))
    some = weights.any(axis=0)
    packed = jnp.where(present & some, packed, constants(space.origin, packed))
    mean = locate(space, packed, weights, 1e-6 if points.dtype == np.float32 else 1e-12)
    return space.unpack(jnp.where(some, space.point(mean.at), jnp.nan)), mean.converged & some
