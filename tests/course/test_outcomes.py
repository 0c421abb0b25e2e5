"""What a model says of each subject besides a forecast: stage, rates, chances, paths and fits."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bands import assert_rate
from simulated import NOISE, ONSET, cohort_table, read

import decursus as dc

STORED = Path(__file__).with_name("stored")


@pytest.fixture(scope="module")
def new():
    return cohort_table(7, subjects=400)


@pytest.fixture(scope="module", params=["dcm", "auto"])
def either(request, model, table):
    """The default has deviations that last, and a second stage."""
    if request.param == "dcm":
        return model
    return dc.fit(read(table), sources=1, joint=False)


def split(table):
    last = ~table.ID.duplicated(keep="last")
    return table[~last], table[last]


def test_stages_and_rates_are_the_true_ones(either, new):
    found, last = either.subjects(new), split(new)[1].reset_index()
    stage = ONSET + last.pace * (last.TIME - last.onset)
    assert np.corrcoef(found.stage, stage)[0, 1] > 0.98
    assert abs(np.median(found.stage - stage)) < 1
    clean = split(cohort_table(7, subjects=400, noise=0))[1].y0.to_numpy()
    rate = new.attrs["v"][0] * last.pace * clean * (1 - clean)
    assert np.corrcoef(found.rate_y0, rate)[0, 1] > 0.8
    assert 0.82 < rate.between(found.rate_y0_lower, found.rate_y0_upper).mean() < 0.98


def test_chances_come_true(either, new):
    history, last = split(new)
    found = either.probability(history, {"y0": 0.6}, at=last).probability.to_numpy()
    passed = last.y0.to_numpy() >= 0.6
    doubtful = (found > 0.05) & (found < 0.95)
    assert abs((passed - found)[doubtful].sum()) < 3 * np.sqrt(np.sum(found * (1 - found)))
    assert np.mean((passed - found) ** 2) < passed.var() / 3


def test_the_chance_of_a_quantile_is_its_level(either, new):
    history = new[new.ID == 0]
    upper = either.forecast(history, ahead=2).set_index("marker").upper
    found = either.probability(history, upper[["y2", "y0"]].to_dict(), ahead=2)
    assert found.marker.tolist() == ["y2", "y0"]
    assert found.probability.to_numpy() == pytest.approx(0.05, abs=0.002)


def test_past_means_below_for_a_falling_marker():
    model, history = dc.load(STORED / "model-auto.json"), pd.read_csv(STORED / "history.csv")
    marker = next(name for name in model.markers if not model.fitted.scales[name].rising)
    forecast = model.forecast(history, ahead=1).query("marker == @marker").iloc[0]
    found = model.probability(history, {marker: forecast.upper}, ahead=1)
    assert found.probability[0] > 0.94


def test_draws_have_the_forecast_as_their_margins(either, new):
    history = new[new.ID < 20]
    draws = either.draws(history, ahead=[3, 1], count=400)
    by_row = draws.groupby(["subject", "time", "marker"], sort=False).value
    forecast = either.forecast(history, ahead=[3, 1])
    for level, column in ((0.05, "lower"), (0.5, "median"), (0.95, "upper")):
        assert by_row.quantile(level).to_numpy() == pytest.approx(forecast[column], abs=0.01)


def test_a_draw_is_a_path_whose_changes_cover(either, new):
    """Independent draws would make these intervals far too wide, and shared noise too narrow."""
    first, later = new.groupby("ID").head(1), new.groupby("ID").nth([1, 2])
    draws = either.draws(first, at=later, count=200).query("marker == 'y0'")
    change = np.diff(draws.value.to_numpy().reshape(-1, 2, 200), axis=1)[:, 0]
    lower, upper = np.quantile(change, [0.1, 0.9], axis=1)
    seen = np.diff(later.y0.to_numpy().reshape(-1, 2))[:, 0]
    assert_rate((lower <= seen) & (seen <= upper), 0.8)


def test_fitted_values_are_near_the_curves_without_noise(either, new):
    found = either.residuals(new.sample(frac=1, random_state=0))
    clean = cohort_table(7, subjects=400, noise=0)[list(either.markers)].to_numpy().ravel()
    clean = clean[~np.isnan(clean)]
    assert np.std(found.fitted - clean) < 0.6 * NOISE
    assert 0.75 * NOISE < found.residual.std() < NOISE
    assert 0.85 < np.mean((found.lower <= clean) & (clean <= found.upper)) < 0.97


def test_a_subject_without_values_has_draws_and_no_residuals(either, new):
    blank = pd.DataFrame({"ID": [999], "TIME": [70.0]})
    history = pd.concat([new[new.ID == 0], blank])
    assert set(either.residuals(history).subject) == {0}
    spread = either.draws(history, ahead=1).groupby("subject").value.std()
    assert spread[999] > spread[0]


@pytest.mark.parametrize(
    ("thresholds", "message"),
    [({}, "at least one"), ({"y9": 1}, "y9"), ({"y0": "high"}, "must be a number")],
)
def test_thresholds_are_checked(model, new, thresholds, message):
    with pytest.raises(dc.InputError, match=message):
        model.probability(new, thresholds, ahead=1)
