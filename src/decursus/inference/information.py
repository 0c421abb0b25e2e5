"""The covariance of the estimates."""

from typing import NamedTuple

import numpy as np

from decursus.inference.curvature import inverse_root
from decursus.inference.louis import observed_information
from decursus.inference.saem import Ascent
from decursus.inference.scores import Walk, advance


class Uncertainty(NamedTuple):
    """The covariance is `root @ root.T`.

    `dimension` counts the parameters that the data determine, so a shrunken one counts less.
    """

    root: np.ndarray
    dimension: float
    walks: list[Walk]


def uncertainty(ascent: Ascent) -> Uncertainty:
    """Invert the observed information, from about 400 subjects' worth of draws."""
    problem, theta, walks, root = (
        ascent.problem,
        ascent.theta,
        ascent.walks,
        inverse_root(ascent.curvature),
    )
    rounds = int(np.clip(np.ceil(400 / problem.size), 1, 12))
    information = root.T @ problem.stiffness(theta) @ root
    for _ in range(rounds):
        walks = advance(problem.model, theta, walks, 0.08)
        information += observed_information(problem.model, theta, walks, root) / rounds
    # Where the likelihood is flat, chance can make that indefinite. The errors then stay wide.
    values, axes = np.linalg.eigh(information)
    root = root @ axes / np.sqrt(np.maximum(np.abs(values), 0.02))
    free = len(root) - len(problem.gauge(theta))
    return Uncertainty(root, float(free - np.sum(root * (problem.precision @ root))), walks)
