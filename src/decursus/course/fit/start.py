"""Where a fit starts: the model's parts, and parameters by the method of moments."""

import numpy as np

from decursus.cohort.markers.trends import subject_means, within_subjects
from decursus.course.core.density import Course
from decursus.course.parts.effects import Population
from decursus.course.parts.noise import Noise
from decursus.course.parts.trajectory import Curves, straighten
from decursus.course.setting.frame import Clock, Frame
from decursus.course.setting.options import Options
from decursus.geometry.layers import Layers
from decursus.inference.density import Parameters, Subjects

MOST_CHOSEN = 6  # sources


def assemble(
    options: Options, frame: Frame, span: np.ndarray, layers: Layers | None = None
) -> Course:
    """The model that options describe."""
    tempo = options.tempo and bool(options.sources)
    parts = {"warp": options.warp, "joint": bool(options.joint), "tempo": tempo}
    return Course(
        Population(options.sources or 0, frame.regressors, tempo),
        Curves(span.astype(np.float32), layers, options.curve, **parts),
        Noise(frame.coarse, options.tails, options.spread, options.drift),
    )


def with_natural_unit(frame: Frame, subjects: Subjects, curve: str) -> Frame:
    """Count time in units over which markers move by one logit."""
    slope = _speeds(subjects, straighten(seen_values(subjects), curve))
    unit = frame.clock.unit * float(f"{1 / np.sqrt(np.mean(slope**2)):.3g}")
    return frame.model_copy(update={"clock": Clock(centre=frame.clock.centre, unit=unit)})


def data_span(subjects: Subjects, curve: str) -> np.ndarray:
    """The range of each marker on the line, rounded outwards so that it is nobody's value."""
    x = straighten(seen_values(subjects), curve)
    low, high = np.transpose([_range(subjects.owner[~np.isnan(k)], k[~np.isnan(k)]) for k in x.T])
    return np.array([np.floor(10 * low - 0.05), np.ceil(10 * high + 0.05)]) / 10


def _range(owner: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Of nearly all values, but not of gross errors: those that the next visit does not repeat."""
    low, high = np.percentile(x, [2.5, 97.5])
    lesser, greater = np.sort([x[1:], x[:-1]], axis=0)[:, np.diff(owner) == 0]
    if len(lesser):
        low, high = min(low, np.percentile(greater, 0.2)), max(high, np.percentile(lesser, 99.8))
    margin = (high - low) / 4
    return np.percentile(x, [0.2, 99.8]).clip(low - margin, high + margin)


def seen_values(subjects: Subjects) -> np.ndarray:
    """(visits, markers), NaN where missing."""
    return np.where(subjects.visits["seen"], subjects.visits["value"], np.nan).T.astype(np.float64)


def first_guess(course: Course, subjects: Subjects, frame: Frame) -> Parameters:
    """Regress within subjects for the speeds, and take principal axes of what stage leaves."""
    y = seen_values(subjects)
    speed, means = _lines(subjects, straighten(y, course.trajectory.curve))
    level = np.nanmean(means, axis=0)
    offsets = np.nan_to_num(means - level)
    ahead = np.sum(offsets * speed, axis=1) / np.maximum(~np.isnan(means) @ speed**2, 1e-9)
    across = np.nan_to_num(means - level - np.outer(ahead, speed))
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(across.T, bias=True)))
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))])
    mixing = (axes * np.sqrt(np.maximum(variances, 1e-4)))[:, ::-1]
    regressors = subjects.traits["regressors"].T.astype(np.float64)
    onset_by = np.zeros(frame.regressors)
    if frame.recruitment:
        onset_by[0] = -(regressors[:, 0] @ ahead) / (regressors[:, 0] @ regressors[:, 0])
    guess = {
        "level": level,
        "log_speed": np.log(speed),
        "mixing": 0.8 * mixing[:, : course.population.sources],
        "onset_by": onset_by,
        "onset_spread": np.log(max(np.std(ahead + regressors @ onset_by), 0.05)),
        "pace_spread": np.log(0.4),
        "log_noise": np.log(_scatter(subjects, y)),
        "log_tail": np.log(0.3),
        "slip_odds": -3.0,
        "log_drift": np.log(0.4),
        "log_memory": np.log(3 * frame.design.spacing / frame.clock.unit),
    }
    shapes = course.shapes(y.shape[1])
    return {name: np.zeros(shape) + guess.get(name, 0.0) for name, shape in shapes.items()}


def likely_sources(subjects: Subjects, curve: str) -> int:
    """How many directions, besides stage, subjects' means vary in by more than noise explains."""
    x = straighten(seen_values(subjects), curve)
    _, means = _lines(subjects, x)
    counts = np.array([np.bincount(subjects.owner, seen, len(means)) for seen in ~np.isnan(x.T)]).T
    noise = _scatter(subjects, x) * np.sqrt(np.mean((counts > 0) / counts.clip(1), axis=0))
    whitened = np.nan_to_num(means - np.nanmean(means, axis=0)) / noise
    variances = np.linalg.svd(whitened, compute_uv=False) ** 2 / len(means)
    edge = (1 + np.sqrt(x.shape[1] / len(means))) ** 2  # of pure noise, by Marchenko and Pastur
    return int(np.clip(np.sum(variances > edge) - 1, 0, MOST_CHOSEN))


def _lines(subjects: Subjects, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each marker's speed, and each subject's position at time 0."""
    speed, time = _speeds(subjects, x), subjects.visits["time"]
    means = np.full((len(subjects.counts), x.shape[1]), np.nan)
    found = subject_means(subjects.owner, x - np.outer(time, speed))
    means[: len(found)] = found
    return speed, means


def _speeds(subjects: Subjects, x: np.ndarray) -> np.ndarray:
    """Slopes within subjects, kept positive. A marker never repeated gets a middling one."""
    time = subjects.visits["time"].astype(np.float64)
    slope = within_subjects(subjects.owner, time, x).slope
    typical = max(np.abs(slope).max(), 0.03 * np.nanstd(x) / time.std())
    return np.where(slope == 0, typical / 2, np.maximum(slope, typical / 20))


def _scatter(subjects: Subjects, y: np.ndarray) -> np.ndarray:
    """The SD about each subject's own level on a common slope."""
    owner, time = subjects.owner, subjects.visits["time"].astype(np.float64)
    y_flat = y - np.outer(time, within_subjects(owner, time, y).slope)
    means = subject_means(owner, y_flat)
    freedom = np.sum(~np.isnan(y), axis=0) - np.sum(~np.isnan(means), axis=0)
    scatter = np.sqrt(np.nansum((y_flat - means[owner]) ** 2, axis=0) / freedom.clip(1))
    return np.where(scatter > 1e-6, scatter, 0.5 * np.nanstd(y, axis=0) + 1e-3)
