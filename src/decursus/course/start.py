"""Where a fit starts, by the method of moments, and the weak prior that keeps it finite."""

import numpy as np

from decursus.cohort.trends import subject_means, within_subjects
from decursus.course.trajectory import Curves
from decursus.inference.density import Parameters, Subjects


def natural_unit(subjects: Subjects, curves: Curves) -> float:
    """The time in which markers move by one logit. In it, every parameter is of order one."""
    slope = _speeds(subjects, curves.straighten(_values(subjects)))
    return float(f"{1 / np.sqrt(np.mean(slope**2)):.3g}")


def first_guess(subjects: Subjects, curves: Curves, sources: int) -> Parameters:
    """Regress within subjects for the speeds, and take principal axes of what stage leaves."""
    y, owner, time = _values(subjects), subjects.owner, subjects.visits["time"]
    x = curves.straighten(y)
    speed = _speeds(subjects, x)
    means = subject_means(owner, x - np.outer(time, speed))
    level = np.nanmean(means, axis=0)
    offsets = np.nan_to_num(means - level)
    ahead = offsets @ speed / (speed @ speed)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov((offsets - np.outer(ahead, speed)).T)))
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))])
    mixing = (axes * np.sqrt(np.maximum(variances, 1e-4)))[:, ::-1][:, :sources]
    level_free = y - np.outer(time, within_subjects(owner, time, y).slope)
    scatter = np.sqrt(np.nanmean((level_free - subject_means(owner, level_free)[owner]) ** 2, 0))
    return {
        "level": level,
        "log_speed": np.log(speed),
        "mixing": 0.8 * mixing,
        "onset": np.array(0.0),
        "onset_spread": np.log(np.array(max(ahead.std(), 0.05))),
        "pace_spread": np.log(np.array(0.4)),
        "log_noise": np.log(np.where(scatter > 1e-6, 1.1 * scatter, 0.5 * np.nanstd(y, axis=0))),
    }


def weak_prior(start: Parameters) -> tuple[Parameters, Parameters]:
    """The centre and the SD of each parameter. It matters only where the data say nothing."""
    spreads = {"level": 5.0, "onset": 5.0, "mixing": 3.0, "pace_spread": 2.0}
    centre = start | {"mixing": np.zeros_like(start["mixing"])}
    return centre, {name: np.full_like(x, spreads.get(name, 3.0)) for name, x in start.items()}


def _values(subjects: Subjects) -> np.ndarray:
    return np.where(subjects.visits["seen"], subjects.visits["value"], np.nan).T.astype(np.float64)


def _speeds(subjects: Subjects, x: np.ndarray) -> np.ndarray:
    """Slopes within subjects, kept positive. A marker never repeated gets a middling one."""
    time = subjects.visits["time"].astype(np.float64)
    slope = within_subjects(subjects.owner, time, x).slope
    typical = max(np.abs(slope).max(), 0.03 * np.nanstd(x) / time.std())
    return np.where(slope == 0, typical / 2, np.maximum(slope, typical / 20))
