"""Each subject's own straight line, the direction that the lines share, and its test."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.special import fdtrc

from decursus.base.arrays import Tensor, namespace, total
from decursus.geometry.algebra import dot, length, pooled, ratio, rounding, square
from decursus.geometry.columns import Columns
from decursus.geometry.mean import average, descend
from decursus.manifold.core.centring import Centred, centre, tolerance
from decursus.manifold.core.voxels import Scans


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
        moves = spread > count * (rounding(time) * mean) ** 2
        deviation *= columns.by_column(moves)
        return cls(present, count, mean, deviation, spread * moves, columns)

    @property
    def subjects(self) -> Tensor:
        """How many have a scan at each voxel."""
        return pooled(jnp.minimum(self.count, 1))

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


class Trend(NamedTuple):
    """Steps 1 to 3 of the paper, in coordinates at the mean B of all scans.

    With m_i a subject's mean, `levels` is Log_B(m_i), and `within` is Log_mi(y_ij) transported to
    B. `direction` is the pooled slope within subjects, made a unit.
    """

    scans: Centred
    times: Times
    levels: Tensor
    within: Tensor
    slopes: Tensor
    direction: Tensor
    converged: Tensor

    def along(self, coordinates: Tensor) -> Tensor:
        """The component in the direction of change."""
        return dot(coordinates, for_rows(self.direction, coordinates))

    def across(self, coordinates: Tensor) -> Tensor:
        """What is left without that component."""
        if len(coordinates) == 1:
            return jnp.zeros_like(coordinates)
        return coordinates - self.along(coordinates) * for_rows(self.direction, coordinates)

    def change(self) -> Tensor:
        """Box's F for a zero mean of the slopes, and its degrees of freedom, as (voxels, 3).

        It looks in every direction, since the fitted one would find change in noise. Unlike
        Hotelling's test it needs no more subjects than coordinates.
        """
        scores, used = self.slopes * jnp.sqrt(self.times.spread), self.times.spread > 0
        count = pooled(used.astype(scores.dtype))
        mean = ratio(pooled(scores), count)
        floor = rounding(scores) ** 2 * ratio(self.scans.spread, self.scans.count)
        noise = pooled(square((scores - mean[:, None]) * used)) / (count - 1) + floor
        top = effective_dimension(scores, count)
        return jnp.stack([count * square(mean) / noise, top, top * (count - 1)], axis=-1)


def find_trend(scans: Scans, time: Tensor) -> Trend:
    """The trend of scans (entries, visits, columns, voxels), or their places on a known one."""
    centred, columns = centre(scans), scans.columns
    times = Times.of(time, scans.present, columns)
    shares = ratio(scans.present, columns.by_column(times.count))
    start = average(centred.logs, shares, columns)
    means = descend(scans.space, centred.points, shares, start, tolerance(shares), columns)
    within = means.logs * scans.present
    slopes = times.slope(within)
    slope = times.pooled_slope(slopes)
    slope = ratio(slope, jnp.abs(slope).max(axis=0))
    direction = scans.known.get("direction", ratio(slope, length(slope)))
    converged = centred.converged & means.converged.all(axis=0)
    return Trend(centred, times, means.at, within, slopes, direction, converged)


def for_rows(values: Tensor, like: Tensor) -> Tensor:
    """(dim, voxels), to broadcast against an array (dim, *rows, voxels)."""
    return values.reshape(len(like), *[1] * (like.ndim - 2), -1)


def effective_dimension(vectors: Tensor, count: Tensor) -> Tensor:
    """tr(Σ)²/tr(Σ²), from `count` vectors (dim, subjects, voxels) whose mean is 0 under the null.

    It makes an F law match the variance under random signs, as Pitman and Welch did. Huynh and
    Feldt's estimate rejects 9% of nulls at the 5% level with four subjects.
    """
    xp = namespace(vectors)
    if len(vectors) == 1:
        return xp.ones_like(count)
    size = xp.sqrt(pooled(square(vectors)))
    vectors = vectors * (1 / xp.where(size > 0, size, np.inf))
    products = (xp.einsum("asv,bsv->abv", vectors, vectors) ** 2).sum(axis=(0, 1))
    between = xp.maximum(products - pooled(square(vectors) ** 2), 1e-9)
    return xp.clip(((count - 1) / between - 2) / count, 1, len(vectors))


def change_p(statistic: np.ndarray) -> np.ndarray:
    """The p-value of `Trend.change`: NaN with fewer than two subjects to go by."""
    f, top, bottom = np.moveaxis(statistic.astype(float), -1, 0)
    return np.where(bottom > 0, np.nan_to_num(fdtrc(top, bottom, f), nan=1.0), np.nan)
