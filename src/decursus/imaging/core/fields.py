"""Warps as displacement fields, and their calculus."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine

from decursus.imaging.core.grids import Grid

INVERSIONS, DAMPING = 12, 0.7  # damped, so that an inverse also converges where volume doubles
LINES = 16  # along each axis, which are enough for a mean over the border


@dataclass(frozen=True, eq=False)
class Warp:
    """The map x ↦ x + displacement(x) from the fixed grid into the moving image, in RAS mm."""

    grid: Grid
    displacement: np.ndarray  # (*grid.shape, ndim); NaN where unknown

    @classmethod
    def identity(cls, grid: Grid) -> Warp:
        return cls(grid, np.zeros((*grid.shape, grid.ndim), np.float32))

    def positions(self) -> np.ndarray:
        return self.grid.points() + self.displacement

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return points + self.grid.sample(self.displacement, points)

    def after(self, first: Warp) -> Warp:
        """This map applied after `first`, on the grid of `first`."""
        moved = self.grid.sample(self.displacement, first.positions())
        return Warp(first.grid, first.displacement + moved)

    def then(self, affine: np.ndarray) -> Warp:
        """An affine map applied after this one."""
        return Warp(self.grid, apply_affine(affine, self.positions()) - self.grid.points())

    def inverse(self) -> Warp:
        """By fixed-point iteration."""
        points, back = self.grid.points(), -self.displacement
        for _ in range(INVERSIONS):
            back = back - DAMPING * (self(points + back) - points)
        return Warp(self.grid, back)

    def jacobians(self, voxels: np.ndarray) -> np.ndarray:
        """J = I + Du in world axes, (n, n, voxels), at indices into the grid in Fortran order.

        Differences are central, and one-sided at the edge and next to unknown voxels.
        """
        n, stride = self.grid.ndim, 1
        flat = self.grid.flatten(self.displacement)
        here = flat.take(voxels, axis=1)
        slopes = np.empty((n, *here.shape), flat.dtype)
        for slope, size in zip(slopes, self.grid.shape, strict=True):
            index = voxels // stride % size
            ahead = flat.take(voxels + stride, axis=1, mode="clip") - here
            behind = here - flat.take(voxels - stride, axis=1, mode="clip")
            ahead[:, index == size - 1] = behind[:, index == 0] = np.nan
            slope[...] = np.fmin(ahead, behind) + np.fmax(ahead, behind)  # these skip a NaN
            stride *= size
        to_world = (np.linalg.inv(self.grid.matrix[:-1, :-1]) / 2).astype(flat.dtype)
        return np.einsum("aiv,aj->ijv", slopes, to_world) + np.eye(n, dtype=flat.dtype)[..., None]

    def affine_part(self) -> np.ndarray:
        """The mean of J over the grid.

        It depends only on the displacement at the border, where nonlinear stages vanish or
        nearly so. That makes it the linear part of the affine stage, whichever tool wrote it.
        """
        n, columns = self.grid.ndim, []
        for axis in range(n):
            lines = tuple(
                slice(None, None, 1 if other == axis else 1 + size // LINES)
                for other, size in enumerate(self.grid.shape)
            )
            steps = np.diff(self.displacement[lines], axis=axis).reshape(-1, n)
            steps = steps[np.isfinite(steps).all(axis=1)]
            columns.append(steps.sum(axis=0, dtype=float) / max(len(steps), 1))
        return np.eye(n) + np.column_stack(columns) @ np.linalg.inv(self.grid.matrix[:-1, :-1])
