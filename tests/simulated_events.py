"""Cohorts with competing events and delayed entry, written without the package."""

import numpy as np
import pandas as pd
from scipy.special import expit

ONSET, ONSET_SD, PACE_SD, ORIGIN = 76.0, 6.0, 0.4, 60.0
LEVEL, SPEED, MIXING = np.array([0.0, 0.4]), np.array([0.2, 0.2]), np.array([0.3, -0.3])
# Log hazard ratios: of a year of stage, of a doubled pace, and of the covariate for each cause.
BY_STAGE, BY_PACE, BY_X = 0.15, 0.4, {"death": 0.5, "other": -0.4}


def event_table(seed, subjects=400, noise=0.08):
    """Death depends on the unobserved stage and pace, and the other cause on age alone.

    People enter between 60 and 80 if they have had neither, and are seen yearly for eight years.
    """
    rng, count, step = np.random.default_rng(seed), 4 * subjects, 0.05
    onset, log_pace = rng.normal(ONSET, ONSET_SD, (count, 1)), rng.normal(0, PACE_SD, (count, 1))
    x, entry = rng.integers(2, size=(count, 1)), rng.uniform(ORIGIN, 80, (count, 1))
    age = np.arange(ORIGIN, 90, step) + step / 2
    death = BY_STAGE * np.exp(log_pace) * (age - onset) + BY_PACE * log_pace / np.log(2)
    logs = np.array(
        [-3.2 + death + BY_X["death"] * x, -3.6 + 0.04 * (age - 75) + BY_X["other"] * x]
    )
    rings = np.cumsum(np.exp(logs) * step, axis=-1) < rng.standard_exponential((2, count, 1))
    times = ORIGIN + step * (rings.sum(axis=-1) + rng.random((2, count)))
    end = np.minimum(times.min(axis=0)[:, None], entry + 8.5)
    status = np.where(end < entry + 8.5, np.array([*BY_X])[times.argmin(axis=0), None], "alive")
    visit = entry + np.arange(9)
    stage = np.exp(log_pace) * (visit - onset)
    y = expit(LEVEL + stage[..., None] * SPEED + rng.standard_normal((count, 1, 1)) * MIXING)
    y += rng.normal(0, noise, y.shape)
    columns = {"ID": np.arange(count)[:, None], "age": visit, "y0": y[..., 0], "y1": y[..., 1]}
    columns |= {"x": x, "status": status, "end": end}
    table = pd.DataFrame({k: np.broadcast_to(v, visit.shape).ravel() for k, v in columns.items()})
    table = table[table.age < table.end]
    return table[table.ID.isin(table.ID.unique()[:subjects])].reset_index(drop=True)


READING = {"time": "age", "markers": ["y0", "y1"], "covariates": ["x"]}
EVENTS = {"event": "status", "event_time": "end", "censored": "alive", "terminal": [*BY_X]}
PLAIN = {"preset": "dcm", "rescale": False, "clip": False}
