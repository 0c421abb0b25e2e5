"""Huber's standard errors for a few parameters, which hold even if the model is wrong."""

import numpy as np

from decursus.inference.density import flatten
from decursus.inference.information import Uncertainty
from decursus.inference.louis import ENOUGH_BLOCKS, observed_information
from decursus.inference.matrices import inverse_root
from decursus.inference.mcmc import SETTLED
from decursus.inference.saem import Solution
from decursus.inference.scores import advance, all_scores, thinned

MOST = 48  # parameters in an array, each of which costs a pass over the data in every sweep
SWEEPS = 4
LEAST = 0.1  # of the outer product, which the information is held to be


def sandwiched(errors: Uncertainty, solution: Solution, names: list[str]) -> Uncertainty:
    """The named parameters get the wider of Huber's errors and the model's own.

    Their score is net of the other parameters', by regression over subjects. Its slope is measured
    in them alone. The whole inverse Hessian would do both, but is noisy along its flat axes.
    """
    problem, theta, root = solution.problem, solution.theta, errors.root
    chosen = flatten({k: np.full(x.shape, k in names and x.size <= MOST) for k, x in theta.items()})
    if errors.saddle or not chosen.any():
        return errors
    outer = solution.curvature.outer
    units = 1.0 * (np.flatnonzero(chosen)[:, None] == np.arange(len(chosen)))
    axes = np.transpose(list(map(outer.curvature(problem).solve, units)))
    axes = axes @ inverse_root(axes[chosen])
    slope, variance = _measured(errors, solution, axes, axes * chosen[:, None])
    values, turn = np.linalg.eigh((slope + slope.T) / 2)
    whiten = turn / np.sqrt(values.clip(LEAST))
    ratios, turn = np.linalg.eigh(whiten.T @ variance @ whiten)
    wanted = axes[chosen] @ whiten @ turn * np.sqrt(ratios.clip(1))
    return errors._replace(root=stretched(root, chosen, wanted))


def stretched(root: np.ndarray, rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A root in which some rows have the covariance of `wanted`. Others only follow them."""
    columns, present = np.linalg.qr(root[rows].T)
    left, sizes, _ = np.linalg.svd(np.linalg.solve(present.T, wanted), full_matrices=False)
    return root + root @ columns @ (left * (sizes - 1) @ left.T) @ columns.T


def _measured(
    errors: Uncertainty, solution: Solution, axes: np.ndarray, moves: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How the gradient along some axes falls with some moves, and its variance, with the prior."""
    model, theta, scores, information = solution.problem.model, solution.theta, [], []
    sample, weight = thinned(errors.samplers, ENOUGH_BLOCKS)
    both, count, precision = np.hstack([axes, moves]), axes.shape[1], solution.problem.precision
    for _ in range(SWEEPS):
        scores.append(all_scores(advance(model, theta, sample, SETTLED)) @ axes)
        information.append(observed_information(model, theta, sample, both)[:count, count:])
    # The product of two sets of scores has none of their Monte Carlo variance.
    first, second = (x.mean(axis=0) for x in np.split(np.array(scores), 2))
    cross = (first - first.mean(axis=0)).T @ (second - second.mean(axis=0))
    slope = weight * np.mean(information, axis=0) + axes.T @ (precision @ moves)
    return slope, weight * (cross + cross.T) / 2 + axes.T @ (precision @ axes)
