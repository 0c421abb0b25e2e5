"""Histories in other units are refused, and ordinary ones are not."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import decursus as dc
from decursus.cli import main
from decursus.course.fit.framing import learn_frame
from decursus.course.fit.presets import resolve
from decursus.course.predict.plausibility import check_times

STORED = Path(__file__).with_name("stored")


def visits(seed, ages):
    rng, who = np.random.default_rng(seed), np.repeat(np.arange(200), 5)
    since = np.tile(np.arange(5.0), 200) + rng.uniform(0, 0.2, 1000)
    return pd.DataFrame(
        {
            "ID": who,
            "TIME": since + ages * rng.uniform(60, 85, 200)[who],
            "albumin": rng.normal(3.6, 0.4, 1000) - 0.1 * since,
            "bili": rng.lognormal(0.3, 1, 200)[who] * rng.lognormal(0.1 * since, 0.3),
            "MMSE": (30 - rng.poisson(1 + since)).astype(float),
            "male": (who % 2).astype(float),
            "height": rng.normal(170, 9, 200)[who],
        }
    )


def knowing(model, table, **reading):
    """A model with this table's frame. Reading a history takes no more."""
    cohort = dc.read_cohort(
        table, covariates=["male", "height"], bounds={"MMSE": (0, 30)}, **reading
    )
    frame = learn_frame(cohort, resolve("auto", {}, cohort))
    return replace(model, fitted=replace(model.fitted, layout=cohort.layout, frame=frame))


@pytest.mark.parametrize("subjects", [1, 200])
@pytest.mark.parametrize(
    ("ages", "name", "change"),
    [
        (True, "TIME", lambda x: 12 * x),
        (True, "TIME", lambda x: x + 1940),
        (True, "TIME", lambda x: x - x.min()),
        (True, "TIME", lambda x: x + 730),
        (False, "TIME", lambda x: 12 * x),
        (False, "TIME", lambda x: x / 12),
        (False, "TIME", lambda x: x + 70),
        (True, "albumin", lambda x: 10 * x),
        (True, "albumin", lambda x: x / 10),
        (True, "albumin", lambda x: x.mask(x.index == 4, 10 * x)),
        (True, "MMSE", lambda x: x / 30),
        (True, "male", lambda x: x + 12),
        (True, "male", lambda x: 2 - x),
        (True, "height", lambda x: x / 100),
    ],
)
def test_other_units_are_refused_by_name_unless_trusted(model, ages, name, change, subjects):
    model, history = knowing(model, visits(0, ages)), visits(1, ages)[: 5 * subjects]
    history[name] = change(history[name])
    with pytest.raises(dc.InputError, match=f"trust='{name}'"):
        model.read(history)
    assert len(model.read(history, trust=name).time) == len(history)


def test_a_unit_that_overlaps_the_right_one_shows_in_a_cohort(model):
    history = visits(1, True)
    with pytest.raises(dc.InputError, match="for 'bili', one of"):
        knowing(model, visits(0, True)).read(history.assign(bili=17.1 * history.bili))


@pytest.mark.parametrize("ages", [True, False])
def test_new_subjects_are_read_together_and_alone(model, ages):
    model, history = knowing(model, visits(0, ages)), visits(1, ages)
    cohort = model.read(history)
    assert all(len(model.read(cohort.take(cohort.subject == i)).time) == 5 for i in range(200))


def test_the_young_and_the_long_followed_are_read(model):
    one = visits(1, False)[:5]
    assert knowing(model, visits(0, True)).read(one.assign(TIME=one.TIME + 40)).time[0] < 41
    assert knowing(model, visits(0, False)).read(one.assign(TIME=3 * one.TIME)).time[-1] > 12


def test_times_meant_as_ahead_are_refused(model, table):
    history, at = table[table.ID == 0], pd.DataFrame({"ID": 0, "TIME": [1, 2]})
    with pytest.raises(dc.InputError, match=r"Subject 0 has 1 for 'TIME'.*`ahead` counts"):
        model.forecast(history, at=at)
    assert len(model.forecast(history, at=at, trust="TIME")) == 6
    with pytest.raises(dc.InputError, match="has 840 for 'TIME'"):
        check_times(model.fitted, model.read(history), np.array([0]), np.array([840.0]))


def test_ages_are_known_as_such_when_all_enter_at_one(model):
    since = visits(0, False)
    model = knowing(model, since.assign(TIME=65 + 5 * since.TIME))
    with pytest.raises(dc.InputError, match="trust='TIME'"):
        model.read(since[:5].assign(TIME=5 * since.TIME))


def test_days_meant_as_years_ahead_are_refused_and_a_wrong_age_is_named(model):
    table = visits(0, True)
    table["age"] = table.groupby("ID").TIME.transform("min")
    table["day"] = (table.pop("TIME") - table.age) * 365.25
    model = knowing(model, table, time="age", elapsed="day", elapsed_unit="days")
    with pytest.raises(dc.InputError, match="`ahead` counts"):
        model.forecast(table[:5], at=pd.DataFrame({"ID": 0, "day": [1, 2]}))
    with pytest.raises(dc.InputError, match="trust='age'"):
        model.read(table[:5].assign(age=12 * table.age))
    assert len(model.read(table[:5].assign(day=[0, 365, 370, 375, 380])).time) == 5


def test_every_use_of_a_history_is_checked(model, table, tmp_path, capsys):
    months = table[:20].assign(TIME=12 * table.TIME)
    for use in (
        model.subjects,
        lambda history: model.time_to(history, {"y0": 0.5}),
        lambda history: model.simulate(like=history),
        lambda history: dc.trial(model, history, endpoint="y0", length=2),
    ):
        with pytest.raises(dc.InputError, match="trust='TIME'"):
            use(months)
    model.save(tmp_path / "model.json")
    months.to_csv(tmp_path / "months.csv", index=False)
    files = [str(tmp_path / name) for name in ("model.json", "months.csv", "out.csv")]
    for command in (["simulate", files[0], "--like"], ["forecast", "--ahead", "1", files[0]]):
        for more, status in (([], 1), (["--trust", "TIME"], 0)):
            with pytest.raises(SystemExit) as stop:
                main([*command, files[1], "-o", files[2], *more])
            assert stop.value.code == status
    said = capsys.readouterr()
    assert "--trust TIME" in said.err and "unlike the training cohort" in said.out
    assert pd.read_csv(files[2]).unusual.all()


@pytest.mark.parametrize(("name", "factor"), [("TIME", 12), ("TIME", 0.05), ("y0", 100)])
def test_a_model_of_format_1_knows_its_units_too(name, factor):
    model, history = dc.load(STORED / "model-1.json"), pd.read_csv(STORED / "history.csv")
    history[name] *= factor
    with pytest.raises(dc.InputError, match=f"trust='{name}'"):
        model.read(history)


def test_the_file_holds_nobodys_extreme_value(model, table, tmp_path):
    model.save(tmp_path / "model.json")
    ranges = json.loads((tmp_path / "model.json").read_text())["frame"]["ranges"]
    for values, seen in ((table.TIME, ranges["time"]), (table.y0, ranges["columns"]["y0"])):
        low, high = seen["whole"]
        assert low < values.min() < values.max() < high < low + 1.25 * np.ptp(values)
