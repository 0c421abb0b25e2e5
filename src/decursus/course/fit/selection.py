"""The choices that `auto` leaves to the data: how many sources, and which parts on trial."""

import numpy as np

from decursus.base.arrays import Arrays
from decursus.course.core.density import Course
from decursus.course.parts.kinds import Clock, of_kind
from decursus.course.parts.records import TYPICAL
from decursus.inference.density import flatten
from decursus.inference.likelihood import rough_likelihood
from decursus.inference.problem import Problem
from decursus.inference.saem import Solution
from decursus.inference.scores import advance, all_scores, resume
from decursus.inference.shrinkage import evidence_for

# The gain in log evidence that a part must bring, in all and for each subject. Some gain is
# significant in any large cohort, but a slight one slows the fit and forecasts no better.
DECISIVE, WORTHWHILE = 8.0, 0.2
SWEEPS, ADAPTATION = 4, 0.3  # a brief run, since the chains stand where they should already


def needed_sources(course: Course, solution: Solution) -> int:
    """The principal sources that raise the likelihood by more than BIC charges for them.

    The other parameters stay as they are, so a doubtful source is kept. Wald tests would drop
    real ones, since a loading's error is far from Gaussian.
    """
    theta = solution.theta
    loadings = _loadings(course, theta)
    axes = np.linalg.svd(loadings, full_matrices=False).Vh

    def log_likelihood(count: int) -> float:
        kept = {name: theta[name] @ axes[:count].T @ axes[:count] for name in course.loadings}
        return rough_likelihood(course, theta | kept, solution.samplers)

    full, charge = log_likelihood(len(axes)) if len(axes) else 0.0, 0.0
    for count in range(len(axes), 0, -1):
        charge += (len(loadings) - count) * np.log(solution.problem.size) / 2
        if full - log_likelihood(count - 1) > charge:
            return count
    return 0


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
    samplers, scores = resume(problem.model, theta, problem.subjects, smaller.samplers), []
    for _ in range(SWEEPS):
        samplers = advance(problem.model, theta, samplers, ADAPTATION)
        scores.append(all_scores(samplers))
    added = flatten(
        {name: np.full(x.shape, name not in smaller.theta) for name, x in theta.items()}
    )
    gain = evidence_for(problem, theta, np.mean(scores[1:], axis=0), np.flatnonzero(added))
    return gain > max(DECISIVE, WORTHWHILE * problem.size)
