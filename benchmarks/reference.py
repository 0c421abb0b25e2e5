"""The marginal likelihood of the published logistic model, sharing no code with the engine.

Plain importance sampling in float64, with 20,000 fresh Student-t draws for each subject.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logsumexp


class Published(NamedTuple):
    """y = sigmoid(p + v e^ξ (t − T) + A s) + noise."""

    p: np.ndarray
    v: np.ndarray
    mixing: np.ndarray
    onset: float
    onset_sd: float
    log_pace_sd: float
    noise: np.ndarray


def of_leaspy(path: Path) -> Published:
    """From a model file of Leaspy 2."""
    saved = {k: np.array(x) for k, x in json.loads(path.read_text())["parameters"].items()}
    g = np.exp(saved["log_g_mean"])
    metric = (1 + g) ** 2 / g
    timing = (saved[name].item() for name in ("tau_mean", "tau_std", "xi_std"))
    v, mixing = metric * np.exp(saved["log_v0_mean"]), (metric * saved["mixing_matrix"]).T
    return Published(-np.log(g), v, mixing, *timing, saved["noise_std"])


def of_decursus(model) -> Published:
    """From the parameter table of a fit with preset="dcm" and rescale=False."""
    estimate = model.parameters["estimate"]

    def each(name):
        return np.array([estimate[f"{name}[{marker}]"] for marker in model.markers])

    y = each("at_onset")
    slope = y * (1 - y)
    mixing = np.array([each(f"source_{j + 1}") / slope for j in range(model.options["sources"])])
    timing = estimate[["onset_mean", "onset_sd", "log_pace_sd"]]
    return Published(np.log(y / (1 - y)), each("rate") / slope, mixing.T, *timing, each("noise"))


def log_likelihood(model: Published, table: pd.DataFrame, seed: int = 0) -> float:
    """Of a table with the columns ID, TIME and then the markers."""
    rng = np.random.default_rng(seed)
    visits = (rows.to_numpy()[:, 1:].astype(float) for _, rows in table.groupby("ID"))
    return sum(_subject(model, rows[:, 0], rows[:, 1:], rng) for rows in visits)


def _subject(model: Published, time: np.ndarray, y: np.ndarray, rng) -> float:
    seen, middle = ~np.isnan(y), time.mean()

    def joint(z):  # z is (disease time at the middle visit, ξ, s)
        pace = np.exp(z[:, 1])
        r = z[:, :1] + np.outer(pace, time - middle)
        mean = expit(model.p + r[..., None] * model.v + (z[:, 2:] @ model.mixing.T)[:, None])
        onset = middle - z[:, 0] / pace - model.onset
        deviates = [((y - mean) / model.noise)[:, seen], onset / model.onset_sd]
        deviates = np.column_stack([*deviates, z[:, 1] / model.log_pace_sd, z[:, 2:]])
        scale = (seen * np.log(model.noise)).sum() + np.log(model.onset_sd * model.log_pace_sd)
        return -(deviates**2 + np.log(2 * np.pi)).sum(axis=1) / 2 - scale - z[:, 1]

    sources = model.mixing.shape[1]
    centre = np.r_[middle - model.onset, np.zeros(1 + sources)]
    shape = np.diag(np.r_[2 * model.onset_sd, model.log_pace_sd, np.ones(sources)] ** 2)
    for draws in (2000, 2000, 2000, 2000, 20_000):
        proposal = stats.multivariate_t(centre, shape, df=4)
        z = proposal.rvs(draws, random_state=rng)
        with np.errstate(all="ignore"):
            weights = np.nan_to_num(joint(z) - proposal.logpdf(z), nan=-np.inf)
        share = np.exp(weights - logsumexp(weights))
        enough = min(1, 1 / (30 * share @ share))  # few effective draws narrow the next ones slowly
        centre = share @ z
        shape = (share * (z - centre).T) @ (z - centre) + (1 - enough) * shape / 4
    return logsumexp(weights) - np.log(draws)
