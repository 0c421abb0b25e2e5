"""Requests and settings that are ordinary, though not the usual ones."""

import multiprocessing

import jax
import numpy as np
import pandas as pd
import pytest
from simulated import read

import decursus as dc
from decursus import manifold
from decursus.course.core.density import Course
from decursus.course.fit.framing import learn_frame
from decursus.course.fit.presets import PRESETS, resolve
from decursus.report import write_report

DCM = {"preset": "dcm", "sources": 1, "rescale": False}
MARKERS = ["y0", "y1", "y2"]


def with_baseline(table):
    entry = table.groupby("ID").TIME.transform("min")
    return table.assign(age=entry, rounded=entry.round(), born=2010 - entry, coin=table.ID % 2)


@pytest.mark.parametrize(
    ("names", "regressed"),
    [("coin", True), ("age", False), (["coin", "rounded"], False), ("born", False)],
)
def test_a_covariate_that_fixes_entry_takes_its_place(table, names, regressed):
    cohort = read(with_baseline(table), covariates=names)
    assert learn_frame(cohort, resolve("auto", {}, cohort)).recruitment == regressed


def test_age_at_baseline_gets_the_effect_of_entry(table, monkeypatch):
    cohort = read(with_baseline(table), covariates="age")
    with pytest.raises(dc.InputError, match="'age' is collinear with the time of the first visit"):
        dc.fit(cohort, recruitment=True)
    monkeypatch.setitem(PRESETS["dcm"], "recruitment", None)
    model, plain = dc.fit(cohort, **DCM), dc.fit(read(table), **DCM)
    own, entry = model.effects.loc["onset[age]"], plain.effects.loc["onset[entry]"]
    assert abs(own.estimate - entry.estimate) < 0.3 * entry.se and own.se < 1.3 * entry.se
    assert (model.options["recruitment"], plain.options["recruitment"]) == (False, True)
    assert "all but fix the time of the first visit" in model.summary()


def test_an_anchor_out_of_reach_keeps_the_fit(table, model, caplog, monkeypatch):
    monkeypatch.setattr(
        "decursus.course.core.fitted.HORIZON", 1.0
    )  # as if the course were too slow
    found = dc.fit(read(table), **model.options | {"onset_at": {"y0": 0.99}})
    pd.testing.assert_frame_equal(found.parameters, model.parameters)
    assert found.options["onset_at"] is None
    assert "never passes onset_at" in found.summary() and "never passes" in caplog.text


def test_an_anchor_beyond_the_bounds_is_refused_before_the_fit(table, monkeypatch):
    monkeypatch.setattr("decursus.course.fitting.estimate", None)
    with pytest.raises(dc.InputError, match="beyond the marker's range"):
        dc.fit(read(table, bounds={"y0": (-1, 2)}), onset_at={"y0": 3})
    with pytest.raises(dc.InputError, match="beyond the marker's range"):
        dc.fit(read(table), onset_at={"y0": 24})


def test_a_saddle_has_no_standard_errors(table, model, monkeypatch, tmp_path):
    """Without shifts the likelihood is level by symmetry, and any source would raise it."""
    saddle = dc.fit(read(table), **DCM | {"sources": 0}).fitted.theta | {"mixing": np.zeros((3, 1))}
    monkeypatch.setattr("decursus.course.fit.estimation.first_guess", lambda *_: saddle)
    found = dc.fit(read(table), iterations=1, **DCM)
    assert "curves upwards" in found.summary() and found.parameters.se.isna().all()
    assert model.parameters.se.notna().all()
    found.save(tmp_path / "model.json")
    assert dc.load(tmp_path / "model.json").summary() == found.summary()
    write_report(tmp_path / "report.html", found, table)
    assert "curves upwards" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_subject_whose_gradient_is_not_finite_is_not_passed_over(table, monkeypatch):
    def spoilt(course, subjects, theta, sound=Course.with_stage_error):
        subjects.visits["value"][0, 0] = np.nan
        return sound(course, subjects, theta)

    monkeypatch.setattr(Course, "with_stage_error", spoilt)
    model = dc.fit(read(table), **DCM)
    assert "not finite for 1 subject" in model.summary() and not model.converged


def test_a_subject_without_values_gets_the_populations_forecast(model, table, caplog):
    empty = pd.DataFrame({"ID": [-1, -1, -2], "TIME": [66, 68, np.nan]})
    history = pd.concat([table[table.ID == 0], empty])
    found = model.forecast(history, ahead=2).set_index("subject")
    assert set(found.index) == {-1, 0} and "Left out subject -2" in caplog.text
    assert (found.time[-1] == 70).all()
    new = model.simulate(like=pd.DataFrame({"ID": range(3000), "TIME": 70, "y0": np.nan}))
    truth = new[MARKERS].quantile([0.5, 0.05, 0.95]).T.to_numpy()
    assert found.loc[-1, ["median", "lower", "upper"]].to_numpy() == pytest.approx(truth, abs=0.05)
    assert model.read(model.read(history).to_frame()).last_visit[1] == 68


def test_a_table_without_values_is_a_schedule(model, table):
    schedule = table[:50].assign(**dict.fromkeys(MARKERS, np.nan))
    found = model.simulate(like=schedule)
    assert found.TIME.tolist() == schedule.TIME.tolist() and found[MARKERS].notna().all(axis=None)


def test_folds_do_without_a_rare_level(table):
    rare = table.assign(site=np.where(table.ID == 0, "a", np.where(table.ID % 2, "b", "c")))
    cohort = read(rare.assign(gene=1.0 * (table.ID == 1)), covariates=["site", "gene"])
    result = dc.evaluate(cohort, methods={"dcm": DCM | {"iterations": 20}}, folds=2)
    assert result.predictions.subject.nunique() == 300
    assert result.errors.coverage.between(0.8, 0.97).all()
    assert "counts as the commonest" in result.summary() and "formula is site" in result.summary()


def test_jaxs_settings_change_nothing(table, model):
    before = model.forecast(table[:30], ahead=1)
    settings = {"jax_enable_x64": True, "jax_numpy_rank_promotion": "raise"}
    usual = {name: getattr(jax.config, name) for name in settings}
    try:
        for name, value in settings.items():
            jax.config.update(name, value)
        again = dc.fit(read(table), **model.options)
        after = again.forecast(table[:30], ahead=1)
    finally:
        for name, value in usual.items():
            jax.config.update(name, value)
    pd.testing.assert_frame_equal(again.parameters, model.parameters)
    pd.testing.assert_frame_equal(after, before)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
def test_a_forked_process_is_refused_and_does_not_hang(table, model):
    calls = [
        (dc.fit, [read(table)], DCM),
        (model.forecast, [table[:5]], {"ahead": 1}),
        (manifold.frechet_mean, [manifold.SPD(2), np.eye(2)[None]], {}),
    ]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for call in calls:
            with pytest.raises(dc.InputError, match="forked from one that had already used JAX"):
                pool.apply_async(*call).get(60)
