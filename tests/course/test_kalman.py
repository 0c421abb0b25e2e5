"""The filter with several states, and a term of the density, through parts that no list names."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import stats
from unfitted import FLAT

from decursus.course.core.assembly import visiting
from decursus.course.core.density import Course
from decursus.course.parts.gaussian import Gaussian
from decursus.course.parts.kinds import Deviation, Term, part, static
from decursus.course.parts.level import Level
from decursus.course.parts.line import Line
from decursus.course.parts.population import Population
from decursus.course.parts.practice import Practice
from decursus.course.parts.scale import NoiseScale
from decursus.course.parts.slope import Slope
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
    "log_level_sd": np.log([0.7]),
    "log_slope_sd": np.log([0.3]),
    "log_reach": np.log([2.0]),
    "pivot": np.array([0.4]),
    "practice": np.array([[0.2, -0.1]]),
}
OWNER = np.array([0, 0, 1, 1, 1, 1, 1, 2])
TIME = np.array([0.0, 2, -1, 0.5, 0.5, 1, 3, 1])
ENTRY = np.array([0.0, -1.5, 1])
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
    traits = {"regressors": np.zeros((0, 3)), "stage_error": np.ones(3), "entry": ENTRY}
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
    centre, log_scale, *_ = process.filter.predictive(state, np.zeros(()))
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


LASTING = replace(
    COURSE, parts=(*COURSE.parts, Level(), Slope(1.5), Practice(np.array([3.0, 0.5])))
)


def slope(owner, time):
    u = (time - ENTRY[owner]) / 1.5
    return 0.3 * (u * np.sqrt(1.25 / (1 + u**2 / 4)) - 0.4)


def practice(owner, time):
    since = (time - ENTRY[owner]).clip(0)
    return 0.2 * np.exp(-3 * since) - 0.1 * np.exp(-0.5 * since)


def with_lasting(owner, time):
    """The covariance with the visits' values, but for their fresh noise."""
    lasting = 0.7**2 + np.outer(slope(owner, time), slope(OWNER, TIME))
    return (covariance(time, TIME) + lasting) * np.equal.outer(owner, OWNER)


def test_levels_slopes_and_practice_have_the_density_of_a_linear_mixed_model(case):
    subjects, _, off = case
    law = stats.multivariate_normal(
        practice(OWNER, TIME), with_lasting(OWNER, TIME) + NOISE**2 * np.eye(8)
    )
    prior = LASTING.given(THETA).log_prior(Z, subjects.by_draw).ravel()
    assert np.sum(log_density(LASTING, subjects) - prior) == pytest.approx(
        law.logpdf(off), abs=1e-3
    )


def test_their_forecasts_are_its_best_linear_predictions(case):
    (subjects, effects, off), process = case, LASTING.given(THETA)
    owner, time = np.repeat([1, 0, 2], 4), np.tile([-2, 0.5, 1.7, 5], 3)
    state = process.filter.smoothed(process.trajectory(effects), subjects, owner, time[:, None])
    offset = process.filter.offset({"time": time[:, None]}, ENTRY[owner, None])
    found, across = (
        process.filter.predictive(state, np.zeros(()), offset),
        with_lasting(owner, time),
    )
    weights = np.linalg.solve(with_lasting(OWNER, TIME) + NOISE**2 * np.eye(8), across.T).T
    centre = practice(owner, time) + weights @ (off - practice(OWNER, TIME))
    variance = 3.5 * NOISE**2 + 0.7**2 + slope(owner, time) ** 2 - np.sum(weights * across, axis=1)
    assert found.centre.ravel() == pytest.approx(centre, abs=1e-5)
    assert np.exp(2 * found.log_scale.ravel()) == pytest.approx(variance, abs=1e-5)

    draws = state.draw(np.random.default_rng(0).standard_normal((4, 1, 1, 50_000)))
    assert np.cov(draws[:, 0, 3]) == pytest.approx(state.stacked()[1][:, :, 0, 3, 0], abs=0.05)


def test_a_value_at_a_ceiling_leaves_a_level_about_as_unknown_as_it_should():
    parts, limit = (NoiseScale(), Gaussian((0,), intervals=True), Level()), 0.3
    noise = Course(parts).given(THETA).filter
    visit = {"time": np.zeros((1, 1)), "seen": 1.0, "value": limit, "lower": limit, "upper": 1e3}
    state = noise.step(noise.prior, FLAT, visit, 0).state
    level = np.linspace(-6, 6, 2001)
    weights = stats.norm.pdf(level) * stats.norm.sf(limit, 0.7 * level, NOISE)
    mean = np.average(level, weights=weights)
    sd = np.sqrt(np.average((level - mean) ** 2, weights=weights))
    assert (state.mean[0].item(), state.lower[0][0].item() ** 0.5) == pytest.approx(
        (mean, sd), abs=0.15
    )
