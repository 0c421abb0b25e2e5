"""Treatment, against trials that were simulated without the package."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from simulated import read
from simulated_treatment import trial_table

import decursus as dc
from decursus.course.fit.blinding import within_evidence

PLAIN = {"preset": "dcm", "sources": 1, "rescale": False, "clip": False}


def fit(table, reading=None, **options):
    return dc.fit(read(table, time="age", **reading or {"treatment": "start"}), **PLAIN | options)


def assert_near(row, truth):
    assert abs(row.estimate - truth) < 3 * row.se, f"{row.estimate} ± {row.se}, not {truth}"


@pytest.fixture(scope="module")
def table():
    return trial_table(0, 600)


@pytest.fixture(scope="module")
def model(table):
    return fit(table)


@pytest.fixture(scope="module")
def default():
    table = trial_table(1, 300, markers=1, ratio=0.4, rough=1)
    return dc.fit(read(table, time="age", treatment="start")), table


def test_the_slowing_and_what_follows_from_it(model):
    effects = model.effects
    assert_near(effects.loc["treatment"], 0.7)
    assert effects.p["treatment"] < 1e-4 and effects.p["slowing"] == pytest.approx(
        effects.p.iloc[0]
    )
    assert effects.estimate["time_saved"] == pytest.approx(3 * (1 - effects.estimate["treatment"]))
    assert effects.unit["time_saved"] == "years" and "time_saved" in model.summary()


def test_the_difference_at_the_end_is_that_of_a_huge_trial(model):
    ends = trial_table(2, 100_000).groupby("ID").last()
    truth = ends.groupby(ends.start.notna()).y0.mean().diff().iloc[-1]
    assert_near(model.effects.loc["difference[y0]"], truth)


def test_the_default_finds_it_and_forecasts_by_it(default):
    model, table = default
    assert model.converged and model.fitted.ensemble
    assert_near(model.effects.loc["treatment"], 0.4)
    first = table[table.start.isna()].groupby("ID").head(3)
    treated = first.assign(start=first.groupby("ID").age.transform("max"))
    slowed = model.forecast(treated, ahead=2)["median"]
    same = model.forecast(first, ahead=2 * model.effects.estimate["treatment"])["median"]
    assert abs(np.mean(slowed - same)) < 0.1 * np.mean(
        model.forecast(first, ahead=2)["median"] - same
    )


def test_simulated_arms_differ_as_the_real_ones_do(default):
    model, table = default

    def gap(visits):
        change = visits.groupby("ID").y0.agg(lambda y: y.iloc[-1] - y.iloc[0])
        return change.groupby(visits.groupby("ID").start.first().notna()).mean().diff().iloc[-1]

    drawn = np.mean([gap(model.simulate(like=table, seed=seed)) for seed in range(8)])
    assert drawn == pytest.approx(gap(table), rel=0.3)


@pytest.mark.parametrize("wait", [0, 1])
def test_what_happens_to_both_arms_is_not_credited_to_the_treatment(wait):
    """Everyone improves at once and then declines faster, which the plain model cannot follow."""
    table = trial_table(6, 600, ratio=1, wait=wait)
    since = (table.groupby("ID").cumcount() / 2 - wait).clip(0)
    table[["y0", "y1"]] += (0.03 * since - 0.05 * (since > 0)).to_numpy()[:, None]
    effects = fit(table, symptomatic=True).effects
    assert_near(effects.loc["treatment"], 1)
    assert_near(effects.loc["step[y0]"], 0)


def test_a_treatment_is_not_tested_by_comparison(model, table):
    untreated = dc.fit(read(table, time="age"), **PLAIN)
    with pytest.raises(dc.InputError, match="differ in their treatment"):
        dc.compare(untreated, model, table)


def test_errors_claim_no_more_than_the_score_test():
    solution = SimpleNamespace(theta={"other": np.zeros(1), "slowing": np.array([0.3, 0.3, 0.9])})
    root = 0.1 * np.linalg.cholesky(0.5 + 0.5 * np.eye(4))
    errors = np.linalg.norm(within_evidence(root, solution, np.array([-1.5, 4, 8])), axis=1)
    assert errors[1:3] == pytest.approx([0.2, 0.1]) and 0.1 < errors[3] < 0.9 / 8


def test_a_start_midway_with_a_symptomatic_step():
    effects = fit(trial_table(3, 600, wait=1, step=-0.05), symptomatic=True).effects
    assert_near(effects.loc["treatment"], 0.7)
    assert_near(effects.loc["step[y1]"], -0.05)
    assert effects.p["step[y1]"] < 1e-6


def test_several_arms_whatever_they_are_called():
    arm = np.arange(600) % 4
    table = trial_table(4, 600, ratio=np.where(arm == 1, 0.4, 1)).drop(columns="start")
    found = []
    for names in (["none", "high", "none", "low"], ["z", "y", "z", "x"]):
        reading = {"arm": "drug", "control_arm": names[0]}
        model = fit(table.assign(drug=np.array(names)[arm[table.ID]]), reading)
        found.append(model.effects.loc[[f"treatment[{names[k]}]" for k in (1, 3)]])
    assert_near(found[0].iloc[0], 0.4)
    assert_near(found[0].iloc[1], 1)
    assert_allclose(found[0].estimate, found[1].estimate, atol=1e-6)
    assert model.joint_tests.loc["treatment", "pace"].df == 2


def test_curves_part_at_the_start(model):
    ratio = model.effects.estimate["treatment"]
    treated = model.curves({"start": 70}, times=[68, 74]).query("quantity == 'value'")
    untreated = model.curves(times=[68, 70 + 4 * ratio]).query("quantity == 'value'")
    assert_allclose(treated.estimate, untreated.estimate, atol=1e-6)
    assert (model.contrast({"start": 70}, {"start": None}, times=74).p[::2] < 1e-3).all()


def test_stage_and_rate_follow_the_slowed_clock(model, table):
    found = (
        model.subjects(table).groupby(np.arange(600) % 2)[["pace", "rate_y0", "shift_y0"]].median()
    )
    assert found.shift_y0[1] == pytest.approx(found.shift_y0[0], abs=0.015)
    assert found.pace[1] / found.pace[0] == pytest.approx(1, abs=0.1)
    assert found.rate_y0[1] / found.rate_y0[0] == pytest.approx(0.7, abs=0.15)


def test_it_survives_its_file_and_a_history_without_starts(model, table, tmp_path):
    model.save(tmp_path / "model.json")
    loaded, history = dc.load(tmp_path / "model.json"), table[table.ID == 0]
    pd.testing.assert_frame_equal(loaded.effects, model.effects)
    assert "taken as untreated" in loaded.read(history.drop(columns="start")).notes[0]
    pd.testing.assert_frame_equal(
        loaded.forecast(history.drop(columns="start"), ahead=1), model.forecast(history, ahead=1)
    )


def test_a_trial_planned_for_this_analysis_has_its_standard_error(model, table):
    candidates = trial_table(5, 600).groupby("ID").head(1).drop(columns="start")
    plan = {"endpoint": "y0", "length": 3, "keep": 1, "size": 100}
    course, change = (
        dc.trial(model, candidates, analysis=x, **plan).designs.power.item()
        for x in ("course", "change")
    )
    z = 0.3 / (model.effects.se["treatment"] * np.sqrt(600 / 100))

    assert course == pytest.approx(norm.cdf(z - 1.96), abs=0.12) and course > change


@pytest.mark.parametrize("clock", ["dates", "elapsed"])
def test_the_start_is_on_the_visits_clock(table, clock):
    entry = table.groupby("ID").age.transform("min")
    day, start = (365.25 * (table[name] - entry) for name in ("age", "start"))
    if clock == "dates":
        day, start = (pd.Timestamp("2010-01-01") + pd.to_timedelta(x, "D") for x in (day, start))
        reading, expected = {"time": "day"}, table.start - entry
    else:
        reading, expected = {"time": "age", "elapsed": "day", "elapsed_unit": "days"}, table.start
    cohort = read(table.assign(age=entry, day=day, start=start), treatment="start", **reading)
    for each in (cohort, read(cohort.to_frame(), treatment="start", **reading)):
        assert_allclose(each.treatment.start, expected[::7], atol=1e-6)


@pytest.mark.parametrize(
    ("change", "reading", "message"),
    [
        (lambda x: x.start + 10, {}, "starts after all visits"),
        (lambda x: x.start - 60, {}, "long before any visit"),
        (lambda x: x.ID % 2, {}, "looks like codes of groups"),
        (lambda x: np.where(x.ID % 2, "drug", "placebo"), {}, "give it as arm="),
        (lambda x: x.start.where(x.ID == 1), {}, "has 1 subject"),
        (lambda x: x.age, {}, "changes within"),
        (lambda x: x.groupby("ID").age.transform("min"), {}, "followed without treatment"),
        (lambda x: x.start, {"arm": "drug"}, "Arm 'rare' has 1 subject"),
        (lambda x: x.start, {"arm": "drug", "control_arm": "comon"}, "common"),
    ],
)
def test_what_cannot_show_an_effect_is_named(table, change, reading, message):
    table = table.assign(start=change, drug=np.where(table.ID == 1, "rare", "common"))
    with pytest.raises(dc.InputError, match=message):
        fit(table, {"treatment": "start"} | reading)
