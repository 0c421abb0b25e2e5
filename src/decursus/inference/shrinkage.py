"""The strength of ridge priors, set by the evidence (empirical Bayes)."""

import numpy as np

from decursus.inference.density import Parameters, flatten
from decursus.inference.problem import Problem

MOST_CHANGE = 4.0  # in one update, since the quadratic model holds only nearby
# Bounds on a ridge's largest precision. Under a looser one, weights use wild values where data
# are absent to mimic other misfits, and the likelihood grows too rough to climb.
LOOSEST, TIGHTEST = 6.0, 1e6


def retune(problem: Problem, theta: Parameters, score: np.ndarray, opg: np.ndarray) -> Problem:
    """MacKay's fixed point: a group's penalty should equal its effective number of parameters.

    It is taken at the maximum of the likelihood's quadratic model about `theta`.
    """
    offset, before = flatten(theta) - problem.centre, problem.precision
    for _ in range(3):
        covariance = np.linalg.inv(opg + problem.penalty(problem.null_space(theta)))
        best = offset + covariance @ (score - problem.precision @ offset)
        precision = problem.precision.copy()
        for group in problem.shrunk:
            block = np.ix_(group, group)
            effective = len(group) - np.sum(covariance[block] * precision[block])
            factor = effective / (best[group] @ precision[block] @ best[group] + 1e-12)
            change = factor * precision[block].max() / before[block].max()
            largest = before[block].max()
            wanted = largest * np.clip(change, 1 / MOST_CHANGE, MOST_CHANGE)
            precision[block] = before[block] * np.clip(wanted, LOOSEST, TIGHTEST) / largest
        problem = problem._replace(precision=precision)
    return problem


def evidence_for(
    problem: Problem, theta: Parameters, scores: np.ndarray, added: np.ndarray
) -> float:
    """The gain in log evidence from freeing parameters that stand at zero, at their best prior.

    It is a score test: only each subject's score at the smaller model is needed.
    """
    information = scores.T @ scores + problem.penalty(problem.null_space(theta))
    gradient = scores.sum(axis=0) - problem.precision @ (flatten(theta) - problem.centre)
    rest = np.setdiff1d(np.arange(len(gradient)), added)
    absorbed = np.linalg.solve(information[np.ix_(rest, rest)], information[np.ix_(rest, added)])
    own = (information - problem.precision)[np.ix_(added, added)]
    spectrum, axes = np.linalg.eigh(own - information[np.ix_(added, rest)] @ absorbed)
    pull = (axes.T @ (gradient[added] - absorbed.T @ gradient[rest])) ** 2
    ridges = np.geomspace(1e-4, 10, 30)[:, None] * spectrum[-1]
    gains = pull / (spectrum + ridges) - np.log1p(spectrum / ridges)
    return float(gains.sum(axis=1).max() / 2)
