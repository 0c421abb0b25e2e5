"""Subtypes and the stable class, on cohorts that were simulated without the package."""

import numpy as np
import pandas as pd
import pytest
from simulated_subtypes import MARKERS, ONE, THREE, oracle, subtype_table
from sklearn.metrics import adjusted_rand_score

import decursus as dc
from decursus.base.draws import stratified
from decursus.inference.mixtures import best_mixture, unimodal_gain
from decursus.report import write_report

PLAIN = {"preset": "dcm", "sources": 3, "rescale": False, "clip": False}
TABLE = subtype_table(1, THREE)


def fitted(table, covariates=(), **options):
    return dc.fit(dc.read_cohort(table, markers=MARKERS, covariates=covariates), **PLAIN | options)


@pytest.fixture(scope="module")
def three():
    return fitted(TABLE, subtypes="auto")


def test_three_subtypes_are_found_in_order_and_new_subjects_get_their_true_chances(three):
    assert three.options["subtypes"] == 3 and three.converged
    shares = three.parameters.filter(like="share", axis=0)
    assert (np.abs(shares.estimate - list(THREE[0])) < 3 * shares.se).all()
    new = subtype_table(2, THREE, 300)
    found, true = three.subjects(new), oracle(new, THREE)
    assert np.abs(found.filter(like="p_subtype").to_numpy() - true.T).mean() < 0.02
    best = adjusted_rand_score(new.truth[::6], true.argmax(axis=0))
    assert adjusted_rand_score(new.truth[::6], found.subtype) > best - 0.05


def test_a_subject_without_values_has_the_shares_and_forecasts_average_over_subtypes(three):
    unseen = pd.DataFrame({"ID": [0], "TIME": 70.0, "y0": np.nan})
    shares = three.parameters.estimate.filter(like="share").to_numpy()
    assert three.subjects(unseen).filter(like="p_subtype").iloc[0].tolist() == pytest.approx(
        shares, abs=0.03
    )
    each = three.curves({"subtype": [1, 2, 3]}, times=70, average=True).query("quantity == 'value'")
    mean = shares @ each.estimate.to_numpy().reshape(3, -1)
    whole = three.curves(times=70, average=True).query("quantity == 'value'").estimate
    assert whole.tolist() == pytest.approx(mean, abs=1e-6)
    drawn = three.draws(unseen, ahead=0, count=256).groupby("marker").value.mean()
    assert drawn.tolist() == pytest.approx(mean, abs=0.02)


def test_subtypes_are_saved_summarised_and_reported(three, tmp_path):
    three.save(tmp_path / "model.json")
    assert dc.load(tmp_path / "model.json").summary() == three.summary()
    assert "Evidence for subtypes" in three.summary() and "subtype 3" in three.summary()
    write_report(tmp_path / "report.html", three, TABLE)
    assert 'id="figure-subtypes"' in (tmp_path / "report.html").read_text()


def test_skewed_effects_are_one_population_and_two_are_called_duplicates():
    table = subtype_table(0, ONE, odd="skewed")
    assert fitted(table, subtypes="auto").options["subtypes"] == 1
    forced = fitted(table, subtypes=2, iterations=40)
    assert any(x.reason.startswith("Subtype") for x in forced.doubts)


def test_the_stable_are_found_with_the_covariate_that_marks_them():
    table = subtype_table(3, ONE, stable=0.25)
    still = table.truth == 0
    table["x"] = np.random.default_rng(0).random(500).repeat(6) < np.where(still, 0.75, 0.25)
    model = fitted(table, ["x"], stable=True)
    assert np.mean((model.subjects(table).subtype == 0) == still[::6].to_numpy()) > 0.95
    odds = model.effects.loc["odds[stable, x]"]
    assert abs(np.log(odds.estimate / 9)) < 3 * odds.se / odds.estimate


def test_laws_are_recovered_from_draws_of_noisy_posteriors():
    """With effects seen through Gaussian noise, each posterior is known exactly."""
    rng = np.random.default_rng(0)
    true = np.where(rng.random(3000) < 0.2, 1.6, -0.4) + rng.normal(0, 0.4, 3000)
    seen = true + rng.normal(0, 0.3, 3000)
    draws = (seen[:, None] + 0.3 * 1.09**0.5 * stratified(1, 64, 3000)[0].T)[..., None] / 1.09
    mixture = best_mixture(draws, 2, rng)
    assert sorted(mixture.means.ravel()) == pytest.approx([-0.4, 1.6], abs=0.06)
    assert [mixture.shares.min(), mixture.covariance.item()] == pytest.approx(
        [0.2, 0.16], abs=0.025
    )
    assert best_mixture(draws, 1, rng).gain + 20 < unimodal_gain(draws, mixture) < mixture.gain - 20


def test_the_shared_speed_preset_has_one_speed_for_all_markers():
    model = fitted(subtype_table(4, ONE, 200), preset="shared-speed")
    table = model.parameters.estimate
    level, rate = (table.filter(like=x).to_numpy() for x in ("at_onset[", "rate["))
    assert np.ptp(rate / level / (1 - level)) < 1e-5 and model.converged
    assert rate[0] / level[0] / (1 - level[0]) == pytest.approx(0.2, rel=0.1)
