"""The choices that `auto` leaves to the data: how many sources, and whether joint layers."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from decursus.course.core.density import Course
from decursus.course.fit.priors import pose
from decursus.course.parts.trajectory import LOADINGS, centred, orthogonal
from decursus.inference.density import Parameters, flatten, unflatten
from decursus.inference.likelihood import marginal_likelihood
from decursus.inference.problem import Problem
from decursus.inference.saem import Ascent
from decursus.inference.scores import advance, all_scores, resume
from decursus.inference.shrinkage import evidence_for

# The gain in log evidence that joint layers must bring, in all and for each subject. Some coupling
# is significant in any large cohort, but a slight one slows the fit and forecasts no better.
DECISIVE, WORTHWHILE = 8.0, 0.2


def needed_sources(ascent: Ascent) -> int:
    """The principal sources that raise the likelihood by more than BIC charges for them.

    The other parameters stay as they are, so a doubtful source is kept. Wald tests would drop
    real ones, since a loading's error is far from Gaussian.
    """
    problem, theta = ascent.problem, ascent.theta
    loadings = _loadings(theta)
    axes = np.linalg.svd(loadings, full_matrices=False).Vh

    def log_likelihood(count: int) -> float:
        kept = {k: theta[k] @ axes[:count].T @ axes[:count] for k in theta.keys() & LOADINGS}
        walks = [walk._replace(rng=deepcopy(walk.rng)) for walk in ascent.walks]  # the same draws
        return marginal_likelihood(problem.model, theta | kept, walks, most=2).by_subject.sum()

    full, charge = log_likelihood(len(axes)) if len(axes) else 0.0, 0.0
    for count in range(len(axes), 0, -1):
        charge += (len(loadings) - count) * np.log(problem.size) / 2
        if full - log_likelihood(count - 1) > charge:
            return count
    return 0


def _loadings(theta: Parameters) -> np.ndarray:
    """How far each source shifts each marker, and how far it speeds it on in a unit of stage."""
    speed = np.exp(theta["log_speed"])[:, None]
    shifts = orthogonal(theta["mixing"], speed)
    if "tempo" not in theta:
        return shifts
    return np.vstack([shifts, speed * (centred(theta["tempo"], speed) + theta["pace_with"])])


def with_joint_layers(ascent: Ascent, start: Parameters) -> tuple[Problem, Parameters]:
    """The larger model, standing where the smaller one ended."""
    course: Course = ascent.problem.model  # type: ignore[assignment]
    course = replace(course, trajectory=replace(course.trajectory, joint=True))
    zero = {"coupling": np.zeros(course.shapes(len(start["level"]))["coupling"])}
    return pose(course, ascent.problem.subjects, start | zero), ascent.theta | zero


def joint_layers_earn_their_place(ascent: Ascent, problem: Problem, theta: Parameters) -> bool:
    """By a score test, which needs no fit of the larger model."""
    walks, scores = resume(problem.model, theta, problem.subjects, ascent.walks), []
    for _ in range(4):
        walks = advance(problem.model, theta, walks, 0.3)
        scores.append(all_scores(walks))
    added = unflatten(np.arange(len(flatten(theta))), theta)["coupling"].ravel()
    gain = evidence_for(problem, theta, np.mean(scores[1:], axis=0), added)
    return gain > max(DECISIVE, WORTHWHILE * problem.size)
