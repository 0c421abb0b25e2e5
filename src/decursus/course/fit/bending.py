"""Geodesics Bending as published: fit the model, fit a kernel layer to its residuals, repeat."""

from dataclasses import replace

import numpy as np

from decursus.base.errors import InputError
from decursus.course.core.density import Course
from decursus.course.setting.options import Options
from decursus.geometry.kernels import Kernel, fit_field, grid_near, subsample
from decursus.geometry.layers import Layers
from decursus.inference.blocks import join
from decursus.inference.density import Parameters, Subjects, on_lanes
from decursus.inference.saem import Ascent, maximise

MOST_CONTROL_POINTS = 1500
SUBSAMPLE = 192
BETWEEN_LAYERS = 6  # iterations, each of them a Newton step from close by
MARGIN = 0.95  # of the norm at which a layer could stop being invertible


def control_points(options: Options, subjects: Subjects, expected: np.ndarray) -> np.ndarray:
    """Near the visits, of which `expected` completes those that lack some markers."""
    points = np.where(subjects.visits["seen"], subjects.visits["value"], expected).T
    if options.control == "subsample":
        return subsample(points, options.width, SUBSAMPLE)
    nodes = grid_near(points, options.width, MOST_CONTROL_POINTS)
    if nodes is None or not len(nodes):
        raise InputError(
            f"A grid of width={options.width:g} cannot cover these markers with at most "
            f"{MOST_CONTROL_POINTS:,} control points. Raise width, or use control='subsample'."
        )
    return nodes


def bend(ascent: Ascent, options: Options, rng: np.random.Generator) -> tuple[Ascent, float]:
    """The fit after the last layer, and the layers' effective number of parameters."""
    course: Course = ascent.problem.model  # type: ignore[assignment]
    subjects, kernel = ascent.problem.subjects, Kernel(options.kernel, options.width)
    centres = control_points(options, subjects, _fitted_points(course, ascent))
    # Spare control points without weight let folds of nearly one size share compiled code.
    padded = np.pad(centres, ((0, -len(centres) % 32), (0, 0))).astype(np.float32)
    weights, dimension = np.zeros((options.layers, *padded.shape), np.float32), 0.0
    for layer in range(options.layers):
        points = _fitted_points(course, ascent)
        importance = subjects.visits["seen"] * np.exp(-2 * ascent.theta["log_noise"])[:, None]
        norm = MARGIN * kernel.safe_norm(len(points))
        field = fit_field(
            kernel, centres, points, subjects.visits["value"] - points, importance, norm
        )
        weights, dimension = weights.copy(), dimension + field.dimension
        weights[layer, : len(centres)] = field.weights
        layers = Layers(padded, weights, kernel)
        course = replace(course, trajectory=replace(course.trajectory, layers=layers))
        iterations = options.iterations if layer + 1 == options.layers else BETWEEN_LAYERS
        problem = ascent.problem._replace(model=course, tuned=True)
        ascent = maximise(problem, ascent.theta, rng, iterations=iterations, after=ascent.walks)
    return ascent, dimension


def _fitted_points(course: Course, ascent: Ascent) -> np.ndarray:
    walks = ascent.walks
    z = join([walk.part for walk in walks], [walk.chains.z.mean(axis=-1).T for walk in walks])
    return points_at(course, ascent.theta, ascent.problem.subjects, z)


def points_at(course: Course, theta: Parameters, subjects: Subjects, z: np.ndarray) -> np.ndarray:
    """The expected (markers, visits) of subjects whose effects are z."""
    theta, owner = on_lanes(theta), subjects.owner
    traits = {name: trait[..., None, owner] for name, trait in subjects.traits.items()}
    effects = course.population.effects(theta, z[:, None, owner], traits)
    return course.expected(theta, effects, subjects.visits["time"])[:, 0]
