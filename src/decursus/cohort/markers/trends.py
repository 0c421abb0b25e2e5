"""Which way each marker moves within subjects, and how surely."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr

TINY = 1e-100  # in a denominator, so that a marker without repeats gives 0
CLEAR = 3  # the z-score from which a marker's own trend settles its direction
SWAY = 2  # the most that differences between subjects add to a lesser one


class Trends(NamedTuple):
    """For each marker, the pooled slope within subjects and its z-score (0 if never repeated).

    `tests` is the number of independent tests that these amount to, as markers correlate.
    """

    slope: np.ndarray
    z: np.ndarray
    tests: float


def subject_means(subject: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each subject's mean of each column, (subjects, columns), NaN where it has no value."""
    means = pd.DataFrame(values).groupby(subject).mean()
    return means.reindex(range(subject.max() + 1)).to_numpy()


def within_subjects(subject: np.ndarray, time: np.ndarray, values: np.ndarray) -> Trends:
    """Least squares with a level for each subject.

    The test is a t-test of subjects' own slopes, each over its error under equal noise. Clustered
    errors of the pooled slope are far too small if one subject was followed for much longer.
    """

    def moments(marker: np.ndarray) -> list[np.ndarray]:
        seen = ~np.isnan(marker)
        who, pair = subject[seen], np.column_stack([time, marker])[seen]
        t, y = (pair - subject_means(who, pair)[who]).T
        t[np.abs(t) < 1e-9 * time.std()] = 0
        return [np.bincount(who, t * x, subject.max() + 1) for x in (y, t)]

    cross, square = np.array([moments(marker) for marker in values.T]).swapaxes(0, 1)
    slope = cross.sum(axis=1) / (square.sum(axis=1) + TINY)
    own, count = cross / np.sqrt(square + TINY), np.sum(square > 0, axis=1)
    mean, freedom = own.sum(axis=1) / count.clip(1), (count - 1.0).clip(0)
    residuals = (own - mean[:, None]) * (square > 0)
    error = np.linalg.norm(residuals, axis=1) + TINY
    t = np.abs(mean) / error * np.sqrt(count * freedom)
    z = -np.sign(mean) * ndtri(stdtr(freedom.clip(1), -t) + TINY)
    singular = np.linalg.svd(residuals / error[:, None], compute_uv=False)
    hidden = max(1.0, len(slope) / count.max(initial=1))  # few subjects cannot span many markers
    return Trends(slope, z, max(1.0, hidden * singular.sum() ** 2 / (np.sum(singular**2) + TINY)))


def find_rising(subject: np.ndarray, time: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Whether each marker rises with disease.

    A marker without a clear trend of its own, such as one measured only at baseline, also goes by
    how it varies between subjects with the markers that have one, or else with time.
    """
    ranks = pd.DataFrame(values).rank().to_numpy()
    z = within_subjects(subject, time, ranks).z
    means = subject_means(subject, np.column_stack([ranks, time]))
    means = np.nan_to_num((means - np.nanmean(means, 0)) / (np.nanstd(means, 0) + TINY))
    clear = np.abs(z) > CLEAR
    stage = means[:, :-1] @ (np.sign(z) * clear) if clear.any() else means[:, -1] * 1e-3
    between = stage @ means[:, :-1] / np.sqrt(max(stage @ stage, 1.0))
    return np.where(clear, z, z + np.clip(between, -SWAY, SWAY)) >= 0
