"""How far a marker's median should move towards the learner's, and how wide its intervals are.

Both are shrunk by the number of subjects, not of pairs, since a subject's pairs are much alike.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from decursus.cohort import Cohort
from decursus.course.core.ensemble import Widths
from decursus.course.core.fitted import Fitted
from decursus.course.predict.correction import Outlook
from decursus.course.predict.posterior import quantiles

LEVEL = 0.9
TAIL = (1 - LEVEL) / 2
WEIGHTS = np.linspace(0, 1, 101)
SHARPNESS = 20  # of a soft minimum, so that rounding cannot tip the choice between two of them
# Two forecasts that are both sound do best at about equal weights, and the data seldom know better.
EVEN, WEIGHT_PRIOR = 0.5, 20
TRUSTED = 20  # subjects, with which the learner gets half of that prior weight
WIDTH_SD = 0.15  # the prior SD of a log width, and of what one SD of a covariate adds to it
SMOOTHING = 0.05  # of a half-interval: it rounds the corner of the quantile's loss
LEAST_SCALE = 0.01  # of a covariate, so that one which hardly varies is not blown up


class Outcomes(NamedTuple):
    """The later values in the model's units, or NaN, and what one such unit is in the table's."""

    latent: np.ndarray
    unit: np.ndarray


def outcomes(
    fitted: Fitted,
    cohort: Cohort,
    marker: str,
    rows: np.ndarray,
    draws: np.ndarray,
    rng: np.random.Generator,
) -> Outcomes:
    """A value that stands for an interval is drawn within it, from its own sorted `draws`."""
    column, scale = cohort.markers.index(marker), fitted.scales[marker]
    cells = fitted.frame.cells(marker, cohort.values[rows, column], cohort.censored[rows, column])
    below, through = (np.sum(draws < cells[end][:, None], axis=1) for end in ("lower", "upper"))
    rank = (below + rng.random(len(rows)) * (through - below)).astype(int)
    drawn = draws[np.arange(len(rows)), rank.clip(max=draws.shape[1] - 1)]
    latent = np.where(cells["seen"], drawn.clip(cells["lower"], cells["upper"]), np.nan)
    return Outcomes(latent, 1 / np.abs(scale.slope(scale.inverse(draws[:, draws.shape[1] // 2]))))


def calibrate(
    found: Outcomes, draws: np.ndarray, outlook: Outlook, subject: np.ndarray
) -> tuple[float, Widths] | None:
    """The weight and the widths, if there is a forecast to judge them by."""
    seen = np.flatnonzero(~np.isnan(found.latent + outlook.target))
    if not len(seen):
        return None
    median, way, covariates = outlook.take(seen).pull(draws[seen])
    off, subjects = found.latent[seen] - median, len(np.unique(subject[seen]))
    weight = _weight(off, way, found.unit[seen], subjects)
    widths = Widths(
        centres=covariates.mean(axis=0).round(3).tolist(),
        scales=covariates.std(axis=0).clip(LEAST_SCALE).round(3).tolist(),
    )
    off, (_, lower, upper) = off - weight * way, quantiles(draws[seen], LEVEL)
    needed = {"below": -off / (median - lower + 1e-9), "above": off / (upper - median + 1e-9)}
    design = widths.design(covariates)
    sides = {side: _log_width(x, design, subjects) for side, x in needed.items()}
    return weight, widths.model_copy(update=sides)


def _weight(off: np.ndarray, way: np.ndarray, unit: np.ndarray, subjects: int) -> float:
    """The mode under a Laplace likelihood, in which each subject counts as one observation."""
    errors = np.abs(off - WEIGHTS[:, None] * way) @ unit
    prior = EVEN * subjects / (subjects + TRUSTED)
    loss = subjects * errors / (errors[0] + 1e-30) + WEIGHT_PRIOR * (WEIGHTS - prior) ** 2 / 2
    return float((WEIGHTS @ softmax(-SHARPNESS * loss)).round(6))


def _log_width(needed: np.ndarray, design: np.ndarray, subjects: int) -> tuple[float, ...]:
    """A quantile regression with a log link, for the factor that only a `TAIL` of values exceed."""
    from scipy.optimize import minimize  # a tenth of a second, which forecasts do without

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        factor = np.exp(design @ coefficients)
        excess = (needed - factor) / SMOOTHING
        pinball = TAIL * factor + SMOOTHING * np.logaddexp(0, excess)
        slope = design.T @ ((TAIL - expit(excess)) * factor) / len(needed)
        # In units of the tail's share, the loss of a subject is about their log-likelihood.
        evidence, prior = subjects / TAIL, coefficients / WIDTH_SD**2
        return evidence * pinball.mean() + prior @ coefficients / 2, evidence * slope + prior

    return tuple(minimize(loss, np.zeros(design.shape[1]), jac=True).x.round(3).tolist())
