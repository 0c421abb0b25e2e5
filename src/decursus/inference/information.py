"""The covariance of the estimates."""

from math import ceil
from typing import NamedTuple

import numpy as np

from decursus.inference.curvature import inverse_root
from decursus.inference.density import flatten, unflatten
from decursus.inference.likelihood import rough_likelihood
from decursus.inference.louis import ENOUGH_BLOCKS, MOST_AXES, observed_information
from decursus.inference.mcmc import SETTLED
from decursus.inference.saem import Solution
from decursus.inference.scores import Sampler, advance, thinned

ENOUGH, MOST_ROUNDS = 400, 12  # subjects' worth of draws, which give errors to a few percent
SHARED = 96  # parameters, from the smallest arrays up
# The information along an axis, as a share of what the fit took it to be, is held to be this at
# least. Less is within the error of measuring it, and the standard errors are wide already.
FLAT = 0.02
SUSPECT = 0.25  # so much below zero is looked into
PROMISED = 2.0  # the gain in log-likelihood that is then looked for, a step away


class Uncertainty(NamedTuple):
    """The covariance is `root @ root.T`.

    `dimension` counts the parameters that the data determine, so a shrunken one counts less.
    At a `saddle` there is no covariance, and `root` has no columns. `monte_carlo` is such a root
    for the distance from the optimum: the iterates' scatter, and the Newton step that is left.
    """

    root: np.ndarray
    dimension: float
    samplers: list[Sampler]
    saddle: bool
    monte_carlo: np.ndarray


def uncertainty(solution: Solution) -> Uncertainty:
    """Invert the observed information.

    A large model with ridges gets it only along the directions that matter to the parameters
    that its markers share. Elsewhere the fit's own curvature stands in.
    """
    problem, theta, samplers = solution.problem, solution.theta, solution.samplers
    root = inverse_root(solution.curvature)
    rest = root[:, :0]
    if problem.shrunk and len(root) > MOST_AXES:
        sizes = flatten({name: np.full(np.shape(x), np.size(x)) for name, x in theta.items()})
        shared = np.argsort(sizes, kind="stable")[:SHARED]
        root, rest = np.hsplit(root @ np.linalg.qr(root[shared].T, mode="complete")[0], [SHARED])
    rounds = min(MOST_ROUNDS, ceil(ENOUGH / max(problem.size, root.shape[1])))
    information = root.T @ problem.penalty(problem.null_space(theta)) @ root
    for _ in range(rounds):
        samplers = advance(problem.model, theta, samplers, SETTLED)
        information += observed_information(problem.model, theta, samplers, root) / rounds
    values, axes = np.linalg.eigh(information)
    saddle = _is_saddle(solution, root @ axes[:, 0], values[0])
    # Turned back, since rounding turns axes of like information, and with them a forecast's draws.
    root = np.hstack([root @ axes / np.sqrt(np.maximum(np.abs(values), FLAT)) @ axes.T, rest])
    shrinkage = np.sum(root * (problem.precision @ root))
    dimension = len(root) - len(problem.invariances(theta)) - shrinkage
    monte_carlo = np.column_stack([solution.scatter, root @ (root.T @ solution.gradient)])
    return Uncertainty(
        root[:, :0] if saddle else root, float(dimension), samplers, saddle, monte_carlo
    )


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
    offset = vector - problem.centre
    return float(weight * found - offset @ problem.precision @ offset / 2)
