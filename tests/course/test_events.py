"""Events against closed forms, an independent simulation, and the laws that risks obey."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import simulated_events as truth
from scipy.optimize import minimize
from simulated_events import EVENTS, PLAIN, READING, event_table
from unfitted import unfitted

import decursus as dc
from decursus.course.stacking.recalibration import recalibrated
from decursus.inference.blocks import split
from decursus.inference.density import on_lanes, pack
from decursus.inference.truncation import selection

TABLE = event_table(1, 800)
SUBJECTS = TABLE.drop_duplicates("ID")
FEW = TABLE[TABLE.ID.isin(SUBJECTS.ID[:70])].groupby("ID").head(3)


def read(table=TABLE, **options):
    return dc.read_cohort(table, **READING | EVENTS | options)


@pytest.fixture(scope="module")
def joint():
    return dc.fit(read(), **PLAIN, onset_at={"y0": 0.5})


@pytest.fixture(scope="module")
def weibull():
    """Of deaths that are only known to within two years."""
    table = TABLE.assign(after=np.maximum(TABLE.end - 2, TABLE.groupby("ID").age.transform("min")))
    cohort = read(table, censored=["alive", "other"], terminal=None, event_after="after")
    return dc.fit(cohort, **PLAIN, links=False, baseline="weibull"), table.drop_duplicates("ID")


def test_the_course_and_the_hazard_ratios_are_recovered_where_a_fit_without_events_fails(joint):
    true = {"onset_mean": truth.ONSET, "onset_sd": truth.ONSET_SD, "log_pace_sd": truth.PACE_SD}
    true |= {f"hazard[{cause}, x]": np.exp(x) for cause, x in truth.BY_X.items()}
    true |= {
        "link_course[death]": np.exp(truth.BY_STAGE),
        "link_pace[death]": np.exp(truth.BY_PACE),
    }
    found = joint.parameters.loc[list(true)]
    assert joint.converged
    assert ((found.estimate - pd.Series(true)).abs() < 3 * found.se).all()
    alone = dc.fit(dc.read_cohort(TABLE, **READING), **PLAIN, onset_at={"y0": 0.5})
    assert alone.parameters.lower["onset_mean"] > truth.ONSET > found.lower["onset_mean"]


def test_weibull_hazards_with_delayed_entry_and_intervals_are_the_direct_maximum(weibull):
    model, own = weibull

    def loss(p):
        entry, free, end = (
            (t / p[1]) ** p[0] * np.exp(p[2] * own.x) for t in (own.age, own.after, own.end)
        )
        died = own.status == "death"
        return (
            -np.log(np.where(died, np.exp(-free) - np.exp(-end), np.exp(-end))).sum() - entry.sum()
        )

    shape, scale, effect = minimize(loss, [8, 85, 0], method="Nelder-Mead").x
    found = model.parameters.loc[
        ["weibull_shape[death]", "weibull_scale[death]", "hazard[death, x]"]
    ]
    assert (np.abs(found.estimate - [shape, scale, np.exp(effect)]) < 0.15 * found.se).all()


def test_a_risk_without_links_is_weibulls_from_when_it_is_given(weibull):
    model, _ = weibull
    shape, scale, ratio = model.parameters.estimate.filter(regex="weibull|hazard")
    alive = FEW.drop_duplicates("ID", keep="last").assign(age=lambda x: x.age + 1.5)
    found = model.risk(FEW, ahead=4.3, given=alive)
    cumulative = ((alive.age + 4.3) ** shape - alive.age**shape) / scale**shape * ratio**alive.x
    assert found.time.to_numpy() == pytest.approx(alive.age + 4.3)
    assert found.risk.to_numpy() == pytest.approx(1 - np.exp(-cumulative), rel=0.01)


def test_the_normaliser_is_the_chance_of_reaching_entry(joint):
    fitted, cohort = joint.fitted, read()
    subjects = fitted.course.with_stage_error(fitted.encode(cohort), fitted.theta)
    batch = split(subjects, fitted.course.arrange)[3]
    found, _ = selection(fitted.course, pack(fitted.theta), batch)
    traits, process = subjects.take(batch.members).by_draw, fitted.process
    effects = process.drawn(np.random.default_rng(0).standard_normal((3, 64, 1000)), traits)
    hazards, origin = process.hazards(effects, traits), fitted.course.events.origin
    wait = (traits["admitted"] - origin).clip(0)
    points = hazards.points([origin + wait * (j + 0.5) / 40 for j in range(40)])
    rates = [np.exp(hazards.log_baseline(time) + ratio).sum(axis=0) for time, ratio in points]
    expected = np.log(0.05 + 0.95 * np.exp(-np.mean(rates, axis=0) * wait).mean(axis=-1))
    assert expected.min() < -0.7
    assert found == pytest.approx(expected, abs=0.08)
    assert found.mean() == pytest.approx(expected.mean(), abs=0.01)


def test_the_hazard_sees_earlier_visits_through_the_filter_and_no_later_ones():
    """Moving a value changes the events' term if the visit is before the event, and only then."""
    table = TABLE[TABLE.ID.isin(SUBJECTS.ID[:64])]
    entry = table.groupby("ID").age.transform("min")
    table = table.assign(end=np.minimum(table.end, entry + 2))

    cohort = read(table, terminal=None)
    course, theta, subjects = unfitted(cohort, "dcm", rescale=False, drift=True, sources=0)
    z, linked = np.zeros((2, 1, 64), np.float32), theta | {"links": theta["links"] + 0.1}

    def of_events(moved):
        step = 0.04 * np.isclose(cohort.time - cohort.entry[cohort.subject], moved)
        visits = subjects.visits | {"value": subjects.visits["value"] + step}
        block = split(subjects._replace(visits=visits), course.arrange)[0].block
        return np.subtract(*(course.log_density(on_lanes(x), z, block) for x in (linked, theta)))

    found = of_events(-1)
    assert np.abs(of_events(1) - found).max() > 0.01
    assert of_events(2) == pytest.approx(found, abs=1e-3)


