"""SPD-valued visits in the model's own units, and a first guess from them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.cohort.markers.trends import subject_means, within_subjects
from decursus.course.setting.frame import Clock
from decursus.geometry.space import precision
from decursus.geometry.spd import SPD
from decursus.inference.density import Parameters, Subjects

MOST_SOURCES = 8  # that are chosen unasked


class Visits(NamedTuple):
    """Matrices (visits, n, n), sorted by subject and time. A subject may have none."""

    ids: pd.Index
    owner: np.ndarray
    time: np.ndarray
    values: np.ndarray


def read_visits(y: Any, subject: Any, time: Any) -> Visits:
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
    for fault, wrong in faults.items():
        if (found := np.asarray(wrong) & (seen | (owner < 0))).any():
            raise InputError(f"Scan {found.argmax()} is {fault}.")
    order = np.lexsort((time, owner))
    order = order[seen[order]]
    return Visits(ids, owner[order], time[order], y[order])


def read_times(time: Any) -> np.ndarray:
    """Finite numbers."""
    time = np.atleast_1d(time)
    if time.dtype.kind not in "fiu":
        raise InputError("time must hold numbers, such as age in years.")
    if not np.isfinite(time).all():
        raise InputError(f"time is missing or infinite at row {np.argmin(np.isfinite(time))}.")
    return time.astype(float)


def encode(visits: Visits, root: np.ndarray, clock: Clock) -> Subjects:
    """The arrays that the log density reads. The matrix `root @ root` becomes the identity."""
    if visits.values.shape[1:] != root.shape:
        raise InputError(f"The model is for {root.shape} matrices, not {visits.values.shape[1:]}.")
    white, time = np.linalg.inv(root), clock.forward(visits.time)
    counts = np.bincount(visits.owner, minlength=len(visits.ids))
    traits = {
        "pivot": np.bincount(visits.owner, time, len(counts)) / counts.clip(1),
        "regressors": np.zeros((0, len(counts))),
    }
    values = (white @ visits.values @ white).transpose(1, 2, 0)
    return Subjects(counts, traits, {"time": time, "value": values})


def with_blur(subjects: Subjects, theta: Parameters) -> Subjects:
    """Add the error of each subject's stage, which the sampler's coordinates adapt to."""
    sharpness = np.linalg.norm(theta["velocity"]) * np.exp(-theta["log_noise"])
    blur = (subjects.counts * sharpness**2 + 0.01) ** -0.5
    return subjects._replace(traits=subjects.traits | {"blur": blur})


def logs(subjects: Subjects) -> np.ndarray:
    """The coordinates (visits, dim) of each visit in the tangent space at the identity."""
    values = subjects.visits["value"]
    space = SPD(len(values))
    with precision(values.dtype):
        return np.array(space.chart(space.pack(values.transpose(2, 0, 1)))).T


def first_guess(subjects: Subjects, x: np.ndarray, sources: int | None) -> Parameters:
    """Moments of the `logs` x. Without `sources`, take the directions that stand out from noise."""
    owner, time, dim = subjects.owner, subjects.visits["time"], x.shape[1]
    counts = subjects.counts[subjects.counts > 0]
    velocity = within_subjects(owner, time, x).slope
    heading = velocity / np.linalg.norm(velocity)
    flat = x - np.outer(time, velocity)
    means = subject_means(owner, flat)
    within, means = flat - means[owner], means[~np.isnan(means[:, 0])]
    # Along the course, differences in pace would count as noise.
    scatter = within - np.outer(within @ heading, heading) * (dim > 1)
    noise = np.sqrt(np.sum(scatter**2) / ((len(x) - len(means)) * max(dim - 1, 1))).clip(1e-4)

    level = means.mean(axis=0)
    ahead = (means - level) @ heading
    across = means - level - np.outer(ahead, heading)
    variances, axes = np.linalg.eigh(across.T @ across / len(across))
    if sources is None:
        # The greatest variance that noise alone gives, by Marchenko and Pastur, with a margin.
        edge = noise**2 * np.mean(1 / counts) * (1 + np.sqrt(dim / len(means))) ** 2
        # Not from `across`, into which the error of the heading leaks differences in stage.
        spread = np.atleast_2d(np.cov(subject_means(owner, x)[np.unique(owner)].T, bias=True))
        clear = np.sum(np.linalg.eigvalsh(spread) > 1.2 * edge)
        clear -= heading @ spread @ heading > 1.2 * edge
        sources = int(np.clip(clear, 0, min(MOST_SOURCES, dim - 1)))
    mixing = (axes * np.sqrt(variances.clip(noise**2 / 10)))[:, ::-1][:, :sources]
    guess = {
        "level": level,
        "velocity": velocity,
        "mixing": mixing,
        "log_noise": np.log(noise),
        "onset": 0.0,
        "onset_spread": np.log(np.clip(ahead.std() / np.linalg.norm(velocity), 0.05, 20)),
        "pace_spread": np.log(0.3),
        "onset_by": [],
        "pace_by": [],
    }
    return {name: np.array(value, float) for name, value in guess.items()}
