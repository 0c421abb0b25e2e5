"""The matrix logarithms of a study on disk: written scan by scan, and read by chunks of voxels."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from decursus.base.errors import InputError
from decursus.base.extras import require
from decursus.base.files import atomic
from decursus.geometry.small import size
from decursus.geometry.symmetric import unpack
from decursus.imaging.analysis.maps import Mask
from decursus.imaging.core import matrices
from decursus.imaging.core.grids import Grid
from decursus.manifold import SPD, Euclidean, Space

if TYPE_CHECKING:
    import zarr

CHUNK_TENSORS = 2**21  # scans × voxels in one task, which then needs about 0.4 GB
WIDEST = 2**14  # voxels, so that a study of few scans still has tasks for every worker
_ABSENT = np.inf  # never written, unlike NaN, so it shows that a file was lost


@dataclass(frozen=True, eq=False)
class Store:
    """A Zarr array (scans, entries, voxels), NaN where a scan is left out, and its mask."""

    folder: Path
    grid: Grid

    @property
    def mask(self) -> Mask:
        return Mask(self.grid, self.folder / "voxels.npy")

    def create(self, scans: int, mask: np.ndarray, width: int | None) -> None:
        """Make the store, unless it is there."""
        if (self.folder / "logs.zarr" / "zarr.json").exists() and self.mask.path.exists():
            return
        voxels, n = np.flatnonzero(mask.ravel("F")), self.grid.ndim
        with atomic(self.mask.path) as temporary:
            np.save(temporary, voxels)
        width = min(width or min(max(CHUNK_TENSORS // scans // 64, 1) * 64, WIDEST), len(voxels))
        entries = n * (n + 1) // 2
        # A file a scan, so that writers never meet. Compression would save little of noisy floats.
        require("zarr", "imaging").create_array(
            self.folder / "logs.zarr",
            shape=(scans, entries, len(voxels)),
            chunks=(1, entries, width),
            shards=(1, entries, -(-len(voxels) // width) * width),
            dtype="float32",
            compressors=None,
            fill_value=_ABSENT,
            overwrite=True,
        )

    def write(self, scan: int, logs: np.ndarray) -> None:
        self._open("r+")[scan] = logs

    def chunks(self) -> list[tuple[int, int]]:
        """The first voxel of each chunk, and the one after its last."""
        array = self._open("r")
        count, width = array.shape[-1], array.chunks[-1]
        return [(start, min(start + width, count)) for start in range(0, count, width)]

    def read(self, chunk: tuple[int, int]) -> np.ndarray:
        """Packed logarithms, as (entries, scans, voxels)."""
        logs = np.asarray(self._open("r")[:, :, slice(*chunk)])
        if (logs[:, 0, 0] == _ABSENT).any():
            raise self._damaged()
        return logs.swapaxes(0, 1)

    def _open(self, mode: str) -> zarr.Array:
        if not (self.folder / "logs.zarr" / "zarr.json").exists():
            raise self._damaged()
        return require("zarr", "imaging").open_array(self.folder / "logs.zarr", mode=mode)

    def _damaged(self) -> InputError:
        return InputError(
            f"The store in {self.folder} has lost files. Delete {self.folder.parent} if it is "
            "there, and run brain fit again."
        )


def coordinates(logs: np.ndarray, measure: str) -> np.ndarray:
    """(scans, voxels, dim): log det, or orthonormal coordinates of the logarithms."""
    if measure == "det":
        return matrices.trace(logs)[..., None]
    return np.moveaxis(logs, 0, -1) * _lengths(logs)


def packed_from(values: np.ndarray) -> np.ndarray:
    """From such coordinates (voxels, dim) back to (entries, voxels)."""
    return (values / _lengths(values.T)).T


def _lengths(packed: np.ndarray) -> np.ndarray:
    """An entry off the diagonal stands for two."""
    return np.where(np.arange(len(packed)) < size(packed), 1, np.sqrt(2)).astype(np.float32)


def observations(logs: np.ndarray, measure: str) -> tuple[np.ndarray, Space]:
    """What the models take, and its space. Positive numbers are the line of their logarithms."""
    if measure == "det":
        return matrices.trace(logs), Euclidean()
    n = size(logs)
    tensors = np.empty((*logs.shape[1:], n, n), np.float32)
    step = max(8 * matrices.BLOCK // logs.shape[2], 1)
    for start in range(0, len(tensors), step):
        part = logs[:, start : start + step]
        packed = matrices.expm(part.reshape(len(logs), -1))
        tensors[start : start + step] = unpack(packed.reshape(part.shape))
    return tensors, SPD(n)
