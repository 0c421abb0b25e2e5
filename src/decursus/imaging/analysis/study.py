"""Warps or tensors in a common space: checked, and then streamed into the store."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.linalg import polar

from decursus.base.errors import InputError
from decursus.base.files import StrPath
from decursus.imaging.analysis.maps import Mask
from decursus.imaging.analysis.store import Store
from decursus.imaging.core import matrices
from decursus.imaging.core.fields import Warp
from decursus.imaging.core.grids import FWHM_PER_SD
from decursus.imaging.io import tensors
from decursus.imaging.io.nifti import Nifti, open_nifti, read_mask
from decursus.imaging.io.warps import check_direction, load_warp, read_itk_affine, warp_convention
from decursus.imaging.runtime.keys import key_of
from decursus.imaging.runtime.tasks import Outputs, Workspace
from decursus.imaging.scans.listing import Scans

SAMPLE = 2000  # voxels of each scan that are kept at hand, for checks of the whole study
MOST_RATIO = 20  # of one scan's mean size to the median scan's. More is another unit
AT_ONCE = 4 * matrices.BLOCK  # voxels whose Jacobians are in memory
_FOUND = ("faults", "sizes", "sample")  # of each scan


class Input(NamedTuple):
    file: Nifti
    convention: str
    affine: np.ndarray | None


class Preparation(NamedTuple):
    """What is done to each scan on its way into the store."""

    smooth: float
    head_size: bool


class Study(NamedTuple):
    """Inputs whose headers, grids and lengths are in order."""

    scans: Scans
    inputs: Sequence[Input]
    mask: np.ndarray


class Filled(NamedTuple):
    """The store, each scan's count of faults, and a sample (entries, scans, voxels) of the logs."""

    store: Store
    checks: pd.DataFrame
    sample: np.ndarray


def check_study(scans: Scans, convention: str | None, mask: StrPath | None) -> Study:
    files = [open_nifti(path) for path in scans.table["path"]]
    first, inputs = files[0], []
    for file, affine in zip(files, scans.table.get("affine", [""] * len(files)), strict=True):
        if file.components == 1:
            raise InputError(
                f"{file.path} is a plain image, not a warp or tensors. Run brain register first."
            )
        if tensors.holds_tensors(file) != tensors.holds_tensors(first):
            raise InputError(f"Of {first.path} and {file.path}, only one holds tensors.")
        for path in filter(None, () if scans.trusts_paths else (file.path, affine)):
            check_direction(Path(path))
        first.check_grid(file)
        resolve = tensors.tensor_convention if tensors.holds_tensors(file) else warp_convention
        resolved = resolve(file, convention)
        if affine and resolved != "ants":
            raise InputError(f"The column 'affine' is for warps of ANTs, and {file.path} is none.")
        file.check_complete()
        stage = read_itk_affine(affine, file.grid.ndim) if affine else None
        inputs.append(Input(file, resolved, stage))
    inside = np.ones(first.grid.shape, bool) if mask is None else read_mask(mask, first)
    return Study(scans, inputs, inside)


def fill_store(study: Study, how: Preparation, work: Workspace, width: int | None) -> Filled:
    """The store for exactly these files and settings, with what it still lacked."""
    scans, inputs, mask = study
    digests = work.map("Checking files", Nifti.digest, [(each.file,) for each in inputs])
    readings, grid = [(each.convention, each.affine) for each in inputs], inputs[0].file.grid
    key = key_of(digests, readings, scans.rows, grid.affine, np.packbits(mask), how, width)
    store = Store(work.folder / key, grid)
    store.create(len(inputs), mask, width)
    calls = [(store, rows, [inputs[row] for row in rows], how) for rows in scans.rows]
    done = Workspace(store.folder, work.executor).run("Reading", _read_subject, calls)
    faults, sizes, sample = (np.concatenate([each[name] for each in done]) for name in _FOUND)
    off = np.abs(sizes - np.median(sizes))
    if off.max() > np.log(MOST_RATIO):
        odd, usual = off.argmax(), off.argmin()
        raise InputError(
            f"The values of {inputs[odd].file.path} differ from those of {inputs[usual].file.path} "
            f"by a factor of {np.exp(abs(sizes[odd] - sizes[usual])):.2g}. Give them one unit."
        )
    counts = dict(zip(tensors.FAULTS, faults.T, strict=True))
    checks = scans.table[["subject", "time"]].assign(**counts, path=scans.table["path"])
    return Filled(store, checks, sample.swapaxes(0, 1))


