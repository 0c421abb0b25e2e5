"""Which way each marker moves within subjects, and how surely."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr


class Trends(NamedTuple):
    """For each marker, the pooled slope within subjects and its z-score (0 if never repeated)."""

    slope: np.ndarray
    z: np.ndarray


def subject_means(subject: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each subject's mean of each column, (subjects, columns), NaN where it has no value."""
    means = pd.DataFrame(values).groupby(subject).mean()
    return means.reindex(range(subject.max() + 1)).to_numpy()


def within_subjects(subject: np.ndarray, time: np.ndarray, values: np.ndarray) -> Trends:
    """Least squares with a level for each subject. Errors are clustered by subject."""

    def one(marker: np.ndarray) -> tuple[float, float]:
        seen = ~np.isnan(marker)
        who, pair = subject[seen], np.column_stack([time, marker])[seen]
        t, y = (pair - subject_means(who, pair)[who]).T
        cross, square = np.bincount(who, t * y), np.bincount(who, t * t)
        followed = np.sum(square > 1e-12 * time.var())
        if followed < 2:
            return (cross.sum() / square.sum() if followed else 0.0), 0.0
        slope = cross.sum() / square.sum()
        error = np.sqrt(np.sum((cross - slope * square) ** 2) * followed / (followed - 1))
        tail = stdtr(followed - 1, -abs(cross.sum()) / max(error, 1e-300))
        return slope, -np.sign(slope) * ndtri(max(tail, 1e-300))

    return Trends(*np.array([one(marker) for marker in values.T]).T)


def find_rising(subject: np.ndarray, time: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Whether each marker rises with disease.

    A marker without a clear trend of its own, such as one measured only at baseline, also goes by
    how it varies between subjects with the markers that have one, or else with time.
    """
    ranks = pd.DataFrame(values).rank().to_numpy()
    z = within_subjects(subject, time, ranks).z
    means = subject_means(subject, np.column_stack([ranks, time]))
    means = np.nan_to_num((means - np.nanmean(means, 0)) / (np.nanstd(means, 0) + 1e-300))
    clear = np.abs(z) > 3
    stage = means[:, :-1] @ (np.sign(z) * clear) if clear.any() else means[:, -1] * 1e-3
    between = stage @ means[:, :-1] / np.sqrt(max(stage @ stage, 1.0))
    return np.where(clear, z, z + np.clip(between, -2, 2)) >= 0
