"""The strength of ridge priors, set by the evidence (empirical Bayes)."""

import numpy as np

from decursus.inference.density import Parameters, flatten
from decursus.inference.outer import Outer
from decursus.inference.problem import Problem

MOST_CHANGE = 4.0  # in one update, since the quadratic model holds only nearby


def retune(problem: Problem, theta: Parameters, score: np.ndarray, outer: Outer) -> Problem:
    """MacKay's fixed point: a ridge's penalty should equal its effective number of parameters.

    It is taken at the maximum of the likelihood's quadratic model about `theta`.
    """
    offset, before = flatten(theta) - problem.centre, problem.ridges
    for _ in range(3):
        curvature, precision = outer.curvature(problem), problem.precision
        best = offset + curvature.solve(score - precision @ offset)
        penalties = best * (precision @ best)
        shrinkage = precision.by_parameter(np.sum(curvature.inverses * precision.blocks, axis=-1))
        strengths, ridges = np.ones(len(offset)), []
        for first, ridge in zip(before, problem.ridges, strict=True):
            own = ridge.members
            wanted = ridge.strength * np.sum(1 - shrinkage[own]) / (penalties[own].sum() + 1e-12)
            near = np.clip(wanted, first.strength / MOST_CHANGE, first.strength * MOST_CHANGE)
            ridges.append(ridge._replace(strength=np.clip(near, *ridge.bounds)))
            strengths[own] = ridges[-1].strength
        problem = problem._replace(precision=problem.prior(strengths), ridges=tuple(ridges))
    return problem


def evidence_for(
    problem: Problem, theta: Parameters, scores: np.ndarray, added: np.ndarray
) -> float:
    """The gain in log evidence from freeing parameters that stand at zero, at their best prior.

    It is a score test: only each subject's score at the smaller model is needed.
    """
    information = scores.T @ scores + problem.penalty(problem.null_space(theta)).dense
    gradient = scores.sum(axis=0) - problem.precision @ (flatten(theta) - problem.centre)
    rest = np.setdiff1d(np.arange(len(gradient)), added)
    absorbed = np.linalg.solve(information[np.ix_(rest, rest)], information[np.ix_(rest, added)])
    own = (information - problem.precision.dense)[np.ix_(added, added)]
    spectrum, axes = np.linalg.eigh(own - information[np.ix_(added, rest)] @ absorbed)
    pull = (axes.T @ (gradient[added] - absorbed.T @ gradient[rest])) ** 2
    ridges = np.geomspace(1e-4, 10, 30)[:, None] * spectrum[-1]
    gains = pull / (spectrum + ridges) - np.log1p(spectrum / ridges)
    return float(gains.sum(axis=1).max() / 2)
