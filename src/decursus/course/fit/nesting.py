"""Two models of one cohort, fitted in turn under one prior, so that only their effects differ."""

from typing import NamedTuple

import numpy as np

from decursus.base.arrays import Arrays
from decursus.cohort import Cohort
from decursus.course.core.fitted import Fitted
from decursus.course.fit.priors import first_guess, pose
from decursus.course.fit.start import table_moments
from decursus.inference.density import flatten
from decursus.inference.likelihood import marginal_likelihood
from decursus.inference.problem import Problem
from decursus.inference.saem import Solution, maximise


class Gain(NamedTuple):
    """Of the larger model over the smaller, in log-likelihood, with its Monte Carlo error."""

    estimate: float
    error: float
    settled: bool


def gain_of(larger: Fitted, smaller: Fitted, cohorts: list[Cohort], seed: int) -> Gain:
    """A fit goes on creeping along flat valleys, so the two take turns: larger, smaller, larger,
    smaller. Each of the middle two is set against the mean of its neighbours."""
    rng, most = np.random.default_rng([seed, 7]), larger.options.iterations
    problem, start = _posed(larger, cohorts[0])
    fits = [maximise(problem, start, rng, iterations=most)]
    problem, start = _posed(smaller, cohorts[1])
    models = [(_shrunk_like(problem, fits[0]), start)]
    models.append((fits[0].problem._replace(tuned=True), fits[0].theta))
    effects = {*larger.effects, *smaller.effects}
    for turn in range(3):
        (problem, own), last = models[turn % 2], fits[-1]
        start = {name: x if name in effects else last.theta[name] for name, x in own.items()}
        fits.append(maximise(problem, start, rng, iterations=most))
        models[turn % 2] = problem, fits[-1].theta
    (a, b, c, d), errors = np.transpose([_objective(each) for each in fits])
    first, second = (a + c) / 2 - b, c - (b + d) / 2
    error = np.hypot(np.linalg.norm(errors * [1, 3, 3, 1]) / 4, (first - second) / 2)
    return Gain((first + second) / 2, error, all(each.settled for each in fits))


def _posed(fitted: Fitted, cohort: Cohort) -> tuple[Problem, Arrays]:
    """The start is its own estimates, where it has any."""
    subjects = fitted.encode(cohort)
    moments = table_moments(fitted, subjects)
    start = first_guess(fitted.course, moments)
    problem = pose(fitted.course, fitted.course.with_stage_error(subjects, start), moments)
    return problem, {name: fitted.theta.get(name, x) for name, x in start.items()}


def _shrunk_like(problem: Problem, other: Solution) -> Problem:
    """Under the strengths that another fit has found for the same ridges."""
    strengths = np.ones(len(problem.centre))
    for own, tuned in zip(problem.ridges, other.problem.ridges, strict=True):
        strengths[own.members] = tuned.strength
    return problem._replace(precision=problem.prior(strengths), tuned=True)


def _objective(solution: Solution) -> tuple[float, float]:
    """The penalised log-likelihood, in which errors of the estimates count only squared."""
    problem = solution.problem
    found = marginal_likelihood(problem.model, solution.theta, solution.samplers)
    return found.by_subject.sum() + problem.log_prior(flatten(solution.theta)), found.error
