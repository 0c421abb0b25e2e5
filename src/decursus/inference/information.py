"""The covariance of the estimates."""

from typing import NamedTuple

import numpy as np

from decursus.inference.saem import Ascent, Problem, paired_scores, simulated_scores, with_prior
from decursus.inference.scores import Walk

PER_PARAMETER = 8  # with fewer subjects than this, inverting their scores inflates the errors


class Uncertainty(NamedTuple):
    """The covariance is `root @ root.T`.

    `dimension` counts the parameters that the data determine, so a shrunken one counts less.
    """

    root: np.ndarray
    dimension: float
    walks: list[Walk]


def uncertainty(problem: Problem, ascent: Ascent, rng: np.random.Generator) -> Uncertainty:
    """Invert the information Σ_i score_i score_iᵀ.

    Monte Carlo noise would inflate that sum, so its two factors come from separate runs.
    """
    theta = ascent.theta
    real, walks = paired_scores(problem.model, theta, ascent.walks, sweeps=4, rate=0.08)
    count = real.shape[-1]
    extra = simulated_scores(problem, theta, PER_PARAMETER * len(problem.centre), rng)
    first, second = np.concatenate([real, extra], axis=-1) * np.sqrt(
        count / (count + extra.shape[-1])
    )
    mean, noise = (first + second) / 2, (first - second) / 2
    # The cross product is mean² − noise². Chance could make it indefinite, so it keeps a tenth
    # of mean² in every direction.
    whitener = np.linalg.inv(np.linalg.cholesky(with_prior(problem, theta, mean @ mean.T)))
    share, axes = np.linalg.eigh(whitener @ noise @ noise.T @ whitener.T)
    root = whitener.T @ axes / np.sqrt(np.maximum(1 - share, 0.1))
    covariance = root @ root.T
    free = len(covariance) - len(problem.gauge(theta))
    return Uncertainty(root, float(free - np.sum(covariance * problem.precision)), walks)
