"""A one-marker model has two effects, so a fine grid gives its likelihood exactly."""

import numpy as np
import pytest
from scipy.special import logit, logsumexp
from simulated import cohort_table, read

import decursus as dc

NAMES = ["onset_mean", "onset_sd", "log_pace_sd", "at_onset[y0]", "rate[y0]", "noise[y0]"]
GRID = np.meshgrid(np.linspace(-6, 6, 401), np.linspace(-5, 5, 81))
LOG_PRIOR = -(GRID[0] ** 2 + GRID[1] ** 2) / 2 + np.log(0.03 * 0.125 / (2 * np.pi))


@pytest.fixture(scope="module")
def case():
    table = cohort_table(3, subjects=200, markers=1, sources=0)
    return table, dc.fit(read(table), preset="dcm", rescale=False)


def on_grid(values, table):
    """Each subject's joint log density on the grid, and the grid's onsets."""
    mean, sd, log_pace_sd, level, rate, noise = values
    onset, pace = mean + sd * GRID[0], np.exp(log_pace_sd * GRID[1])
    speed = rate / (level * (1 - level)) * pace
    start, joint = logit(level) - speed * onset, []
    for rows in np.split(table[["TIME", "y0"]].to_numpy(), np.flatnonzero(np.diff(table.ID)) + 1):
        squares = sum((y - 0.5 - np.tanh((start + speed * t) / 2) / 2) ** 2 for t, y in rows)
        joint.append(-(squares / noise**2 + len(rows) * np.log(2 * np.pi * noise**2)) / 2)
    return np.array(joint) + LOG_PRIOR, onset


def log_likelihood(values, table):
    joint = on_grid(values, table)[0]
    return np.log(np.exp(joint.clip(-500)).sum(axis=(1, 2))).sum()


def test_likelihood_maximum_and_standard_errors(case):
    table, model = case
    estimate, se = model.parameters.loc[NAMES, ["estimate", "se"]].to_numpy(float).T
    top = log_likelihood(estimate, table)
    assert model.log_likelihood == pytest.approx(top, abs=0.1)

    steps = np.diag(0.02 * se)
    up, down = ([log_likelihood(estimate + s * h, table) for h in steps] for s in (1, -1))
    hessian = np.diag(np.add(up, down) - 2 * top)
    for i, j in zip(*np.triu_indices(6, 1), strict=True):
        both = sum(log_likelihood(estimate + s * (steps[i] + steps[j]), table) for s in (1, -1))
        hessian[i, j] = hessian[j, i] = (both - 2 * top - hessian[i, i] - hessian[j, j]) / 2
    covariance, gradient = np.linalg.inv(-hessian), np.subtract(up, down) / 2
    ratios = se / np.sqrt(np.diag(steps @ covariance @ steps))
    print(f"likelihood error {model.log_likelihood - top:.3f}, SE ratios {ratios.round(3)}")
    assert gradient @ covariance @ gradient / 2 < 0.15  # what is left to gain
    assert ratios == pytest.approx(1, abs=0.1)


def test_posterior_quantiles_of_onset(case):
    table, model = case
    rows = table[table.ID < 40]
    joint, onset = on_grid(model.parameters.estimate[NAMES].to_numpy(float), rows)
    mass = np.exp(joint - logsumexp(joint, axis=(1, 2), keepdims=True)).sum(axis=1)
    below = mass.cumsum(axis=1) - mass / 2
    exact = np.array([np.interp([0.05, 0.5, 0.95], each, onset[0]) for each in below])
    found = model.subjects(rows)[["onset_lower", "onset", "onset_upper"]].to_numpy()
    errors = (found - exact) / (exact[:, 2:] - exact[:, :1])
    assert np.abs(errors.mean(axis=0)).max() < 0.02
    assert np.abs(errors).max() < 0.2
