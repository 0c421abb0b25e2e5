"""The table of a test's clusters, with their peaks' coordinates and regions."""

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine
from scipy import ndimage

from decursus.imaging.analysis.kinds import kinds
from decursus.imaging.analysis.maps import Mask
from decursus.imaging.analysis.regions import Atlas
from decursus.imaging.runtime.tasks import Arrays

_CORRECTIONS = {"voxel": "p_fwe", "tfce": "tfce_p_fwe"}


def clusters(
    mask: Mask, level: float, atlas: Atlas | None, of_volume: bool, test: Arrays
) -> pd.DataFrame:
    """Touching voxels of one sign with a family-wise p up to `level`, the highest peak first."""
    grid, tables = mask.grid, []
    signed = test["z"] if "se" in test else test.get("t", np.ones(len(test["z"])))
    height = np.abs(test["z"]) if "se" in test else test["z"]
    for correction, p in ((name, test[key]) for name, key in _CORRECTIONS.items() if key in test):
        number = _label(mask, p <= level, signed < 0)
        found = np.flatnonzero(number)
        found = found[np.argsort(-height[found], kind="stable")]
        _, first, sizes = np.unique(number[found], return_index=True, return_counts=True)
        peaks, sizes = found[np.sort(first)], sizes[np.argsort(first)]
        index = np.unravel_index(mask.voxels[peaks], (*grid.shape, 1)[:3], order="F")
        table = pd.DataFrame({"cluster": np.arange(len(peaks)) + 1, "voxels": sizes})
        table["volume"] = np.round(sizes * abs(np.linalg.det(grid.matrix)), 3)
        table[["x", "y", "z"]] = apply_affine(grid.affine, np.column_stack(index)).round(2)
        table["peak_z"], table["p_fwe"] = test["z"][peaks], p[peaks]
        table["difference"] = test["difference"][peaks] if "difference" in test else np.nan
        if atlas:
            table["region"] = np.array([*atlas.names, ""])[atlas.place[peaks]]
        table["kind"] = ""
        if "change" in test:
            table["kind"] = kinds(test["change"][:, peaks], of_volume=of_volume)
        tables.append(table.assign(correction=correction))
    return pd.concat(tables)


def _label(mask: Mask, found: np.ndarray, negative: np.ndarray) -> np.ndarray:
    touching = np.ones((3,) * mask.grid.ndim)
    above, below = (
        mask.gather(ndimage.label(mask.spread(found & side, False), touching)[0])
        for side in (~negative, negative)
    )
    return above - below
