"""The regions of an atlas, and the store's means over them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from decursus.base.errors import InputError, listed, within
from decursus.base.files import StrPath
from decursus.base.notes import Note
from decursus.cohort.cells.numbers import read_numbers
from decursus.cohort.cells.text import as_label
from decursus.cohort.columns import column, fold
from decursus.cohort.io.tables import read_table
from decursus.imaging.analysis.kinds import kinds
from decursus.imaging.analysis.store import Store
from decursus.imaging.io.nifti import open_nifti, read_volume
from decursus.imaging.runtime.results import Results
from decursus.imaging.runtime.tasks import Arrays, Workspace

MOST_REGIONS = 5000  # an image with more values is a map, and no atlas
LEAST_INSIDE = 0.5  # of a region's volume. With less in the mask, it is not well measured
_SHOWN = ("z", "p", "p_fdr", "p_fwe", "difference", "se")


@dataclass(frozen=True, eq=False)
class Atlas:
    """`place` is the index into `labels` and `names` of each voxel of the mask, or −1."""

    labels: np.ndarray
    names: list[str]
    place: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.place[self.place >= 0])

    def table(self, test: Arrays, of_volume: bool) -> pd.DataFrame:
        """A test of the regions' means."""
        table = pd.DataFrame({"label": self.labels, "region": self.names, "voxels": self.sizes})
        table = table.assign(**{name: test.get(name, np.nan) for name in _SHOWN})
        table["kind"] = kinds(test["change"], of_volume=of_volume) if "change" in test else ""
        return table

    def columns(self) -> list[str]:
        """Names that a table can tell apart, and that are no numbers."""
        folded = [fold(name) for name in (*self.names, "ID", "TIME")]
        return [
            f"region_{name}"
            if name == str(k)
            else f"{name}_{k}"
            if folded.count(fold(name)) > 1
            else name
            for k, name in zip(self.labels, self.names, strict=True)
        ]


def read_atlas(
    path: StrPath, names: StrPath | None, encoding: str | None, fitted: Results
) -> tuple[Atlas, list[Note]]:
    """Whole numbers with 0 for no region, in the fit's mask, and notes on what that leaves out."""
    known, file, on = (
        read_names(names, encoding) if names else {},
        open_nifti(path),
        open_nifti(fitted.path("mask")),
    )
    every, counts = np.unique(read_volume(file), return_counts=True)
    every, counts = every[every != 0], counts[every != 0]
    if not 0 < len(every) <= MOST_REGIONS or (every != every.round()).any():
        raise InputError(
            f"{path} has {len(every):,} values besides 0, and an atlas has 1 to {MOST_REGIONS:,} "
            "whole numbers. If it was resampled, do that by nearest neighbour."
        )
    values = on.grid.flatten(read_volume(file, on=on, order=0))[on.grid.flatten(on.read()) > 0]
    labels = np.unique(values[values != 0])
    if not len(labels):
        raise InputError(
            f"{path} misses the brain: none of its regions lies in the mask of {fitted.folder}. "
            "Bring it into that space, or register the study to its template (--template)."
        )
    place = np.where(values == 0, -1, np.searchsorted(labels, values))
    spelled = {label: str(known.get(float(label), int(label))) for label in every}
    atlas = Atlas(labels.astype(int), [spelled[label] for label in labels], place)
    notes, same = [], file.on_grid_of(on)
    inside = np.zeros(len(every))
    inside[np.searchsorted(every, labels)] = atlas.sizes
    inside *= 1 if same else abs(np.linalg.det(on.grid.matrix) / np.linalg.det(file.grid.matrix))
    if len(poor := every[inside < LEAST_INSIDE * counts]):
        which = listed((spelled[label] for label in poor), 5)
        notes.append(
            Note(
                t"{len(poor):,} of the atlas's {len(every):,} regions have less than half of their "
                t"volume in the mask, and only that part counts: {which:public}."
            )
        )
    earlier = fitted.earlier()
    if not same and earlier and not earlier.record.get("standard"):
        notes.append(
            Note(
                t"The study is in its own template's space. If the atlas is in another, such as "
                t"MNI's, its regions are misplaced: register with --template."
            )
        )
    return atlas, notes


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
