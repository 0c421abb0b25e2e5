"""Randomised trials of a treatment that slows the clock, written without the package."""

import numpy as np
import pandas as pd
from scipy.special import expit

LEVEL, SPEED = np.array([-0.3, 0.2, -0.6, 0.1]), np.array([0.25, 0.2, 0.22, 0.15])
MIXING = np.array([0.3, -0.4, 0.25, -0.33])
NOISE, DRIFT, MEMORY, SLOPE = 0.05, 0.03, 2.0, 0.008


def trial_table(seed, subjects=400, markers=2, ratio=0.7, wait=0.0, step=0.0, rough=0):
    """Visits every six months for three years. Odd subjects are treated from `wait` on.

    `ratio` may be one for each subject. `rough` multiplies the noise, and adds as much of own
    slopes and drift, which are slowed too.
    """
    rng, since = np.random.default_rng(seed), np.arange(7) / 2
    treated = (np.arange(subjects) % 2)[:, None]
    entry = rng.normal(70, 5, (subjects, 1))
    onset, pace = entry + rng.normal(2, 3, entry.shape), rng.lognormal(0, 0.5, entry.shape)
    lived = since - treated * (1 - np.reshape(ratio, (-1, 1))) * (since - wait).clip(0)
    stage = pace * (entry + lived - onset)
    y = expit(LEVEL + stage[..., None] * SPEED + rng.standard_normal((subjects, 1, 1)) * MIXING)
    y += step * (treated * (since > wait))[..., None] + rng.normal(0, NOISE * (rough or 1), y.shape)
    if rough:
        y += rng.normal(0, rough * SLOPE, (subjects, 1, 4)) * lived[..., None]
        lags = np.abs(lived[:, None] - lived[..., None])
        y += (
            rough
            * DRIFT
            * np.linalg.cholesky(np.exp(-lags / MEMORY))
            @ rng.standard_normal(y.shape)
        )
    columns = {
        "ID": np.arange(subjects)[:, None],
        "age": entry + since,
        "start": np.where(treated, entry + wait, np.nan),
    } | {f"y{k}": y[..., k] for k in range(markers)}
    return pd.DataFrame({k: np.broadcast_to(x, lived.shape).ravel() for k, x in columns.items()})
