import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from simulated import cohort_table, read

import decursus as dc


@pytest.fixture(scope="module", params=["dcm", "auto"])
def calibrated(request, table, model, strangers):
    """A model, and new subjects to judge it by. The default takes longer over each."""
    if request.param == "dcm":
        return model, strangers
    return dc.fit(read(table)), strangers[strangers.ID < 500]


@pytest.fixture(scope="module")
def strangers():
    return cohort_table(7, subjects=1500)


def coverage(found, truth):
    seen = ~np.isnan(truth)
    return np.mean(((found.lower <= truth) & (truth <= found.upper))[seen])


@pytest.mark.parametrize("keep", ["head", "tail"])
def test_forecasts_and_imputations_cover(calibrated, keep):
    model, strangers = calibrated
    history = getattr(strangers.groupby("ID"), keep)(2)
    rest = strangers.drop(history.index)
    found = model.forecast(history, at=rest[["ID", "TIME"]])
    share = coverage(found, rest[list(model.markers)].to_numpy().ravel())
    print(f"coverage {share:.3f}")
    assert 0.87 < share < 0.93


def test_intervals_of_onset_and_pace_cover(calibrated):
    model, strangers = calibrated
    # Onset is when a subject passes the model's reference point, which is not the simulation's.
    p, v = np.array(strangers.attrs["p"]), np.array(strangers.attrs["v"])
    reference = logit(model.parameters.estimate.filter(like="at_onset").to_numpy())
    found, truth = model.subjects(strangers), strangers.groupby("ID").first()
    truth["onset"] += v @ (reference - p) / (v @ v) / truth.pace
    for name in ("onset", "pace"):
        share = truth[name].between(found[f"{name}_lower"], found[f"{name}_upper"]).mean()
        print(f"{name} coverage {share:.3f}")
        assert 0.87 < share < 0.93


def test_rows_are_echoed_in_the_callers_order(model, table):
    history = table[table.ID < 3].assign(ID=lambda t: "p" + t.ID.astype(str))
    at = pd.DataFrame({"ID": ["p2", "p0", "p2"], "TIME": [80.123456789, 60.0, 70.0]})
    found = model.forecast(history, at=at)
    assert list(found) == ["subject", "time", "marker", "median", "lower", "upper", "unusual"]
    assert found[::3][["subject", "time"]].to_numpy().tolist() == at.to_numpy().tolist()
    assert found["median"][0] > found["median"][6]
    ahead = model.forecast(history, ahead=[1, 2])
    assert ahead.time[3] == history[history.ID == "p0"].TIME.max() + 2


def test_company_does_not_change_a_forecast(model, table):
    alone = model.forecast(table[table.ID == 5], ahead=[1, 4])
    together = model.forecast(table, ahead=[1, 4]).query("subject == 5").reset_index()
    assert (abs(alone["median"] - together["median"]) < 0.05 * (alone.upper - alone.lower)).all()


def test_a_missing_marker_is_inferred_from_the_others_less_surely(model, strangers):
    some = strangers[strangers.ID < 300]
    full, partial = (model.forecast(t, ahead=0) for t in (some, some.drop(columns="y1")))
    full, partial = full[full.marker == "y1"], partial[partial.marker == "y1"]
    assert np.corrcoef(full["median"], partial["median"])[0, 1] > 0.8
    assert (partial.upper - partial.lower).mean() > (full.upper - full.lower).mean()


def test_time_to_a_threshold_has_a_closed_form_without_sources():
    table = cohort_table(3, markers=1, sources=0)
    model = dc.fit(read(table), preset="dcm", rescale=False)
    level = model.parameters.estimate["at_onset[y0]"]
    crossing = model.time_to(table, {"y0": level})[["median", "lower", "upper"]]
    onset = model.subjects(table)[["onset", "onset_lower", "onset_upper"]]
    assert crossing.to_numpy() == pytest.approx(onset.to_numpy(), abs=1e-3)
    true = table.groupby("ID").first()
    true = true.onset + (logit(0.7) - table.attrs["p"][0]) / table.attrs["v"][0] / true.pace
    assert 0.83 < coverage(model.time_to(table, {"y0": 0.7}), true.to_numpy()) < 0.96
    assert np.isposinf(model.time_to(table, {"y0": 1.5})["median"]).all()


@pytest.mark.parametrize("preset", ["dcm", "auto"])
def test_forecasts_stay_within_bounds(table, preset):
    table = table.assign(y0=(30 - 30 * table.y0).clip(0, 30))
    model = dc.fit(read(table, bounds={"y0": (0, 30)}), preset=preset, sources=1, joint=False)
    found = model.forecast(table[table.ID < 64], ahead=[-80, 1, 80]).query("marker == 'y0'")
    assert (found.lower.min(), found.upper.max()) == (0, 30)
    assert (found.lower <= found["median"]).all() and (found["median"] <= found.upper).all()


def test_a_simulated_cohort_refits_to_its_model(model):
    drawn = model.simulate(subjects=600, seed=3)
    pd.testing.assert_frame_equal(drawn, model.simulate(subjects=600, seed=3))
    again = dc.fit(read(drawn), **model.options).parameters
    assert (abs(again.estimate - model.parameters.estimate) < 4 * again.se).all()


@pytest.mark.parametrize(
    "options", [{}, {"ahead": []}, {"ahead": "soon"}, {"ahead": 1, "level": 90}]
)
def test_bad_requests_are_refused(model, table, options):
    with pytest.raises(dc.InputError):
        model.forecast(table[:5], **options)
