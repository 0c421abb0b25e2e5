"""Each subject's own straight line, and the test of whether the lines go anywhere."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.special import fdtrc

from decursus.base.arrays import Tensor, total
from decursus.geometry.algebra import dot, pooled, ratio, square
from decursus.geometry.columns import Columns
from decursus.geometry.mean import average


class Times(NamedTuple):
    """Scan times at each voxel: their count, mean, deviations, and the sum of those squared."""

    present: Tensor
    count: Tensor
    mean: Tensor
    deviation: Tensor
    spread: Tensor
    columns: Columns

    @classmethod
    def of(cls, time: Tensor, present: Tensor, columns: Columns) -> Times:
        """From standardised times (visits, columns, 1)."""
        count = columns.by_group(total(present))
        mean = ratio(columns.by_group(dot(time, present)), count)
        deviation = (time - columns.by_column(mean)) * present
        # Scans at one time deviate from their mean by rounding.
        spread = columns.by_group(square(deviation))
        moves = spread > count * (8 * jnp.finfo(time.dtype).eps * mean) ** 2
        deviation *= columns.by_column(moves)
        return cls(present, count, mean, deviation, spread * moves, columns)

    def by_scan(self, values: Tensor) -> Tensor:
        """Subjects' values, to broadcast against those of their scans."""
        return self.columns.by_column(values)[..., None, :, :]

    def level(self, values: Tensor) -> Tensor:
        """Each subject's mean of values (entries, visits, columns, voxels)."""
        return ratio(average(values, self.present, self.columns), self.count)

    def slope(self, values: Tensor) -> Tensor:
        """Each subject's least-squares slope, or 0 if they have no two times."""
        return ratio(average(values, self.deviation, self.columns), self.spread)

    def pooled_slope(self, slopes: Tensor) -> Tensor:
        """The least-squares slope within all subjects together."""
        return ratio(pooled(slopes * self.spread), pooled(self.spread))

    def overall(self, means: Tensor) -> Tensor:
        """The mean over scans, from subjects' means."""
        return ratio(pooled(means * self.count), pooled(self.count))


def effective_dimension(vectors: Tensor, count: Tensor) -> Tensor:
    """tr(Σ)²/tr(Σ²), from `count` vectors (dim, subjects, voxels) whose mean is 0 under the null.

    It makes an F law match the variance under random signs, as Pitman and Welch did. Huynh and
    Feldt's estimate rejects 9% of nulls at the 5% level with four subjects.
    """
    if len(vectors) == 1:
        return jnp.ones_like(count)
    vectors = vectors * ratio(1, jnp.sqrt(pooled(square(vectors))))
    products = (jnp.einsum("asv,bsv->abv", vectors, vectors) ** 2).sum(axis=(0, 1))
    between = jnp.maximum(products - pooled(square(vectors) ** 2), 1e-9)
    return jnp.clip(((count - 1) / between - 2) / count, 1, len(vectors))


def change_statistic(times: Times, slopes: Tensor, variance: Tensor) -> Tensor:
    """Box's F for a zero mean of the subjects' slopes, and its degrees of freedom, as (voxels, 3).

    It looks in every direction, since the fitted one would find change in noise. Unlike Hotelling's
    test it needs no more subjects than coordinates. `variance`, of all scans, scales the rounding.
    """
    scores, used = slopes * jnp.sqrt(times.spread), times.spread > 0
    count = pooled(used.astype(slopes.dtype))
    mean = ratio(pooled(scores), count)
    residuals = (scores - mean[:, None]) * used
    rounding = (8 * jnp.finfo(slopes.dtype).eps) ** 2 * variance
    noise = pooled(square(residuals)) / (count - 1) + rounding
    dimension = effective_dimension(scores, count)
    return jnp.stack([count * square(mean) / noise, dimension, dimension * (count - 1)], axis=-1)


def change_p(statistic: np.ndarray) -> np.ndarray:
    """The p-value of `change_statistic`: NaN with fewer than two subjects to go by."""
    f, top, bottom = np.moveaxis(statistic.astype(float), -1, 0)
    return np.where(bottom > 0, np.nan_to_num(fdtrc(top, bottom, f), nan=1.0), np.nan)
