"""The second stage, on a model whose curves are wrong."""

import json
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
from simulated import cohort_table, read, two_steps

import decursus as dc
from decursus.course.core.ensemble import Trees
from decursus.course.stacking import boosting, learning

PLAIN = {"preset": "dcm", "sources": 1, "rescale": False}
ENDS = ["median", "lower", "upper"]


def stepped(seed, subjects):
    return cohort_table(seed, subjects, curve=two_steps, noise=0.02)


@pytest.fixture(scope="module")
def stacked():
    return dc.fit(read(stepped(0, 400)), **PLAIN, ensemble=True)


@pytest.fixture(scope="module")
def alone(stacked):
    return replace(stacked, fitted=replace(stacked.fitted, ensemble=None))


def scored(model, table):
    """The error and the coverage of each marker, for all later visits from the first two."""
    rest = table.drop(table.groupby("ID").head(2).index)
    found = model.forecast(table.drop(rest.index), at=rest[["ID", "TIME"]])
    y = rest[list(model.markers)].to_numpy().ravel()
    found = found.assign(error=abs(found["median"] - y), held=(found.lower < y) & (y < found.upper))
    return found.dropna().groupby("marker")[["error", "held"]].mean()


def test_it_mends_a_wrong_model_and_leaves_its_parameters(stacked, alone):
    new = stepped(1, 500)
    mended, wrong = scored(stacked, new), scored(alone, new)
    assert (mended.error < 0.95 * wrong.error).all() and mended.held.between(0.86, 0.94).all()
    pd.testing.assert_frame_equal(
        stacked.parameters, dc.fit(read(stepped(0, 400)), **PLAIN).parameters
    )


def test_it_leaves_a_true_model_nearly_alone(table, model):
    new, found = cohort_table(1, 500), dc.fit(read(table), **PLAIN, ensemble=True)
    assert scored(found, new).error.sum() < 1.01 * scored(model, new).error.sum()


def test_the_summary_gives_the_errors_that_new_subjects_have(stacked):
    new = stepped(2, 300)
    pairs = new.merge(new, on="ID", suffixes=("_then", "")).query("TIME > TIME_then")
    cuts = new.merge(new, on="ID", suffixes=("_then", "")).query("TIME <= TIME_then")
    history, at = (
        x.assign(ID=x.ID.astype(str) + "@" + x.TIME_then.astype(str)) for x in (cuts, pairs)
    )
    found = stacked.forecast(history[["ID", "TIME", *stacked.markers]], at=at[["ID", "TIME"]])
    error = np.abs(found["median"][found.marker == "y0"].to_numpy() - at.y0).mean()
    skill = stacked.record.skill["y0"]
    assert skill.error == pytest.approx(error, rel=0.12)
    assert skill.last_value_error == pytest.approx((at.y0 - at.y0_then).abs().mean(), rel=0.12)
    assert f"{skill.error:.4g}" in stacked.summary()


def test_the_past_and_the_far_future_keep_the_models_medians(stacked, alone):
    one, two = (x.forecast(stepped(1, 10), ahead=[-1, 0, 30]) for x in (stacked, alone))
    assert one["median"].to_numpy() == pytest.approx(two["median"], abs=1e-6)
    past = np.tile(np.repeat([True, True, False], 3), 10)
    assert one[ENDS][past].to_numpy() == pytest.approx(two[ENDS][past].to_numpy(), abs=1e-6)


def test_forecasts_are_ordered_and_as_smooth_as_the_models_own(stacked, alone):
    found = (x.forecast(stepped(1, 6), ahead=np.arange(0, 14, 0.02)) for x in (stacked, alone))
    (median, lower, upper), own = (x[ENDS].to_numpy().T.reshape(3, 6, -1, 3) for x in found)
    assert (lower < median).all() and (median < upper).all()
    assert np.abs(np.diff(median, axis=1)).max() < 0.01
    assert (
        np.abs(np.diff(median - own[0], 2, axis=1)).max() < np.abs(np.diff(own[0], 2, axis=1)).max()
    )


def test_a_subject_without_values_gets_the_models_forecast(stacked, alone):
    table = stepped(1, 3)
    table.loc[table.ID == 1, list(stacked.markers)] = np.nan
    one, two = (x.forecast(table, ahead=2).query("subject == 1") for x in (stacked, alone))
    assert one[ENDS].to_numpy() == pytest.approx(two[ENDS].to_numpy(), abs=1e-6)


def test_the_file_keeps_it_and_a_damaged_one_is_refused(stacked, tmp_path):
    path, table = tmp_path / "model.json", stepped(1, 5)
    stacked.save(path)
    pd.testing.assert_frame_equal(*(x.forecast(table, ahead=2) for x in (stacked, dc.load(path))))
    content = json.loads(path.read_text())
    content["ensemble"]["markers"]["y0"]["learner"]["trees"]["features"][0] = 999
    path.write_text(json.dumps(content))
    with pytest.raises(dc.InputError, match="the second stage is not this model's"):
        dc.load(path)


def test_the_plain_trees_are_lightgbms():
    rng = np.random.default_rng(0)
    x = rng.integers(-50, 50, (600, 5))
    y, weights = np.sin(x[:, 0] / 9) * (x[:, 1] > 0) + rng.normal(0, 0.1, 600), np.ones(600)
    data = lightgbm.Dataset(x.astype(float), y, weight=weights)
    theirs = lightgbm.train(boosting.SETTINGS | {"min_data_in_leaf": 40}, data, boosting.ROUNDS)
    ours = boosting.train(np.zeros((600, 1)), x, y, weights, 40).trees
    assert ours.predict(x) == pytest.approx(theirs.predict(x), abs=1e-4)


def test_no_leaf_rests_on_fewer_than_three_subjects():
    cohort = read(cohort_table(0, 30))
    fitted = dc.fit(cohort, **PLAIN).fitted
    lessons = learning._lessons(fitted, cohort, np.random.default_rng(0))
    trees = learning._train(fitted, cohort, lessons, 0, held_out=0).trees
    x = lessons.known.take(lessons.history).matrix(0, lessons.pairs.horizon)
    sizes = []
    for features, thresholds in np.reshape(
        [trees.features, trees.thresholds], (2, -1, 15)
    ).swapaxes(0, 1):
        leaves = Trees(features=features, thresholds=thresholds, leaves=range(16)).predict(x)
        values = np.reshape(trees.leaves, (-1, 16))[len(sizes)][(1e6 * leaves).round().astype(int)]
        sizes.append(pd.Series(lessons.pairs.subject).groupby(values).nunique().tolist())
    assert min(map(min, sizes)) >= 3 and max(map(len, sizes)) > 2


@pytest.mark.parametrize(("subjects", "visits"), [(5, 8), (60, 2)])
def test_few_data_give_a_fit_with_what_can_be_learned(subjects, visits):
    table = cohort_table(0, subjects).groupby("ID").head(visits)
    found = dc.fit(read(table), **PLAIN, ensemble=True)
    assert (found.fitted.ensemble is None) == (subjects < 20) and "y0" in found.record.skill
    assert np.isfinite(found.forecast(table, ahead=[1, 5])[ENDS]).all(axis=None)
