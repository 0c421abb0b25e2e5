"""What every model starts from: scans seen from their mean, and from their subject's mean."""

from typing import NamedTuple

import jax.numpy as jnp

from decursus.base.arrays import Tensor, total
from decursus.geometry.algebra import pooled, ratio, square
from decursus.geometry.columns import Columns
from decursus.geometry.mean import average, descend, locate
from decursus.geometry.space import Space
from decursus.manifold.core.voxels import Scans


class Centred(NamedTuple):
    """Scans slid so that their Fréchet mean B, whose coordinates are `base`, is the origin."""

    base: Tensor
    points: Tensor
    present: Tensor
    logs: Tensor
    converged: Tensor
    varies: Tensor

    @property
    def count(self) -> Tensor:
        """The number of scans at each voxel."""
        return _over_scans(self.present)

    @property
    def spread(self) -> Tensor:
        """Σ d(y, B)²."""
        return _over_scans(square(self.logs) * self.present)

    def r2(self, misfit: Tensor) -> Tensor:
        """1 − Σ d(y, ŷ)² / Σ d(y, B)², or NaN if the scans are all the same."""
        return jnp.where(self.varies, 1 - _over_scans(misfit * self.present) / self.spread, jnp.nan)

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
    shape, voxels = scans.present.shape, scans.present.shape[-1]
    points, present = scans.points.reshape(len(scans.points), -1, voxels), scans.present
    if base is None:
        count = _over_scans(present)
        shares = jnp.where(count > 0, present / count, 1 / points.shape[1]).reshape(-1, voxels)
        base, points, logs, converged = locate(space, points, shares, tolerance(points))
    else:
        points = space.slide(-base[:, None], points)
        logs, converged = space.chart(points), jnp.ones(voxels, bool)
    points, logs = points.reshape(-1, *shape), logs.reshape(-1, *shape)
    varies = _over_scans(square(scans.points - scans.typical) * present) > 0
    return Centred(base, points, present, logs, converged, varies)


def develop(space: Space, scans: Centred, columns: Columns) -> Development:
    """Split scans (entries, visits, columns, voxels) into levels and change within subjects."""
    shares = ratio(scans.present, columns.by_column(columns.by_group(total(scans.present))))
    start = average(scans.logs, shares, columns)
    mean = descend(space, scans.points, shares, start, tolerance(shares), columns)
    converged = scans.converged & mean.converged.all(axis=0)
    return Development(mean.at, mean.logs * scans.present, converged)


def misfit(space: Space, scans: Tensor, course: Tensor) -> Tensor:
    """Squared distances from packed scans to the points with these coordinates."""
    return square(space.seen_from(course, scans))


def _over_scans(values: Tensor) -> Tensor:
    return pooled(values.reshape(-1, values.shape[-1]))
