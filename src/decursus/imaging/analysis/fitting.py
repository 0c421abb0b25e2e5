"""A model at every voxel of a mask."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, check_choice
from decursus.base.files import StrPath
from decursus.base.notes import Note
from decursus.cohort.io.tables import Source
from decursus.imaging.analysis import models
from decursus.imaging.analysis.frames import within_subject_only
from decursus.imaging.analysis.models import MEASURES, MODELS, Design
from decursus.imaging.analysis.store import Store
from decursus.imaging.analysis.study import Preparation, check_study, fill_store
from decursus.imaging.io.tensors import FAULTS, holds_tensors
from decursus.imaging.runtime.keys import key_of
from decursus.imaging.runtime.results import WORK, Destination, Results
from decursus.imaging.scans.listing import Scans, read_covariates, read_scans

FRAMES = ("auto", "total", "within")


def fit(
    scans: Scans | Source,
    output: StrPath,
    *,
    convention: str | None = None,
    mask: StrPath | None = None,
    model: str = "nonlinear",
    measure: str = "tensor",
    covariates: Sequence[str] = (),
    smooth: float = 0.0,
    shrinkage: bool = True,
    head_size: bool = False,
    frame: str = "auto",
    chunk: int | None = None,
    executor: Executor | None = None,
) -> Results:
    """Fit a model to warps or tensors in a common space, and write its maps.

    Args:
        scans: What `read_scans` returns or takes, such as the folder that `register` wrote.
        convention: Of the files, where their headers do not say.
        mask: On the files' grid. By default that of `register`, or else every voxel.
        model: `"nonlinear"` or `"linear"` mixed effects, or `"mglm"`.
        measure: The whole `"tensor"`, or only its determinant, `"det"`.
        covariates: Columns that the linear model and the MGLM take beside time.
        smooth: The FWHM in mm of a Gaussian that smooths the matrix logarithms inside the mask.
        shrinkage: False gives the published estimators.
        head_size: Keep the affine stage of warps. By default each subject's is divided out.
        frame: `"total"`, or `"within"` for input that holds only change within subjects.
        chunk: Voxels in one task. By default about two million tensors' worth.
        executor: Runs the tasks. By default, threads of this process.
    """
    scans = read_scans(scans)
    check_choice("model", model, MODELS)
    check_choice("measure", measure, MEASURES)
    check_choice("frame", frame, FRAMES)
    if not 0 <= smooth < math.inf or (chunk is not None and chunk < 1):
        raise InputError("smooth must be 0 mm or more, and chunk 1 voxel or more.")
    if covariates and model == "nonlinear":
        raise InputError(
            "The nonlinear model takes no covariates. Give them to compare, or fit the linear one."
        )
    others = read_covariates(scans, covariates)
    x = np.column_stack([scans.table["time"], others.to_numpy(float)])
    design = Design(model, measure, shrinkage, scans.subject, x)
    if mask is None and scans.registration:
        mask = scans.registration.path("mask")
    study = check_study(scans, convention, mask)
    if smooth > (first := study.inputs[0].file).grid.width:
        raise InputError(
            f"{first.path} is {first.grid.width:.3g} mm across, so {smooth:g} mm of smoothing "
            "would leave nothing. Smooth less, or correct the spatial unit in the headers."
        )
    paths = [each.file.path for each in study.inputs]
    target = Destination.claim(output, "fit", [scans.source, mask, *paths])
    models.check_design(design, study.mask.ndim)

    how = Preparation(float(smooth), head_size)
    settings = {"model": model, "measure": measure, "shrinkage": shrinkage, **how._asdict()}
    about = scans.describe() | {"covariates": list(others), "of_tensors": holds_tensors(first)}
    with target.workspace(executor) as work:
        store, checks, sample = fill_store(study, how, work, chunk)
        if frame == "auto":
            frame = "within" if within_subject_only(sample, scans) else "total"
        about["frame"] = frame
        record = {
            "key": key_of(store.folder.name, design, scans.ids, about),
            "settings": settings,
            **about,
            "notes": [*scans.notes, *_notes(checks, frame)],
            "store": store.folder.name,
            "earlier": target.link(scans.registration),
            "listed": scans.fingerprint,
        }
        if finished := target.refresh(record, scans=scans.table):
            return finished
        chunks = work.run("Fitting", models.fit_chunk, [(store, c, design) for c in store.chunks()])
        people = [None, *zip(range(len(scans.ids)), scans.stems, scans.ids, strict=True)]
        calls = [(store.mask, chunks, person, settings | about) for person in people]
        maps = work.run("Writing maps", models.write_maps, calls)
    record |= {name: int(maps[0][name]) for name in ("voxels", "changing", "unconverged")}
    return target.publish(record, maps, scans=scans.table, checks=checks)


def store_of(fitted: Results) -> Store:
    """The store that a fit leaves for comparisons."""
    return Store(fitted.folder.resolve() / WORK / fitted.record["store"], fitted.grid)


def _notes(checks: pd.DataFrame, frame: str) -> list[Note]:
    notes = []
    for fault in FAULTS:
        if (counts := checks[fault]).any():
            worst = Note.private(checks["path"][counts.idxmax()], instead="one scan")
            notes.append(
                Note(
                    t"Left out {counts.sum():,} {fault:public} voxel(s) in {(counts > 0).sum():,} "
                    t"scan(s), most of them ({counts.max():,}) in {worst}."
                )
            )
    if frame == "within":
        notes.append(
            Note(
                t"The input holds only change within subjects, so there is pace but no onset or "
                t"shift. For those, give total warps from one template. To overrule this, use "
                t"--frame total."
            )
        )
    return notes