def test_recalibration_undoes_a_hazard_that_is_too_high(joint):
    theta = joint.fitted.theta
    wrong = replace(
        joint.fitted, theta=theta | {"log_hazard": theta["log_hazard"] + [0, np.log(2)]}
    )
    assert recalibrated(wrong, read()).frame.events.factors == pytest.approx([1, 0.5], abs=0.08)


def test_risks_rise_to_at_most_one_and_lie_in_their_intervals(joint):
    found = joint.risk(FEW, ahead=np.linspace(0, 16, 50))
    assert list(found) == ["subject", "time", "cause", "risk", "lower", "upper"]
    risks = found.risk.to_numpy().reshape(70, 50, 2)
    assert (risks[:, 0] == 0).all() and (np.diff(risks, axis=1) >= 0).all()
    assert 0.99 < risks.sum(axis=2).max() <= 1 + 1e-12
    assert found.risk.between(found.lower, found.upper).all()


def test_a_risk_is_the_same_alone_shuffled_and_whatever_else_is_asked_or_known(joint):
    whole = joint.risk(FEW, ahead=3)
    shuffled = joint.risk(FEW.sample(frac=1, random_state=0), ahead=[3, 9])
    assert shuffled.groupby("subject").head(2).risk.tolist() == pytest.approx(whole.risk, abs=1e-9)
    one = FEW[whole.subject.iloc[-1] == FEW.ID].drop(columns=["status", "end"])
    assert joint.risk(one, ahead=3).risk.tolist() == pytest.approx(whole.risk[-2:], abs=1e-6)
    known = read(TABLE).take(np.isin(read().time, FEW.age))
    assert joint.risk(known, ahead=3).risk.tolist() == pytest.approx(whole.risk, abs=1e-9)
    forecasts = [joint.forecast(x, ahead=3)["median"] for x in (known, FEW)]
    assert forecasts[0].tolist() == forecasts[1].tolist()


