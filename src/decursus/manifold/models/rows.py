"""What the Gaussian mixed model of `variance` needs to know of each subject.

A subject enters through one or two *rows*: their mean and their slope, each scaled to have the
noise of one scan. What those leave over informs only the slope within subjects and the noise.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from decursus.base.arrays import Tensor, total
from decursus.geometry.algebra import gram, inverse, pooled, product, square
from decursus.manifold.core.lines import Times


class Rows(NamedTuple):
    """Arrays (rows, columns, subjects, voxels), and which rows exist."""

    random: Tensor
    fixed: Tensor
    values: Tensor
    used: Tensor


class Leftover(NamedTuple):
    """The regression on what the rows leave over, with each subject's XᵀX and Xᵀ residuals.

    `floor` is the noise variance that rounding alone would give.
    """

    gram: Tensor
    grams: Tensor
    estimate: Tensor
    scores: Tensor
    squares: Tensor
    freedom: Tensor
    floor: Tensor


def magnitude(times: Times, y: Tensor) -> Tensor:
    """A size to divide y by first, so that no power of a variance overflows."""
    size = (jnp.abs(y) * times.present).max(axis=(0, 1, 2))
    return jnp.where(size > 0, size, 1)


def span(times: Times, x: Tensor, within: tuple[bool, ...]) -> Tensor:
    """The least and greatest of subjects' mean x, for the covariates that change within them."""
    means, seen = times.level(x), times.count > 0
    most = jnp.where(seen, jnp.stack([-means, means]), -jnp.inf).max(axis=-2)
    most = jnp.where(np.array(within)[:, None], most, jnp.inf)
    return jnp.stack([-most[0], most[1]])


def level_design(times: Times, x: Tensor, limits: Tensor) -> Tensor:
    """What multiplies β in each subject's level, (columns, subjects, voxels).

    Past the fitted subjects' `span`, a new one follows the slope within subjects. That between them
    is poorly known when all had nearly the same schedule.
    """
    means = times.level(x)
    inside = jnp.where(times.count > 0, jnp.clip(means, *limits[:, :, None]), 0)
    return jnp.concatenate([jnp.ones_like(means[:1]), inside, means - inside])


def reduce(
    times: Times, x: Tensor, y: Tensor, level: Tensor, slopes: bool
) -> tuple[Rows, Leftover]:
    """The sufficient statistics of x and y, each (entries, visits, columns, voxels).

    `level` is the `level_design`.
    """
    x_mean, y_mean, one = times.level(x), times.level(y), jnp.ones_like(times.count)[None]
    by_scan, by_subject = times.by_scan, times.columns.by_group
    dx, dy = (x - by_scan(x_mean)) * times.present, (y - by_scan(y_mean)) * times.present
    rounding = (8 * jnp.finfo(x.dtype).eps * x_mean) ** 2
    dx = dx * by_scan(by_subject(square(dx.swapaxes(0, 1))) > rounding)
    weights = [times.count]
    random, fixed, values = [one], [level], [y_mean]
    if slopes:
        x_slope, y_slope = times.slope(dx), times.slope(dy)
        dx = (dx - by_scan(x_slope) * times.deviation).at[0].set(0)
        dy = dy - by_scan(y_slope) * times.deviation
        weights.append(times.spread)
        random = [jnp.concatenate([one, times.mean[None]]), jnp.concatenate([0 * one, one])]
        fixed.append(jnp.concatenate([0 * one, 0 * x_mean, x_slope]))
        values.append(y_slope)
    scale = jnp.sqrt(jnp.stack(weights))[:, None]
    used = (scale[:, 0] > 0).astype(y.dtype)
    rows = Rows(
        scale * jnp.stack(random), scale * jnp.stack(fixed), scale * jnp.stack(values), used
    )
    dx, dy = dx.swapaxes(0, 1), dy.swapaxes(0, 1)
    grams = by_subject(gram(dx, dx))
    estimate = product(inverse(pooled(grams)), pooled(gram(dx, dy)))
    residuals = dy - product(dx, estimate[:, :, None])
    squares, freedom = pooled(total(square(residuals))), pooled(times.count - total(used))
    floor = (16 * jnp.finfo(y.dtype).eps) ** 2 * times.overall(square(y_mean)) + 1e-30
    scores, freedom = by_subject(gram(dx, residuals)), freedom * len(y)
    return rows, Leftover(pooled(grams), grams, estimate, scores, squares, freedom, floor)
