"""A table of each scan's regional volumes or tensors, for the course model."""

from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path

import numpy as np
import pandas as pd

from decursus.base.errors import check_choice
from decursus.base.files import StrPath
from decursus.base.notes import announce
from decursus.cohort.columns import fold
from decursus.geometry.small import positions
from decursus.imaging.analysis.fitting import scans_of
from decursus.imaging.analysis.models import MEASURES
from decursus.imaging.analysis.regions import read_atlas
from decursus.imaging.analysis.study import Input, check_study, subject_logs
from decursus.imaging.core import matrices
from decursus.imaging.runtime.results import Results
from decursus.imaging.runtime.tasks import Workspace, own_or
from decursus.imaging.scans.listing import FILES, ROLES

SUBJECT, TIME = "ID", "TIME"  # as `read_cohort` expects them


def regional_table(
    fitted: StrPath | Results,
    atlas: StrPath,
    *,
    atlas_names: StrPath | None = None,
    encoding: str | None = None,
    measure: str = "det",
    convention: str | None = None,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """A row for each scan: `ID`, `TIME`, the other columns of its list, and then the regions.

    The fit's files are read again, since smoothing would blur small regions into their neighbours.

    Args:
        fitted: The folder that `fit` wrote. Its mask and its treatment of head size hold here too.
        atlas, atlas_names, encoding: As in `compare`.
        measure: `"det"` gives volumes in mm³, or for files of tensors the geometric mean of the
            eigenvalues. `"tensor"` gives the entries of each region's log-Euclidean mean.
        convention: Of the files, for a fit that did not record it.
    """
    fitted = Results.open(fitted, "fit")
    check_choice("measure", measure, MEASURES)
    scans, record, grid = scans_of(fitted), fitted.record, fitted.grid
    regions, notes = read_atlas(atlas, atlas_names, encoding, fitted)
    study = check_study(scans, convention or record.get("convention"), fitted.path("mask"))
    head = "kept" if record["settings"]["head_size"] else record.get("head", "first")
    volumes = measure == "det" and not record["of_tensors"]
    shared = study.mask, head, regions.place, volumes
    with own_or(executor) as pool:
        calls = [([study.inputs[row] for row in rows], *shared) for rows in scans.rows]
        means = np.concatenate(Workspace(Path(), pool).map("Regions", _means, calls), axis=1)
    names = regions.columns()
    if volumes:
        values = means[0] * regions.sizes * abs(np.linalg.det(grid.matrix))
    elif measure == "det":
        values = np.exp(matrices.trace(means) / grid.ndim)
    else:
        tensors = matrices.expm(means.reshape(len(means), -1).astype(np.float32))
        values = np.moveaxis(tensors.reshape(means.shape), 0, -1).reshape(len(scans.table), -1)
        entries = ["xyz"[i] + "xyz"[j] for i, j in zip(*positions(grid.ndim), strict=True)]
        names = [f"{name}_{entry}" for name in names for entry in entries]
    announce(notes)
    given = scans.table.drop(columns=[*ROLES, *FILES], errors="ignore")
    taken = set(map(fold, [SUBJECT, TIME, *names]))
    given = given.rename(columns=lambda name: f"given {name}" if fold(name) in taken else name)
    who = pd.DataFrame({SUBJECT: scans.table["subject"], TIME: scans.table["time"]})
    return pd.concat([who, given, pd.DataFrame(values, columns=names)], axis=1)


def _means(
    inputs: Sequence[Input], mask: np.ndarray, head: str, place: np.ndarray, volumes: bool
) -> np.ndarray:
    """(entries, scans, regions), over each scan's usable voxels: of det J, or of the logarithms."""
    count, found = place.max() + 1, []
    for logs, _ in subject_logs(inputs, mask, head):
        used = (place >= 0) & ~np.isnan(logs[0])
        values = np.exp(matrices.trace(logs))[None] if volumes else logs
        seen = np.bincount(place[used], minlength=count)
        sums = np.array([np.bincount(place[used], entry[used], count) for entry in values])
        found.append(sums / np.where(seen > 0, seen, np.nan))
    return np.stack(found, axis=1)
