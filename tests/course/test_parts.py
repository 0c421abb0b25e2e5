"""Covariates, supports, and the noise laws of `auto`."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from simulated import cohort_table, read
from unfitted import FLAT

import decursus as dc
from decursus.cohort.formulas import learn_covariates
from decursus.cohort.markers.supports import Support, learn_support
from decursus.course.core.assembly import encode
from decursus.course.core.kalman import Filter
from decursus.course.fit.framing import learn_frame
from decursus.course.fit.presets import PRESETS, resolve
from decursus.course.fit.start import data_span
from decursus.course.parts.drift import MOST_DRIFT, Drift
from decursus.course.parts.gaussian import Gaussian
from decursus.course.parts.records import Predictive
from decursus.course.parts.scale import NoiseScale
from decursus.course.parts.tails import MOST_OUTLIERS, HeavyTails


def one_marker(parts, values, times, lower=None, upper=None, **theta):
    """The log density of each of a series of visits whose expected value is 0."""
    parts, theta = (NoiseScale(), *parts), {k: jnp.full((1, 1, 1), x) for k, x in theta.items()}
    noise = Filter(parts, {k: x for part in parts for k, x in part.weights(theta).items()})
    state, terms = noise.prior, []
    for value, time in zip(values, times, strict=True):
        visit = {"value": value, "time": jnp.full((1, 1), time), "seen": 1.0}
        visit |= {"lower": value + (lower or 0), "upper": value + (upper or 0)}
        *_, predictive, state = noise.step(state, FLAT, visit, 0)
        terms.append(noise.laws.log_density(predictive, visit).item())
    return terms


def test_drift_has_the_density_of_its_gaussian_process():
    time, y = np.array([0, 0.5, 0.5, 3]), np.array([0.3, -0.1, 0.4, 0.2])
    log_drift = -np.log(1.5**-2 - MOST_DRIFT**-2) / 2
    theta = {
        "log_noise": np.log(0.2 * np.hypot(1, 1.5)),
        "log_drift": log_drift,
        "log_memory": np.log(2),
    }
    covariance = 0.04 * (np.eye(4) + 1.5**2 * np.exp(-abs(time - time[:, None]) / 2))
    exact = stats.multivariate_normal(cov=covariance).logpdf(y)
    assert sum(one_marker([Gaussian(), Drift()], y, time, **theta)) == pytest.approx(
        exact, abs=1e-4
    )


def test_heavy_tails_are_johnsons_law_with_some_outliers():
    y, tail, skew = np.array([-3, -0.2, 0, 0.5, 8]), 0.7, 0.4
    scale = 0.2 / (tail * np.cosh(skew))
    sound = stats.johnsonsu(-skew / tail, 1 / tail, -scale * np.sinh(skew), scale)
    laws = {sound: 0.975, stats.t(2, scale=2): 0.025}
    pdf = sum(share * law.pdf(y) for law, share in laws.items())
    cdf = sum(share * law.cdf([y - 0.5, y + 0.5]) for law, share in laws.items())
    theta = {"log_noise": np.log(0.2), "log_tail": np.log(tail), "skew": skew, "slip_odds": 0.0}
    assert one_marker([HeavyTails()], y, y, **theta) == pytest.approx(np.log(pdf), abs=1e-4)
    steps = one_marker([HeavyTails(intervals=True)], y, y, -0.5, 0.5, **theta)
    assert steps == pytest.approx(np.log(cdf[1] - cdf[0]), abs=2e-3)
    scores = HeavyTails().normal_scores(
        HeavyTails().weights(theta),
        Predictive(0, theta["log_noise"]),
        {"lower": y - 0.5, "upper": y + 0.5},
    )
    assert np.array(scores) == pytest.approx(stats.norm.ppf(cdf), abs=1e-6)


def test_gross_errors_do_not_stretch_the_learned_curves(table):
    gross = 40.0 * (np.arange(len(table)) % 50 == 0)
    cohorts = [read(table), read(table.assign(y0=table.y0 + gross))]
    options = resolve("auto", {}, cohorts[0])
    frame = learn_frame(cohorts[0], options)
    clean, dirty = (
        np.diff(data_span(encode(options, frame, x), "linear"), axis=0) for x in cohorts
    )
    assert (dirty < 1.5 * clean).all()


def test_the_mass_of_a_far_interval_is_close():
    limits = np.array([-3.0, 0, 5, 12, 40])
    found = Gaussian().log_mass({}, jnp.array(limits), jnp.full(5, 1e4))
    assert np.array(found) == pytest.approx(stats.norm.logsf(limits), rel=0.01)


@pytest.mark.parametrize(
    ("values", "bounds", "support"),
    [
        (np.arange(5.0, 31).repeat(3), (0, 30), Support(step=1, origin=5, floor=0, ceiling=30)),
        (np.repeat([0.0, 1], 20), (None, None), Support(step=1, floor=0, ceiling=1)),
        (
            np.repeat([0, 0.5, 1, 2, 3], 20),
            (None, None),
            Support(levels=(0, 0.5, 1, 2, 3), floor=0, ceiling=3),
        ),
        (np.sqrt(np.arange(200.0)).clip(None, 12), (None, None), Support(ceiling=12)),
    ],
)
def test_supports_are_found(values, bounds, support):
    assert learn_support(values, bounds) == support


def test_forecasts_of_a_score_are_possible_scores(table):
    table = table.assign(y0=(20 * table.y0).round().clip(0, 20) / 2)
    model = dc.fit(read(table, bounds={"y0": (0, 10)}), sources=1, joint=False)
    found = model.forecast(table[table.ID < 64], ahead=[1, 30]).query("marker == 'y0'")[
        ["median", "lower", "upper"]
    ]
    assert found.isin(np.arange(21) / 2).all(axis=None) and found["median"].nunique() > 10


def test_censoring_biases_neither_the_noise_nor_the_course(table, model):
    limit = table.y0.quantile(0.7).round(3)
    censored = table.assign(y0=table.y0.astype(object).where(table.y0 < limit, f">{limit}"))
    found = dc.fit(read(censored), **model.options).parameters
    assert (abs(found.estimate - model.parameters.estimate) < 2 * found.se).all()


def test_a_covariates_effects_are_recovered_and_used(tmp_path):
    table = cohort_table(5, subjects=400)
    carrier = table.ID % 2 == 1  # carriers run the same course 4 years earlier, 1.5 times as fast
    time = np.where(carrier, table.onset - 4 + (table.TIME - table.onset) / 1.5, table.TIME)
    table = table.assign(TIME=time, gene=np.where(carrier, "yes", "no"))
    model = dc.fit(read(table, covariates="gene"), preset="dcm", sources=1, rescale=False)
    found = model.effects.loc[["onset[gene[T.yes]]", "pace[gene[T.yes]]"]]
    assert (abs(found.estimate - [-4, 1.5]) < 3 * found.se).all() and (found.p < 1e-4).all()

    model.save(tmp_path / "model.json")
    model = dc.load(tmp_path / "model.json")
    twins = pd.DataFrame({"ID": [1, 2], "TIME": 66, "y0": 0.3, "gene": ["no", "yes"]})
    assert model.subjects(twins).pace.diff()[1] > 0.2
    with pytest.raises(dc.InputError, match="'maybe', which training did not see"):
        model.subjects(twins.assign(gene="maybe"))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a + b", "'a' and 'b' are collinear"),
        ("a + k", "'k' is the same for all"),
        ("a + nope", "no covariate 'nope'"),
        ("print(a)", "Cannot use 'print"),
        ("a ~ b", "Cannot use the formula"),
    ],
)
def test_bad_formulas_are_named(formula, message):
    with pytest.raises(dc.InputError, match=message):
        learn_covariates(formula, pd.DataFrame({"a": [1.0, 2, 4], "b": [2.0, 4, 8], "k": 1.0}))


def test_auto_spares_only_tempo_where_markers_are_many_and_subjects_few():
    few, many = (read(cohort_table(0, subjects, markers=10)) for subjects in (15, 60))
    assert resolve("auto", {}, many).tempo and not resolve("auto", {}, few).tempo
    assert resolve("auto", {}, few).warp and resolve("auto", {"tempo": True}, few).tempo


def test_a_tempo_is_recovered_and_pace_stays_the_markers_average():
    rng, who = np.random.default_rng(0), np.repeat(np.arange(400), 6)
    source, own, onset = (stats.zscore(rng.normal(size=(400, 3))) * [1, 0.3, 4] + [0, 0, 70])[who].T
    time = rng.normal(66, 4, 400)[who] + 1.5 * np.tile(np.arange(6), 400)
    line = 0.2 * np.exp(own + np.outer([0.5, -0.1], source)) * (time - onset)
    y0, y1 = rng.normal(expit(line + np.outer([0.4, -0.4], source)), 0.03)
    cohort = dc.read_cohort(pd.DataFrame({"ID": who, "TIME": time, "y0": y0, "y1": y1}))
    table = dc.fit(cohort, preset="dcm", tempo=True, rescale=False).parameters
    sign = np.sign(table.estimate["source_1[y0]"])
    truth = {"tempo_1": 0.2, "tempo_1[y0]": 0.3, "tempo_1[y1]": -0.3}
    truth = pd.Series(truth).mul(sign).apply(np.exp)
    truth["log_pace_sd"] = np.hypot(0.3, 0.2)
    found = table.loc[truth.index]
    assert (abs(found.estimate - truth) < 3 * found.se).all() and (found.se < 0.03).all()


@pytest.mark.parametrize("sources", [1, 2])
def test_spare_sources_are_dropped(monkeypatch, sources):
    monkeypatch.setattr("decursus.course.fit.estimation.likely_sources", lambda *_: 2)
    monkeypatch.setitem(PRESETS["dcm"], "sources", None)
    cohort = read(cohort_table(1, sources=sources))
    assert dc.fit(cohort, preset="dcm", rescale=False).options["sources"] == sources


def test_a_large_cohort_ends_where_a_direct_fit_does(monkeypatch, table, model):
    monkeypatch.setattr("decursus.inference.pilot.PILOT", 100)
    monkeypatch.setattr("decursus.inference.outer.MOST_BLOCKS", 3)
    found, direct = dc.fit(read(table), **model.options).parameters, model.parameters
    assert (abs(found.estimate - direct.estimate) < 0.3 * direct.se).all()


def test_intervals_leave_room_for_outliers(table):
    model = dc.fit(read(table), preset="dcm", tails=True, sources=1, rescale=False)
    rng, found = np.random.default_rng(0), []
    for odds, share in ((-20.0, 0), (20.0, MOST_OUTLIERS)):
        theta = model.fitted.theta | {"slip_odds": np.full(3, odds)}
        model = replace(model, fitted=replace(model.fitted, theta=theta))
        new = model.simulate(subjects=1500, visits=6)
        history, last = new.groupby("ID").head(5), new.groupby("ID").tail(1)
        y = last[["y0", "y1", "y2"]].to_numpy().ravel()
        y = y + (rng.random(y.shape) < share) * rng.choice([-0.5, 0.5], y.shape)
        forecast = model.forecast(history, at=last)
        found.append(np.mean((forecast.lower < y) & (y < forecast.upper)))
    assert found == pytest.approx([0.9, 0.9], abs=0.02)
