"""Levels, slopes and practice effects, on top of the published model."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from simulated import cohort_table, read, with_practice

import decursus as dc
from decursus.course.parts.rows import Quantity
from decursus.course.results.parameters import tabulate
from decursus.inference.delta import STEP

PARTS = {"preset": "dcm", "sources": 1, "rescale": False}
PARTS |= dict.fromkeys(("levels", "slopes", "practice"), True)


def differing(seed, subjects=400):
    """y1 has a level of SD 0.3, y2 a slope of SD 0.03 a year, and first visits are 0.1 worse."""
    table = with_practice(cohort_table(seed, subjects))
    level, slope = stats.zscore(np.random.default_rng(seed).normal(size=(subjects, 2)))[table.ID].T
    elapsed = table.TIME - table.groupby("ID").TIME.transform("min")
    return table.assign(
        y1=table.y1 + 0.3 * level, y2=table.y2 + 0.03 * slope * elapsed, level=level
    )


@pytest.fixture(scope="module")
def fitted():
    return dc.fit(read(differing(0)), **PARTS)


def test_their_sizes_are_recovered_and_vanish_where_there_are_none(fitted):
    truth = {"level_sd[y1]": 0.3, "slope_sd[y2]": 0.03, "first_visit[y0]": 0.1, "onset_sd": 5}
    found = fitted.parameters.loc[list(truth)]
    assert fitted.converged and (abs(found.estimate - pd.Series(truth)) < 3 * found.se).all()
    assert (found.se < 0.15 * found.estimate).all()
    spare = fitted.parameters.estimate
    assert spare["slope_sd[y0]"] < 0.005 and spare["level_sd[y0]"] < 0.05


def test_a_level_is_a_shift_and_moves_the_time_to_a_threshold_but_not_onset(fitted):
    new = differing(1, 200)
    truth, placed = new.groupby("ID").first(), fitted.subjects(new)
    assert np.polyfit(truth.level, placed.shift_y1, 1)[0] == pytest.approx(0.3, rel=0.15)
    assert np.corrcoef(placed.onset, truth.onset)[0, 1] > 0.9
    passing = fitted.time_to(new, {"y1": 0.5})["median"] - truth.onset
    assert stats.spearmanr(passing, truth.level).statistic < -0.8


def test_forecasts_cover_and_so_do_those_of_simulated_subjects(fitted):
    for table in (differing(2, 600), fitted.simulate(subjects=600)):
        last = table.groupby("ID").tail(1)
        found = fitted.forecast(table.drop(last.index), at=last[["ID", "TIME"]])
        y = last[list(fitted.markers)].to_numpy().ravel()
        assert 0.87 < ((found.lower < y) & (y < found.upper))[~np.isnan(y)].mean() < 0.93


def test_a_practice_effect_leaves_the_size_of_a_trial(fitted, model):
    def size(model, table):
        candidates = table.groupby("ID").head(2)
        return dc.trial(model, candidates, endpoint="y0", length=2).designs.randomised.iloc[0]

    assert size(fitted, differing(1)) == pytest.approx(size(model, cohort_table(1, 400)), rel=0.2)


def test_time_since_entry_is_left_out_where_everyone_enters_together(table):
    together = table.assign(TIME=table.TIME - table.groupby("ID").TIME.transform("min"))
    found = dc.fit(read(together), preset="dcm", sources=1, rescale=False, practice=True)
    assert "practice" not in found.fitted.theta


def test_the_interval_of_a_slight_spread_reaches_zero_and_that_of_a_clear_one_does_not():
    def row(estimate, se):
        values = estimate + STEP * se * np.array([0, 1, -1])
        return tabulate([Quantity("sd", values, positive=True, may_vanish=True)]).iloc[0]

    assert row(1, 0.5).lower == 0 and row(1, 0.5).upper == pytest.approx(np.exp(0.98), rel=1e-3)
    assert row(1, 0.01).lower == pytest.approx(1 - 0.0196, abs=3e-4)
