"""What a subject's visits so far say, as plain summaries that trees can forecast from."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from decursus.base.ragged import ranks


class Running(NamedTuple):
    """Of the values up to each visit, (visits, markers). NaN until there are enough of them."""

    last: np.ndarray
    mean: np.ndarray
    least: np.ndarray
    greatest: np.ndarray
    slope: np.ndarray


def so_far(subject: np.ndarray, values: np.ndarray, how: str = "ffill") -> np.ndarray:
    """A cumulative function of pandas, within subjects, which passes over missing values."""
    found = pd.DataFrame(values).groupby(subject).transform(how)
    return found.groupby(subject).ffill().to_numpy()


def running(subject: np.ndarray, time: np.ndarray, y: np.ndarray, ridge: float = 0) -> Running:
    """`ridge` is added to the variance of the times, which steadies the slope of a short run."""
    t, count = time[:, None] + 0 * y, so_far(subject, 1 + 0 * y, "cumsum")
    mean, mean_t, cross, square = (
        so_far(subject, x, "cumsum") / count for x in (y, t, t * y, t * t)
    )
    variance = square - mean_t**2 + ridge
    slope = (cross - mean * mean_t) / np.where(variance > 1e-12, variance, np.nan)
    least, greatest = so_far(subject, y, "cummin"), so_far(subject, y, "cummax")
    return Running(so_far(subject, y), mean, least, greatest, slope)


def pairs(counts: np.ndarray, most: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows of an earlier and a later visit of one subject: of all such pairs, or of `most`."""
    ends = np.cumsum(np.repeat(counts, counts) - 1 - ranks(counts))
    chosen = np.sort(rng.choice(ends[-1], min(ends[-1], most), replace=False))
    earlier = np.searchsorted(ends, chosen, side="right")
    return earlier, earlier + ends[earlier] - chosen
