"""The course model for SPD matrices."""

from typing import NamedTuple

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from pyriemann.geometry.distance import distance_riemann
from pyriemann.geometry.tangentspace import exp_map_riemann, transport_riemann
from tensors import expm, matrix_function, schedule, symmetric

import decursus as dc
from decursus.course.core.density import Course
from decursus.course.parts.records import Effects
from decursus.course.parts.sources import Sources
from decursus.course.parts.spd import ExpParallel, matrix
from decursus.geometry.polynomials import log_square

slow = pytest.mark.slow
TRUTH = {"onset_mean": 70, "onset_sd": 3, "log_pace_sd": 0.3, "speed": 0.06, "noise": 0.03}


class Cohort(NamedTuple):
    y: np.ndarray
    subject: np.ndarray
    time: np.ndarray
    pace: np.ndarray
    onset: np.ndarray


def simulate(seed, n, subjects, sources):
    rng = np.random.default_rng(seed)
    subject, time = schedule(rng, [4] * subjects)
    axes = np.linalg.qr(symmetric(rng, 1 + sources, n=n).reshape(1 + sources, -1).T)[0]
    axes = axes.T.reshape(-1, n, n)
    pace = np.exp(TRUTH["log_pace_sd"] * rng.normal(size=subjects))
    onset = TRUTH["onset_mean"] + TRUTH["onset_sd"] * rng.normal(size=subjects)
    shift = np.tensordot(0.2 * rng.normal(size=(subjects, sources)), axes[1:], 1)
    stage = TRUTH["speed"] * pace[subject] * (time - onset[subject])
    root = 1e-2 * expm(symmetric(rng, n=n) / n) @ expm(stage[:, None, None] * axes[0] / 2)
    root = root @ expm(shift / 2)[subject]
    y = root @ expm(TRUTH["noise"] * symmetric(rng, len(time), n=n)) @ root.mT
    return Cohort(y, subject, time, pace, onset)


def as_matrix(coordinates):
    return np.array(matrix(coordinates[:, None, None]), float)[0, ..., 0]


def test_the_trajectory_is_the_exp_parallel_of_a_geodesic():
    rng = np.random.default_rng(0)
    level, velocity, shift = 0.4 * rng.normal(size=(3, 6))
    theta = {"level": level, "velocity": velocity, "mixing": shift[:, None]}
    effects = Effects(np.full((1, 1), 0.5), np.full((1, 1), 2.0), np.ones((1, 1, 1)), None)
    course = Course((ExpParallel(), Sources()))
    found = jax.jit(lambda t: course.given(t).expected(effects, 0.4))(theta)[0, ..., 0]
    shift -= velocity * (shift @ velocity) / (velocity @ velocity)
    root = expm(as_matrix(level) / 2)
    v, w = (root @ as_matrix(x) @ root for x in (velocity, shift))
    there = exp_map_riemann(1.3 * v, root @ root, Cm12=True)
    expected = exp_map_riemann(transport_riemann(w, root @ root, there), there, Cm12=True)
    assert_allclose(found @ expected @ found.T, np.eye(3), atol=1e-5)


def test_the_squared_distance_and_its_gradient_hold_near_and_far():
    s = expm(
        symmetric(np.random.default_rng(1), 50, n=4) * np.geomspace(1e-2, 1, 50)[:, None, None]
    )
    lanes = s.transpose(1, 2, 0)[None].astype(np.float32)
    value, pull = jax.jit(lambda s: jax.vjp(log_square, s))(lanes)
    slope = np.array(pull(np.ones((1, 50), np.float32))[0])[0].transpose(2, 0, 1)
    assert_allclose(np.sqrt(value[0]), distance_riemann(s, np.eye(4)), atol=1e-4)
    assert_allclose(slope, matrix_function(lambda x: 2 * np.log(x) / x, s), atol=1e-2, rtol=1e-4)


def test_bad_visits_are_named():
    y, subject, time, *_ = simulate(2, 3, 5, 1)
    with pytest.raises(dc.InputError, match="but there are 20 scans"):
        dc.fit_spd_course(y, subject, time[1:])
    with pytest.raises(dc.InputError, match="from 0 to 5"):
        dc.fit_spd_course(y, subject, time, sources=6)
    with pytest.raises(dc.InputError, match="three subjects with scans at two times"):
        dc.fit_spd_course(y, np.arange(20), time)
    y[7] *= -1
    with pytest.raises(dc.InputError, match="Scan 7 is not positive definite"):
        dc.fit_spd_course(y, subject, time)


@slow
@pytest.mark.parametrize(("n", "subjects", "sources"), [(3, 192, 2), (12, 64, 1)])
def test_pace_and_noise_are_recovered_and_forecasts_cover(n, subjects, sources):
    everyone = simulate(3, n, subjects + 64, sources)
    old, last = everyone.subject < subjects, np.arange(len(everyone.y)) % 4 == 3
    model = dc.fit_spd_course(*(x[old] for x in everyone[:3]))
    table, placed = model.parameters, model.subjects(*everyone[:3])
    agreement = np.corrcoef(np.log(placed.pace), np.log(everyone.pace))[0, 1]
    print(table, f"pace correlation {agreement:.3f}")
    assert model.converged and model.sources == sources
    assert (abs(table.estimate - list(TRUTH.values())) < 3 * table.se).all()
    assert agreement > 0.8
    inside = (placed.pace_lower < everyone.pace) & (everyone.pace < placed.pace_upper)
    at = zip(everyone.subject[~old & last], everyone.time[~old & last], strict=True)
    forecast = model.forecast(*(x[~old & ~last] for x in everyone[:3]), at=list(at))
    future = everyone.y[~old & last]
    covered = np.mean((forecast.lower < future) & (future < forecast.upper))
    print(f"90% intervals cover {inside.mean():.3f} of paces and {covered:.3f} of entries")
    assert abs(covered - 0.9) < 0.04
    carried = distance_riemann(future, everyone.y[np.flatnonzero(~old & last) - 1])
    assert distance_riemann(future, forecast.expected).mean() < 0.85 * carried.mean()
