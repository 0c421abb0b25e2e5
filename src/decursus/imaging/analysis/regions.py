"""Places in words: the regions of an atlas, and the clusters of a map."""

from collections.abc import Mapping, Sequence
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
from decursus.imaging.analysis.store import Store
from decursus.imaging.io.nifti import Nifti, open_nifti, read_volume
from decursus.imaging.runtime.maps import Mask
from decursus.imaging.runtime.tasks import Workspace

MOST_REGIONS = 5000
CLUSTER_COLUMNS = ["cluster", "voxels", "volume", "x", "y", "z", "peak_z", "p_fwe", "difference"]


@dataclass(frozen=True, eq=False)
class Atlas:
    """`place` is the index into `labels` and `names` of each voxel of the mask, or −1."""

    labels: np.ndarray
    names: list[str]
    place: np.ndarray

    def table(self) -> pd.DataFrame:
        voxels = np.bincount(self.place[self.place >= 0])
        return pd.DataFrame({"label": self.labels, "region": self.names, "voxels": voxels})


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


def _sum_regions(
    store: Store, chunk: tuple[int, int], place: np.ndarray, count: int
) -> dict[str, np.ndarray]:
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


def clusters(
    test: Mapping[str, np.ndarray], mask: Mask, level: float, atlas: Atlas | None
) -> Sequence[dict[str, object]]:
    """Groups of touching voxels whose family-wise p is at most `level`, the highest peak first."""
    grid = mask.grid
    image = mask.spread(test["p_fwe"] <= level, False)
    number = mask.gather(ndimage.label(image, np.ones((3,) * grid.ndim))[0])
    found = np.flatnonzero(number)
    found = found[np.argsort(-test["z"][found], kind="stable")]
    _, first, sizes = np.unique(number[found], return_index=True, return_counts=True)
    rows = []
    for rank, k in enumerate(np.argsort(first), 1):
        peak = found[first[k]]
        index = (*np.unravel_index(mask.voxels[peak], grid.shape, order="F"), 0)[:3]
        volume = sizes[k] * abs(np.linalg.det(grid.matrix))
        values = [rank, sizes[k], round(volume, 3), *apply_affine(grid.affine, index).round(2)]
        values += [test[name][peak] if name in test else np.nan for name in _AT_PEAK]
        row = dict(zip(CLUSTER_COLUMNS, values, strict=True))
        if atlas is not None:
            row["region"] = atlas.names[atlas.place[peak]] if atlas.place[peak] >= 0 else ""
        rows.append(row)
    return rows


_AT_PEAK = ("z", "p_fwe", "difference")
