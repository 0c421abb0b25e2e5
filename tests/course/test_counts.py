"""The negative binomial law."""

import jax
import numpy as np
import pandas as pd
import pytest
from bands import assert_rate
from scipy import stats

import decursus as dc
from decursus.course.parts.counts import POISSON, NegativeBinomial
from decursus.course.parts.records import Predictive

AT_70, RISE, DISPERSION, ONSET_SD, LOG_PACE_SD = 3.0, 0.15, 0.3, 5.0, 0.3
OPTIONS = {"preset": "dcm", "curve": "linear", "sources": 0, "rescale": False}


def relapses(seed, subjects):
    """A count whose log rate is linear in the stage, beside a Gaussian marker."""
    rng, who = np.random.default_rng(seed), np.repeat(np.arange(subjects), 6)
    onset, pace = rng.normal(70, ONSET_SD, subjects), rng.lognormal(0, LOG_PACE_SD, subjects)
    time = rng.normal(66, 4, subjects)[who] + 1.5 * np.tile(np.arange(6), subjects)
    stage = pace[who] * (time - onset[who])
    rate = AT_70 * np.exp(RISE * stage) * rng.gamma(1 / DISPERSION, DISPERSION, len(who))
    score = rng.normal(0.5 + 0.02 * stage, 0.03)
    return pd.DataFrame({"ID": who, "TIME": time, "relapses": rng.poisson(rate), "score": score})


@pytest.fixture(scope="module")
def fit():
    return dc.fit(dc.read_cohort(relapses(0, 300)), noise={"relapses": "counts"}, **OPTIONS)


@pytest.mark.parametrize("slope", [12.0, -12.0])
def test_the_law_is_scipys(slope):
    rng, top = np.random.default_rng(0), np.log(3000)
    intercept = top - max(slope, 0)
    law = NegativeBinomial((0,), True, *np.float32([intercept, slope, top]))
    mean, dispersion = np.geomspace(0.03, 6000, 2000), 10 ** rng.uniform(-3, 0.7, 2000)
    exact = stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean))
    count = exact.rvs(random_state=rng)

    def position(y):
        log = np.where(y > 3000, top + y / 3000 - 1, np.log(y))
        return (log - intercept) / slope

    predictive = Predictive(position(mean), np.log(np.sqrt(dispersion - POISSON) / abs(slope)))
    visit = {"value": position(law.admit("n", count, 0 * count))}
    found = jax.jit(law.log_density)({}, predictive, visit)
    assert np.array(found) == pytest.approx(exact.logpmf(count), abs=5e-3)
    ranks = np.sort(
        stats.norm.cdf(np.sign(slope) * np.array(law.normal_scores({}, predictive, visit))), 0
    )
    assert ranks == pytest.approx(exact.cdf([count - 1, count]), abs=1e-4)
    normal = rng.standard_normal(2000)
    drawn = law._count({"value": law.quantile({}, predictive, normal)})
    assert np.mean(drawn == exact.ppf(stats.norm.cdf(np.sign(slope) * normal))) > 0.995


def test_parameters_are_recovered(fit):
    table = fit.parameters
    truth = {
        "onset_sd": ONSET_SD,
        "log_pace_sd": LOG_PACE_SD,
        "at_onset[relapses]": AT_70,
        "rate[relapses]": RISE * AT_70,
        "dispersion[relapses]": DISPERSION,
        "noise[score]": 0.03,
    }
    found = table.loc[list(truth)]
    assert fit.converged and (abs(found.estimate - list(truth.values())) < 3 * found.se).all()
    assert table.se["dispersion[relapses]"] < 0.03 and "relapses (rises" in repr(fit)


def test_forecasts_are_counts_that_cover_and_survive_the_file(fit, tmp_path):
    fit.save(tmp_path / "model.json")
    new = relapses(1, 400)
    history, last = new.groupby("ID").head(5), new.groupby("ID").tail(1)
    found = dc.load(tmp_path / "model.json").forecast(history, at=last)
    pd.testing.assert_frame_equal(found, fit.forecast(history, at=last))
    found, truth = found[found.marker == "relapses"], last.relapses.to_numpy()
    ends = found[["median", "lower", "upper"]]
    assert (ends % 1 == 0).all(axis=None) and ends.min(axis=None) == 0
    # An interval's ends are counts, so it holds less than 90% without them and more with them.
    inside, touching = (
        (found.lower < truth) & (truth < found.upper),
        (found.lower <= truth) & (truth <= found.upper),
    )
    assert inside.mean() < 0.9 < touching.mean()


def test_simulated_counts_are_like_the_tables(fit):
    table = relapses(2, 3000)
    drawn = fit.simulate(like=table).groupby("ID").relapses.first()
    assert_rate(drawn == 0, np.mean(relapses(3, 50_000).relapses[::6] == 0))


@pytest.mark.parametrize(
    ("value", "message"), [(2.5, "value 2.5, and counts"), (-1, "value -1"), (">9", "censored")]
)
def test_other_values_are_refused(fit, value, message):
    table = relapses(0, 50).astype({"relapses": object})
    table.loc[3, "relapses"] = value
    with pytest.raises(dc.InputError, match=message):
        dc.fit(dc.read_cohort(table), noise={"relapses": "counts"})
    with pytest.raises(dc.InputError, match=message):
        fit.forecast(table, ahead=1)


@pytest.mark.parametrize(
    ("noise", "message"),
    [({"relapse": "counts"}, "mean 'relapses'"), ({"relapses": "count"}, "mean 'counts'")],
)
def test_unknown_names_are_refused(noise, message):
    with pytest.raises(dc.InputError, match=message):
        dc.fit(dc.read_cohort(relapses(0, 50)), noise=noise)


@pytest.mark.slow
def test_the_default_preset_recovers_them_too():
    model = dc.fit(dc.read_cohort(relapses(4, 300)), noise={"relapses": "counts"})
    truth = {"onset_sd": ONSET_SD, "log_pace_sd": LOG_PACE_SD, "dispersion[relapses]": DISPERSION}
    found = model.parameters.loc[list(truth)]
    assert model.converged and (abs(found.estimate - list(truth.values())) < 3 * found.se).all()
