"""What every model starts from: scans seen from their mean, and from their subject's mean."""

from typing import NamedTuple

import jax.numpy as jnp

from decursus.base.arrays import Tensor, total
from decursus.geometry.mean import average, descend, locate
from decursus.geometry.space import Space
from decursus.manifold.algebra import pooled, ratio
from decursus.manifold.voxels import Scans


class Centred(NamedTuple):
    """Scans slid so that their Fréchet mean B, whose coordinates are `base`, is the origin."""

    base: Tensor
    points: Tensor
    present: Tensor
    logs: Tensor
    converged: Tensor

    @property
    def count(self) -> Tensor:
        """The number of scans at each voxel."""
        return _over_scans(self.present)

    def r2(self, misfit: Tensor) -> Tensor:
        """1 − Σ d(y, ŷ)² / Σ d(y, B)², or NaN if the scans differ by rounding alone."""
        spread = _over_scans(total(self.logs**2))
        offset = total(self.logs.sum(axis=tuple(range(1, self.present.ndim))) ** 2)
        varies = spread * self.count > 2 * offset
        return jnp.where(varies, 1 - _over_scans(misfit * self.present) / spread, jnp.nan)

    def blank(self, values: Tensor) -> Tensor:
        """NaN at voxels with no scan."""
        return jnp.where(self.count > 0, values, jnp.nan)


class Development(NamedTuple):
    """Log_B(m_i), and Log_mi(y_ij) transported to B."""

    levels: Tensor
    within: Tensor
    converged: Tensor


def tolerance(like: Tensor) -> float:
    """How far from a true mean or least-squares fit an iteration may stop."""
    return 1e-5 if like.dtype == jnp.float32 else 1e-8


def centre(space: Space, scans: Scans, base: Tensor = None) -> Centred:
    """Slide the scans by their mean, or by a `base` that was found before."""
    converged = jnp.ones(scans.present.shape[-1], bool)
    if base is None:
        present = scans.present.reshape(-1, len(converged))
        count = present.sum(axis=0)
        shares = jnp.where(count > 0, present / count, 1 / len(present))
        points = scans.points.reshape(-1, *present.shape)
        base, _, converged = locate(space, points, shares, tolerance(points))
    ones = [1] * (scans.present.ndim - 1)
    points = space.slide(-base.reshape(space.dim, *ones, -1), scans.points)
    origin = space.origin.astype(points.dtype).reshape(-1, *ones, 1)
    points = jnp.where(scans.present > 0, points, origin)
    return Centred(base, points, scans.present, space.chart(points), converged)


def develop(space: Space, scans: Centred) -> Development:
    """Split scans (entries, visits, subjects, voxels) into levels and change within subjects."""
    shares = ratio(scans.present, total(scans.present))
    start = average(scans.logs, shares)
    mean = descend(space, scans.points, shares, start, tolerance(shares))
    within = space.seen_from(mean.at[:, None], scans.points) * scans.present
    return Development(mean.at, within, scans.converged & mean.converged.all(axis=0))


def misfit(space: Space, scans: Tensor, course: Tensor) -> Tensor:
    """Squared distances from packed scans to the points with these coordinates."""
    return total(space.seen_from(course, scans) ** 2)


def _over_scans(values: Tensor) -> Tensor:
    return pooled(values.reshape(-1, values.shape[-1]))
