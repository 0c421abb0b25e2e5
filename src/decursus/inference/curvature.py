"""The steps' preconditioner: the outer product of gradients (OPG), corrected by probes.

The OPG of subjects' scores equals the Hessian if the model is true and subjects are
many. On real data it can be ten times off, and the iterates then creep or swing along just those
directions. So the true curvature is measured along the latest moves. If subjects are scarce or the
fit is slow, and parameters are few, it is measured in all directions.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from decursus.inference.density import Parameters
from decursus.inference.louis import MOST_AXES, observed_information
from decursus.inference.mcmc import forgetting
from decursus.inference.problem import Problem, without
from decursus.inference.scores import Sampler, all_scores, thinned

OPG_BLOCKS = 200  # a larger cohort takes it from an even sample of its blocks
FORGETTING = 0.25  # at least, since the scores change as θ moves
WHOLE_EVERY, RECENT_EVERY = 16, 4  # iterations between probes, each axis of which costs a pass
# The least share of the OPG that a probe may leave. One along a few noisy moves is trusted less.
WHOLE_FLOOR, RECENT_FLOOR = 0.03, 0.3


class Probe(NamedTuple):
    """The information measured along some axes. It lowers the OPG to `floor` at most."""

    axes: np.ndarray
    information: np.ndarray
    floor: float


class Curvature(NamedTuple):
    """`matrix` is that of the objective: the prior's, plus the OPG, corrected by the probes."""

    matrix: np.ndarray = np.zeros(())
    opg: np.ndarray = np.zeros(())
    scores: np.ndarray = np.zeros(())
    null: np.ndarray = np.zeros(())
    whole: tuple[Probe, ...] = ()
    recent: tuple[Probe, ...] = ()


def update(
    past: Curvature, problem: Problem, theta: Parameters, samplers: list[Sampler], iterates: list
) -> Curvature:
    """Take in the scores at the last of the iterates."""
    iteration = len(iterates) - 1
    rate = forgetting(iteration, 3, 5, FORGETTING) if iteration else 1.0
    # Monte Carlo noise inflates the product, so each subject's score is averaged first.
    sample, weight = thinned(samplers, OPG_BLOCKS)
    scores = past.scores + forgetting(iteration, 4, 4, FORGETTING) * (
        all_scores(sample) - past.scores
    )
    opg = past.opg + rate * (weight * _outer_product(scores, problem.free) - past.opg)
    null, whole, recent = problem.null_space(theta), past.whole, past.recent
    penalty = problem.penalty(null)

    def probe(axes: np.ndarray, floor: float) -> Probe:
        return Probe(axes, observed_information(problem.model, theta, samplers, axes), floor)

    def corrected(matrix: np.ndarray, probe: Probe) -> np.ndarray:
        turn = inverse_root(probe.axes.T @ matrix @ probe.axes)
        measured = probe.information + probe.axes.T @ penalty @ probe.axes
        ratios, principal = np.linalg.eigh(turn.T @ measured @ turn)
        pull = matrix @ (probe.axes @ turn @ principal)
        return matrix + pull * (np.maximum(np.abs(ratios), probe.floor) - 1) @ pull.T

    thorough = problem.is_scarce or iteration > len(opg)  # by then it has been paid for
    if thorough and len(opg) <= MOST_AXES and iteration % WHOLE_EVERY == RECENT_EVERY:
        whole, recent = (probe(inverse_root(opg + penalty), WHOLE_FLOOR),), ()
    elif iteration > RECENT_EVERY and iteration % RECENT_EVERY == 0:
        recent = (*recent[-2:], probe(_recent_moves(iterates, past.matrix, null), RECENT_FLOOR))
    # A trace of the invariances in an axis would hide the curvature there.
    recent = tuple(each._replace(axes=without(null, each.axes)) for each in recent)
    matrix = reduce(corrected, whole + recent, opg + penalty)
    return Curvature(matrix, opg, scores, null, whole, recent)


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Axes that are orthonormal under a positive definite matrix."""
    return np.linalg.inv(np.linalg.cholesky(matrix)).T


def _outer_product(scores: np.ndarray, free: int) -> np.ndarray:
    """n scores span n directions at most, so some of the diagonal fills the others."""
    count = len(scores)
    product = count * np.cov(scores.T, bias=True)
    return product + min(0.3, 0.1 * (free / count) ** 2) * np.diag(np.diag(product))


def _recent_moves(iterates: list[np.ndarray], metric: np.ndarray, null: np.ndarray) -> np.ndarray:
    lags = (1, 2, min(12, len(iterates) // 2))
    axes = without(null, np.transpose([iterates[-1] - iterates[-1 - lag] for lag in lags]))
    values, turn = np.linalg.eigh(axes.T @ metric @ axes)
    kept = values > 1e-10 * values[-1]
    return axes @ turn[:, kept] / np.sqrt(values[kept])
