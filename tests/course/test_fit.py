import numpy as np
import pandas as pd
import pytest
import simulated
from scipy import stats
from simulated import cohort_table, read

import decursus as dc

TRUTH = {
    "onset_mean": simulated.ONSET,
    "onset_sd": simulated.ONSET_SD,
    "log_pace_sd": simulated.LOG_PACE_SD,
    "noise[y0]": simulated.NOISE,
    "noise[y2]": simulated.NOISE,
}
DCM = {"preset": "dcm", "sources": 1}


def assert_recovers(model, truth):
    found = model.parameters.loc[list(truth)]
    assert model.converged
    assert (abs(found.estimate - list(truth.values())) < 3.5 * found.se).all(), found


def test_logistic_parameters_are_recovered(model):
    assert_recovers(model, TRUTH)


def test_linear_parameters_are_recovered():
    table = cohort_table(1, curve=lambda x: 0.5 + x / 8)
    model = dc.fit(read(table), curve="linear", rescale=False, **DCM)
    assert_recovers(model, TRUTH | {"rate[y1]": table.attrs["v"][1] / 8})


def test_the_seed_decides_the_result_and_options_are_accepted_back(table, model):
    again = dc.fit(read(table), **model.options)
    pd.testing.assert_frame_equal(again.parameters, model.parameters, check_exact=True)
    other = dc.fit(read(table), **model.options | {"seed": 1})
    assert 0 < abs(other.log_likelihood - model.log_likelihood) < 1


def test_criteria_count_the_free_parameters(model):
    free = 3 + 3 * 3 + 2  # timing, three for each marker, and a source orthogonal to the course
    assert model.aic == pytest.approx(2 * free - 2 * model.log_likelihood, abs=0.3)
    assert model.bic == pytest.approx(np.log(300) * free - 2 * model.log_likelihood, abs=1)


@pytest.mark.parametrize("preset", ["dcm", "auto"])
def test_order_and_units_change_nothing(table, preset):
    table = table.assign(y1=np.exp(table.y1), y2=table.y2 - 0.5)
    factors = {"y0": 1.0, "y1": -1000.0, "y2": -0.01}
    other = table.assign(
        TIME=table.TIME * 12 + 100, **{k: table[k] * x for k, x in factors.items()}
    )
    other = other.sample(frac=1, random_state=0).iloc[:, ::-1]
    first, second = (dc.fit(read(each), preset=preset) for each in (table, other))
    assert second.parameters.estimate["onset_sd"] / 12 == pytest.approx(
        first.parameters.estimate["onset_sd"], rel=1e-4
    )
    one, two = (
        model.forecast(each[each.ID < 64], ahead=ahead)
        .set_index(["subject", "marker"])
        .sort_index()
        for model, each, ahead in ((first, table, 1), (second, other, 12))
    )
    unit = two.index.get_level_values("marker").map(factors)
    assert (two["median"] / unit).to_numpy() == pytest.approx(one["median"].to_numpy(), abs=1e-4)


def test_the_likelihood_is_in_the_tables_own_units(table, model):
    """Bounds of 0 and 1 scale nothing. Bounds of 0 and 10 divide each density by 10."""
    inside = table.assign(**{k: table[k].clip(0, 1) for k in model.markers})
    tenfold = inside.assign(y0=10 - 10 * inside.y0)
    bounds = dict.fromkeys(model.markers, (0, 1))
    plain = dc.fit(read(inside), rescale=False, **DCM)
    scaled = dc.fit(read(tenfold, bounds=bounds | {"y0": (0, 10)}), **DCM)
    assert plain.log_likelihood - scaled.log_likelihood == pytest.approx(len(table) * np.log(10))
    noise = [each.parameters.estimate["noise[y0]"] for each in (plain, scaled)]
    assert noise[1] == pytest.approx(10 * noise[0])


def test_an_anchor_moves_onset_and_nothing_else(table, model):
    anchored = dc.fit(read(table), **model.options | {"onset_at": {"y0": 0.3}})
    assert anchored.log_likelihood == model.log_likelihood
    assert anchored.parameters.estimate["at_onset[y0]"] == pytest.approx(0.3, abs=1e-5)
    onsets = anchored.simulate(subjects=40_000, visits=1).true_onset
    stated = anchored.parameters.estimate[["onset_mean", "onset_sd"]]
    assert [onsets.mean(), onsets.std()] == pytest.approx(stated.tolist(), abs=0.1)


@pytest.mark.parametrize("preset", ["dcm", "auto"])
def test_single_visits_repeats_and_baseline_markers_are_ordinary(table, preset):
    table = table.assign(y2=table.y2.where(table.ID.diff() != 0))
    table = table[(table.ID > 40) | (table.ID.diff() != 0)]
    repeats = table.sample(50, random_state=0).assign(y0=lambda t: t.y0 + 0.03, y2=np.nan)
    model = dc.fit(read(pd.concat([table, repeats])), preset=preset)
    assert model.converged
    assert model.parameters.estimate["rate[y2]"] > 0


def test_no_trend_gets_a_plain_verdict(table):
    noise = stats.norm.rvs(size=(len(table), 3), random_state=0)
    model = dc.fit(read(table.assign(y0=noise[:, 0], y1=noise[:, 1], y2=noise[:, 2])), **DCM)
    assert model.converged is False
    assert "cannot tell onset or pace" in " ".join(model.summary().split())


def test_a_short_run_and_a_wrong_direction_are_not_called_converged(table):
    short = dc.fit(read(table), iterations=3, **DCM)
    assert not short.converged and "Raise iterations" in repr(short)
    wrong = dc.fit(read(table, directions={"y1": "falling"}), **DCM)
    assert not wrong.converged and "y1 clearly moves against" in repr(wrong)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "dmc"}, "Did you mean 'dcm'"),
        ({"source": 1}, "Did you mean 'sources'"),
        ({"sources": 3}, "room for 2"),
        ({"curve": "cubic"}, "'logistic' or 'linear'"),
        ({"onset_at": {"z": 1}}, "no marker 'z'"),
        ({"onset_at": {"y0": 2}, "rescale": False, **DCM}, "never passes"),
    ],
)
def test_bad_options_are_named(table, options, message):
    with pytest.raises(dc.InputError, match=message):
        dc.fit(read(table), **options)


@pytest.mark.slow
def test_intervals_for_parameters_cover():
    covered = []
    for seed in range(150):
        model = dc.fit(read(cohort_table(100 + seed)), rescale=False, **DCM)
        found, truth = model.parameters.loc[list(TRUTH)], list(TRUTH.values())
        covered.append((found.lower < truth) & (truth < found.upper))
    print(np.mean(covered, axis=0))
    assert np.mean(covered, axis=0).min() >= 0.9


def test_the_monte_carlo_error_is_about_the_scatter_between_seeds(table, model):
    fits = [dc.fit(read(table), **model.options | {"seed": k}).parameters for k in range(8)]
    rows = pd.concat(fits).groupby(level=0)
    assert 0.3 < (rows.estimate.std() / rows.mc_error.median()).median() < 1.5
    assert "Another seed" not in model.summary()


def test_a_fit_that_was_cut_short_says_how_far_off_it_may_be(table, model):
    short = dc.fit(read(table), **model.options | {"iterations": 6})
    assert not short.converged and "Another seed could move" in short.summary()
    assert (short.parameters.mc_error / model.parameters.mc_error).median() > 3
