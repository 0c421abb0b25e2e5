"""Values at the voxels of a mask, as NIfTI maps that say what they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from decursus.imaging.core import matrices
from decursus.imaging.core.grids import Grid
from decursus.imaging.io.nifti import Files, to_image, with_sidecar
from decursus.imaging.runtime.tasks import Arrays, open_array


@dataclass(frozen=True, eq=False)
class Mask:
    """The voxels to analyse, in the order of a NIfTI file. Tasks carry the path, not the array."""

    grid: Grid
    path: Path

    @property
    def voxels(self) -> np.ndarray:
        return open_array(self.path)

    @property
    def inside(self) -> np.ndarray:
        return self.spread(np.ones(len(self.voxels), bool), False)

    def spread(self, values: np.ndarray, fill: float = np.nan) -> np.ndarray:
        """From (voxels,) or (components, voxels) to the grid, with any components last."""
        full = np.full((*values.shape[:-1], np.prod(self.grid.shape)), fill, values.dtype)
        full[..., self.voxels] = values
        return self.grid.unflatten(full)

    def gather(self, image: np.ndarray) -> np.ndarray:
        """The inverse of `spread`."""
        return self.grid.flatten(image)[..., self.voxels]

    def map(self, name: str, values: np.ndarray, description: str, **more: object) -> Files:
        """A map and its sidecar. Rows of values are a packed relative tensor in world axes."""
        intent = "none"
        if values.ndim == 2:
            order, intent = matrices.lower_triangle(self.grid.ndim), "symmetric matrix"
            values = matrices.turn(values, self.grid.axes.T)[order]
            description += " The tangent vector V at the mean tensor B, as B^-1/2 V B^-1/2."
            more["Layout"] = "The lower triangle by rows (xx, xy, yy, xz, yz, zz), in voxel axes."
        image = self.spread(values, np.nan if values.dtype.kind == "f" else 0)
        return with_sidecar(name, to_image(image, self.grid, intent), description, **more)

    def own_map(self) -> Files:
        return self.map("mask", np.ones(len(self.voxels), bool), "The voxels that were analysed.")


def joined(chunks: Sequence[Arrays], name: str, row: int | None = None) -> np.ndarray:
    """An array, or one of its rows, over the voxels of all chunks."""
    parts = [np.array(chunk[name] if row is None else chunk[name][row]) for chunk in chunks]
    return np.concatenate(parts, axis=-1)
