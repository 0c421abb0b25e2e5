"""The filter with several states, and a term of the density, through parts that no list names."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import stats

from decursus.course.core.assembly import visiting
from decursus.course.core.density import Course
from decursus.course.parts.gaussian import Gaussian
from decursus.course.parts.kinds import Deviation, Term, part, static
from decursus.course.parts.line import Line
from decursus.course.parts.population import Population
from decursus.course.parts.scale import NoiseScale
from decursus.course.parts.sources import Sources
from decursus.inference.blocks import split
from decursus.inference.density import on_lanes, pack

NOISE = 0.2
THETA = {
    "onset": np.array(0.0),
    "onset_spread": np.array(0.0),
    "pace_spread": np.array(-1.0),
    "level": np.array([0.3]),
    "log_speed": np.array([-0.5]),
    "mixing": np.zeros((1, 0)),
    "log_noise": np.log([NOISE]),
}
OWNER = np.array([0, 0, 1, 1, 1, 1, 1, 2])
TIME = np.array([0.0, 2, -1, 0.5, 0.5, 1, 3, 1])
VALUE = np.random.default_rng(0).normal(0.3 + 0.6 * TIME, 0.4)
Z = np.random.default_rng(1).normal(0, 0.3, (2, 3, 1))


@part
class Fading(Deviation):
    size: float = static(1.0)
    rate: float = static(0.0)

    def variance(self, weights):
        return 0 * weights["log_noise"] + self.size

    def correlation(self, weights, lag):
        return 0 * weights["log_noise"] + np.e ** (-self.rate * lag)


@part
class Hazard(Term):
    """Of an event at the subject's mean time, with a log hazard that is their marker."""

    def log_density(self, theta, subject):
        return subject.expected(subject.traits["mean_time"])[0]


COURSE = Course(
    (Population(), Line(), Sources(), NoiseScale(), Gaussian((0,)), Fading(2, 0.7), Fading(0.5, 0))
)


def covariance(a, b):
    return NOISE**2 * (2 * np.exp(-0.7 * abs(a[:, None] - b)) + 0.5)


@pytest.fixture(scope="module")
def case():
    """The subjects, their effects, and the visits' deviations from their curves."""
    cells = dict.fromkeys(("value", "lower", "upper"), VALUE[None]) | {
        "seen": np.ones((1, 8), bool)
    }
    traits = {"regressors": np.zeros((0, 3)), "stage_error": np.ones(3)}
    subjects, process = visiting(OWNER, 3, TIME, cells, traits), COURSE.given(THETA)
    effects = process.subject(Z, subjects.by_draw).effects
    return subjects, effects, VALUE - process.expected(effects.take(OWNER), TIME[:, None]).ravel()


def log_density(course, subjects):
    (batch,) = split(subjects, course.arrange)
    z = np.pad(Z.mT[..., batch.members], ((0, 0), (0, 0), (0, 61))).astype(np.float32)
    found = jax.jit(Course.log_density)(course, on_lanes(pack(THETA).theta), z, batch.block)
    return np.array(found)[0, np.argsort(batch.members)]


def test_two_states_have_the_density_of_their_gaussian_process(case):
    subjects, _, off = case
    exact = [
        stats.multivariate_normal(
            cov=covariance(TIME[own], TIME[own]) + NOISE**2 * np.eye(own.sum())
        ).logpdf(off[own])
        for own in np.equal.outer(range(3), OWNER)
    ]
    prior = COURSE.given(THETA).log_prior(Z, subjects.by_draw).ravel()
    assert log_density(COURSE, subjects) - prior == pytest.approx(exact, abs=1e-4)


def test_smoothing_is_gaussian_conditioning_before_between_and_after_visits(case):
    (subjects, effects, off), process = case, COURSE.given(THETA)
    owner, time = np.repeat([1, 0, 2], 4), np.tile([-2, 0.5, 1.7, 5], 3)
    state = process.filter.smoothed(process.trajectory(effects), subjects, owner, time[:, None])
    centre, log_scale = process.filter.predictive(state, np.zeros(()))
    together = covariance(TIME, TIME) * np.equal.outer(OWNER, OWNER) + NOISE**2 * np.eye(8)
    across = covariance(time, TIME) * np.equal.outer(owner, OWNER)
    weights = np.linalg.solve(together, across.T).T
    assert centre.ravel() == pytest.approx(weights @ off, abs=1e-6)
    variance = 3.5 * NOISE**2 - np.sum(weights * across, axis=1)
    assert np.exp(2 * log_scale.ravel()) == pytest.approx(variance, abs=1e-6)


def test_a_term_is_added_to_the_density(case):
    subjects, effects, _ = case
    with_hazard = replace(COURSE, parts=(*COURSE.parts, Hazard()))
    marker = 0.3 + np.exp(-0.5) * (effects.stage + effects.pace * subjects.by_draw["mean_time"])
    added = log_density(with_hazard, subjects) - log_density(COURSE, subjects)
    assert added == pytest.approx(marker.ravel(), abs=1e-4)
