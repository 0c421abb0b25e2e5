"""What every model starts from: scans seen from their mean."""

from typing import NamedTuple

import jax.numpy as jnp

from decursus.base.arrays import Tensor
from decursus.geometry.algebra import pooled, square
from decursus.geometry.mean import locate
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

    def r2(self, misses: Tensor) -> Tensor:
        """1 − Σ d(y, ŷ)² / Σ d(y, B)², from Log_ŷ(y). NaN if the scans are all the same."""
        left = _over_scans(square(misses) * self.present)
        return jnp.where(self.varies, 1 - left / self.spread, jnp.nan)

    def blank(self, values: Tensor) -> Tensor:
        """NaN at voxels with no scan."""
        return jnp.where(self.count > 0, values, jnp.nan)


def tolerance(like: Tensor) -> float:
    """How far from a true mean or least-squares fit an iteration may stop."""
    return 1e-5 if like.dtype == jnp.float32 else 1e-8


def centre(scans: Scans) -> Centred:
    """Slide the scans by their mean, or by that of a known population."""
    space, present, shape = scans.space, scans.present, scans.present.shape
    points = scans.points.reshape(len(scans.points), -1, shape[-1])
    if scans.known:
        base, converged = scans.known["base"], True
        points = space.slide(-base[:, None], points)
        logs = space.chart(points)
    else:
        weights = present.reshape(points.shape[1:])
        base, points, logs, converged = locate(space, points, weights, tolerance(points))
    points, logs = points.reshape(-1, *shape), logs.reshape(-1, *shape)
    varies = _over_scans(square(scans.points - scans.typical) * present) > 0
    return Centred(base, points, present, logs, converged, varies)


def _over_scans(values: Tensor) -> Tensor:
    return pooled(values.reshape(-1, values.shape[-1]))