def _read_subject(
    store: Store, rows: Sequence[int], inputs: Sequence[Input], how: Preparation
) -> Outputs:
    voxels, head, found = store.mask.voxels, None, []
    inside = store.mask.spread(np.ones(len(voxels), bool), False)
    sampled = np.unique(np.linspace(0, len(voxels) - 1, SAMPLE, dtype=int))
    for row, (file, convention, affine) in zip(rows, inputs, strict=True):
        if tensors.holds_tensors(file):
            packed = tensors.load_tensors(file, convention, inside, voxels)
            logs, faults = tensors.from_tensors(packed)
        else:
            warp = load_warp(file, convention, affine=affine, mask=inside)
            # Every visit loses the first one's stretch, so change of the whole head stays in.
            rotation, stretch = polar(warp.affine_part())
            head = stretch if head is None else head
            undo = np.eye(len(head)) if how.head_size else np.linalg.solve(head, rotation.T)
            undo *= np.sign(np.linalg.det(undo))  # a mirrored scan stays folded
            logs, faults = _log_stretches(warp, undo, voxels)
        _refuse_mostly_wrong(file, convention, faults)
        logs[:, faults.any(axis=0)] = np.nan
        size = np.nanmean(matrices.trace(logs)) / file.grid.ndim
        logs = smooth(logs, store.mask, how.smooth) if how.smooth else logs
        store.write(row, logs)
        found.append((faults.sum(axis=1), size, logs[:, sampled]))
    return dict(zip(_FOUND, zip(*found, strict=True), strict=True))


def _log_stretches(warp: Warp, undo: np.ndarray, voxels: np.ndarray) -> list[np.ndarray]:
    """The logarithms and the faults of the warp, with `undo` applied after it."""
    parts = []
    for some in np.split(voxels, range(AT_ONCE, len(voxels), AT_ONCE)):
        jacobians = warp.jacobians(some)
        moved = np.einsum("ik,kjv->ijv", undo.astype(jacobians.dtype), jacobians)
        logs, _, faults = tensors.from_jacobians(moved)
        parts.append((logs, faults))
    return [np.concatenate(each, axis=1) for each in zip(*parts, strict=True)]


def _refuse_mostly_wrong(file: Nifti, convention: str, faults: np.ndarray) -> None:
    folded, zero, missing, indefinite = faults.sum(axis=1)
    present = faults.shape[1] - zero - missing
    if not present:
        raise InputError(f"{file.path} is zero or NaN in all of the mask. Make it again.")
    if 2 * (folded + indefinite) > present:
        raise InputError(
            f"Read as {convention!r}, {file.path} is folded or indefinite in "
            f"{(folded + indefinite) / present:.0%} of the mask. Check the file, its convention "
            "and the mask."
        )


def smooth(logs: np.ndarray, mask: Mask, fwhm: float) -> np.ndarray:
    """Gaussian means over the usable voxels of the mask. Those left out stay so."""
    usable, sigma = ~np.isnan(logs[0]), fwhm / FWHM_PER_SD / mask.grid.spacing

    def filtered(values: np.ndarray) -> np.ndarray:
        image = mask.spread(np.where(usable, values, 0).astype(np.float32), 0)
        return mask.gather(ndimage.gaussian_filter(image.T, sigma[::-1], mode="constant").T)

    weight = np.where(usable, filtered(usable), np.nan)
    return np.stack([filtered(entry) / weight for entry in logs])
