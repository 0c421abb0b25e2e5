"""Scores of risks and the Cox model, against their references."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from statsmodels.duration.hazard_regression import PHReg

from decursus.studies.evaluation import cox, landmarks


def test_cox_coefficients_and_risks_are_those_of_statsmodels():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2000, 2))
    time, event = rng.exponential(np.exp(-x @ [0.7, -0.3])).round(2), rng.random(2000) < 0.7
    peer = PHReg(time, x, event, ties="breslow").fit()
    assert cox.coefficients(x, time, event) == pytest.approx(peer.params, abs=1e-3)
    # Its steps lag by one, so this has the events up to 0.5.
    cumulative = peer.baseline_cumulative_hazard_function[0](0.515) * np.exp(x[:5] @ peer.params)
    found = cox.incidence(x, time, event[None], x[:5], 0.5)[0]
    assert found == pytest.approx(1 - np.exp(-cumulative), abs=1e-3)


def test_scores_under_censoring_are_those_that_full_follow_up_gives():
    rng = np.random.default_rng(0)
    rate = rng.lognormal(-1, 1, 40_000)
    time, lost, risk = rng.exponential(1 / rate), rng.exponential(1.5, len(rate)), -np.expm1(-rate)
    rows = pd.DataFrame({"risk": risk, "followed": np.minimum(time, lost), "landmark": 0})
    rows = rows.assign(outcome=np.where(time < lost, "event", "censored"), cause="a", method="m")
    found = landmarks.score(rows, 1).loc["a", "m", "mean"]
    assert found.auc == pytest.approx(roc_auc_score(time <= 1, risk), abs=0.005)
    assert found.brier == pytest.approx(np.mean((risk - (time <= 1)) ** 2), abs=0.003)
    assert [found.slope, found.observed / found.predicted] == pytest.approx([1, 1], abs=0.03)
