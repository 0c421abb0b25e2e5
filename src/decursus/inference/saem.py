"""MCMC-SAEM with Fisher-scoring steps, which stops by itself."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from decursus.base.progress import progress
from decursus.inference.density import Density, Parameters, Subjects, flatten, unflatten
from decursus.inference.scores import Walk, advance_all, all_scores, begin_all

MOST_ITERATIONS = 600
PILOT = 2000  # subjects: a larger cohort starts from the fit to a sample of this size
GAIN, MOMENTUM = 0.5, 0.4
REACH = 0.15  # the longest step, in prior SDs
PER_PARAMETER = 4  # subjects needed for their scores to outline the information


class Problem(NamedTuple):
    """A model with its data.

    `centre` and `precision` give a Gaussian prior on the flattened parameters. `gauge(theta)` has
    a row for each direction in which the likelihood is constant by construction.
    `simulate(theta, subjects, rng)` draws new observations for the given visits.
    """

    model: Density
    subjects: Subjects
    centre: np.ndarray
    precision: np.ndarray
    gauge: Callable[[Parameters], np.ndarray]
    simulate: Callable[[Parameters, Subjects, np.random.Generator], Subjects]


class Ascent(NamedTuple):
    """The estimate, the iterates that led to it, and the chains where they stand.

    `shortfall` is about how much log-likelihood is lost to drift and Monte Carlo error.
    """

    theta: Parameters
    trace: np.ndarray
    shortfall: float
    settled: bool
    walks: list[Walk]


def maximise(
    problem: Problem,
    start: Parameters,
    rng: np.random.Generator,
    *,
    iterations: int = MOST_ITERATIONS,
    tolerance: float = 1.0,
    walks: list[Walk] | None = None,
) -> Ascent:
    """Climb the penalised marginal likelihood, and average the late iterates."""
    count = len(problem.subjects.counts)
    if count > 2 * PILOT and walks is None:
        sample = problem.subjects.take(rng.choice(count, PILOT, replace=False))
        start = maximise(problem._replace(subjects=sample), start, rng, iterations=iterations).theta
    theta, vector = start, flatten(start)
    walks = walks or begin_all(problem.model, theta, problem.subjects, rng)
    step = np.zeros_like(vector)
    allowed = tolerance * (0.1 + 0.004 * len(vector))
    iterates, gradients, shortfall = [], [], np.inf
    with progress("Fitting") as advance:
        for iteration in range(iterations):
            walks = advance_all(problem.model, theta, walks, step, max(0.08, 3 / (iteration + 10)))
            scores = all_scores(walks)
            if _is_due(iteration):
                extra = simulated_scores(problem, theta, PER_PARAMETER * len(vector), rng)[0]
            latest = count * np.cov(np.hstack([scores, extra]), bias=True)
            if iteration == 0:
                information = latest
            information = information + max(0.1, 3 / (iteration + 5)) * (latest - information)
            curvature = with_prior(problem, theta, information)
            iterates.append(vector)
            gradients.append(scores.sum(axis=1) - problem.precision @ (vector - problem.centre))
            if iteration >= 19 and iteration % 4 == 3:
                shortfall = _shortfall(iterates, gradients, curvature)
                if shortfall < allowed:
                    break
            push = GAIN * gradients[-1] + MOMENTUM * curvature @ step
            step = _bounded_step(curvature, push, problem.precision, count)
            vector = vector + step
            theta = unflatten(vector, start)
            advance()
    estimate = np.mean(_late(iterates), axis=0)
    theta = unflatten(estimate, start)
    walks = advance_all(problem.model, theta, walks, estimate - iterates[-1], 0.1)
    return Ascent(theta, np.array(iterates), shortfall, bool(shortfall < allowed), walks)


def with_prior(problem: Problem, theta: Parameters, information: np.ndarray) -> np.ndarray:
    """The curvature of the objective, made so stiff along the gauge that nothing moves there."""
    gauge = np.linalg.qr(problem.gauge(theta).T)[0]
    curvature = information + problem.precision
    return curvature + np.trace(curvature) * gauge @ gauge.T


def simulated_scores(
    problem: Problem, theta: Parameters, wanted: int, rng: np.random.Generator
) -> np.ndarray:
    """Two independent estimates of the scores of enough simulated subjects to make up `wanted`.

    The scores of n subjects span n directions at most. Subjects drawn from the model, on the real
    visit times, add its expected information, and cost no further compilation.
    """
    count = len(problem.subjects.counts)
    if count >= wanted:
        return np.empty((2, len(problem.centre), 0))
    copies = problem.subjects.take(np.resize(rng.permutation(count), max(64, wanted - count)))
    walks = begin_all(problem.model, theta, problem.simulate(theta, copies, rng), rng)
    return paired_scores(problem.model, theta, walks, sweeps=3, rate=0.3)[0]


def paired_scores(
    model: Density, theta: Parameters, walks: list[Walk], *, sweeps: int, rate: float
) -> tuple[np.ndarray, list[Walk]]:
    """Scores averaged over two separate runs of sweeps, (2, parameters, subjects)."""
    still = np.zeros(len(flatten(theta)))
    halves = []
    for _ in range(2):
        walks = advance_all(model, theta, walks, still, rate)  # the gap that separates them
        mean = 0.0
        for _ in range(sweeps):
            walks = advance_all(model, theta, walks, still, rate)
            mean = mean + all_scores(walks) / sweeps
        halves.append(mean)
    return np.array(halves), walks


def _is_due(iteration: int) -> bool:
    """The expected information is renewed often at first, when the parameters move most."""
    return iteration in (0, 5, 12, 24) or iteration % 50 == 0


def _late(history: list[np.ndarray]) -> np.ndarray:
    return np.array(history[-max(1, 2 * len(history) // 5) :])


def _shortfall(
    iterates: list[np.ndarray], gradients: list[np.ndarray], curvature: np.ndarray
) -> float:
    """What a Newton step from the late average would gain, plus what its halves disagree by."""
    gradient = _late(gradients).mean(axis=0)
    first, second = np.array_split(_late(iterates), 2)
    drift = second.mean(axis=0) - first.mean(axis=0)
    return float(gradient @ np.linalg.solve(curvature, gradient) + drift @ curvature @ drift / 4) / 2


def _bounded_step(
    curvature: np.ndarray, push: np.ndarray, precision: np.ndarray, subjects: int
) -> np.ndarray:
    """A Newton step, damped so that a weakly determined direction cannot hold up the others."""
    weights, damping = np.diag(precision), 0.0
    while True:
        step = np.linalg.solve(curvature + np.diag(damping * weights), push)
        if not np.max(step**2 * weights) > REACH**2:
            # No subject's law may change by much more than one nat, or the chains are left behind.
            return step / np.sqrt(max(1.0, step @ curvature @ step / subjects))
        damping = max(1.0, 3 * damping)
