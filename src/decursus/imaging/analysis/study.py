"""Warps or tensors in a common space: checked, and then streamed into the store."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.linalg import polar

from decursus.base.errors import InputError
from decursus.base.files import StrPath
from decursus.imaging.analysis.store import Store
from decursus.imaging.core import matrices
from decursus.imaging.core.grids import FWHM_PER_SD
from decursus.imaging.io import tensors
from decursus.imaging.io.nifti import Nifti, open_nifti, read_mask
from decursus.imaging.io.warps import check_direction, load_warp, read_itk_affine, warp_convention
from decursus.imaging.runtime.maps import Mask
from decursus.imaging.runtime.tasks import Workspace
from decursus.imaging.scans.listing import Scans

SAMPLE = 2000  # voxels of each scan that are kept at hand, for checks of the whole study


class Input(NamedTuple):
    file: Nifti
    convention: str
    affine: np.ndarray | None


class Preparation(NamedTuple):
    """What is done to each scan on its way into the store."""

    smooth: float
    head_size: bool


@dataclass(frozen=True, eq=False)
class Study:
    """Inputs whose headers, grids and lengths are in order."""

    scans: Scans
    inputs: Sequence[Input]
    mask: np.ndarray

    @property
    def of_tensors(self) -> bool:
        return tensors.holds_tensors(self.inputs[0].file)


class Filled(NamedTuple):
    """Each scan's count of faults, and a sample (entries, scans, voxels) of the logs."""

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


def open_store(study: Study, how: Preparation, work: Workspace, width: int | None) -> Store:
    """The store for exactly these files and settings, which may still be empty."""
    digests = work.map("Checking files", Nifti.digest, [(each.file,) for each in study.inputs])
    readings = [(each.convention, each.affine) for each in study.inputs]
    grid, mask = study.inputs[0].file.grid, np.packbits(study.mask)
    key = work.key(digests, readings, study.scans.rows, grid.affine, mask, how, width)
    return Store(work.folder / key, grid)


def fill(
    store: Store, study: Study, how: Preparation, work: Workspace, width: int | None
) -> Filled:
    store.create(len(study.inputs), study.mask, width)
    calls = [(store, rows, [study.inputs[row] for row in rows], how) for rows in study.scans.rows]
    done = replace(work, folder=store.folder).run("Reading", _read_subject, calls)
    checks = study.scans.table[["subject", "time"]].copy()
    checks[list(tensors.FAULTS)] = np.concatenate([each["faults"] for each in done])
    checks["path"] = study.scans.table["path"]
    sizes = np.concatenate([each["sizes"] for each in done])
    off = np.abs(sizes - np.median(sizes))
    if off.max() > np.log(20):
        odd, usual = (study.inputs[k].file.path for k in (off.argmax(), off.argmin()))
        raise InputError(
            f"The values of {odd} differ from those of {usual} by a factor of "
            f"{np.exp(abs(sizes[off.argmax()] - sizes[off.argmin()])):.2g}. Give them one unit."
        )
    return Filled(checks, np.concatenate([each["sample"] for each in done]).swapaxes(0, 1))


def _read_subject(
    store: Store, rows: Sequence[int], inputs: Sequence[Input], how: Preparation
) -> dict[str, list[np.ndarray]]:
    voxels, head = store.mask.voxels, None
    inside = store.mask.spread(np.ones(len(voxels), bool), False)
    found: dict[str, list[np.ndarray]] = {"faults": [], "sizes": [], "sample": []}
    for row, (file, convention, affine) in zip(rows, inputs, strict=True):
        if tensors.holds_tensors(file):
            logs, faults = tensors.from_tensors(
                tensors.load_tensors(file, convention, inside, voxels)
            )
        else:
            warp = load_warp(file, convention, affine=affine, mask=inside)
            # Every visit loses the first one's stretch, so change of the whole head stays in.
            rotation, stretch = polar(warp.affine_part())
            head = stretch if head is None else head
            undo = np.eye(len(head)) if how.head_size else np.linalg.solve(head, rotation.T)
            undo *= np.sign(np.linalg.det(undo))  # a mirrored scan stays folded
            parts = [
                _stretches(undo, warp.jacobians(voxels[start : start + 4 * matrices.BLOCK]))
                for start in range(0, len(voxels), 4 * matrices.BLOCK)
            ]
            logs, faults = (np.concatenate(each, axis=1) for each in zip(*parts, strict=True))
        _refuse_mostly_wrong(file, convention, faults)
        logs[:, faults.any(axis=0)] = np.nan
        found["faults"].append(faults.sum(axis=1))
        found["sizes"].append(np.nanmean(matrices.trace(logs)) / file.grid.ndim)
        logs = smooth(logs, store.mask, how.smooth) if how.smooth else logs
        found["sample"].append(
            logs[:, np.unique(np.linspace(0, len(voxels) - 1, SAMPLE, dtype=int))]
        )
        store.write(row, logs)
    return found


def _stretches(undo: np.ndarray, jacobians: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    moved = np.einsum("ik,kjv->ijv", undo.astype(jacobians.dtype), jacobians)
    logs, _, faults = tensors.from_jacobians(moved)
    return logs, faults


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

    def blur(values: np.ndarray) -> np.ndarray:
        image = mask.spread(np.where(usable, values, 0).astype(np.float32), 0)
        return mask.gather(ndimage.gaussian_filter(image.T, sigma[::-1], mode="constant").T)

    weight = np.where(usable, blur(usable), np.nan)
    return np.stack([blur(entry) / weight for entry in logs])
