"""The covariance of the estimates."""

from math import ceil
from typing import NamedTuple

import numpy as np

from decursus.inference.curvature import inverse_root
from decursus.inference.density import flatten
from decursus.inference.louis import MOST_AXES, observed_information
from decursus.inference.saem import Ascent
from decursus.inference.scores import Walk, advance

SHARED = 96  # parameters, from the smallest arrays up


class Uncertainty(NamedTuple):
    """The covariance is `root @ root.T`.

    `dimension` counts the parameters that the data determine, so a shrunken one counts less.
    """

    root: np.ndarray
    dimension: float
    walks: list[Walk]


def uncertainty(ascent: Ascent) -> Uncertainty:
    """Invert the observed information, from about 400 subjects' worth of draws.

    A large model with ridges gets it only along the directions that matter to the parameters
    that its markers share. Elsewhere the fit's own curvature stands in.
    """
    problem, theta, walks = ascent.problem, ascent.theta, ascent.walks
    root = inverse_root(ascent.curvature)
    rest = root[:, :0]
    if problem.shrunk and len(root) > MOST_AXES:
        sizes = flatten({name: np.full(np.shape(x), np.size(x)) for name, x in theta.items()})
        shared = np.argsort(sizes, kind="stable")[:SHARED]
        root, rest = np.hsplit(root @ np.linalg.qr(root[shared].T, mode="complete")[0], [SHARED])
    rounds = min(12, ceil(400 / max(problem.size, root.shape[1])))
    information = root.T @ problem.stiffness(problem.idle(theta)) @ root
    for _ in range(rounds):
        walks = advance(problem.model, theta, walks, 0.08)
        information += observed_information(problem.model, theta, walks, root) / rounds
    # Where the likelihood is flat, chance can make that indefinite. The errors then stay wide.
    values, axes = np.linalg.eigh(information)
    root = np.hstack([root @ axes / np.sqrt(np.maximum(np.abs(values), 0.02)), rest])
    free = len(root) - len(problem.gauge(theta))
    return Uncertainty(root, float(free - np.sum(root * (problem.precision @ root))), walks)
