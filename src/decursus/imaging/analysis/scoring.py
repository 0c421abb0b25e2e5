"""New subjects and new visits against a finished fit, which stays as it is."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.base.files import StrPath
from decursus.cohort.io.tables import Source
from decursus.imaging.analysis import models, rates
from decursus.imaging.analysis.fitting import fault_notes, scans_of
from decursus.imaging.analysis.maps import Mask, joined
from decursus.imaging.analysis.occasions import without
from decursus.imaging.analysis.store import Store, observations
from decursus.imaging.analysis.study import Preparation, check_study, fill_store
from decursus.imaging.io.itk import open_field
from decursus.imaging.io.nifti import Files, open_nifti
from decursus.imaging.io.tensors import holds_tensors
from decursus.imaging.runtime.keys import key_of
from decursus.imaging.runtime.results import Destination, Record, Results
from decursus.imaging.runtime.tasks import Arrays, Saved
from decursus.imaging.scans.listing import Scans, read_covariates, read_scans
from decursus.manifold.models.population import place_subjects

_CHANGE = "100 times the logarithm of a ratio of volumes"


class Newcomers(NamedTuple):
    """Arrays by scan. `occasions` are centred as the study's were."""

    subject: np.ndarray
    time: np.ndarray
    occasions: np.ndarray
    measure: str
    ahead: float


def score(
    fitted: StrPath | Results,
    scans: Scans | Source,
    output: StrPath,
    *,
    ahead: float = 1.0,
    convention: str | None = None,
    executor: Executor | None = None,
) -> Results:
    """Write each listed subject's rate, how unusual it is, their forecast, pace, onset and shift.

    Args:
        fitted: The folder that `fit` wrote. Its population, mask and settings hold here.
        scans: Warps or tensors in the fit's space, such as what `register(onto=...)` wrote. A
            subject of the fit keeps their earlier scans.
        ahead: How far past each subject's last scan the forecast goes, in the fit's unit of time.
        convention: Of the files, if it is not that of the fit's.
        executor: Runs the tasks. By default, threads of this process.
    """
    fitted = Results.open(fitted, "fit")
    earlier, known, settings = scans_of(fitted), fitted.record, fitted.record["settings"]
    if models.POPULATION not in known["files"]:
        raise InputError(
            f"{fitted.folder} has no population to score against, since it is from an earlier "
            "release or has no follow-up. Run brain fit again, on scans at two times."
        )
    if not 0 < ahead < math.inf:
        raise InputError(f"ahead must be a positive time, not {ahead}.")
    scans = _in_space_of(fitted, read_scans(scans), earlier)
    study = check_study(scans, convention or known["convention"], fitted.path("mask"))
    study = study._replace(centred=known["head"] == "mean")
    paths = [each.file.path for each in study.inputs]
    target = Destination.claim(output, "score", [scans.source, *paths])
    x = _occasions(scans, earlier, known["occasions"])
    new = Newcomers(scans.subject, scans.table["time"].to_numpy(), x, settings["measure"], ahead)
    about = {name: known[name] for name in ("of_tensors", "occasions", "frame")} | scans.describe()
    about |= {"settings": {"ahead": ahead}, "model": settings["model"]}
    with target.workspace(executor) as work, np.load(fitted.folder / models.POPULATION) as file:
        how = Preparation(settings["smooth"], settings["head_size"])
        store, checks, _ = fill_store(study, how, work, None)
        record = {"key": key_of(known["key"], store.folder.name, new, scans.ids), **about}
        record |= {"earlier": target.link(fitted)}
        record |= {"notes": [*scans.notes, *study.notes, *fault_notes(checks)]}
        if finished := target.refresh(record, scans=scans.table):
            return finished
        population = dict(file)
        calls = [
            (store, chunk, {name: x[..., slice(*chunk)] for name, x in population.items()}, new)
            for chunk in store.chunks()
        ]
        chunks = work.run("Scoring", _score_chunk, calls)
        people = zip(range(len(scans.ids)), scans.stems, scans.ids, strict=True)
        maps = work.run("Writing maps", _write, [(store.mask, chunks, x, about) for x in people])
        maps += work.run("Writing maps", Mask.own_map, [(store.mask,)])
        table = rates.rates_table(scans, chunks)
        table["forecast"] = rates.mean_over_voxels(chunks, "forecast")
    return target.publish(record, maps, scans=scans.table, checks=checks, rates=table)


def _in_space_of(fitted: Results, scans: Scans, earlier: Scans) -> Scans:
    """The scans, with the subjects' earlier ones, if they can be set beside the fit's."""
    first, space = open_field(scans.table["path"][0]), fitted.record["space"]
    joins = scans.registration.space if scans.registration else None
    if first.components == 1 or (space and joins not in {None, space}):
        raise InputError(
            "These scans are not registered to the fit's template. Run brain register on them "
            "with --onto and the folder that register wrote for the study, and score its result."
        )
    first.check_grid(open_nifti(fitted.path("mask")))
    if holds_tensors(first) != fitted.record["of_tensors"]:
        raise InputError(f"Of {first.path} and the fit's files, only one kind holds tensors.")
    scans.check_clock(earlier)
    return scans if scans.registration else scans.joined(earlier.table)


def _occasions(scans: Scans, earlier: Scans, names: Sequence[str]) -> np.ndarray:
    """Coded along with the study's, so that each column means what it did there."""
    known, new = read_covariates(earlier, names), scans.columns(names)
    table = pd.concat([earlier.columns(names), new.assign(subject="new " + new["subject"])])
    both = read_covariates(Scans(table.reset_index(drop=True), scans.unit, scans.origin), names)
    if list(both) != list(known):
        raise InputError(
            f"The new scans have a value of {' or '.join(map(repr, names))} that the fit has not "
            "seen, so its effect is unknown. Fit again with them."
        )
    return (both[len(known) :] - known.mean()).to_numpy(float)


def _score_chunk(
    store: Store, chunk: tuple[int, int], population: Arrays, new: Newcomers
) -> Arrays:
    logs = store.read(chunk)
    if new.occasions.size:
        logs = without(logs, new.occasions, population["norm.occasions"])
    slopes = rates.slopes_of(logs, new.subject, new.time, "det")
    found = rates.score_rates(slopes, population, new.ahead)
    if own := {x.removeprefix("own."): population[x] for x in population if x.startswith("own.")}:
        y, space = observations(logs, new.measure)
        placed = place_subjects(own, y, new.subject, new.time, space)
        found |= {"pace": placed["pace"], "onset": placed["onset"]}
        if new.measure == "tensor":
            found["shift"] = models.relative(placed["shift"], population["norm.root"])
    return found


def _write(
    mask: Mask, chunks: Sequence[Saved], person: tuple[int, str, str], about: Record
) -> Files:
    number, stem, label = person
    span = {"Units": _CHANGE, "Ahead": about["settings"]["ahead"], "TimeUnit": about["time_unit"]}
    sidecars = {
        "rate_z": {
            "description": "The subject's rate against those of the study's subjects, as a normal "
            "deviate that allows for their follow-up.",
            "Direction": "Negative is more loss than the study's mean.",
        },
        "forecast": {
            "description": "The expected change after the subject's last scan, with their rate "
            "drawn towards the study's as far as it is uncertain.",
            "Direction": rates.LOSS,
            **span,
        },
        "forecast_sd": {"description": "The SD of the true change around the forecast.", **span},
    }
    maps = models.subject_maps(mask, chunks, person, about)
    for name, sidecar in sidecars.items():
        maps |= mask.map(f"{stem}_{name}", joined(chunks, name, number), **sidecar, Subject=label)
    return maps
