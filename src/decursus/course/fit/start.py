"""Where a fit starts: the method of moments."""

import numpy as np

from decursus.cohort.markers.trends import subject_means, within_subjects
from decursus.course.core.assembly import assemble
from decursus.course.fit.presets import MOST_CHOSEN
from decursus.course.parts.kinds import Lasting, of_kind
from decursus.course.parts.line import TYPICAL_SLOPE
from decursus.course.parts.plain import PlainCurve
from decursus.course.parts.records import Moments
from decursus.course.setting.frame import Setting, rounded
from decursus.inference.density import Subjects

MARGIN = 0.04  # from a logistic curve's asymptotes, near which noise would swamp the logit
SIGNAL = 0.8  # of the SD of subjects' means across the course. The rest is taken to be noise
LEAST_VARIANCE = 1e-4  # of a source, since zero loadings are a saddle of the likelihood
BULK, EXTREME = 2.5, 0.2  # percentiles: one that gross errors do not reach, and the span's end
LEAST_TREND = 0.03  # as a correlation with time, which keeps the unit of time finite
SLOWEST = 20  # times slower than the fastest marker, since a log speed cannot start at −∞
LEAST_GAP = 1e-7  # between visits, in model time: the least that its rounding keeps
ONSET_SD = (0.05, 20)  # bounds, for cohorts that are all alike or hardly move


def typical_speed(subjects: Subjects, curve: str) -> float:
    """The root mean square of the markers' slopes on the line."""
    return np.sqrt(np.mean(_speeds(subjects, _on_line(subjects, curve)) ** 2))


def data_span(subjects: Subjects, curve: str) -> np.ndarray:
    """The range of each marker on the line, rounded outwards so that it is nobody's value."""
    x = _on_line(subjects, curve)
    low, high = np.transpose([_range(subjects.owner[~np.isnan(k)], k[~np.isnan(k)]) for k in x.T])
    return np.array([np.floor(10 * low - 0.05), np.ceil(10 * high + 0.05)]) / 10


def _range(owner: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Of nearly all values, but not of gross errors: those that the next visit does not repeat."""
    low, high = np.percentile(x, [BULK, 100 - BULK])
    lesser, greater = np.sort([x[1:], x[:-1]], axis=0)[:, np.diff(owner) == 0]
    if len(lesser):
        low, high = (
            min(low, np.percentile(greater, EXTREME)),
            max(high, np.percentile(lesser, 100 - EXTREME)),
        )
    margin = (high - low) / 4
    return np.percentile(x, [EXTREME, 100 - EXTREME]).clip(low - margin, high + margin)


def seen_values(subjects: Subjects) -> np.ndarray:
    """(visits, markers), NaN where missing."""
    return np.where(subjects.visits["seen"], subjects.visits["value"], np.nan).T.astype(np.float64)


def _on_line(subjects: Subjects, curve: str) -> np.ndarray:
    return PlainCurve(curve).inverse({}, seen_values(subjects), MARGIN)


def table_moments(setting: Setting, subjects: Subjects) -> Moments:
    """The speeds come from regression within subjects."""
    frame, x = setting.frame, _on_line(subjects, setting.options.curve)
    noise, sources = _scatter(subjects, seen_values(subjects)), setting.options.sources or 0
    speeds, own = _speeds(subjects, x), np.zeros(len(noise))
    if of_kind(assemble(setting).parts, Lasting):
        x, own = _without_levels(subjects, x, speeds)
    found = moments(subjects, x, speeds, noise, sources, frame.recruitment)
    spacing = float(rounded(np.array(frame.design.spacing / frame.clock.unit))) or LEAST_GAP
    return found._replace(own=TYPICAL_SLOPE * own, spacing=spacing)


def _without_levels(
    subjects: Subjects, x: np.ndarray, speeds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The values less a guess at subjects' own levels, and the SD of those.

    As in factor analysis, a level is what the other markers cannot tell of a subject's mean. With
    few markers to go by, a part of that is left to timing.
    """
    means = intercepts(subjects, x, speeds)
    means, markers = np.nan_to_num(means - np.nanmean(means, axis=0)), x.shape[1]
    covariance = means.T @ means / len(means)
    ridge = (np.diag(covariance) + 1e-9) * markers / len(means)  # for subjects who are too few
    precision = np.linalg.inv(covariance + np.diag(ridge))
    unique, share = means @ precision / np.diag(precision), markers / (markers + 1)
    noise = _scatter(subjects, x) ** 2 / subjects.counts.mean()
    own = np.sqrt(share * (unique.var(axis=0) - noise).clip(0))
    return x - (1 - np.sqrt(1 - share)) * unique[subjects.owner], own


def moments(
    subjects: Subjects,
    x: np.ndarray,
    velocity: np.ndarray,
    noise: np.ndarray,
    sources: int,
    recruitment: bool = False,
) -> Moments:
    """Of (visits, coordinates) about parallel lines. The sources are principal axes across them."""
    means = intercepts(subjects, x, velocity)
    level = np.nanmean(means, axis=0)
    offsets = np.nan_to_num(means - level)
    ahead = np.sum(offsets * velocity, axis=1) / np.maximum(~np.isnan(means) @ velocity**2, 1e-30)
    across = np.nan_to_num(means - level - np.outer(ahead, velocity))
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(across.T, bias=True)))
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))])
    mixing = (axes * np.sqrt(np.maximum(variances, LEAST_VARIANCE)))[:, ::-1]
    regressors = subjects.traits["regressors"].T.astype(np.float64)
    onset_by = np.zeros(regressors.shape[1])
    if recruitment:
        onset_by[0] = -(regressors[:, 0] @ ahead) / (regressors[:, 0] @ regressors[:, 0])
    onset_sd = np.clip(np.std(ahead + regressors @ onset_by), *ONSET_SD)
    return Moments(level, velocity, SIGNAL * mixing[:, :sources], onset_by, onset_sd, noise)


