"""MCMC-SAEM with Fisher-scoring steps, which stops by itself."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from decursus.base.progress import progress
from decursus.inference.curvature import Curvature, update
from decursus.inference.density import Parameters, flatten, unflatten
from decursus.inference.matrices import Blocked
from decursus.inference.mcmc import SAMPLING, SETTLED, forgetting
from decursus.inference.problem import Problem, without
from decursus.inference.scores import Sampler, advance, begin, resume
from decursus.inference.shrinkage import retune

GAIN, LEAST_GAIN = 0.5, 0.02  # of a Newton step, since the curvature is only roughly known
# Learned curves give the likelihood long, flat, bending valleys, which take more momentum.
MOMENTUM, VALLEY_MOMENTUM = 0.5, 0.8
STEADY = 24  # iterations at the full gain
# From that iteration on the gain must fall with that power, or Monte Carlo noise would never fade.
DECAY_FROM, DECAY = 40, 1.3
RESPONSE, RECOVERY = 0.3, 0.04  # of the log gain: to the cosine between steps, and in any case
EARLIEST, CHECK_EVERY = 19, 4  # iterations: a shorter average would settle by chance
# The log-likelihood that may be left to gain, in all and for each parameter. In a flat valley that
# is underrated, and by more with more parameters.
SLACK, VALLEY_SLACK = (0.1, 0.004), (0.4, 0.001)
BLOCKED_SLACK = 0.01  # for each of thousands: they are then off by a seventh of a standard error
# Beyond so many subjects, each adds this much for a shrunken parameter. An iteration is then dear,
# and a learned curve need not be pinned down finer than anyone could see.
LARGE, SLACK_LARGE = 2000, 5e-5
VALUES_A_NAT = 20  # if a subject's law changes faster than that, their chains are left behind
REACH = 0.15  # the longest step, as a share of a parameter's scale
SHARED = 0.05  # of the strongest damping, which all get, since they have to move together
TUNING = 48  # iterations during which the strength of the prior may change, to near the optimum
STEEP = 60  # iterations, after which a fit is mostly within a few log-likelihood units
MOST_LATE = 80  # iterates in the average: a longer one would cut the corners of a bending valley
BATCHES = 4  # of the late iterates, whose means show the Monte Carlo error


class Solution(NamedTuple):
    """The estimate, the iterates that led to it, and the chains where they stand.

    `problem` has the prior as the fit left it. `gradient` is the mean of the late ones.
    """

    problem: Problem
    theta: Parameters
    trace: np.ndarray
    curvature: Curvature
    settled: bool
    samplers: list[Sampler]
    gradient: np.ndarray

    @property
    def monte_carlo(self) -> np.ndarray:
        """A root for the estimate's distance from the optimum.

        It is the scatter of the late iterates' batch means, and the Newton step that is left.
        """
        late = _late(list(self.trace))
        means = np.array([x.mean(axis=0) for x in np.array_split(late, min(BATCHES, len(late)))])
        scatter = (means - means.mean(axis=0)).T / np.sqrt(max(1, len(means) - 1))
        return np.column_stack([scatter, self.curvature.matrix.solve(self.gradient)])


def maximise(
    problem: Problem,
    start: Parameters,
    rng: np.random.Generator,
    *,
    iterations: int,
    after: list[Sampler] | None = None,
    futile: Callable[[Solution], bool] | None = None,
    precise: Callable[[Solution], bool] | None = None,
) -> Solution:
    """Climb the penalised marginal likelihood, and average the late iterates.

    `after` gives chains from an earlier fit of the same subjects. `futile` is asked once, when the
    steep part of the climb is over, whether to give up there. Once little likelihood is left to
    gain, `precise` has the last word.
    """
    theta, vector, model = start, flatten(start), problem.model
    subjects = problem.subjects
    samplers = (
        resume(model, theta, subjects, after) if after else begin(model, theta, subjects, rng)
    )
    tuning = TUNING if problem.ridges and not problem.tuned else 0
    # The late iterates, which make the estimate, must all come after the tuning.
    earliest = max(EARLIEST, 5 * tuning // 3 - 1)
    momentum = VALLEY_MOMENTUM if tuning else MOMENTUM
    step, gain, settled = np.zeros_like(vector), GAIN, False
    curvature = Curvature(problem.precision)
    iterates: list[np.ndarray] = []
    gradients: list[np.ndarray] = []

    def so_far() -> Solution:
        estimate, left = (_late(x).mean(axis=0) for x in (iterates, gradients))
        at = unflatten(estimate, start)
        return Solution(problem, at, np.array(iterates), curvature, settled, samplers, left)

    with progress("Fitting") as tick:
        for iteration in range(iterations):
            samplers = advance(model, theta, samplers, forgetting(iteration, 3, 10, SETTLED), step)
            score = np.sum([each.scores.sum(axis=0, dtype=float) for each in samplers], axis=0)
            if 0 < iteration <= tuning and iteration % 3 == 0:
                problem = retune(problem, theta, score, curvature.outer)
            gradient = score - problem.precision @ (vector - problem.centre)
            iterates.append(vector)
            gradients.append(gradient)
            curvature = update(curvature, problem, theta, samplers, iterates)
            metric = curvature.matrix
            if futile and iteration == STEEP and futile(early := so_far()._replace(theta=theta)):
                return early
            if iteration >= earliest and (iteration + 1) % CHECK_EVERY == 0:
                near = _shortfall(iterates, gradients, curvature) < _tolerance(problem)
                if settled := near and (not precise or precise(so_far())):
                    break
            if iteration >= STEADY:
                ceiling = GAIN * (DECAY_FROM / iteration) ** DECAY
                gain = min(_next_gain(gain, gradient, step, metric), ceiling)
            step = _bounded_step(metric, gain * gradient + momentum * (metric @ step), problem)
            vector = vector + step
            theta = unflatten(vector, start)
            tick()
    solution = so_far()
    back = flatten(solution.theta) - iterates[-1]
    return solution._replace(samplers=advance(model, solution.theta, samplers, SAMPLING, back))


def _late(history: list[np.ndarray]) -> np.ndarray:
    return np.array(history[-np.clip(2 * len(history) // 5, 1, MOST_LATE) :])


def _tolerance(problem: Problem) -> float:
    """In log-likelihood."""
    count, (overall, each) = len(problem.centre), VALLEY_SLACK if problem.ridges else SLACK
    each = each if problem.precision.is_dense else BLOCKED_SLACK
    large = SLACK_LARGE * (count - problem.free) * max(0, problem.size - LARGE)
    return overall + each * count + large


def _shortfall(
    iterates: list[np.ndarray], gradients: list[np.ndarray], curvature: Curvature
) -> float:
    """The log-likelihood that the late average may be short by.

    It is what a Newton step would still gain, plus what the average's two halves disagree by. In
    a flat valley both are too small, since the curvature is overrated there. So it is at least what
    the second half has gained on the first.
    """
    gradient, metric = _late(gradients).mean(axis=0), curvature.matrix
    first, second = np.array_split(_late(iterates), 2)
    drift = without(curvature.outer.null, second.mean(axis=0) - first.mean(axis=0))
    newton = (gradient @ metric.solve(gradient) + drift @ (metric @ drift) / 4) / 2
    return float(max(newton, gradient @ drift))


def _next_gain(gain: float, gradient: np.ndarray, step: np.ndarray, metric: Blocked) -> float:
    """The gain falls while steps overshoot, and recovers while they fall short."""
    lengths = (step @ (metric @ step)) * (gradient @ metric.solve(gradient))
    change = RESPONSE * (gradient @ step) / np.sqrt(lengths) + RECOVERY
    return float(np.clip(gain * np.exp(change), LEAST_GAIN, GAIN))


def _bounded_step(metric: Blocked, push: np.ndarray, problem: Problem) -> np.ndarray:
    """A Newton step, in which mainly those parameters are damped that would go too far."""
    weights, damping = problem.scale**-2.0, np.zeros(len(push))
    # A move of all blocks at once feels the damping of each, and a solve for many is dear.
    first, growth = (1.0, 3) if metric.is_dense else (len(metric.index) ** -0.5, 10)
    while True:
        damping = damping.clip(SHARED * damping.max())
        step = metric.plus_diagonal(damping * weights).solve(push)
        if not (too_far := step**2 * weights > REACH**2).any():
            values = max(column.size for column in problem.subjects.visits.values())
            nats = max(problem.size, values / VALUES_A_NAT)
            return step / np.sqrt(max(1.0, step @ (metric @ step) / nats))
        damping = np.where(too_far, np.maximum(first, growth * damping), damping)
