"""The default on more markers than a dense curvature could serve."""

import numpy as np
import pandas as pd
import pytest
from bands import assert_rate
from simulated import NOISE, cohort_table, markers_of, read

import decursus as dc

SUBJECTS, MARKERS = 70, 34


@pytest.fixture(scope="module")
def table():
    return cohort_table(3, SUBJECTS, MARKERS, sources=2)


@pytest.fixture(scope="module")
def model(table):
    return dc.fit(read(table), sources=2, ensemble=False)


def test_it_keeps_every_part_and_converges(model):
    assert model.converged
    assert all(model.options[name] for name in ("warp", "tails", "drift", "levels", "tempo"))


def test_the_spreads_are_those_of_the_cohort(model, table):
    truth, found = table.groupby("ID").first(), model.parameters
    pace = found.loc["log_pace_sd"]
    assert abs(pace.estimate - np.log(truth.pace).std()) < 2 * pace.se
    # With paces all but known, that is the error of a sample's SD.
    assert pace.se == pytest.approx(pace.estimate / np.sqrt(2 * SUBJECTS), rel=0.3)
    noise = found.filter(regex=r"^noise\[", axis=0)
    assert noise.estimate.median() == pytest.approx(NOISE, rel=0.05)
    assert 0.6 < np.std((noise.estimate - NOISE) / noise.se) < 1.5


def test_markers_that_are_alike_are_drawn_together(model):
    found = model.parameters.filter(regex=r"^first_visit\[", axis=0).estimate
    assert found.std() < NOISE / np.sqrt(SUBJECTS) / 2  # half the error of a marker by itself


def test_new_subjects_are_forecast_with_honest_intervals(model):
    new = cohort_table(4, 32, MARKERS, sources=2)
    last = ~new.ID.duplicated(keep="last")
    found = model.forecast(new[~last], at=new[last][["ID", "TIME"]])
    seen = new[last][markers_of(new)].to_numpy().ravel()
    found = found.assign(seen=seen).dropna()
    assert_rate(found.seen.between(found.lower, found.upper), 0.9)


def test_its_file_grows_with_the_markers_and_not_with_their_square(model, tmp_path):
    parameters, columns = model.fitted.root.shape
    assert columns < 100 < parameters / 10
    model.save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(dc.load(tmp_path / "model.json").parameters, model.parameters)


def test_a_fit_goes_on_until_its_estimates_are_precise(monkeypatch):
    cohort = read(cohort_table(0))
    quick = dc.fit(cohort, preset="dcm")
    monkeypatch.setattr("decursus.course.fit.precision.PRECISE", 0.02)
    patient = dc.fit(cohort, preset="dcm")
    rough, fine = (x.parameters.loc[["onset_sd", "log_pace_sd"]] for x in (quick, patient))
    assert (fine.mc_error / fine.se).max() < 0.025 < (rough.mc_error / rough.se).max()
    assert not dc.fit(cohort, preset="dcm", iterations=quick.record.iterations).converged
