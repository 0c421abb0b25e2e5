"""Standard errors where subjects come in clusters, and so are not independent."""

import numpy as np

from decursus.inference.blocks import join
from decursus.inference.information import Uncertainty
from decursus.inference.mcmc import SETTLED
from decursus.inference.saem import Solution
from decursus.inference.scores import advance

SWEEPS = 6
FLOOR = 0.02  # of the information, for directions that neither scores nor the prior reach
LEAST = 0.25  # design effect: fellows can make a contrast more precise, but chance can feign that


def with_clusters(errors: Uncertainty, solution: Solution, cluster: np.ndarray) -> Uncertainty:
    """Stretch the covariance by the design effect, direction by direction.

    That is the variance of the score summed within clusters, over that of subjects taken alone.
    Unlike a plain sandwich, it keeps the observed information where clusters do not matter.
    """
    problem, root, samplers = solution.problem, errors.root, errors.samplers
    if errors.saddle:
        return errors
    batches, scores = [each.batch for each in samplers], np.zeros(())
    for _ in range(SWEEPS):
        advance(problem.model, solution.theta, samplers, SETTLED)
        scores = scores + join(batches, [(x.scores @ root).T for x in samplers]).T / SWEEPS
    scores = scores - scores.mean(axis=0)
    sums = np.zeros((cluster.max() + 1, root.shape[1]))
    np.add.at(sums, cluster, scores)
    prior = root.T @ (problem.precision @ root) + FLOOR * np.eye(root.shape[1])
    alone = prior + scores.T @ scores
    together = prior + sums.T @ sums * len(sums) / (len(sums) - 1)
    values, turn = np.linalg.eigh(alone)
    whiten = turn / np.sqrt(values) @ turn.T
    effects, turn = np.linalg.eigh(whiten @ together @ whiten)
    return errors._replace(root=root @ (turn * np.sqrt(effects.clip(LEAST)) @ turn.T))
