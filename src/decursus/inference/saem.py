"""MCMC-SAEM with Fisher-scoring steps, which stops by itself."""

from typing import NamedTuple

import numpy as np

from decursus.base.progress import progress
from decursus.inference.curvature import Curvature, update
from decursus.inference.density import Parameters, flatten, unflatten
from decursus.inference.problem import Problem, without
from decursus.inference.scores import Sampler, advance, begin, resume
from decursus.inference.shrinkage import retune

GAIN = 0.5
# Learned curves give the likelihood long, flat, bending valleys, which take more momentum.
MOMENTUM, VALLEY_MOMENTUM = 0.5, 0.8
STEADY = 24  # iterations at the full gain
REACH = 0.15  # the longest step, as a share of a parameter's scale
TUNING = 24  # iterations during which the strength of the prior may change


class Solution(NamedTuple):
    """The estimate, the iterates that led to it, and the chains where they stand.

    `problem` has the prior as the fit left it.
    """

    problem: Problem
    theta: Parameters
    trace: np.ndarray
    curvature: np.ndarray
    settled: bool
    samplers: list[Sampler]


def maximise(
    problem: Problem,
    start: Parameters,
    rng: np.random.Generator,
    *,
    iterations: int,
    after: list[Sampler] | None = None,
) -> Solution:
    """Climb the penalised marginal likelihood, and average the late iterates.

    `after` gives chains from an earlier fit of the same subjects.
    """
    theta, vector, model = start, flatten(start), problem.model
    subjects = problem.subjects
    samplers = (
        resume(model, theta, subjects, after) if after else begin(model, theta, subjects, rng)
    )
    tuning = TUNING if problem.shrunk and not problem.tuned else 0
    # The late iterates, which make the estimate, must all come after the tuning.
    earliest = max(19, 5 * tuning // 3 - 1)
    momentum = VALLEY_MOMENTUM if tuning else MOMENTUM
    step, gain, curvature, settled = np.zeros_like(vector), GAIN, Curvature(), False
    iterates, gradients = [], []
    with progress("Fitting") as tick:
        for iteration in range(iterations):
            samplers = advance(model, theta, samplers, max(0.08, 3 / (iteration + 10)), step)
            score = np.sum(
                [sampler.scores.sum(axis=0, dtype=float) for sampler in samplers], axis=0
            )
            if 0 < iteration <= tuning and iteration % 3 == 0:
                problem = retune(problem, theta, score, curvature.opg)
            gradient = score - problem.precision @ (vector - problem.centre)
            iterates.append(vector)
            gradients.append(gradient)
            curvature = update(curvature, problem, theta, samplers, iterates)
            metric = curvature.matrix
            if iteration >= earliest and iteration % 4 == 3:
                settled = _shortfall(iterates, gradients, curvature) < _tolerance(problem)
                if settled:
                    break
            if iteration >= STEADY:
                gain = min(_next_gain(gain, gradient, step, metric), GAIN * (40 / iteration) ** 1.3)
            step = _bounded_step(metric, gain * gradient + momentum * metric @ step, problem)
            vector = vector + step
            theta = unflatten(vector, start)
            tick()
    estimate = _late(iterates).mean(axis=0)
    theta = unflatten(estimate, start)
    samplers = advance(model, theta, samplers, 0.1, estimate - iterates[-1])
    return Solution(problem, theta, np.array(iterates), curvature.matrix, settled, samplers)


def _late(history: list[np.ndarray]) -> np.ndarray:
    return np.array(history[-max(1, 2 * len(history) // 5) :])


def _tolerance(problem: Problem) -> float:
    """In log-likelihood. A shrunken parameter need not be pinned down finer than its prior is."""
    shrunken = len(problem.centre) - problem.free
    return 0.1 + 0.004 * problem.free + 0.025 * shrunken * max(1, problem.size / 500)


def _shortfall(
    iterates: list[np.ndarray], gradients: list[np.ndarray], curvature: Curvature
) -> float:
    """The log-likelihood that the late average may be short by.

    It is what a Newton step would still gain, plus what the average's two halves disagree by.
    """
    gradient, metric = _late(gradients).mean(axis=0), curvature.matrix
    first, second = np.array_split(_late(iterates), 2)
    drift = without(curvature.null, second.mean(axis=0) - first.mean(axis=0))
    return float(gradient @ np.linalg.solve(metric, gradient) + drift @ metric @ drift / 4) / 2


def _next_gain(gain: float, gradient: np.ndarray, step: np.ndarray, metric: np.ndarray) -> float:
    """The gain falls while steps overshoot, and recovers while they fall short."""
    lengths = (step @ metric @ step) * (gradient @ np.linalg.solve(metric, gradient))
    return float(
        np.clip(gain * np.exp(0.3 * (gradient @ step) / np.sqrt(lengths) + 0.04), 0.02, GAIN)
    )


def _bounded_step(metric: np.ndarray, push: np.ndarray, problem: Problem) -> np.ndarray:
    """A Newton step, damped so that a weakly determined direction cannot hold up the others."""
    weights, damping = problem.scale**-2.0, 0.0
    while True:
        step = np.linalg.solve(metric + np.diag(damping * weights), push)
        if not np.max(step**2 * weights) > REACH**2:
            # A subject's law may change by about a nat for every 20 values, or the chains are left
            # behind.
            values = max(column.size for column in problem.subjects.visits.values())
            return step / np.sqrt(max(1.0, step @ metric @ step / max(problem.size, values / 20)))
        damping = max(1.0, 3 * damping)