def likely_sources(subjects: Subjects, curve: str) -> int:
    """How many directions, besides stage, subjects' means vary in by more than noise explains."""
    x = _on_line(subjects, curve)
    means = intercepts(subjects, x, _speeds(subjects, x))
    counts = np.array([np.bincount(subjects.owner, seen, len(means)) for seen in ~np.isnan(x.T)]).T
    noise = _scatter(subjects, x) * np.sqrt(np.mean((counts > 0) / counts.clip(1), axis=0))
    whitened = np.nan_to_num(means - np.nanmean(means, axis=0)) / noise
    variances = np.linalg.svd(whitened, compute_uv=False) ** 2 / len(means)
    edge = (1 + np.sqrt(x.shape[1] / len(means))) ** 2  # of pure noise, by Marchenko and Pastur
    return int(np.clip(np.sum(variances > edge) - 1, 0, MOST_CHOSEN))


def intercepts(subjects: Subjects, x: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    """Each subject's position at time 0, or NaN."""
    found = subject_means(subjects.owner, x - np.outer(subjects.visits["time"], velocity))
    return np.pad(found, ((0, len(subjects.counts) - len(found)), (0, 0)), constant_values=np.nan)


def _speeds(subjects: Subjects, x: np.ndarray) -> np.ndarray:
    """Slopes within subjects, kept positive. A marker never repeated gets a middling one."""
    time = subjects.visits["time"].astype(np.float64)
    slope = within_subjects(subjects.owner, time, x).slope
    typical = max(np.abs(slope).max(), LEAST_TREND * np.nanstd(x) / time.std())
    return np.where(slope == 0, typical / 2, np.maximum(slope, typical / SLOWEST))


def _scatter(subjects: Subjects, y: np.ndarray) -> np.ndarray:
    """The SD about each subject's own level on a common slope."""
    owner, time = subjects.owner, subjects.visits["time"].astype(np.float64)
    y_flat = y - np.outer(time, within_subjects(owner, time, y).slope)
    means = subject_means(owner, y_flat)
    freedom = np.sum(~np.isnan(y), axis=0) - np.sum(~np.isnan(means), axis=0)
    scatter = np.sqrt(np.nansum((y_flat - means[owner]) ** 2, axis=0) / freedom.clip(1))
    return np.where(scatter > 1e-6, scatter, 0.5 * np.nanstd(y, axis=0) + 1e-3)
