from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bands import assert_rate
from simulated_trials import TEMPO, run_trials, screen, write_true_model
from statsmodels.stats.power import TTestIndPower

import decursus as dc
from decursus.studies.trials.power import power_of, size_for

PLAN = {"endpoint": "a", "length": 2}


@pytest.fixture(scope="module")
def true_model(tmp_path_factory):
    return dc.import_leaspy(write_true_model(tmp_path_factory.mktemp("trial") / "model.json"))


@pytest.fixture(scope="module")
def few():
    return screen(0, 60)[0]


def enrolled(people, plan, row):
    return people.take(plan.candidates.subject[: int(row.candidates)].to_numpy())


@pytest.mark.parametrize("effect_size", [0.05, 0.3, 2.0])
def test_power_and_size_are_those_of_statsmodels(effect_size):
    reference, size = TTestIndPower(), size_for(0.9, effect_size, 0.05)
    assert size == np.ceil(reference.solve_power(effect_size, None, 0.025, 0.9, 1, "larger"))
    expected = reference.power(effect_size, 8, 0.005, alternative="larger")
    assert power_of(8, effect_size, 0.01) == pytest.approx(expected)


def test_no_trial_finds_a_treatment_that_does_nothing_or_harms():
    assert size_for(0.8, 0, 0.05) == size_for(0.8, -0.3, 0.05) == np.inf


@pytest.mark.parametrize(
    "design",
    [{}, {"analysis": "ancova", "size": 300, "dropout": 0.2, "delay": 1, "slowing": 0.4}],
    ids=["size for a power", "power of a size"],
)
def test_stated_power_is_that_of_simulated_trials(true_model, design):
    history, people = screen(1, 3000)
    plan = dc.trial(true_model, history, keep=0.4, **PLAN, **design)
    for _, row in plan.designs.iterrows():
        found = run_trials(enrolled(people, plan, row), 2, 500, int(row.randomised), plan.protocol)
        assert_rate(found, row.power)
    everyone, enriched = plan.designs.to_dict("records")
    assert enriched["screened"] == np.ceil(enriched["randomised"] / 0.4)
    if "size" in design:
        assert enriched["randomised"] == 300 and enriched["power"] > everyone["power"] + 0.1
    else:
        assert enriched["randomised"] < 0.7 * everyone["randomised"]


def test_candidates_decline_as_predicted(true_model):
    (history, people), rng = screen(3, 1000), np.random.default_rng(4)
    ranked = dc.trial(true_model, history, **PLAN).candidates
    people = people.take(ranked.subject.to_numpy())
    decline = people.later(rng, 2).measure(rng)[:, 0] - people.measure(rng)[:, 0]
    assert ranked.decline.is_monotonic_decreasing and ranked.index[0] == 1
    assert_rate((ranked.decline_lower < decline) & (decline < ranked.decline_upper), 0.9)
    assert_rate(decline[:300] > 0, ranked.probability[:300].mean())


def test_a_treatment_slows_each_marker_from_its_own_tempo(true_model):
    tempo = {"tempo": TEMPO[:, None], "pace_with": np.zeros(1)}
    fitted = replace(true_model.fitted.but(tempo=True), theta=true_model.fitted.theta | tempo)
    history, people = screen(5, 600, visits=12, tempo=True)
    ranked = dc.trial(dc.Model(fitted, None), history, **PLAN).candidates
    people = people.take(ranked.subject.to_numpy())
    untreated, treated = (
        people.later(rng, 2, slowing).measure(rng)[:, 0]
        for slowing, rng in ((share, np.random.default_rng(6)) for share in (0, 0.3))
    )
    error = (untreated - treated - ranked.benefit) / ranked.benefit.std()
    # Without the tempo, errors would follow the source.
    for errors in (error, error * people.source):
        assert abs(errors.mean()) < 2.58 * errors.sem()


@pytest.mark.slow
def test_power_holds_for_a_fitted_falling_score_with_lasting_deviations():
    training = dc.read_cohort(screen(0, 1500, visits=6, rough=True)[0], bounds={"a": (0, 30)})
    model = dc.fit(training, preset="dcm", drift=True, discrete=True)
    history, people = screen(1, 5000, rough=True)
    plan = dc.trial(model, history, keep=0.4, **PLAN)
    for _, row in plan.designs.iterrows():
        chosen, rng = enrolled(people, plan, row), np.random.default_rng(3)
        assert_rate(run_trials(chosen, 2, 500, int(row.randomised), plan.protocol), row.power)
        decline = chosen.measure(rng)[:, 0] - chosen.later(rng, 2).measure(rng)[:, 0]
        assert (row.decline, row.sd) == pytest.approx((decline.mean(), decline.std()), rel=0.07)


def test_a_treatment_that_halts_the_disease_takes_off_all_the_decline(true_model, few):
    ranked = dc.trial(true_model, few, slowing=1, **PLAN).candidates
    assert ranked.benefit.to_numpy() == pytest.approx(ranked.decline.to_numpy(), abs=1e-5)


def test_the_summary_warns_of_what_the_figures_rest_on(true_model, few):
    unseen = pd.DataFrame({"ID": [99], "TIME": [70.0]})
    text = dc.trial(true_model, pd.concat([few, unseen]), delay=500, **PLAN).summary()
    assert "Left out subject 99" in text and "fewer than 30" in text and "infinite" in text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"endpoint": "A1"}, "no marker 'A1'"),
        ({"slowing": 30}, "slowing=30 .* 30% as 0.3"),
        ({"keep": [0.5, 0]}, "keep=0"),
        ({"length": np.nan}, "length=nan"),
        ({"analysis": "mmrm"}, "'change', 'ancova' or 'course'"),
        ({"size": 4, "dropout": 0.5}, "Raise size"),
    ],
)
def test_bad_plans_are_refused(true_model, few, change, message):
    with pytest.raises(dc.InputError, match=message):
        dc.trial(true_model, few, **PLAN | change)
