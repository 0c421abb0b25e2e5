"""Forecasts of the default model for subjects, and at levels, that training did not show."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from simulated import cohort_table, read

import decursus as dc
from decursus.cohort.markers.supports import learn_support
from decursus.course.predict.forecast import with_error

CDR = np.array([0, 0.5, 1, 2, 3])
ENDS = ["median", "lower", "upper"]


def scores(seed, subjects):
    """y0 is a rating that stops at 2, and y1 a falling score that many reach the bottom of."""
    table = cohort_table(seed, subjects, markers=2, noise=0.03)
    return table.assign(
        y0=CDR[np.searchsorted([0.3, 0.55, 0.8], table.y0)],
        y1=(30 - 40 * table.y1).round().clip(0, 30),
    )


@pytest.fixture(scope="module")
def default():
    cohort = read(scores(6, 200), bounds={"y0": (0, 3), "y1": (0, 30)})
    return dc.fit(cohort, sources=1, joint=False)


def history(times, values):
    return pd.DataFrame({"ID": 1, "TIME": times, "y0": 0.0, "y1": values})


def test_a_last_value_may_be_an_error_or_true_whatever_the_seed(default):
    drop = history([60, 61, 62, 63], [27, 27, 26, 10])
    found = pd.concat(default.forecast(drop, ahead=0.5, seed=seed)[1:] for seed in range(5))
    assert (found.lower <= 11).all() and (found.upper >= 24).all() and found.unusual.all()
    assert np.ptp(found["median"]) <= 2


def test_an_error_that_a_later_visit_disproves_is_discounted(default):
    slip = default.forecast(history([60, 61, 62, 63], [27, 10, 26, 25]), ahead=0.5)[1:]
    assert slip.lower.item() > 19 and slip.unusual.item()


def test_a_young_fast_decliner_goes_on_declining_and_is_marked(default):
    young = history([35, 36, 37], [25, 18, 11]).assign(y0=[0, 0.5, 1])
    found = default.forecast(young, ahead=1)
    assert found["median"][1] < 9 and found.upper[1] < 15 and found.unusual.all()
    assert default.subjects(young).onset.item() < 40
    assert default.time_to(young, {"y1": 5}).unusual.item()


def test_a_run_of_values_that_no_curve_can_follow_is_believed(default):
    rising = default.forecast(history([80, 81, 82, 83], [2, 3, 14, 25]).assign(y0=2), ahead=0.1)
    assert rising["median"][1] >= 21 and rising.unusual.all()


def test_few_of_the_models_own_subjects_are_marked(default):
    assert default.subjects(scores(7, 400)).unusual.mean() < 0.03


def test_forecasts_reach_the_stated_bound_by_real_levels_only(default):
    found = default.forecast(scores(7, 30), ahead=[0, 2, 5, 30]).query("marker == 'y0'")
    assert set(found[ENDS].to_numpy().ravel()) == set(CDR)


def test_whoever_is_at_the_bottom_stays_there(default):
    table = scores(7, 60)
    spent = table.groupby("ID").y1.transform(lambda y: (y.tail(2) == 0).all())
    found = default.forecast(table[spent], ahead=[5, 20]).query("marker == 'y1'")
    assert len(found) > 10 and found.upper.max() <= 2


def test_an_error_is_linear_in_the_range_and_cannot_turn_a_curve_back():
    low, high, errors = np.zeros(()), np.ones(()), np.array([-1e-4, 1e-4, 2.0])
    for draw in (0.5, 1.0, 3.0, -2.0):
        found = with_error(np.full(2, draw), errors[:2], low, high)
        assert (found - draw) == pytest.approx(errors[:2], rel=1e-3)
    assert (with_error(np.array([2.0, 5.0]), np.array([-2.0, -8.0]), low, high) > 1).all()
    assert (with_error(np.array([-1.0, -4.0]), np.array([2.0, 8.0]), low, high) < 0).all()


def test_a_threshold_beyond_the_bounds_is_never_passed_or_always_was(default):
    table = scores(7, 5)
    for thresholds, time in (({"y0": 4, "y1": -1}, np.inf), ({"y0": -1, "y1": 31}, -np.inf)):
        assert (default.time_to(table, thresholds)[ENDS] == time).all(axis=None)
    assert np.isfinite(default.time_to(table, {"y1": 0})["median"]).all()


def test_memory_does_not_grow_with_the_times_asked_for(default):
    table, peaks = scores(7, 8), []
    default.forecast(table, ahead=1)
    for count in (60, 300):
        tracemalloc.start()
        default.forecast(table, ahead=np.linspace(0, 5, count))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]


def recorded(support, *seen):
    """All that can be forecast for someone whose least and greatest values these are."""
    return set(support.nearest(np.linspace(-40, 40, 801)).clip(*support.limits(*seen)))


@pytest.mark.parametrize(
    "counts", [[90, 50, 30, 20], [90, 50, 30, 2], [90, 50, 9, 0], [9, 9, 0, 0]]
)
def test_a_rating_keeps_its_levels_however_few_were_seen(counts):
    assert recorded(learn_support(CDR[:4].repeat(counts), (0, 3))) == set(CDR)


@pytest.mark.parametrize("levels", [range(21, 31), [21, *range(23, 31)], [24, 26, 27, 28, 29, 30]])
def test_a_mild_cohort_does_not_cap_a_score_with_bounds(levels):
    support = learn_support(np.repeat(list(levels), 20).astype(float), (0, 30))
    assert recorded(support) >= set(range(21)) and max(recorded(support)) == 30


def test_a_value_beyond_the_levels_seen_lifts_that_subjects_cap():
    rating = learn_support(CDR[:4].repeat(20), (None, None))
    assert recorded(rating) == set(CDR[:4]) and recorded(rating, 1, 3) == set(CDR)
    score = learn_support(np.arange(21.0, 31).repeat(20), (None, None))
    assert min(recorded(score, 21, 30)) == 21 and recorded(score, 18, 25) == set(range(31))
    cells = np.transpose(score.cells(np.array([18.0, 21])))
    assert cells.tolist() == [[17.5, 18.5], [-np.inf, 21.5]]


def test_a_forecast_follows_a_history_below_the_cap_and_leaves_the_others(table):
    mild = table.assign(y0=(30 - 9 * table.y0).round().clip(21, 30))
    model = dc.fit(read(mild), preset="dcm", curve="linear", discrete=True, sources=1)
    two = pd.DataFrame({"ID": [1, 1, 1, 2], "TIME": [74, 76, 78, 80], "y0": [22, 20, 18, 21]})
    found = model.forecast(two.assign(y1=0.9, y2=0.9), ahead=10).query("marker == 'y0'")
    assert found["median"].iloc[0] < 19 and found.lower.iloc[1] == 21
