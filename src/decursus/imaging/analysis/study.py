"""Warps or tensors in a common space: checked, and then streamed into the store."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.linalg import expm, logm, polar

from decursus.base.errors import InputError
from decursus.base.files import StrPath
from decursus.base.notes import Note
from decursus.cohort.visits.subjects import named
from decursus.imaging.analysis.maps import Mask
from decursus.imaging.analysis.store import Store
from decursus.imaging.core import matrices
from decursus.imaging.core.fields import Warp
from decursus.imaging.core.grids import FWHM_PER_SD
from decursus.imaging.io import tensors
from decursus.imaging.io.itk import affine_beside, open_field, read_affine
from decursus.imaging.io.nifti import Nifti, open_nifti, read_mask
from decursus.imaging.io.warps import check_direction, load_warp, warp_convention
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
    notes: list[Note]
    centred: bool  # the warps are those of `register`, which centres each subject's visits

    def head(self, how: Preparation) -> str:
        """Which stretch a subject's scans lose: none, their first one's, or their mean.

        If they are centred, the mean is the head's, and the rest is change of the whole brain.
        """
        return "kept" if how.head_size else "mean" if self.centred else "first"


class Filled(NamedTuple):
    """The store, each scan's count of faults, and a sample (entries, scans, voxels) of the logs."""

    store: Store
    checks: pd.DataFrame
    sample: np.ndarray


def check_study(scans: Scans, convention: str | None, mask: StrPath | None) -> Study:
    files = [open_field(path) for path in scans.table["path"]]
    _refuse_strangers(scans)
    first, inputs, (affines, notes) = files[0], [], _affine_stages(scans, files)
    for file, affine in zip(files, affines, strict=True):
        if file.components == 1:
            raise InputError(
                f"{file.path} is a plain image, not a warp or tensors. Run brain register first."
            )
        if tensors.holds_tensors(file) != tensors.holds_tensors(first):
            raise InputError(f"Of {first.path} and {file.path}, only one holds tensors.")
        for path in filter(None, () if scans.trusts_paths else (str(file.path), affine)):
            check_direction(Path(path))
        first.check_grid(file)
        resolve = tensors.tensor_convention if tensors.holds_tensors(file) else warp_convention
        resolved = resolve(file, convention)
        if affine and resolved != "ants":
            raise InputError(f"The column 'affine' is for warps of ANTs, and {file.path} is none.")
        file.check_complete()
        stage = read_affine(affine, file.grid.ndim) if affine else None
        inputs.append(Input(file, resolved, stage))
    inside = np.ones(first.grid.shape, bool) if mask is None else read_mask(mask, first)
    if mask is not None and not open_nifti(mask).on_grid_of(first):
        notes.append(Note(t"The mask is on another grid than the input, and is resampled."))
    return Study(scans, inputs, inside, notes, scans.registration is not None)


def _affine_stages(scans: Scans, files: Sequence[Nifti]) -> tuple[list[str], list[Note]]:
    """Those of the column, or else those beside the warps. They hold change of the whole head."""
    if "affine" in scans.table:
        return scans.table["affine"].tolist(), []
    found = pd.Series([str(affine_beside(file.path) or "") for file in files])
    partly = (found != "").groupby(scans.table["subject"]).nunique() > 1
    if partly.any():
        raise InputError(
            f"Only some warps of {named(partly.index[partly])} have their affine file beside them, "
            "so head size would look like change. Add the others, or give a column 'affine'."
        )
    count = 0 if scans.registration else (found != "").sum()
    note = Note(t"Applied the affine files that lie beside {count:,} warp(s).")
    return found.tolist(), [note] if count else []


def _refuse_strangers(scans: Scans) -> None:
    if scans.registration is None or scans.trusts_paths:
        return
    checks = scans.registration.table("checks")
    listed = [Path(path).name.removesuffix("_warp.nii.gz") for path in scans.table["path"]]
    strangers = checks[(checks.get("suspect") == "stranger") & checks["name"].isin(listed)]
    if len(strangers):
        raise InputError(
            f"Scans of {named(strangers['subject'].unique())} do not look like the same subject's "
            f"others, and may be of another person. See the report in {scans.registration.folder}. "
            "Correct the list and register again, or go on with trust='path' (--trust)."
        )


def fill_store(study: Study, how: Preparation, work: Workspace, width: int | None) -> Filled:
    """The store for exactly these files and settings, with what it still lacked."""
    (scans, inputs, mask, *_), head = study, study.head(how)
    digests = work.map("Checking files", Nifti.digest, [(each.file,) for each in inputs])
    readings, grid = [(each.convention, each.affine) for each in inputs], inputs[0].file.grid
    key = key_of(digests, readings, scans.rows, grid.affine, np.packbits(mask), how, width)
    store = Store(work.folder / (key_of(key, head) if head == "mean" else key), grid)
    store.create(len(inputs), mask, width)
    calls = [(store, rows, [inputs[row] for row in rows], how.smooth, head) for rows in scans.rows]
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
    store: Store, rows: Sequence[int], inputs: Sequence[Input], fwhm: float, head: str
) -> Outputs:
    sampled = np.unique(np.linspace(0, len(store.mask.voxels) - 1, SAMPLE, dtype=int))
    found = []
    for row, (logs, faults) in zip(
        rows, subject_logs(inputs, store.mask.inside, head), strict=True
    ):
        size = np.nanmean(matrices.trace(logs)) / store.grid.ndim
        logs = smooth(logs, store.mask, fwhm) if fwhm else logs
        store.write(row, logs)
        found.append((faults.sum(axis=1), size, logs[:, sampled]))
    return dict(zip(_FOUND, zip(*found, strict=True), strict=True))


def subject_logs(
    inputs: Sequence[Input], mask: np.ndarray, head: str
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each of a subject's scans, the logarithms in the mask, and the faults left out."""
    voxels, common = np.flatnonzero(mask.ravel("F")), None

    def read(each: Input) -> Warp:
        return load_warp(each.file, each.convention, affine=each.affine, mask=mask)

    if head == "mean":
        common = expm(np.mean([logm(polar(read(x).affine_part())[1]).real for x in inputs], axis=0))
    for each in inputs:
        if tensors.holds_tensors(each.file):
            packed = tensors.load_tensors(each.file, each.convention, mask, voxels)
            logs, faults = tensors.from_tensors(packed)
        else:
            # Every visit loses the same stretch, so change of the whole head stays in.
            rotation, stretch = polar((warp := read(each)).affine_part())
            common = stretch if common is None else common
            undo = np.eye(len(common)) if head == "kept" else np.linalg.solve(common, rotation.T)
            undo *= np.sign(np.linalg.det(undo))  # a mirrored scan stays folded
            logs, faults = _log_stretches(warp, undo, voxels)
        _refuse_mostly_wrong(each.file, each.convention, faults)
        logs[:, faults.any(axis=0)] = np.nan
        yield logs, faults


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