def test_risks_are_the_same_with_time_in_days(joint):
    def in_days(table):
        return table.assign(age=table.age * 365.25, end=table.end * 365.25)

    days = dc.fit(read(in_days(TABLE), time_unit="days"), **PLAIN, onset_at={"y0": 0.5})
    found = days.risk(in_days(FEW), ahead=3 * 365.25).risk
    assert found.tolist() == pytest.approx(joint.risk(FEW, ahead=3).risk, abs=1e-4)


def test_risks_of_new_subjects_are_calibrated(joint):
    new = event_table(2, 3000).groupby("ID").head(2)
    found = joint.risk(new, ahead=4).merge(
        new.drop_duplicates("ID"), left_on="subject", right_on="ID"
    )
    found = found[found.subject.isin(new.ID[new.ID.duplicated()])]
    found["had"] = (found.status == found.cause) & (found.end <= found.time)
    thirds = found.groupby("cause").risk.transform(lambda x: pd.qcut(x, 3, labels=False))
    means = found.groupby(["cause", thirds])[["risk", "had"]].mean()
    assert means.risk.to_numpy() == pytest.approx(means.had, abs=0.05)


def test_simulated_cohorts_have_the_events_and_the_survivors_of_the_truth(joint, tmp_path):
    joint.save(tmp_path / "model.json")
    new = event_table(3, 4000).drop_duplicates("ID")
    plan = pd.concat([new.assign(age=new.age + k) for k in range(9)])
    drawn = dc.load(tmp_path / "model.json").simulate(like=plan)
    read(drawn)  # which refuses visits after death
    first, real = drawn.drop_duplicates("ID"), new.status.where(new.end < new.age + 8, "alive")
    shares = [x.value_counts(normalize=True).sort_index() for x in (first.status, real)]
    assert shares[0].to_numpy() == pytest.approx(shares[1], abs=0.04)
    late = first.true_onset[first.age > 76].mean() - first.true_onset[first.age < 64].mean()
    assert late > 1


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"ahead": 60}, "far beyond all follow-up"),
        ({"ahead": -1}, "needs a time after"),
        ({"ahead": 1, "given": FEW.drop_duplicates("ID")}, "before the last visit"),
        ({"ahead": 1, "given": FEW}, "several times"),
    ],
)
def test_impossible_questions_are_refused(joint, question, message):
    with pytest.raises(dc.InputError, match=message):
        joint.risk(FEW, **question)


def test_a_model_without_events_gives_no_risk(model, table):
    with pytest.raises(dc.InputError, match="no events"):
        model.risk(table, ahead=1)


def test_forecasts_and_the_summary_say_what_they_take_as_given(joint):
    assert "no death or other by the last visit" in joint.forecast(FEW, ahead=1).given[0]
    assert "death (terminal)" in joint.summary() and "hazard[death, x]" in joint.summary()
    assert joint.joint_tests.df["x", "hazard"] == 2


def test_a_trial_loses_those_who_die_and_can_count_deaths(joint):
    design = dc.trial(joint, FEW, endpoint="y0", length=3).designs.loc[1.0]
    risk = joint.risk(FEW, ahead=3).groupby("cause").risk.mean()
    assert 0.85 * risk.sum() < design.lost < risk.sum()
    design = dc.trial(joint, FEW, endpoint="death", length=3, slowing=1).designs.loc[1.0]
    assert design.risk == pytest.approx(risk.death, abs=1e-6)
    # Schoenfeld's number of events, as if the hazards were proportional.
    hazards = -np.log1p(
        -np.array([design.risk, design.risk - design.effect]) / (1 - risk.other / 2)
    )
    events = 4 * (1.96 + 0.84) ** 2 / np.log(hazards[1] / hazards[0]) ** 2
    assert design.randomised * (design.risk - design.effect / 2) == pytest.approx(events, rel=0.2)
