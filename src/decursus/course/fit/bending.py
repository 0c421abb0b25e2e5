"""Geodesics Bending as published: fit the model, fit a kernel layer to its residuals, repeat."""

from dataclasses import replace

import numpy as np

from decursus.base.errors import InputError
from decursus.course.core.assembly import assemble
from decursus.course.core.density import Process
from decursus.course.parts.layers import MOST_CONTROL_POINTS, PADDING
from decursus.course.setting.frame import Setting
from decursus.course.setting.options import Options
from decursus.geometry.kernels import Kernel, fit_field, grid_near, subsample
from decursus.inference.blocks import join
from decursus.inference.density import Subjects
from decursus.inference.saem import Solution, maximise

SUBSAMPLE = 192  # control points: about as many as a grid has for a few markers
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


def bend(
    setting: Setting, solution: Solution, rng: np.random.Generator
) -> tuple[Setting, Solution, float]:
    """The setting with its layers, the fit after the last, and their effective parameters."""
    options, subjects = setting.options, solution.problem.subjects
    kernel, at = Kernel(options.kernel, options.width), _fitted(setting.but(layers=0), solution)
    centres = control_points(options, subjects, at)
    padded = np.pad(centres, ((0, -len(centres) % PADDING), (0, 0))).astype(np.float32)
    weights, dimension = np.zeros((options.layers, *padded.shape), np.float32), 0.0
    for layer in range(options.layers):
        at = _fitted(setting, solution) if layer else at
        importance = subjects.visits["seen"] * np.exp(-2 * solution.theta["log_noise"])[:, None]
        norm = MARGIN * kernel.safe_norm(len(at))
        field = fit_field(kernel, centres, at, subjects.visits["value"] - at, importance, norm)
        weights[layer, : len(centres)], dimension = field.weights, dimension + field.dimension
        setting = replace(setting, entries={"control_points": padded, "layers": weights.copy()})
        iterations = options.iterations if layer + 1 == options.layers else BETWEEN_LAYERS
        problem = solution.problem._replace(model=assemble(setting), tuned=True)
        solution = maximise(
            problem, solution.theta, rng, iterations=iterations, after=solution.samplers
        )
    return setting, solution, dimension


def _fitted(setting: Setting, solution: Solution) -> np.ndarray:
    """The `points` at the subjects' posterior means."""
    samplers = solution.samplers
    z = join(
        [each.batch for each in samplers], [each.chains.z.mean(axis=-1).T for each in samplers]
    )
    return points(assemble(setting).given(solution.theta), solution.problem.subjects, z)


def points(process: Process, subjects: Subjects, z: np.ndarray) -> np.ndarray:
    """The expected (markers, visits) of subjects whose effects are z."""
    effects = process.subject(z[..., None], subjects.by_draw).effects.take(subjects.owner)
    return process.expected(effects, subjects.visits["time"][:, None])[..., 0]
