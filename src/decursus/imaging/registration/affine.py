"""The small affine motion and the smooth ratio of brightness between two scans of one brain.

They are fitted together, by Gauss and Newton's method, since each alone would take part of the
other for its own: a rim that is darker looks like a rim that has moved in.
"""

from typing import NamedTuple

import numpy as np
from nibabel.affines import from_matvec
from numpy.polynomial.legendre import legvander

from decursus.imaging.core.grids import Grid

DEGREE = 4  # of the polynomial that is the logarithm of a ratio of two bias fields
MOST_VOXELS = 40_000  # more add time, and no precision that matters
REWEIGHTINGS = 3


class Difference(NamedTuple):
    """`motion` is the logarithm of a matrix, and `bias` that of a ratio, by its coefficients."""

    motion: np.ndarray
    bias: np.ndarray


class Frame(NamedTuple):
    """The voxels that are compared, and the box around them, which runs from −1 to 1."""

    grid: Grid
    voxels: tuple[np.ndarray, ...]
    middle: np.ndarray
    reach: np.ndarray

    @classmethod
    def of(cls, grid: Grid, region: np.ndarray) -> Frame:
        index = np.argwhere(region)
        voxels = tuple(index[:: 1 + len(index) // MOST_VOXELS].T)
        points = grid.points()[voxels]
        low, high = points.min(axis=0), points.max(axis=0)
        return cls(grid, voxels, (low + high) / 2, (high - low) / 2 + grid.spacing)

    def terms(self) -> np.ndarray:
        """Each polynomial at each of the voxels."""
        factors = zip(self._powers(), self.voxels, self._degrees(), strict=True)
        return np.prod([powers[index][:, degree] for powers, index, degree in factors], axis=0)

    def field(self, bias: np.ndarray) -> np.ndarray:
        """Over the grid. Far from the voxels a polynomial runs wild, so it keeps to their range."""
        logs = np.zeros((DEGREE + 1,) * self.grid.ndim)
        logs[self._degrees()] = bias
        for powers in self._powers():
            logs = np.tensordot(logs, powers, (0, 1))
        return np.exp(np.clip(logs, logs[self.voxels].min(), logs[self.voxels].max()))

    def difference(self, fixed: np.ndarray, moving: np.ndarray) -> Difference:
        """One step towards fixed(x) = moving(exp(motion) x) · exp(bias(x))."""
        n, mean = self.grid.ndim, (fixed + moving) / 2
        slopes = np.stack([each[self.voxels] for each in np.gradient(mean)], axis=1)
        slopes /= self.grid.spacing
        points = self.grid.points()[self.voxels]
        place = np.column_stack([(points - self.middle) / self.reach, np.ones(len(points))])
        moves = (slopes[:, :, None] * place[:, None]).reshape(len(points), -1)
        level = mean[self.voxels][:, None]
        # The last two terms take up a change of contrast, which is neither motion nor bias.
        design = np.hstack([moves, level * self.terms(), level**0, level**2])
        gap = (fixed - moving)[self.voxels]
        seen = np.isfinite(design).all(axis=1)
        solution = _robust_fit(design[seen], gap[seen])
        rows, bias = np.split(solution[:-2], [n * (n + 1)])
        to_box = from_matvec(np.diag(1 / self.reach), -self.middle / self.reach)
        return Difference(np.pad(rows.reshape(n, -1), [(0, 1), (0, 0)]) @ to_box, bias)

    def _powers(self) -> list[np.ndarray]:
        """Legendre's polynomials along each axis of the grid, whose axes are the world's."""
        lines = zip(self.grid.corners()[[0, -1]].T, self.grid.shape, strict=True)
        return [
            legvander((np.linspace(low, high, size) - middle) / reach, DEGREE)
            for ((low, high), size), middle, reach in zip(
                lines, self.middle, self.reach, strict=True
            )
        ]

    def _degrees(self) -> tuple[np.ndarray, ...]:
        return np.nonzero(np.indices((DEGREE + 1,) * self.grid.ndim).sum(axis=0) <= DEGREE)


def robust_weights(residuals: np.ndarray, used: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Cauchy's, which keep 95% of the efficiency if the residuals are normal."""
    scale = 2.385 * 1.4826 * np.median(np.abs(residuals[used])) + 1e-9
    return 1 / (1 + (residuals / scale) ** 2)


def _robust_fit(design: np.ndarray, values: np.ndarray) -> np.ndarray:
    weights = np.ones(len(values))
    for _ in range(REWEIGHTINGS):
        weighted = design.T * weights
        solution = np.linalg.lstsq(weighted @ design, weighted @ values, rcond=1e-10)[0]
        weights = robust_weights(values - design @ solution)
    return solution
