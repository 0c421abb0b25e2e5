"""SPD-valued visits in the model's own units, and a first guess from them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decursus.base.errors import InputError
from decursus.cohort.markers.trends import subject_means
from decursus.course.core.assembly import visiting
from decursus.course.fit.start import intercepts, moments
from decursus.course.parts.records import Moments
from decursus.course.setting.frame import TimeScale
from decursus.geometry.space import precision
from decursus.geometry.spd import SPD
from decursus.inference.density import Subjects

MOST_CHOSEN = 8  # sources, unless more are asked for
CLEARLY = 1.2  # times the greatest variance that noise alone gives, by Marchenko and Pastur
LEAST_NOISE = 1e-4  # under which single precision is the noise


class Visits(NamedTuple):
    """Matrices (visits, n, n), sorted by subject and time. A subject may have none."""

    ids: pd.Index
    owner: np.ndarray
    time: np.ndarray
    values: np.ndarray


def read_visits(y: ArrayLike, subject: ArrayLike, time: ArrayLike) -> Visits:
    """Check the arguments, and drop the visits whose matrix has a NaN."""
    y = np.asarray(y, float)
    if y.ndim != 3 or y.shape[1] != y.shape[2] or not y.size:
        raise InputError(f"y has shape {y.shape}, not (scans, n, n).")
    for name, column in {"subject": subject, "time": time}.items():
        if np.shape(column) != y.shape[:1]:
            raise InputError(f"{name} has shape {np.shape(column)}, but there are {len(y)} scans.")
    owner, ids = pd.factorize(pd.Series(subject), sort=True)
    time, seen = read_times(time), ~np.isnan(y).any(axis=(1, 2))
    with precision(y.dtype):
        faults = SPD(y.shape[1]).faults(y.transpose(1, 2, 0))
    faults = {"without a subject": owner < 0, "infinite": np.isinf(y).any(axis=(1, 2)), **faults}
    wrong = np.array(list(faults.values())) & (seen | (owner < 0))
    if wrong.any():
        fault, scan = np.argwhere(wrong)[0]
        raise InputError(f"Scan {scan} is {list(faults)[fault]}.")
    order = np.lexsort((time, owner))
    order = order[seen[order]]
    return Visits(ids, owner[order], time[order], y[order])


def read_times(time: ArrayLike) -> np.ndarray:
    """Finite numbers."""
    time = np.atleast_1d(time)
    if time.dtype.kind not in "fiu":
        raise InputError("time must hold numbers, such as age in years.")
    if not np.isfinite(time).all():
        raise InputError(f"time is missing or infinite at row {np.argmin(np.isfinite(time))}.")
    return time.astype(float)


def encode(visits: Visits, root: np.ndarray, clock: TimeScale) -> Subjects:
    """The arrays that the log density reads. The matrix `root @ root` becomes the identity."""
    if visits.values.shape[1:] != root.shape:
        raise InputError(f"The model is for {root.shape} matrices, not {visits.values.shape[1:]}.")
    white, count = np.linalg.inv(root), len(visits.ids)
    values = (white @ visits.values @ white).transpose(1, 2, 0)
    cells = {"value": values, "seen": np.ones((1, len(visits.time)))}
    traits = {"regressors": np.zeros((0, count))}
    return visiting(visits.owner, count, clock.forward(visits.time), cells, traits)


def logs(subjects: Subjects) -> np.ndarray:
    """The coordinates (visits, dim) of each visit in the tangent space at the identity."""
    values = subjects.visits["value"]
    space = SPD(len(values))
    with precision(values.dtype):
        return np.array(space.chart(space.pack(values.transpose(2, 0, 1)))).T


def tangent_moments(
    subjects: Subjects, x: np.ndarray, velocity: np.ndarray, sources: int | None
) -> Moments:
    """Of the `logs` x. Without `sources`, take the directions that stand out from noise."""
    owner, counts, dim = subjects.owner, subjects.counts[subjects.counts > 0], x.shape[1]
    heading = velocity / np.linalg.norm(velocity)
    within = (
        x - np.outer(subjects.visits["time"], velocity) - intercepts(subjects, x, velocity)[owner]
    )
    if dim > 1:  # along the course, differences in pace would count as noise
        within = within - np.outer(within @ heading, heading)
    freedom = (len(x) - len(counts)) * max(dim - 1, 1)
    noise = np.sqrt(np.sum(within**2) / freedom).clip(LEAST_NOISE)
    if sources is None:
        edge = CLEARLY * noise**2 * np.mean(1 / counts) * (1 + np.sqrt(dim / len(counts))) ** 2
        # Not from the intercepts, into which the error of the heading leaks differences in stage.
        spread = np.atleast_2d(np.cov(subject_means(owner, x)[np.unique(owner)].T, bias=True))
        clear = np.sum(np.linalg.eigvalsh(spread) > edge) - (heading @ spread @ heading > edge)
        sources = int(np.clip(clear, 0, min(MOST_CHOSEN, dim - 1)))
    reach = np.sqrt(np.mean(np.sum(x**2, axis=1)))
    return moments(subjects, x, velocity, noise, sources)._replace(reach=reach)
