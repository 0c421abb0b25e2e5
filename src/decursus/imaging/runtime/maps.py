"""Values at the voxels of a mask, as NIfTI maps that say what they are."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from decursus.imaging.core.grids import Grid
from decursus.imaging.io.nifti import to_image
from decursus.imaging.runtime.tasks import Saved, open_array


@dataclass(frozen=True, eq=False)
class Mask:
    """The voxels to analyse, in the order of a NIfTI file. Tasks carry the path, not the array."""

    grid: Grid
    path: Path

    @property
    def voxels(self) -> np.ndarray:
        return open_array(self.path)

    def spread(self, values: np.ndarray, fill: float = np.nan) -> np.ndarray:
        """From (voxels,) or (components, voxels) to the grid, with any components last."""
        full = np.full((*values.shape[:-1], np.prod(self.grid.shape)), fill, values.dtype)
        full[..., self.voxels] = values
        return full.T.reshape(self.grid.shape + values.shape[:-1], order="F")

    def gather(self, image: np.ndarray) -> np.ndarray:
        """The inverse of `spread`."""
        return image.reshape(-1, *image.shape[self.grid.ndim :], order="F").T[..., self.voxels]

    def map(self, name: str, values: np.ndarray, description: str, **more: Any) -> dict[str, Any]:
        """A map and its sidecar by file name. Rows of values are a matrix in NIfTI's layout."""
        fill = np.nan if values.dtype.kind == "f" else 0
        intent = "symmetric matrix" if values.ndim == 2 else "none"
        if values.ndim == 2:
            more["Layout"] = "The lower triangle by rows (xx, xy, yy, xz, yz, zz), in voxel axes."
        image = to_image(self.spread(values, fill), self.grid, intent)
        return with_sidecar(name, image, description, **more)


def with_sidecar(
    name: str, image: nib.Nifti1Image, description: str, **more: Any
) -> dict[str, Any]:
    sidecar = {"Description": description, "Units": "none", **more}
    text = json.dumps(sidecar, indent=2, ensure_ascii=False) + "\n"
    return {f"{name}.nii.gz": image, f"{name}.json": text}


def joined(chunks: Sequence[Saved], name: str, row: int | None = None) -> np.ndarray:
    """An array, or one of its rows, over the voxels of all chunks."""
    parts = [np.array(chunk[name] if row is None else chunk[name][row]) for chunk in chunks]
    return np.concatenate(parts, axis=-1)


def file_label(labels: Sequence[str]) -> list[str]:
    """Users' labels as parts of file names, distinct even where case does not count."""
    plain = [re.sub(r"[^A-Za-z0-9]", "", label)[:40] for label in labels]
    if all(plain) and len({each.lower() for each in plain}) == len(plain):
        return plain
    return [f"{number}x{each}" for number, each in enumerate(plain, 1)]
