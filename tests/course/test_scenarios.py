"""Curves and contrasts, against the closed forms of the simulated truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bands import assert_rate
from scipy.special import expit, logit
from simulated import ONSET, cohort_table, read

import decursus as dc
from decursus.inference.delta import moved
from decursus.report import plot_groups
from decursus.report.groups import groupings

DELAY, TIMES = 3.0, np.array([66.0, 70, 76])


def with_carriers(seed, subjects=300):
    """Everything happens later for carriers. The site and the weight do nothing."""
    table = cohort_table(seed, subjects)
    table["carrier"], table["site"] = table.ID % 2, np.array(list("abc"))[table.ID % 3]
    table["weight"] = np.random.default_rng(seed).normal(70, 10, subjects)[table.ID]
    return table.assign(TIME=table.TIME + DELAY * table.carrier)


def fit(table, *covariates, **options):
    cohort = read(table, covariates=covariates)
    return dc.fit(cohort, preset="dcm", sources=1, rescale=False, clip=False, **options)


def true_course(table, carrier):
    """Values and slopes, each (times, markers)."""
    p, v = np.array(table.attrs["p"]), np.array(table.attrs["v"])
    value = expit(p + np.outer(TIMES - ONSET - DELAY * carrier, v))
    return value, v * value * (1 - value)


@pytest.fixture(scope="module")
def table():
    return with_carriers(0)


@pytest.fixture(scope="module")
def model(table):
    return fit(table, "carrier", "site", "weight", formula="carrier + site * weight")


def test_a_model_without_ranges_is_drawn_by_the_covariates_that_it_can_place(table):
    fitted = fit(table, "carrier", "site", "weight", formula="carrier + site * log(weight)").fitted
    assert groupings(fitted) == ["carrier", "site", "weight"]
    older = replace(fitted, frame=fitted.frame.model_copy(update={"ranges": None}))
    assert groupings(older) == ["carrier"]


def test_courses_are_drawn_by_covariate_even_if_it_interacts(model):
    for by, case in [("carrier", {"carrier": 1}), ("site", {"site": "c", "weight": 70})]:
        times, drawn = plot_groups(model, by).axes[0].lines[-1].get_data()
        expected = model.curves(case, times=times).query("marker == 'y0' and quantity == 'value'")
        assert drawn == pytest.approx(expected.estimate, abs=0.01)


@pytest.mark.parametrize("carrier", [0, 1])
def test_values_and_slopes_are_the_true_ones(model, table, carrier):
    found = model.curves({"carrier": [0, 1]}, times=TIMES).query("carrier == @carrier")
    for quantity, truth in zip(("value", "slope"), true_course(table, carrier), strict=True):
        own = found[found.quantity == quantity]
        assert (np.abs(own.estimate - truth.ravel()) < 3.5 * own.se).all()
        assert (own.se < 0.2 * truth.ravel()).all()


def test_at_onset_the_course_is_that_of_the_parameters(model):
    table = model.parameters
    found = model.curves(times=table.estimate.onset_mean).set_index(["quantity", "marker"])
    for quantity, row in (("value", "at_onset"), ("slope", "rate")):
        expected = table.estimate.filter(regex=rf"^{row}\[")
        assert found.estimate[quantity].to_numpy() == pytest.approx(expected, rel=1e-4)


def test_a_contrast_finds_the_delay_at_a_threshold(model):
    sides, asked = ({"carrier": 1}, {"carrier": 0}), {"thresholds": {"y0": 0.5}}
    (found,) = model.contrast(*sides, **asked).itertuples()
    assert abs(found.estimate - DELAY) < 3 * found.se and found.p < 1e-3
    late, early = (model.curves(side, **asked).estimate[0] for side in sides)
    assert found.estimate == pytest.approx(late - early)
    assert model.curves(sides[0], times=late).estimate[0] == pytest.approx(0.5, abs=1e-4)


def test_a_delay_is_the_contrast_at_the_value_at_onset(model):
    table = model.parameters.estimate
    threshold = {"y1": table["at_onset[y1]"]}
    found = model.contrast({"carrier": 0.55}, {"carrier": 0.45}, thresholds=threshold)
    assert table["delay[carrier, y1]"] == pytest.approx(10 * found.estimate[0], rel=1e-3)


def test_the_error_of_a_time_is_that_of_its_closed_form(model):
    fitted, rng = model.fitted, np.random.default_rng(0)
    theta = moved(fitted.theta, fitted.root @ rng.normal(size=(fitted.root.shape[1], 20_000)))
    stage = (logit(0.4) - theta["level"][0]) / np.exp(theta["log_speed"][0])
    found = model.curves(thresholds={"y0": 0.4})
    assert found.se[0] == pytest.approx(fitted.clock.inverse(stage).std(), rel=0.03)


def test_the_average_is_the_mean_of_simulated_subjects(table):
    model = dc.fit(read(table), preset="dcm", sources=1, rescale=False, clip=False)
    schedule = pd.DataFrame(
        {"ID": np.arange(20_000), "TIME": 78.0, "y0": 0.5, "y1": 0.5, "y2": 0.5}
    )
    simulated = model.simulate(like=schedule)[list(model.markers)]
    average, typical = (model.curves(times=78, average=x)[::2].estimate for x in (True, False))
    assert average.to_numpy() == pytest.approx(simulated.mean(), abs=3 * simulated.sem().max())
    assert (typical - average > 0.015).all()


def test_a_threshold_that_is_never_passed_has_no_finite_time(model):
    found = model.curves(thresholds={"y0": 1.5, "y1": -1})
    assert found.estimate.tolist() == [np.inf, -np.inf] and found.se.isna().all()


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        ({"carier": 1}, "Did you mean 'carrier'"),
        ({"carrier": 2}, "knows 'carrier' from about 0 to 1"),
        ({"site": "a", "weight": 70_000}, "knows 'weight' from about .* cannot speak for 70000"),
        ({"site": "a", "weight": "heavy"}, "cannot speak for heavy"),
        ({"site": "z", "weight": 70}, "'site' has the level 'z'"),
        ({"site": "a"}, "Give 'weight' a value too"),
        ({"carrier": [0, 1]}, "one value of each covariate"),
    ],
)
def test_values_that_the_model_cannot_speak_for_are_refused(model, covariates, message):
    with pytest.raises(dc.InputError, match=message):
        model.contrast(covariates, {}, times=70)


@pytest.mark.slow
def test_bands_and_contrasts_cover():
    held = []
    for seed in range(1, 101):
        model = fit(table := with_carriers(seed, 200), "carrier")
        value, slope = (x[2, 0] for x in true_course(table, 1))
        found = pd.concat(
            [
                model.curves({"carrier": 1}, times=TIMES[2])[:2],
                model.contrast({"carrier": 1}, {"carrier": 0}, thresholds={"y1": 0.5}),
            ]
        )
        held.append((found.lower <= [value, slope, DELAY]) & (found.upper >= [value, slope, DELAY]))
    print(np.mean(held, axis=0))
    for hits in np.transpose(held):
        assert_rate(hits, 0.95)
