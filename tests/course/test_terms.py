"""Formulas, splines, varying covariates, joint tests and comparisons."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulated import cohort_table, read

import decursus as dc
from decursus.cohort.formulas import learn_covariates

PLAIN = {"preset": "dcm", "sources": 1, "rescale": False, "clip": False}
COVARIATES = ("carrier", "site", "weight")


def bend(weight):
    return 4 * ((weight - 70) / 10) ** 2


@pytest.fixture(scope="module")
def table():
    """Onset is later for carriers, and at either extreme of weight. A dose lowers y0."""
    table, rng = cohort_table(0, 300), np.random.default_rng(1)
    table["carrier"], table["site"] = table.ID % 2, np.array(list("abc"))[table.ID % 3]
    table["weight"] = rng.uniform(55, 85, 300)[table.ID]
    table["dose"] = rng.integers(0, 3, len(table))
    return table.assign(TIME=table.TIME + 3 * table.carrier + bend(table.weight))


def fit(table, formula, **options):
    return dc.fit(read(table, covariates=COVARIATES), formula=formula, **PLAIN | options)


@pytest.fixture(scope="module")
def full(table):
    return fit(table, "carrier + site", onset_formula="carrier + site + spline(weight, 3)")


def test_each_formula_gives_its_own_rows(full, table, tmp_path):
    names = full.effects.index
    assert sum(names.str.startswith("onset[spline")) == 3 and "pace[site[T.b]]" in names
    assert not names.str.match(r"(pace|shift)\[spline").any()
    full.save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(dc.load(tmp_path / "model.json").effects, full.effects)
    again = dc.fit(read(table, covariates=COVARIATES), **full.options)
    pd.testing.assert_frame_equal(again.effects, full.effects)


def test_a_spline_finds_a_bend(full):
    for weight in (57, 83):
        found = full.contrast({"weight": weight}, {"weight": 70}, thresholds={"y0": 0.5}).iloc[0]
        assert abs(found.estimate - bend(weight)) < 3 * found.se < bend(weight)


def test_a_spline_spans_the_natural_cubics_of_its_knots():
    table = pd.DataFrame({"x": np.linspace(0, 10, 200)})
    coding = learn_covariates("spline(x, 3)", table)
    knots = np.array(coding.knots["x"])
    cubes = (table.x.to_numpy() - knots[:, None]).clip(0) ** 3
    d = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
    reference = np.vstack([np.ones(200), table.x, d[:-1] - d[-1]]).T
    design = coding.design(table, 200).T
    assert_allclose(reference @ np.linalg.lstsq(reference, design)[0], design, atol=1e-8)


def test_joint_tests(full):
    tests = full.joint_tests
    assert tests.df["site"].to_dict() == {"onset": 2, "pace": 2, "shifts": 4, "all": 8}
    assert tests.p["carrier", "onset"] == pytest.approx(full.effects.p["onset[carrier]"])
    assert tests.p["spline(weight, 3)", "onset"] < 1e-6 and tests.p["site", "all"] > 0.01


def test_a_likelihood_ratio_agrees_with_walds_test(full, table):
    smaller = fit(table, "carrier", onset_formula="carrier + spline(weight, 3)", sources=0)
    found, wald = dc.compare(smaller, full, table), full.joint_tests.loc["site", "all"]
    assert found.df == 8 and found.converged and found.mc_error < 0.5
    assert found.chi2 == pytest.approx(wald.chi2, abs=1 + 0.15 * wald.chi2)
    assert dc.compare(full, smaller, table).aic == -found.aic


def test_a_line_lies_within_its_spline_but_not_within_another_covariate(full, table):
    line = fit(table, "carrier + site", onset_formula="carrier + site + weight")
    found = dc.compare(line, full, table)
    assert found.df == 2 and found.p < 1e-6
    assert found.log_likelihood == pytest.approx(full.log_likelihood - line.log_likelihood, abs=1.5)
    apart = dc.compare(fit(table, "weight"), fit(table, "carrier"), table)
    assert np.isnan(apart.p) and "no test" in repr(apart)


def test_fits_that_cannot_be_compared(full, table):
    for other, given, message in [
        (full, table, "same effects"),
        (fit(table, "carrier"), table[table.ID > 3], "not the table"),
        (fit(table[table.ID > 3], "carrier"), table, "different visits"),
        (fit(table, "carrier", clip=True), table, "differ in clip"),
    ]:
        with pytest.raises(dc.InputError, match=message):
            dc.compare(full, other, given)


@pytest.mark.parametrize("options", [PLAIN, {"sources": 0, "joint": False}], ids=["dcm", "auto"])
def test_a_varying_covariate_moves_its_marker_in_fits_and_forecasts(table, options):
    table = table.assign(y0=table.y0 - 0.1 * table.dose).drop(columns="y2")
    model = dc.fit(read(table, varying="dose"), **options)
    curves = cohort_table(0, 300, noise=0)
    for name in ("y0", "y1"):
        # What least squares would find if every subject's curve were known.
        left = (table[name] - curves[name]).dropna()
        reference = np.polyfit(table.dose[left.index], left, 1)[0]
        row = model.effects.loc[f"effect[dose, {name}]"]
        assert abs(row.estimate - reference) < 2 * row.se < 0.005
    history = table[table.ID < 60]
    last = history.groupby("ID").last().reset_index()
    at = last[["ID"]].assign(TIME=last.TIME + 1)
    none, two, kept, unsaid = (
        model.forecast(history, at=at.assign(**x)).query("marker == 'y0'")["median"]
        for x in ({"dose": 0}, {"dose": 2}, {"dose": last.dose}, {})
    )
    assert np.median(two - none) == pytest.approx(-0.2, abs=0.02)
    assert_allclose(kept, unsaid)
    residuals = model.residuals(history).query("marker == 'y0'").residual.to_numpy()
    assert abs(np.corrcoef(residuals, history.dose)[0, 1]) < 0.15


def test_a_value_holds_until_the_next_and_a_cut_history_knows_no_later_one():
    table = pd.DataFrame(
        {"ID": 1, "TIME": [0, 1, 2, 3, 4], "y0": [1, 2, None, 4, 5], "x": [None, 5, 7, None, 9]}
    )
    cohort = read(table, varying="x")
    who, time = np.zeros(6, int), np.arange(-1.0, 5)
    assert cohort.varying_at(who, time).x.tolist() == [5, 5, 5, 7, 7, 9]
    assert cohort.take(cohort.time < 2).varying_at(who, time).x.tolist() == [5] * 6
    pd.testing.assert_frame_equal(read(cohort.to_frame(), varying="x").changes, cohort.changes)
    with pytest.raises(dc.InputError, match="varying="):
        read(table, covariates="x")
    with pytest.raises(dc.InputError, match="two values at one time"):
        read(table.assign(TIME=[0, 1, 1, 3, 4]), varying="x")


@pytest.mark.parametrize(
    ("name", "factor", "unit"),
    [
        ("age", 1, "years"),
        ("age", 365, "units of age"),
        ("age", 0.45, "units of age"),
        ("study_day", 1, "days"),
        ("TIME", 1, "units of TIME"),
    ],
)
def test_a_unit_is_only_named_where_it_is_evident(name, factor, unit):
    table = cohort_table(0, 50).rename(columns={"TIME": name})
    assert read(table.assign(**{name: factor * table[name]}), time=name).layout.unit == unit


def test_the_summary_fits_one_screen(full):
    assert len(full.summary().splitlines()) <= 40 < len(full.summary(full=True).splitlines())
