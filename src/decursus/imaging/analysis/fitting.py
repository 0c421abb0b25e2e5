"""A model at every voxel of a mask."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, check_choice
from decursus.base.files import StrPath
from decursus.base.notes import Note
from decursus.cohort.columns import as_names
from decursus.cohort.io.tables import Source
from decursus.imaging.analysis import models
from decursus.imaging.analysis.frames import within_subject_only
from decursus.imaging.analysis.models import MEASURES, MODELS, Design
from decursus.imaging.analysis.occasions import Occasions, in_step, read_occasions, varying
from decursus.imaging.analysis.rates import rates_table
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
        mask: In the files' space. By default that of `register`, or else every voxel.
        model: `"nonlinear"` or `"linear"` mixed effects, or `"mglm"`.
        measure: The whole `"tensor"`, or only its determinant, `"det"`.
        covariates: Columns that the linear model and the MGLM take beside time. The nonlinear one
            takes those that change between visits, such as the scanner.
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
    scans.check_several()
    others, removed = read_covariates(scans, covariates), _removed(scans, covariates, model)
    occasions = read_occasions(scans, removed)
    x = np.column_stack([scans.table["time"], *([others] if model != "nonlinear" else [])])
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
    about |= {"occasions": removed, "convention": convention, "head": study.head(how)}
    with target.workspace(executor) as work:
        store, checks, sample = fill_store(study, how, work, chunk)
        if frame == "auto":
            frame = "within" if within_subject_only(sample, scans) else "total"
        about["frame"] = frame
        record = {
            "key": key_of(store.folder.name, design, occasions, scans.ids, about),
            "settings": settings,
            **about,
            "notes": [*scans.notes, *study.notes, *fault_notes(checks), *_notes(occasions, frame)],
            "store": store.folder.name,
            "earlier": target.link(scans.registration),
            "space": scans.registration and scans.registration.space,
            "listed": scans.fingerprint,
        }
        if finished := target.refresh(record, scans=scans.table):
            return finished
        calls = [(store, each, design, occasions) for each in store.chunks()]
        chunks, about = work.run("Fitting", models.fit_chunk, calls), settings | about
        maps = work.run("Writing maps", models.population_maps, [(store.mask, chunks, about)])
        people = zip(range(len(scans.ids)), scans.stems, scans.ids, strict=True)
        each_one = [(store.mask, chunks, person, about) for person in people]
        maps += work.run("Writing maps", models.subject_maps, each_one)
        tables = {"rates": rates_table(scans, chunks)} if "rate" in chunks[0] else {}
    record |= {name: int(maps[0][name]) for name in ("voxels", "changing", "unconverged")}
    return target.publish(record, maps, scans=scans.table, checks=checks, **tables)


def store_of(fitted: Results) -> Store:
    """The store that a fit leaves for comparisons."""
    return Store(fitted.folder.resolve() / WORK / fitted.record["store"], fitted.grid)


def scans_of(fitted: Results) -> Scans:
    """The fit's list, to which the user may have added columns."""
    scans = read_scans(fitted.folder / "scans.csv", trust=["path"])
    if scans.fingerprint != fitted.record["listed"]:
        raise InputError(
            f"The subjects, times or paths in {scans.source} have changed since the fit. "
            "Make changes in your own list of scans, and fit again."
        )
    return scans


def _removed(scans: Scans, covariates: Sequence[str], model: str) -> list[str]:
    """The covariates whose effects are taken out of the scans before rates are measured."""
    changing = varying(scans, names := as_names(covariates))
    if model != "nonlinear":  # a column of numbers may be group × time, which rates must keep
        tables = {name: read_covariates(scans, [name]) for name in changing}
        return [name for name, x in tables.items() if name not in x and not in_step(scans, x)]
    if constant := [name for name in names if name not in changing]:
        raise InputError(
            f"The nonlinear model takes only covariates that change between visits, and "
            f"{constant[0]!r} does not. Give it to compare, or fit the linear model."
        )
    return changing


def fault_notes(checks: pd.DataFrame) -> list[Note]:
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
    return notes


def _notes(occasions: Occasions | None, frame: str) -> list[Note]:
    notes = []
    if occasions and occasions.shares_slope:
        notes.append(
            Note(
                t"Too few subjects have three scans to show the effect of "
                t"{', '.join(occasions.names):public} by themselves. So it is taken from how their "
                t"change differs from the others', and a true difference in rate goes with it."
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
