"""The steps' preconditioner: the outer product of gradients (OPG), corrected by probes.

On real data the OPG can be ten times off, and the iterates then creep or swing along just those
directions. So the true curvature is measured along the latest moves. If subjects are scarce or the
fit is slow, and parameters are few, it is measured in all directions.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from decursus.inference.density import Parameters
from decursus.inference.louis import MOST_AXES, observed_information
from decursus.inference.matrices import Blocked, inverse_root
from decursus.inference.outer import Outer
from decursus.inference.problem import Problem, without
from decursus.inference.scores import Sampler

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

    matrix: Blocked
    outer: Outer = Outer()
    whole: tuple[Probe, ...] = ()
    recent: tuple[Probe, ...] = ()


def update(
    past: Curvature, problem: Problem, theta: Parameters, samplers: list[Sampler], iterates: list
) -> Curvature:
    """Take in the scores at the last of the iterates."""
    iteration, count = len(iterates) - 1, len(problem.centre)
    outer = past.outer.renewed(problem, theta, samplers, iteration)
    null, whole, recent = outer.null, past.whole, past.recent
    penalty, plain = problem.penalty(null), outer.curvature(problem)

    def probe(axes: np.ndarray, floor: float) -> Probe:
        return Probe(axes, observed_information(problem.model, theta, samplers, axes), floor)

    def corrected(matrix: Blocked, probe: Probe) -> Blocked:
        pull = matrix @ probe.axes
        turn = inverse_root(probe.axes.T @ pull)
        measured = probe.information + probe.axes.T @ (penalty @ probe.axes)
        ratios, principal = np.linalg.eigh(turn.T @ measured @ turn)
        return matrix.plus(pull @ turn @ principal, np.maximum(np.abs(ratios), probe.floor) - 1)

    thorough = problem.is_scarce or iteration > count  # by then it has been paid for
    if thorough and count <= MOST_AXES and iteration % WHOLE_EVERY == RECENT_EVERY:
        whole, recent = (probe(inverse_root(plain.dense), WHOLE_FLOOR),), ()
    elif iteration > RECENT_EVERY and iteration % RECENT_EVERY == 0:
        recent = (*recent[-2:], probe(_recent_moves(iterates, past.matrix, null), RECENT_FLOOR))
    # A trace of the invariances in an axis would hide the curvature there.
    recent = tuple(each._replace(axes=without(null, each.axes)) for each in recent)
    return Curvature(reduce(corrected, whole + recent, plain), outer, whole, recent)


def _recent_moves(iterates: list[np.ndarray], metric: Blocked, null: np.ndarray) -> np.ndarray:
    lags = (1, 2, min(12, len(iterates) // 2))
    axes = without(null, np.transpose([iterates[-1] - iterates[-1 - lag] for lag in lags]))
    values, turn = np.linalg.eigh(axes.T @ (metric @ axes))
    kept = values > 1e-10 * values[-1]
    return axes @ turn[:, kept] / np.sqrt(values[kept])
