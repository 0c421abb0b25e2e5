"""Candidates and their trials, written without the package so that they can judge it."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

LEVEL, SPEED = np.array([-0.3, 0.2]), np.array([0.25, 0.2])
MIXING = np.array([0.32, -0.4])  # orthogonal to the speed
TEMPO = np.array([0.32, -0.5])  # of the source on log speeds; it leaves the mean pace alone
ONSET, ONSET_SD, LOG_PACE_SD, NOISE, MEMORY = 72.0, 6.0, 0.5, 0.05, 3.0


class People(NamedTuple):
    """A `rough` world has scores that fall from 30 in whole points, and lasting deviations."""

    rough: bool
    onset: np.ndarray
    pace: np.ndarray
    source: np.ndarray
    speed: np.ndarray
    age: np.ndarray
    deviation: np.ndarray

    def take(self, who):
        return People(self.rough, *(x[who] for x in self[1:]))

    def later(self, rng, years, slowing=0.0):
        kept = np.exp(-years / MEMORY)
        fresh = np.sqrt(1 - kept**2) * rng.standard_normal(self.deviation.shape)
        pace = self.pace * (1 - slowing)
        return self._replace(
            onset=self.age - (self.age - self.onset) * self.pace / pace,
            pace=pace,
            age=self.age + years,
            deviation=kept * self.deviation + fresh,
        )

    def measure(self, rng):
        stage = self.pace * (self.age - self.onset)
        y = expit(LEVEL + stage[..., None] * self.speed + self.source[..., None] * MIXING)
        y = y + NOISE * (rng.standard_normal(y.shape) + self.rough * self.deviation)
        return np.round(30 - 30 * y).clip(0, 30) if self.rough else y


def screen(seed, count, *, visits=3, rough=False, tempo=False):
    """Yearly visits, and the people as they are at the last one. IDs index the people."""
    rng = np.random.default_rng(seed)
    onset, pace = rng.normal(ONSET, ONSET_SD, count), rng.lognormal(0, LOG_PACE_SD, count)
    source, age = rng.standard_normal(count), rng.normal(64, 5, count)
    speed = SPEED * np.exp(tempo * np.outer(source, TEMPO))
    people = People(rough, onset, pace, source, speed, age, rng.standard_normal((count, 2)))
    rows = []
    for _ in range(visits):
        people = people.later(rng, 1)
        a, b = people.measure(rng).T
        rows.append(pd.DataFrame({"ID": np.arange(count), "TIME": people.age, "a": a, "b": b}))
    return pd.concat(rows, ignore_index=True), people


def write_true_model(path):
    """The smooth world's own parameters, as a Leaspy file."""
    metric = (1 + np.exp(-LEVEL)) ** 2 / np.exp(-LEVEL)
    parameters = {
        "log_g_mean": (-LEVEL).tolist(),
        "log_v0_mean": np.log(SPEED / metric).tolist(),
        "mixing_matrix": [(MIXING / metric).tolist()],
        "noise_std": [NOISE],
        "tau_mean": [ONSET],
        "tau_std": [ONSET_SD],
        "xi_std": [LOG_PACE_SD],
    }
    path.write_text(
        json.dumps({"name": "logistic", "features": ["a", "b"], "parameters": parameters})
    )
    return path


def run_trials(people, seed, trials, size, protocol):
    """Whether each trial among `people` finds a benefit on marker a, by an ordinary test."""
    rng, found = np.random.default_rng(seed), []
    treated = np.arange(size) % 2
    for _ in range(trials):
        enrolled = people.take(rng.integers(len(people.age), size=size)).later(rng, protocol.delay)
        before = enrolled.measure(rng)[:, 0]
        after = enrolled.later(rng, protocol.length, protocol.slowing * treated).measure(rng)[:, 0]
        stays = rng.random(size) >= protocol.dropout
        regressors = [np.ones(size), treated, *[before] * (protocol.analysis == "ancova")]
        x, y = np.transpose(regressors)[stays], (after - before)[stays]
        slopes, (squares,), *_ = np.linalg.lstsq(x, y)
        freedom = len(y) - len(slopes)
        t = slopes[1] / np.sqrt(squares / freedom * np.linalg.inv(x.T @ x)[1, 1])
        found.append((t if people.rough else -t) > stats.t.isf(protocol.alpha / 2, freedom))
    return np.array(found)
