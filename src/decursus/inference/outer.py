"""The outer product of subjects' scores (OPG), which stands in for the information.

It equals the Hessian if the model is true and subjects are many. With many markers it is taken
for each marker's parameters, and apart from that along the collective directions.
"""

from typing import NamedTuple

import numpy as np

from decursus.inference.density import Parameters
from decursus.inference.matrices import Blocked, inverse_root
from decursus.inference.mcmc import forgetting
from decursus.inference.problem import Problem, without
from decursus.inference.scores import Sampler, all_scores, thinned

MOST_BLOCKS = 200  # a larger cohort takes it from an even sample of its blocks
# Without probes in all directions, a block is filled as if it were so many times larger.
CAUTION = 3
FORGETTING = 0.25  # at least, since the scores change as θ moves


class Running(NamedTuple):
    """Each subject's averaged scores, and their averaged products."""

    scores: np.ndarray = np.zeros(())
    product: np.ndarray = np.zeros(())

    def renewed(self, scores: np.ndarray, free: int, weight: float, iteration: int) -> Running:
        """Monte Carlo noise inflates the product, so each subject's score is averaged first."""
        scores = self.scores + forgetting(iteration, 4, 4, FORGETTING) * (scores - self.scores)
        rate = forgetting(iteration, 3, 5, FORGETTING) if iteration else 1.0
        return Running(scores, self.product + rate * (weight * _outer(scores, free) - self.product))


class Outer(NamedTuple):
    """The OPG in the blocks and along the collective `axes`, with the invariances just then."""

    blocks: Running = Running()
    collective: Running = Running()
    axes: np.ndarray = np.zeros(())
    null: np.ndarray = np.zeros(())

    def renewed(
        self, problem: Problem, theta: Parameters, samplers: list[Sampler], iteration: int
    ) -> Outer:
        """Take in the samplers' scores."""
        sample, weight = thinned(samplers, MOST_BLOCKS)
        return self.with_scores(problem, theta, all_scores(sample), weight, iteration)

    def with_scores(
        self, problem: Problem, theta: Parameters, scores: np.ndarray, weight: float, iteration: int
    ) -> Outer:
        """Take in those of some subjects, each of whom stands for `weight`."""
        scores, null = scores.T, problem.null_space(theta)
        axes, own = without(null, problem.collective(theta).T), problem.precision.by_block(scores)
        free = problem.free if problem.precision.is_dense else CAUTION * own.shape[1]
        return Outer(
            self.blocks.renewed(own, free, weight, iteration),
            self.collective.renewed(axes.T @ scores, CAUTION * axes.shape[1], weight, iteration),
            axes,
            null,
        )

    def own(self, problem: Problem) -> Blocked:
        """The objective's curvature in each block, where all other blocks stay as they are."""
        prior = problem.precision.blocks_alone().plus_diagonal(problem.pins)
        return prior.plus_blocks(self.blocks.product)

    def collective_root(self, problem: Problem) -> np.ndarray:
        """The collective directions, each about a standard error long."""
        prior = self.axes.T @ (problem.precision @ self.axes)
        curvature = self.collective.product + prior
        return self.axes @ inverse_root(curvature + 1e-9 * np.diag(1 + np.diag(curvature)))

    def curvature(self, problem: Problem) -> Blocked:
        """That of the objective. A step under it is the blocks' own plus the collective one."""
        return problem.stiffened(self.own(problem).freed(self.collective_root(problem)), self.null)


def _outer(scores: np.ndarray, free: int) -> np.ndarray:
    """n scores span n directions at most, so some of the diagonal fills the others."""
    centred = scores - scores.mean(axis=-1, keepdims=True)
    fill = min(0.3, 0.1 * (free / scores.shape[-1]) ** 2)
    return centred @ centred.mT * (1 + fill * np.eye(scores.shape[-2]))
