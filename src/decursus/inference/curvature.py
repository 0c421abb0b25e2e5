"""The matrix that preconditions the steps: a cheap outline of the Hessian, corrected by probes.

The outer product of subjects' scores equals the Hessian if the model is true and subjects are
many. On real data it can be ten times off, and the iterates then creep or swing along just those
directions. So the true curvature is measured along the latest moves. If subjects are scarce or the
fit is slow, and parameters are few, it is measured in all directions.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from decursus.inference.density import Parameters
from decursus.inference.louis import MOST_AXES, observed_information
from decursus.inference.problem import Problem, without
from decursus.inference.scores import Walk, all_scores, thinned

OUTLINE_BLOCKS = 200  # a larger cohort is outlined by an even sample of its blocks


class Probe(NamedTuple):
    """The information measured along some axes. It lowers the outline to `floor` at most."""

    axes: np.ndarray
    information: np.ndarray
    floor: float


class Curvature(NamedTuple):
    """`matrix` is that of the objective: the prior's, plus the outline, corrected by the probes."""

    matrix: np.ndarray = np.zeros(())
    outline: np.ndarray = np.zeros(())
    scores: np.ndarray = np.zeros(())
    idle: np.ndarray = np.zeros(())
    whole: tuple[Probe, ...] = ()
    recent: tuple[Probe, ...] = ()


def update(
    past: Curvature, problem: Problem, theta: Parameters, walks: list[Walk], iterates: list
) -> Curvature:
    """Take in the scores at the last of the iterates."""
    iteration = len(iterates) - 1
    rate = max(0.25, 3 / (iteration + 5)) if iteration else 1.0
    # Monte Carlo noise inflates the product, so each subject's score is averaged first.
    sample, weight = thinned(walks, OUTLINE_BLOCKS)
    scores = past.scores + max(0.25, 4 / (iteration + 4)) * (all_scores(sample) - past.scores)
    outline = past.outline + rate * (weight * _outer_product(scores, problem.free) - past.outline)
    idle, whole, recent = problem.idle(theta), past.whole, past.recent
    stiffness = problem.stiffness(idle)

    def probe(axes: np.ndarray, floor: float) -> Probe:
        return Probe(axes, observed_information(problem.model, theta, walks, axes), floor)

    def corrected(matrix: np.ndarray, probe: Probe) -> np.ndarray:
        turn = inverse_root(probe.axes.T @ matrix @ probe.axes)
        measured = probe.information + probe.axes.T @ stiffness @ probe.axes
        ratios, principal = np.linalg.eigh(turn.T @ measured @ turn)
        pull = matrix @ (probe.axes @ turn @ principal)
        return matrix + pull * (np.maximum(np.abs(ratios), probe.floor) - 1) @ pull.T

    thorough = problem.is_scarce or iteration > len(outline)  # by then it has been paid for
    if thorough and len(outline) <= MOST_AXES and iteration % 16 == 4:
        whole, recent = (probe(inverse_root(outline + stiffness), 0.03),), ()
    elif iteration >= 8 and iteration % 4 == 0:
        recent = (*recent[-2:], probe(_recent_moves(iterates, past.matrix, idle), 0.3))
    # A trace of the gauge in an axis would hide the curvature there.
    recent = tuple(each._replace(axes=without(idle, each.axes)) for each in recent)
    matrix = reduce(corrected, whole + recent, outline + stiffness)
    return Curvature(matrix, outline, scores, idle, whole, recent)


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Axes that are orthonormal under a positive definite matrix."""
    return np.linalg.inv(np.linalg.cholesky(matrix)).T


def _outer_product(scores: np.ndarray, free: int) -> np.ndarray:
    """n scores span n directions at most, so some of the diagonal fills the others."""
    count = len(scores)
    product = count * np.cov(scores.T, bias=True)
    return product + min(0.3, 0.1 * (free / count) ** 2) * np.diag(np.diag(product))


def _recent_moves(iterates: list[np.ndarray], metric: np.ndarray, idle: np.ndarray) -> np.ndarray:
    lags = (1, 2, min(12, len(iterates) // 2))
    axes = without(idle, np.transpose([iterates[-1] - iterates[-1 - lag] for lag in lags]))
    values, turn = np.linalg.eigh(axes.T @ metric @ axes)
    kept = values > 1e-10 * values[-1]
    return axes @ turn[:, kept] / np.sqrt(values[kept])
