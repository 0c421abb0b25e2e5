"""Where voxels lie in the world, whose axes are RAS millimetres."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

FWHM_PER_SD = np.sqrt(8 * np.log(2))
ROUNDING = 0.01  # of a voxel: how far two tools' headers for one grid may differ


@dataclass(frozen=True, eq=False)
class Grid:
    """Two or three voxel axes, with the 4x4 matrix and the code of a NIfTI header."""

    shape: tuple[int, ...]
    affine: np.ndarray
    code: int = 2

    @classmethod
    def around(cls, points: np.ndarray, spacing: float, margin: int = 0) -> Grid:
        """The isotropic RAS grid that holds the points, with `margin` voxels on each side."""
        low, high = points.min(axis=0), points.max(axis=0)
        shape = np.ceil((high - low) / spacing - 1e-6).astype(int) + 1 + 2 * margin
        origin = (low + high - (shape - 1) * spacing) / 2
        affine = from_matvec(spacing * np.eye(3), np.pad(origin, (0, 3 - len(shape))))
        return cls(tuple(shape.tolist()), affine)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def matrix(self) -> np.ndarray:
        """Voxel indices to the world, in as many dimensions as the grid has."""
        kept = [*range(self.ndim), 3]
        return self.affine[np.ix_(kept, kept)]

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, : self.ndim], axis=0)

    @property
    def width(self) -> float:
        """The longest side of the field of view."""
        return float((self.spacing * self.shape).max())

    @property
    def axes(self) -> np.ndarray:
        """The voxel axes as orthonormal columns. Shear in the header is left out."""
        left, _, right = np.linalg.svd(self.matrix[:-1, :-1] / self.spacing)
        return left @ right

    def scaled(self, factor: float) -> Grid:
        return replace(self, affine=self.affine * np.c_[[factor, factor, factor, 1]])

    def points(self) -> np.ndarray:
        return apply_affine(self.matrix, np.moveaxis(np.indices(self.shape), 0, -1))

    def flatten(self, image: np.ndarray) -> np.ndarray:
        """(components, voxels), in the order of a NIfTI file, from an image with those last."""
        return image.reshape(-1, *image.shape[self.ndim :], order="F").T

    def unflatten(self, values: np.ndarray) -> np.ndarray:
        return values.T.reshape(self.shape + values.T.shape[1:], order="F")

    def corners(self) -> np.ndarray:
        return apply_affine(self.matrix, list(product(*[(0, size - 1) for size in self.shape])))

    def matches(self, other: Grid) -> bool:
        """Whether all voxels coincide, but for the rounding of headers."""
        if self.shape != other.shape:
            return False
        return bool(np.abs(self.corners() - other.corners()).max() < ROUNDING * self.spacing.min())

    def sample(
        self, values: np.ndarray, points: np.ndarray, *, order: int = 1, mode: str = "nearest"
    ) -> np.ndarray:
        """Interpolate an image, or vectors on a last axis, at points of the world."""
        where = np.moveaxis(apply_affine(np.linalg.inv(self.matrix), points), -1, 0)
        parts = np.moveaxis(values.reshape(*self.shape, -1), -1, 0)
        found = [ndimage.map_coordinates(part, where, order=order, mode=mode) for part in parts]
        return np.stack(found, axis=-1).reshape(points.shape[:-1] + values.shape[self.ndim :])

    def __str__(self) -> str:
        size, steps = ("×".join(f"{x:.4g}" for x in each) for each in (self.shape, self.spacing))
        first, last = (np.round(self.corners()[k], 2).tolist() for k in (0, -1))
        return f"{size} voxels of {steps} mm, from {first} to {last}"
