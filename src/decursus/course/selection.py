"""The choices that `auto` leaves to the data: how many sources, and whether joint layers."""

from dataclasses import replace

import numpy as np

from decursus.course.density import Course
from decursus.course.priors import pose
from decursus.course.trajectory import centred, orthogonal
from decursus.inference.curvature import inverse_root
from decursus.inference.density import Parameters, flatten, unflatten
from decursus.inference.problem import Problem
from decursus.inference.saem import Ascent
from decursus.inference.scores import advance, all_scores, resume
from decursus.inference.shrinkage import evidence_for

# The gain in log evidence that joint layers must bring, in all and for each subject. In a large
# cohort some coupling is always significant, but a slight one only slows the fit.
DECISIVE, WORTHWHILE = 8.0, 0.1


def needed_sources(ascent: Ascent) -> int:
    """The principal sources whose variance stands clear of its standard error.

    The bar rises with the number of directions from which chance could pick the largest.
    """
    theta, speed = ascent.theta, np.exp(ascent.theta["log_speed"])[:, None, None]
    loadings = _loadings({name: x[..., None] for name, x in theta.items()}, speed)[..., 0]
    root = _loadings(unflatten(inverse_root(ascent.curvature), theta), speed)
    left, sizes, right = np.linalg.svd(loadings, full_matrices=False)
    errors = np.linalg.norm(np.einsum("kj,ksp,js->jp", left, root, right), axis=1)
    room = len(loadings) - 1 - np.arange(len(sizes))
    return int(np.sum(sizes / (2 * errors) > np.sqrt(2 * room)))


def _loadings(theta: Parameters, speed: np.ndarray) -> np.ndarray:
    """How far each source shifts each marker, and how far it speeds it on in a unit of stage."""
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
    walks, scores = resume(problem.model, theta, ascent.walks), []
    for _ in range(4):
        walks = advance(problem.model, theta, walks, 0.3)
        scores.append(all_scores(walks))
    added = unflatten(np.arange(len(flatten(theta))), theta)["coupling"].ravel()
    gain = evidence_for(problem, theta, np.mean(scores[1:], axis=0), added)
    return gain > max(DECISIVE, WORTHWHILE * problem.size)
