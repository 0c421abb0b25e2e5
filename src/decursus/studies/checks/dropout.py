"""Making simulated subjects leave a study as the real ones did.

A simulated subject is seen as often as the real one whose visits they take, however ill they get.
If the ill leave sooner, the later simulated visits are too ill, even under the true model.
"""

import numpy as np
from scipy.special import log_expit, ndtri, softmax

from decursus.base.ragged import ranks, starts
from decursus.cohort import Cohort
from decursus.course.core.fitted import Fitted
from decursus.studies.checks.logistic import logistic_regression

CRITICAL_Z = ndtri(0.995)  # p < 0.01, so that chance seldom gives the copies a dropout
RIDGE = 0.25  # keeps the regression finite where all subjects leave at one visit


def with_dropout(
    fitted: Fitted, cohort: Cohort, copies: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Copies, (markers, visits, copies), given when each subject left, and the odds ratio used.

    A logistic regression gives the chance that a visit is the last, from its time and how ill the
    subject is. Each subject's copies are drawn again by the likelihood of leaving just when the
    subject did. The odds ratio is for one SD of illness. Unless it is clear, nothing changes.
    """
    counts = np.bincount(cohort.subject)
    last = np.diff(cohort.subject, append=-1) != 0
    ill = _illness(fitted, cohort, copies)
    design = np.column_stack([ill[:, 0], _schedule(cohort, counts)])
    slopes, errors = logistic_regression(design, last, RIDGE)
    if abs(slopes[0]) < CRITICAL_Z * errors[0]:
        return copies, 1.0
    odds = (design[:, 1:] @ slopes[1:])[:, None] + slopes[0] * ill[:, 1:]
    likelihood = np.add.reduceat(log_expit(np.where(last[:, None], odds, -odds)), starts(counts))
    taken = rng.multinomial(copies.shape[-1], softmax(likelihood, axis=1))
    picks = np.repeat(np.indices(taken.shape)[1], taken.ravel()).reshape(taken.shape)
    picks = rng.permuted(picks, axis=1)[cohort.subject]
    return np.take_along_axis(copies, picks[None], axis=-1), float(np.exp(slopes[0]))


def _illness(fitted: Fitted, cohort: Cohort, copies: np.ndarray) -> np.ndarray:
    """The mean of a visit's standardised markers, (visits, 1 + copies), with the real one first."""
    total = np.zeros((len(cohort.time), 1 + copies.shape[-1]))
    seen = ~np.isnan(cohort.values)
    for name, values, own, rows in zip(
        cohort.markers, cohort.values.T, copies, seen.T, strict=True
    ):
        if rows.any():
            scaled = fitted.scales[name].forward(np.column_stack([values, own])[rows])
            total[rows] += _standardised(scaled)
    return _standardised(total / seen.sum(axis=1, keepdims=True))


def _schedule(cohort: Cohort, counts: np.ndarray) -> np.ndarray:
    """What else makes a visit the last: its time, and how long and how often the subject came."""
    first = starts(counts)[cohort.subject]
    clocks = (cohort.time, cohort.time - cohort.time[first], ranks(counts))
    columns = np.hstack([_standardised(each[:, None]) for each in clocks])
    return np.column_stack([np.ones(len(first)), columns, columns**2])


def _standardised(columns: np.ndarray) -> np.ndarray:
    """By the mean and SD of the first."""
    return (columns - columns[:, 0].mean()) / (columns[:, 0].std() or 1)
