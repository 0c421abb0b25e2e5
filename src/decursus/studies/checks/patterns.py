"""Whether residuals run in patterns within subjects, which percentiles over time would not show."""

from dataclasses import replace

import numpy as np

from decursus.base.ragged import ranks
from decursus.course.model import History, Model
from decursus.studies.checks.percentiles import COPIES, Check, bands_of, residual_check

# Practice effects, people who improve, and a change of course midway.
PATTERNS = ("first visit", "trend", "bend")
FULL = 0.75  # the quantile of subjects' numbers of visits that counts as a full follow-up


def pattern_check(model: Model, history: History, *, seed: int = 0) -> Check:
    """Compare each subject's first residual, and the trend and bend of all theirs, with chance.

    Each is a standard normal number if the model is true.
    """
    return patterns(residual_check(model, history, seed=seed), seed)


def patterns(residual: Check, seed: int = 0) -> Check:
    """`pattern_check`, from a check of the residuals. Its `x` counts the `PATTERNS`."""
    rng, cohort, bands = np.random.default_rng([seed, 6]), residual.cohort, {}
    for name, scores in zip(cohort.markers, residual.values.T, strict=True):
        if (seen := ~np.isnan(scores)).any():
            found = _contrasts(cohort.subject[seen], scores[seen], rng)
            copies = [np.vstack([x, rng.standard_normal((COPIES, len(x)))]) for x in found]
            bands[name] = bands_of(np.arange(len(found)), copies)
    return replace(residual, kind="pattern", bands=bands)


def _contrasts(subject: np.ndarray, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Subjects' first scores, and as many orthonormal polynomial contrasts as their visits allow.

    A bad value may be why a subject left, so the contrasts of just their own visits would lean
    upwards. Everyone's are cut or filled up to one length instead, with standard normal numbers.
    """
    owner = np.unique(subject, return_inverse=True)[1]
    counts = np.bincount(owner)
    length = int(np.quantile(counts, FULL, method="lower"))
    filled, number = rng.standard_normal((counts.max(), len(counts))), ranks(counts)
    filled[number, owner] = scores
    powers = np.vander(np.linspace(-1, 1, length), min(length, len(PATTERNS)), increasing=True)
    polynomials = np.linalg.qr(powers)[0][:, 1:]
    return np.vstack([filled[0], (polynomials * np.sign(polynomials[-1])).T @ filled[:length]])
