"""The choices that `auto` leaves to the data: how many sources, and which parts on trial."""

import numpy as np

from decursus.base.arrays import Arrays
from decursus.course.core.density import Course
from decursus.course.parts.kinds import Clock, of_kind
from decursus.course.parts.records import TYPICAL
from decursus.inference.density import flatten
from decursus.inference.likelihood import rough_likelihood
from decursus.inference.outer import Outer
from decursus.inference.problem import Problem
from decursus.inference.saem import Solution
from decursus.inference.scores import advance, all_scores, resume
from decursus.inference.shrinkage import evidence_for

# The gain in log evidence that a part must bring, in all and for each subject. Some gain is
# significant in any large cohort, but a slight one slows the fit and forecasts no better.
DECISIVE, WORTHWHILE = 8.0, 0.2
DOUBTFUL = 5  # times the charge for a source: a refit does not win back more
SWEEPS, ADAPTATION = 4, 0.3  # a brief run, since the chains stand where they should already


def needed_sources(course: Course, solution: Solution) -> int:
    """The principal sources that raise the likelihood by more than BIC charges for them.

    Wald tests would drop real ones, since a loading's error is far from Gaussian. So they are taken
    out. Markers' own levels can stand in for a weak one, and how much they have left to it depends
    on the seed. Hence the loss is net of what a refit would win back.
    """
    theta, problem = solution.theta, solution.problem
    loadings = _loadings(course, theta)
    axes = np.linalg.svd(loadings, full_matrices=False).Vh
    full, charge = rough_likelihood(course, theta, solution.samplers) if len(axes) else 0.0, 0.0
    for count in range(len(axes), 0, -1):
        kept = axes[: count - 1].T @ axes[: count - 1]
        fewer = theta | {name: theta[name] @ kept for name in course.loadings}
        charge += (len(loadings) - count) * np.log(problem.size) / 2
        loss = full - rough_likelihood(course, fewer, solution.samplers)
        if charge < loss < DOUBTFUL * charge:
            loss -= _within_reach(solution, fewer) - _within_reach(solution, theta)
        if loss > charge:
            return count
    return 0


def _within_reach(solution: Solution, theta: Arrays) -> float:
    """The log-likelihood that a Newton step from these parameters promises."""
    problem = solution.problem
    scores = scores_at(problem, theta, solution)
    outer = Outer().with_scores(problem, theta, scores, 1, 0)
    gradient = scores.sum(axis=0) - problem.precision @ (flatten(theta) - problem.centre)
    return float(gradient @ outer.curvature(problem).solve(gradient) / 2)


def scores_at(problem: Problem, theta: Arrays, nearby: Solution) -> np.ndarray:
    """Each subject's, from a brief run."""
    samplers, scores = resume(problem.model, theta, problem.subjects, nearby.samplers), []
    for _ in range(SWEEPS):
        samplers = advance(problem.model, theta, samplers, ADAPTATION)
        scores.append(all_scores(samplers))
    return np.mean(scores[1:], axis=0)


def _loadings(course: Course, theta: Arrays) -> np.ndarray:
    """How far each source shifts each marker, and how far it speeds it on in a unit of stage."""
    process, sources = course.given(theta), np.eye(course.population.sources)[:, None]
    effects = TYPICAL._replace(sources=sources)
    shifts = process.shift(effects)[:, 0]
    if not of_kind(course.parts, Clock):
        return shifts
    log_pace = process.means(sources, effects.regressors).log_pace
    speeds = process.velocity * (log_pace + np.log(process.retimed(effects).pace))
    return np.vstack([shifts, speeds[:, 0]])


def earns_its_place(smaller: Solution, problem: Problem, theta: Arrays) -> bool:
    """Whether the further parameters of a problem do, by a score test that needs no fit of it."""
    added = flatten(
        {name: np.full(x.shape, name not in smaller.theta) for name, x in theta.items()}
    )
    gain = evidence_for(problem, theta, scores_at(problem, theta, smaller), np.flatnonzero(added))
    return gain > max(DECISIVE, WORTHWHILE * problem.size)
