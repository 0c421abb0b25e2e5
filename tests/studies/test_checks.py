"""The predictive check and the residuals pass on the model's own data, and fail on other data."""

import numpy as np
import pytest
import statsmodels.api as sm
from bands import assert_rate
from scipy import stats
from simulated import (
    cohort_table,
    read,
    two_steps,
    with_dropout,
    with_improvers,
    with_outliers,
    with_practice,
    with_turns,
)

import decursus as dc
from decursus.report import plot_check
from decursus.studies.checks.logistic import logistic_regression
from decursus.studies.checks.patterns import PATTERNS, pattern_check
from decursus.studies.checks.percentiles import (
    compare,
    normal_between,
    predictive_check,
    residual_check,
)


def fit(table):
    return dc.fit(read(table), preset="dcm", sources=1, rescale=False)


def test_a_well_specified_model_passes(model, table):
    for check in (
        predictive_check(model, table),
        residual_check(model, table),
        pattern_check(model, table),
    ):
        assert check.passed
        assert check.dropout == 1


def test_rounding_is_not_taken_for_misfit(model):
    table = model.simulate(subjects=1000).round({"y0": 1})
    assert predictive_check(model, table).passed


def test_wrong_curves_visibly_fail():
    table = cohort_table(0, 300, curve=two_steps)
    check = predictive_check(fit(table), table)
    assert not check.passed
    worst = check.table.outside.idxmax()
    plot = plot_check(check, markers=worst).axes[0]
    assert plot.get_title("left") == f"{worst}: fails"
    assert len(plot.lines[1].get_xdata()) == check.table.outside[worst] >= 6


def test_heavy_tails_fail_in_the_residuals_of_their_marker():
    table = with_outliers(cohort_table(0, 300), 0)
    assert not residual_check(fit(table), table).table.passed["y0"]


@pytest.mark.parametrize(
    ("spoil", "pattern"),
    [(with_practice, "first visit"), (with_improvers, "trend"), (with_turns, "bend")],
)
def test_patterns_within_subjects_fail_by_their_own_names(spoil, pattern):
    table = spoil(cohort_table(0, 300))
    check = pattern_check(fit(table), table)
    assert not check.passed and check.bands["y0"].outside[:, PATTERNS.index(pattern)].any()
    assert pattern in [x.get_text() for x in plot_check(check).axes[0].get_xticklabels()]


def test_dropout_of_the_ill_is_not_taken_for_misfit(model):
    table = model.simulate(subjects=1000, visits=8)
    table = with_dropout(table, 0)
    allowing, ignoring = (predictive_check(model, table, dropout=on) for on in (True, False))
    assert allowing.dropout > 2
    assert not ignoring.passed
    assert allowing.table.outside.sum() < ignoring.table.outside.sum() / 2
    assert residual_check(model, table).passed and pattern_check(model, table).passed


def test_residuals_are_standard_normal_even_with_two_visits_a_subject(model):
    residuals = residual_check(model, model.simulate(subjects=1000, visits=2)).values
    assert stats.kstest(residuals.ravel(), "norm").pvalue > 0.01


def test_a_band_misses_one_time_in_twenty():
    rng = np.random.default_rng(0)
    draws = rng.standard_normal((1500, 40, 120))
    assert_rate([compare(np.arange(40), x[:, 0], x[:, 1:]).outside[1, 0] for x in draws], 0.05)


@pytest.mark.parametrize(("lower", "upper"), [(-1, 0.5), (9, np.inf), (-np.inf, -40)])
def test_a_residual_of_an_interval_is_truncated_normal(lower, upper):
    ends = np.full(2000, float(lower)), np.full(2000, float(upper))
    draws = normal_between(*ends, np.random.default_rng(0))
    assert stats.kstest(draws, stats.truncnorm(lower, upper).cdf).pvalue > 0.003


def test_the_regression_of_dropout_matches_statsmodels():
    rng = np.random.default_rng(0)
    design = sm.add_constant(rng.standard_normal((5000, 2)))
    happened = rng.logistic(size=5000) < design @ [-1, 0.5, 0]
    expected = sm.Logit(happened, design).fit(disp=False)
    found = logistic_regression(design, happened, 0)
    assert np.array(found) == pytest.approx(np.array([expected.params, expected.bse]), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("check", [predictive_check, residual_check, pattern_check])
def test_the_models_own_cohorts_fail_one_time_in_twenty_at_most(model, check):
    tables = (model.simulate(subjects=200, seed=seed) for seed in range(300))
    failures = sum(not check(model, x, seed=1000 + k).passed for k, x in enumerate(tables))
    assert failures <= stats.binom.ppf(0.99, 300, 0.05)
