"""Figures draw the numbers that the model gives."""

import numpy as np
import pytest
from scipy.special import expit, logit
from simulated import ONSET

import decursus as dc
from decursus import report
from decursus.report.labels import marker_label
from decursus.studies.checks import curves


def test_the_typical_course_is_the_true_one_within_its_bands(model, table):
    since = np.linspace(-8, 8, 17)
    age = since + model.parameters.estimate["onset_mean"]
    truth = expit(np.array(table.attrs["p"])[:, None] + np.outer(table.attrs["v"], age - ONSET))
    typical, lower, upper = curves.confidence_band(model.fitted, since)
    assert (np.abs(typical - truth) < 3.5 * (upper - lower) / (2 * 1.96)).all()
    assert (upper - lower).max() < 0.1
    drawn = report.plot_course(model, (-8, 8)).axes[1].lines[0]
    assert np.interp(since, *drawn.get_data()) == pytest.approx(typical[1], abs=1e-3)


def test_the_wide_band_holds_nine_in_ten_measurements(model):
    new = model.simulate(subjects=4000, visits=1)
    since = (new.true_pace * (new.TIME - new.true_onset)).to_numpy()
    grid = np.linspace(since.min(), since.max(), 200)
    _, lower, upper = curves.measurement_band(model.fitted, grid)
    for name, low, high in zip(model.markers, lower, upper, strict=True):
        inside = new[name].between(np.interp(since, grid, low), np.interp(since, grid, high))
        assert inside.mean() == pytest.approx(0.9, abs=0.025)


def test_a_marker_is_abnormal_once_it_is_past_nine_in_ten_early_values(model):
    order = curves.order_of_change(model.fitted, np.linspace(-8, 20, 200))
    assert len(order) == 3 and order.abnormal.is_monotonic_increasing and (order.se > 0).all()
    new, estimate = model.simulate(subjects=100_000, visits=1), model.parameters.estimate
    early = new[(new.true_pace * (new.TIME - new.true_onset) + 8).abs() < 0.4]
    for name in model.markers:
        level, rate = estimate[f"at_onset[{name}]"], estimate[f"rate[{name}]"]
        time = (logit(early[name].quantile(0.9)) - logit(level)) * level * (1 - level) / rate
        assert order.abnormal[name] == pytest.approx(time, abs=0.25)


def test_observed_and_fitted_values_are_the_models(model, table):
    few = table[table.ID < 8]
    fits = model.residuals(few).query("marker == 'y1'")
    x, y = report.plot_observed(model, few).axes[1].lines[1].get_data()
    assert x == pytest.approx(fits.fitted) and y == pytest.approx(fits.observed)
    plot = report.plot_fits(model, few, markers=["y1"]).axes[-1]
    own = fits[fits.subject == int(plot.get_title("left").partition(":")[0])]
    assert plot.lines[0].get_ydata() == pytest.approx(own.fitted)


def test_a_plain_model_is_its_own_plain_curve(model):
    for plain in (None, model):
        for plot in report.plot_curves(model, plain=plain).axes:
            learned, other = (line.get_ydata() for line in plot.lines)
            assert other == pytest.approx(learned, abs=1e-4)


def test_the_chart_agrees_with_the_forecast_and_the_time_to_a_threshold(model, table):
    own = table[table.ID == 4]
    figure = report.plot_forecast(model, table, "4", ahead=3, thresholds={"y0": 0.6})
    plot = figure.axes[0]
    _, median, measured, *_ = plot.lines
    assert np.array(measured.get_data()) == pytest.approx(own[["TIME", "y0"]].to_numpy().T)
    for band, level in zip(plot.collections, (0.95, 0.8, 0.5), strict=True):
        expected = model.forecast(own, ahead=3, level=level).iloc[0]
        time, value = band.get_paths()[0].vertices.T
        ends = value[time == time.max()]
        assert (time.max(), median.get_ydata()[-1]) == pytest.approx(
            (expected.time, expected["median"]), abs=0.01
        )
        assert (ends.min(), ends.max()) == pytest.approx((expected.lower, expected.upper), abs=0.02)
    passing = model.time_to(own, {"y0": 0.6})["median"].item()
    assert f"passes 0.6 at {passing:.1f}" in plot.get_title("right")
    assert "death" in figure.texts[0].get_text()
    assert "Subject" not in figure.texts[0].get_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "one subject"),
        ({"subject": 999}, "no measurement of subject 999"),
        ({"subject": 4, "ahead": -1}, "after the last visit"),
        ({"subject": 4, "ahead": [1, 2]}, "one time"),
        ({"subject": 4, "markers": ["y9"]}, "no marker 'y9'"),
        ({"subject": 4, "thresholds": {"y9": 1}}, "no marker 'y9'"),
    ],
)
def test_a_chart_that_cannot_be_drawn_says_why(model, cohort, options, message):
    with pytest.raises(dc.InputError, match=message):
        report.plot_forecast(model, cohort, **options)


def test_subjects_with_one_schedule_make_one_bar(model):
    cohort = model.read(model.simulate(subjects=50, visits=3, spacing=0.7))
    counts = report.plot_cohort(cohort).axes[1].patches[0].get_data().values
    assert counts.max() == 50


def test_an_axis_has_the_stated_unit_or_else_the_range(table):
    table = table.rename(columns={"y2": "y2 (mL)"})
    options = {"units": {"y0": "mg/dL"}, "bounds": {"y1": (-1, 2)}}
    layout = dc.read_cohort(table, markers=["y0", "y1", "y2 (mL)", "pace"], **options).layout
    found = [marker_label(layout, name) for name in layout.markers]
    assert found == ["y0 (mg/dL)", "y1 (−1 to 2)", "y2 (mL)", "pace (as recorded)"]
