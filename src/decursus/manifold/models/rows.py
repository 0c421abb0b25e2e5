"""What the Gaussian mixed model of `variance` needs to know of each subject.

A subject enters through one or two *rows*: their mean and their slope, each scaled to have the
noise of one scan. What those leave over informs only the slope within subjects and the noise.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from decursus.base.arrays import Tensor, total
from decursus.geometry.algebra import gram, inverse, pooled, product, rounding, square
from decursus.manifold.core.trend import Times
from decursus.manifold.core.voxels import Population


class Within(NamedTuple):
    """Least squares within subjects. `grams` and `scores` are each one's XᵀX and Xᵀ residuals."""

    estimate: Tensor
    squares: Tensor
    gram: Tensor
    covariance: Tensor
    grams: Tensor
    scores: Tensor


class Rows(NamedTuple):
    """Arrays (rows, columns, subjects, voxels), which rows exist, and what they leave over.

    `design` multiplies β in each subject's level. `floor` is the noise variance that rounding alone
    would give. Values are divided by `unit`, so that no power of a variance overflows.
    """

    random: Tensor
    fixed: Tensor
    values: Tensor
    used: Tensor
    left: Within
    freedom: Tensor
    floor: Tensor
    design: Tensor
    unit: Tensor
    span: Tensor

    def residuals(self, coefficients: Tensor) -> Tensor:
        return self.values - product(self.fixed, coefficients[:, :, None])


def regress_within(times: Times, dx: Tensor, dy: Tensor) -> Within:
    """Of deviations (entries, visits, columns, voxels), which are 0 where a scan is missing."""
    dx, dy, by_subject = dx.swapaxes(0, 1), dy.swapaxes(0, 1), times.columns.by_group
    grams = by_subject(gram(dx, dx))
    covariance = inverse(pooled(grams))
    estimate = product(covariance, pooled(gram(dx, dy)))
    residuals = dy - product(dx, estimate[:, :, None])
    squares = pooled(total(square(residuals)))
    scores = by_subject(gram(dx, residuals))
    return Within(estimate, squares, pooled(grams), covariance, grams, scores)


def summarise(
    times: Times, x: Tensor, y: Tensor, within: tuple[bool, ...], slopes: bool, known: Population
) -> Rows:
    """The sufficient statistics of x and y, each (entries, visits, columns, voxels)."""
    size = (jnp.abs(y) * times.present).max(axis=(0, 1, 2))
    unit = known.get("unit", jnp.where(size > 0, size, 1))
    y, by_scan = y / unit, times.by_scan
    x_mean, y_mean, one = times.level(x), times.level(y), jnp.ones_like(times.count)[None]
    dx, dy = (x - by_scan(x_mean)) * times.present, (y - by_scan(y_mean)) * times.present
    dx *= by_scan(times.columns.by_group(square(dx.swapaxes(0, 1))) > (rounding(x) * x_mean) ** 2)

    # Past the fitted subjects' span of mean x, a new one follows the slope within subjects. That
    # between them is poorly known when all had nearly the same schedule.
    most = jnp.where(times.count > 0, jnp.stack([-x_mean, x_mean]), -jnp.inf).max(axis=-2)
    most = jnp.where(np.array(within)[:, None], most, jnp.inf)
    span = known.get("span", jnp.stack([-most[0], most[1]]))
    inside = jnp.where(times.count > 0, jnp.clip(x_mean, *span[:, :, None]), 0)
    design = jnp.concatenate([one, inside, x_mean - inside])

    weights, random, fixed, values = [times.count], [one], [design], [y_mean]
    if slopes:
        x_slope, y_slope = times.slope(dx), times.slope(dy)
        dx = (dx - by_scan(x_slope) * times.deviation).at[0].set(0)
        dy = dy - by_scan(y_slope) * times.deviation
        weights.append(times.spread)
        random = [jnp.concatenate([one, times.mean[None]]), jnp.concatenate([0 * one, one])]
        fixed.append(jnp.concatenate([0 * one, 0 * x_mean, x_slope]))
        values.append(y_slope)
    scale = jnp.sqrt(jnp.stack(weights))[:, None]
    scaled = [scale * jnp.stack(each) for each in (random, fixed, values)]
    used, left = (scale[:, 0] > 0).astype(y.dtype), regress_within(times, dx, dy)
    freedom = pooled(times.count - total(used)) * len(y)
    floor = (2 * rounding(y)) ** 2 * times.overall(square(y_mean)) + 1e-30
    return Rows._make([*scaled, used, left, freedom, floor, design, unit, span])
