"""Places in words: the regions of an atlas, and the clusters of a map."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine
from scipy import ndimage, sparse

from decursus.base.errors import InputError, within
from decursus.base.files import StrPath
from decursus.cohort.cells.numbers import read_numbers
from decursus.cohort.cells.text import as_label
from decursus.cohort.columns import column
from decursus.cohort.io.tables import read_table
from decursus.imaging.analysis.maps import Mask
from decursus.imaging.analysis.store import Store
from decursus.imaging.io.nifti import Nifti, open_nifti, read_volume
from decursus.imaging.runtime.tasks import Arrays, Workspace

MOST_REGIONS = 5000  # an image with more values is a map, and no atlas


@dataclass(frozen=True, eq=False)
class Atlas:
    """`place` is the index into `labels` and `names` of each voxel of the mask, or −1."""

    labels: np.ndarray
    names: list[str]
    place: np.ndarray

    def table(self, test: Arrays) -> pd.DataFrame:
        """A test of the regions' means."""
        voxels = np.bincount(self.place[self.place >= 0])
        return pd.DataFrame({"label": self.labels, "region": self.names, "voxels": voxels, **test})


def read_atlas(path: StrPath, known: Mapping[float, str], mask: Mask, on: Nifti) -> Atlas:
    """An image of whole numbers with 0 for no region, and the names of those that have one."""
    values = mask.gather(read_volume(open_nifti(path), on=on))
    labels = np.unique(values[values != 0])
    if not 0 < len(labels) <= MOST_REGIONS or (labels != labels.round()).any():
        raise InputError(
            f"{path} has {len(labels):,} values in the mask, and an atlas has 1 to "
            f"{MOST_REGIONS:,} whole numbers. Resample it by nearest neighbour."
        )
    place = np.where(values == 0, -1, np.searchsorted(labels, values))
    spelled = [str(known.get(float(label), int(label))) for label in labels]
    return Atlas(labels.astype(int), spelled, place)


def read_names(path: StrPath, encoding: str | None) -> dict[float, str]:
    """The names of labels. Those that have none go by their number."""
    with within(path):
        table = read_table(path, expect=("index", "name"), encoding=encoding)
        names = as_label(column(table, "name"))
        filled = (names != "").to_numpy(bool)
        numbers = read_numbers(column(table, "index")[filled]).values
    return dict(zip(numbers.tolist(), names[filled], strict=True))


def region_means(store: Store, atlas: Atlas, work: Workspace) -> np.ndarray:
    """Mean logarithms (entries, scans, regions)."""
    calls = [(store, each, atlas.place[slice(*each)], len(atlas.labels)) for each in store.chunks()]
    parts = work.run("Regions", _sum_regions, calls)
    sums = {name: sum(part[name] for part in parts) for name in ("own", "seen", "typical", "all")}
    with np.errstate(invalid="ignore"):
        return np.asarray(sums["own"] / sums["seen"] + sums["typical"] / sums["all"], np.float32)


def _sum_regions(store: Store, chunk: tuple[int, int], place: np.ndarray, count: int) -> Arrays:
    """Sums of departures from each voxel's mean, so that a scan's missing voxels bias nothing."""
    logs, inside = store.read(chunk), np.flatnonzero(place >= 0)
    members = sparse.csr_array((np.ones(len(inside)), (inside, place[inside])), (len(place), count))
    seen = ~np.isnan(logs[:1])
    typical = np.nansum(logs, axis=1, keepdims=True) / np.maximum(seen.sum(1, keepdims=True), 1)
    terms = {
        "own": np.nan_to_num(logs - typical.astype(logs.dtype), copy=False),
        "seen": seen,
        "typical": typical,
        "all": seen.any(axis=1, keepdims=True),
    }
    return {name: np.stack([entry @ members for entry in term]) for name, term in terms.items()}


def clusters(mask: Mask, level: float, atlas: Atlas | None, test: Arrays) -> pd.DataFrame:
    """Groups of touching voxels whose family-wise p is at most `level`, the highest peak first."""
    grid = mask.grid
    image = mask.spread(test["p_fwe"] <= level, False)
    number = mask.gather(ndimage.label(image, np.ones((3,) * grid.ndim))[0])
    found = np.flatnonzero(number)
    found = found[np.argsort(-test["z"][found], kind="stable")]
    _, first, sizes = np.unique(number[found], return_index=True, return_counts=True)
    peaks, sizes = found[np.sort(first)], sizes[np.argsort(first)]
    index = np.unravel_index(mask.voxels[peaks], (*grid.shape, 1)[:3], order="F")
    table = pd.DataFrame({"cluster": np.arange(len(peaks)) + 1, "voxels": sizes})
    table["volume"] = np.round(sizes * abs(np.linalg.det(grid.matrix)), 3)
    table[["x", "y", "z"]] = apply_affine(grid.affine, np.column_stack(index)).round(2)
    table["peak_z"], table["p_fwe"] = test["z"][peaks], test["p_fwe"][peaks]
    table["difference"] = test["difference"][peaks]
    if atlas:
        table["region"] = np.array([*atlas.names, ""])[atlas.place[peaks]]
    return table
