"""The covariance of the estimates."""

from math import ceil
from typing import NamedTuple

import numpy as np

from decursus.inference.density import flatten, unflatten
from decursus.inference.likelihood import rough_likelihood
from decursus.inference.louis import ENOUGH_BLOCKS, MOST_AXES, abreast, observed_information
from decursus.inference.matrices import Blocked, inverse_root
from decursus.inference.mcmc import SETTLED
from decursus.inference.saem import Solution
from decursus.inference.scores import Sampler, advance, thinned

# Subjects' worth of draws. The noise of a first, rough measurement matters only along its flattest
# axes, so those are measured again, which gives errors to a few percent.
ROUGH, ENOUGH, FLATTEST, MOST_ROUNDS = 100, 400, 24, 12
SHARED = 96  # parameters, from the smallest arrays up
# The information along an axis, as a share of what the fit took it to be, is held to be this at
# least. Less is within the error of measuring it, and the standard errors are wide already.
FLAT = 0.02
SUSPECT = 0.25  # so much below zero is looked into
PROMISED = 2.0  # the gain in log-likelihood that is then looked for, a step away


class Uncertainty(NamedTuple):
    """The covariance is `root @ root.T`.

    `dimension` counts the parameters that the data determine, so a shrunken one counts less.
    At a `saddle` there is no covariance, and `root` has no columns.
    """

    root: np.ndarray
    dimension: float
    samplers: list[Sampler]
    saddle: bool


def uncertainty(solution: Solution) -> Uncertainty:
    """Invert the observed information, along some axes. Elsewhere the fit's curvature stands in."""
    problem, theta, samplers = solution.problem, solution.theta, solution.samplers
    axes, rest = _axes(solution)
    penalty = problem.penalty(problem.null_space(theta))

    def principal(along: np.ndarray, subjects: int) -> tuple[np.ndarray, np.ndarray]:
        rounds = ceil(subjects * abreast(samplers) / max(problem.size, along.shape[1]))
        found = []
        for _ in range(min(MOST_ROUNDS, rounds)):
            advance(problem.model, theta, samplers, SETTLED)
            found.append(observed_information(problem.model, theta, samplers, along))
        values, turn = np.linalg.eigh(along.T @ (penalty @ along) + np.mean(found, axis=0))
        return values, turn

    values, turn = principal(axes, ENOUGH if axes.shape[1] <= FLATTEST else ROUGH)
    if len(values) > FLATTEST:
        values[:FLATTEST], within = principal(axes @ turn[:, :FLATTEST], ENOUGH)
        turn[:, :FLATTEST] = turn[:, :FLATTEST] @ within
    saddle = _is_saddle(solution, axes @ turn[:, 0], values[0])
    # Turned back, since rounding turns axes of like information, and with them a forecast's draws.
    measured = axes @ turn / np.sqrt(np.maximum(np.abs(values), FLAT)) @ turn.T
    root = np.hstack([measured, rest])
    shrinkage = np.sum(root * (problem.precision @ root))
    moving = ~problem.pinned | problem.collective(theta).any(axis=0)
    dimension = moving.sum() - len(problem.invariances(theta)) - shrinkage
    return Uncertainty(root[:, :0] if saddle else root, float(dimension), samplers, saddle)


def rough_root(solution: Solution) -> np.ndarray:
    """Of the covariance, from the fit's own curvature."""
    return np.hstack(_axes(solution))


def _axes(solution: Solution) -> tuple[np.ndarray, np.ndarray]:
    """A root of the covariance under the fit's curvature: the columns to measure, and the rest.

    A large model with ridges is measured along what matters to the parameters that markers share.
    """
    problem, (matrix, outer, *_) = solution.problem, solution.curvature
    if not matrix.is_dense:
        return outer.collective_root(problem), _side_by_side(outer.own(problem))
    root = inverse_root(matrix.dense)
    if not problem.ridges or len(root) <= MOST_AXES:
        return root, root[:, :0]
    sizes = flatten({name: np.full(np.shape(x), np.size(x)) for name, x in solution.theta.items()})
    shared = np.argsort(sizes, kind="stable")[:SHARED]
    root = root @ np.linalg.qr(root[shared].T, mode="complete")[0]
    return root[:, :SHARED], root[:, SHARED:]


def _side_by_side(own: Blocked) -> np.ndarray:
    """The roots of the blocks' inverses, in the same few columns.

    That is exact within a block. Each is turned at random, so between blocks the errors cancel.
    """
    turns = np.linalg.qr(np.random.default_rng(0).standard_normal(own.blocks.shape))
    signs = np.sign(np.diagonal(turns.R, axis1=1, axis2=2))[:, None]
    return own.by_parameter(np.linalg.cholesky(own.inverses) @ (signs * turns.Q))


def _is_saddle(solution: Solution, axis: np.ndarray, information: float) -> bool:
    """Whether the likelihood does rise along an axis whose information was found to be negative.

    Chance can make it so, and so can a ridge that bends. The likelihood then falls on both sides.
    """
    if information > -SUSPECT:
        return False
    step = axis * np.sqrt(2 * PROMISED / -information)
    here, *sides = (_objective(solution, sign * step) for sign in (0, -1, 1))
    return bool(np.mean(sides) - here > PROMISED / 4)


def _objective(solution: Solution, step: np.ndarray) -> float:
    """The penalised log-likelihood a step away."""
    problem, vector = solution.problem, flatten(solution.theta) + step
    sample, weight = thinned(solution.samplers, ENOUGH_BLOCKS)
    samplers = [sampler._replace(chains=sampler.following(step)) for sampler in sample]
    found = rough_likelihood(problem.model, unflatten(vector, solution.theta), samplers)
    return float(weight * found + problem.log_prior(vector))
