"""Cohorts with subtypes, or with one odd population, written without the package."""

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp

LEVEL, SPEED, NOISE = np.array([-0.3, 0.2, -0.2, 0.1]), 0.2, 0.05
MIXING = 0.25 * np.array([[1, -1, 0, 0], [0, 0, 1, -1], [0.7, 0.7, -0.7, -0.7]])
SPREADS = np.array([4.0, 0.35])  # of onset and log pace
# Shares, and the means of onset, log pace and sources in SDs within a subtype.
TWO = (0.85, 0.15), [[0, 0, 0, 0, 0], [-1, 1.5, 4, 0, 1]]
THREE = (0.5, 0.35, 0.15), [[0, 0, 0, 0, 0], [1, -1, 0, 4, -2], [-1, 1.5, 4, 0, 1]]
ONE = (1.0,), [[0, 0, 0, 0, 0]]
ODD = ("skewed", "heavy", "curved")


def _markers(effects, age, odd=""):
    onset, log_pace = (SPREADS[k] * effects[..., k, None] for k in (0, 1))
    stage = np.exp(log_pace) * (age - 72 - onset)
    x = LEVEL + SPEED * stage[..., None] + (effects[..., 2:] @ MIXING)[..., None, :]
    if odd == "curved":
        bent = [
            np.exp(x[..., 0] / 2) / 4,
            expit(2 * x[..., 1] - 2) / 2 + expit(2 * x[..., 1] + 2) / 2,
        ]
        return np.stack([*bent, x[..., 2] / 5, np.logaddexp(0, 2 * x[..., 3]) / 6], axis=-1)
    return expit(x)


def subtype_table(seed, design=TWO, subjects=500, odd="", stable=0.0):
    """Six yearly visits. The column `truth` has the subtype, which is 0 for the stable."""
    rng, (shares, means) = np.random.default_rng(seed), design
    label, effects = rng.choice(len(shares), subjects, p=shares), rng.standard_normal((subjects, 5))
    if odd == "skewed":
        effects = (rng.gamma(2, size=effects.shape) - 2) / np.sqrt(2)
    if odd == "heavy":
        effects = rng.standard_t(4, effects.shape) / np.sqrt(2)
    age = rng.normal(69, 4, (subjects, 1)) + np.arange(6)
    still = rng.random(subjects) < stable
    seen = np.where(still[:, None], 68, age)
    y = _markers(effects + np.array(means)[label], seen, odd) + rng.normal(
        0, NOISE, (subjects, 6, 4)
    )
    columns = {
        "ID": np.arange(subjects)[:, None],
        "TIME": age,
        "truth": ((label + 1) * ~still)[:, None],
    }
    columns |= {f"y{k}": y[..., k] for k in range(4)}
    return pd.DataFrame({k: np.broadcast_to(x, age.shape).ravel() for k, x in columns.items()})


def oracle(table, design):
    """Each subtype's chance for each subject under the true parameters, by Laplace's method."""
    age, y = table.TIME.to_numpy().reshape(-1, 6), table.filter(like="y").to_numpy().reshape(-1, 24)
    evidence, steps = [], 1e-5 * np.eye(5)[:, None]
    for share, mean in zip(*design, strict=True):
        z = np.zeros((len(age), 5))
        for _ in range(40):
            here = _markers(z + mean, age).reshape(y.shape)
            slopes = (_markers(z + mean + steps, age).reshape(5, *y.shape) - here) / (1e-5 * NOISE)
            slopes, off = slopes.swapaxes(0, 1), (y - here) / NOISE
            precision = np.eye(5) + slopes @ slopes.mT
            z += (
                np.linalg.solve(precision, slopes @ off[..., None] - z[..., None])[..., 0].clip(
                    -1, 1
                )
                / 2
            )
        squares = np.sum(off**2, axis=1) + np.sum(z**2, axis=1) + np.linalg.slogdet(precision)[1]
        evidence.append(np.log(share) - squares / 2)
    return np.exp(evidence - logsumexp(evidence, axis=0))


MARKERS = ["y0", "y1", "y2", "y3"]
