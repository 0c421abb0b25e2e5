"""Rates, general designs, regions and new scans, on warps whose truth is known."""

import shutil

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from imaging.known import CORE, PLANE, PLANE_SHAPE, POINTS, plane_study, save, write_plane
from nibabel.affines import from_matvec
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import decursus as dc
from decursus import InputError, imaging
from decursus.cli import main
from decursus.imaging.analysis import regressions
from decursus.imaging.analysis.kinds import kinds
from decursus.report.brain import describe, render_brain_report

QUICK = {"model": "mglm", "measure": "det"}
FEW = {"effects": ["rate"], "permutations": 199}
RADIUS = np.linalg.norm(POINTS, axis=-1)
WEIGHT = np.cos(np.pi / 2 * np.clip(RADIUS / 12 - 0.7, 0, 1))[..., None] ** 2
VOXEL = (11, 9)


def write_study(folder, people, strain, seed=0):
    """Three yearly warps for each row. `strain(person, years)` is the core's along x and y."""
    rng, rows = np.random.default_rng(seed), []
    folder.mkdir(exist_ok=True)
    for person in people.to_dict("records"):
        for years in range(3):
            noise = np.pad(rng.normal(0, 0.002, (22, 18, 2)), [(1, 1), (1, 1), (0, 0)])
            moved = POINTS * np.expm1(strain(person, years)) * WEIGHT + noise
            path = write_plane(folder / f"{person['subject']}-{years}.nii", moved)
            rows.append(person | {"time": person["born"] + years, "path": path})
    return pd.DataFrame(rows).drop(columns="born")


@pytest.fixture(scope="module")
def people():
    rng, count = np.random.default_rng(0), 24
    table = pd.DataFrame(
        {"subject": [f"s{k:02}" for k in range(count)], "born": 60 + np.arange(count)}
    )
    table["dx"], table["tau"] = np.tile(["CN", "MCI", "AD"], 8), rng.normal(2, 1, count).round(2)
    table["sex"], table["site"] = rng.choice(["F", "M"], count), np.arange(count) // 6
    table["family"] = np.repeat(np.arange(12), [1, 2, 3] * 4)
    table["rate"] = -1 - table["tau"] * (0.3 + (table["dx"] == "AD")) + rng.normal(0, 0.2, count)
    return table


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, people):
    folder = tmp_path_factory.mktemp("designs")
    scans = write_study(folder / "warps", people, lambda x, years: x["rate"] / 200 * years)
    return imaging.fit(scans.drop(columns="rate"), folder / "fit", frame="total", **QUICK)


@pytest.fixture(scope="module")
def measured(fitted, people):
    return people.assign(y=[fitted.image(f"sub-{x}_rate")[VOXEL] for x in people["subject"]])


@pytest.fixture
def atlas(tmp_path):
    """On a finer grid than the warps, with a third region outside their view."""
    fine = from_matvec(np.eye(3), (-40.25, -40.25, 0))
    x, y = np.indices((81, 81)) - 40.25
    labels = np.select([np.hypot(x, y) < 5, (x > 16) & (x < 22) & (abs(y) < 20), x > 35], [7, 8, 9])
    (tmp_path / "names.csv").write_text("index,name\n7,core\n")
    return save(tmp_path / "atlas.nii", labels[..., None], fine)


def test_rates_are_in_percent_and_are_the_first_thing_said(fitted, measured):
    assert_allclose(measured["y"], measured["rate"], atol=0.2)
    t = stats.ttest_1samp(measured["y"], 0)
    assert fitted.image("rate")[VOXEL] == pytest.approx(measured["y"].mean(), rel=1e-5)
    assert fitted.image("rate_p")[VOXEL] == pytest.approx(t.pvalue, rel=1e-3)
    assert np.isfinite(fitted.image("sub-s00_rate")).all()  # also where nothing changes
    assert fitted.table("rates")["rate"][3] == pytest.approx(
        fitted.image("sub-s03_rate").mean(), abs=1e-6
    )
    assert describe(fitted)[0].startswith("Subjects' mean rates")


@pytest.mark.parametrize(
    ("options", "formula", "term"),
    [
        ({"against": "tau", "covariates": ["sex", "entry"]}, "tau + sex + born", "tau"),
        ({"group": "dx", "between": ["CN", "AD"]}, "I(1 * (dx == 'AD'))", "I(1 * (dx == 'AD'))"),
        ({"against": "tau", "sites": "site", "families": "family"}, "tau + C(site)", "tau"),
        ({"group": "sex", "against": "tau"}, "sex * tau", "sex[T.M]:tau"),
        ({"formula": "sex * tau + dx"}, "sex * tau + dx", "sex[T.M]:tau"),
        ({"formula": "sex * tau + dx", "test": "tau"}, "sex + tau + dx", "tau"),
    ],
)
def test_signed_statistics_are_those_of_statsmodels(
    tmp_path, fitted, measured, options, formula, term
):
    results = imaging.compare(fitted, tmp_path, **options, **FEW, measures=["det"])
    model = smf.ols(
        f"y ~ {formula}", measured[measured["dx"].isin(options.get("between", measured["dx"]))]
    ).fit()
    z = np.sign(model.tvalues[term]) * stats.norm.isf(model.pvalues[term] / 2)
    found = [results.image(f"det_rate_{x}")[VOXEL] for x in ("difference", "se", "t", "z")]
    assert_allclose(found, (model.params[term], model.bse[term], model.tvalues[term], z), rtol=1e-3)


def test_several_groups_get_an_f_test_and_clusters_by_both_corrections(
    tmp_path, fitted, measured, atlas, monkeypatch
):
    names = {"atlas": atlas, "atlas_names": tmp_path / "names.csv"}
    options = {"group": "dx", "covariates": ["tau"], "tfce": True, "permutations": 39}
    monkeypatch.setattr(regressions, "BATCH", 15)
    results = imaging.compare(fitted, tmp_path / "out", **options, **names)
    model = smf.ols("y ~ dx + tau", measured).fit()
    assert results.image("det_rate_f")[VOXEL] == pytest.approx(
        model.f_test(np.eye(4)[1:3]).fvalue, rel=1e-3
    )
    means = measured.groupby("dx")["y"].mean()
    assert results.image("det_group-MCI_rate")[VOXEL] == pytest.approx(means["MCI"], rel=1e-4)
    assert results.has("det_rate_difference-dxCN")
    assert (results.image("det_rate_tfce_p_fwe")[CORE] <= 0.05).all()
    clusters = (
        results.table("clusters").query("measure == 'det'").groupby("correction")["voxels"].sum()
    )
    summary = results.table("summary").set_index("measure").loc["det"]
    assert clusters.to_dict() == {"voxel": summary["p_fwe"], "tfce": summary["tfce_p_fwe"]}
    regions = results.table("regions").query("measure == 'tensor'")
    assert regions[["region", "kind"]].iloc[0].tolist() == ["core", "more volume"]
    assert "1 of the atlas's 3 regions" in results.record["notes"][0]
    assert "by TFCE" in render_brain_report(results)
    monkeypatch.undo()
    chunked = imaging.fit(fitted.folder / "scans.csv", tmp_path / "fit", chunk=100, **QUICK)
    again = imaging.compare(chunked, tmp_path / "again", **options)
    assert_allclose(
        again.image("det_rate_tfce_p_fwe"), results.image("det_rate_tfce_p_fwe"), atol=1e-6
    )


def test_a_change_of_shape_is_found_on_tensors_only_and_is_called_so(tmp_path, people):
    scans = write_study(
        tmp_path / "warps",
        people,
        lambda x, years: np.array([-1, 0.9]) * 0.002 * years * (x["sex"] == "M"),
    )
    fitted = imaging.fit(scans, tmp_path / "fit", **QUICK)
    results = imaging.compare(fitted, tmp_path / "out", group="sex", **FEW)
    assert (results.image("tensor_rate_p_fwe")[CORE] <= 0.05).all()
    assert (results.image("det_rate_p_fwe")[CORE] <= 0.05).mean() < 0.1
    assert np.median(results.image("tensor_rate_volume_share")[CORE]) < 0.05
    assert_allclose(
        results.image("tensor_rate_change")[CORE].mean(axis=0), (-0.2, 0, 0.18), atol=0.02
    )
    packed = np.array([[-1, -1, -1, 0, 0, 0], [0, 0, -1, 0, 0, 0], [-1, 2, -1, 0, 0, 0], [0] * 6]).T
    assert kinds(packed) == [
        "less volume",
        "less volume: shorter up-down",
        "shape: longer front-back",
        "",
    ]


def test_designs_that_cannot_be_tested_name_the_cause(tmp_path, fitted, atlas):
    copy = imaging.Results.open(shutil.copytree(fitted.folder, tmp_path / "fit"))
    scans = copy.table("scans").eval("twice = 2 * tau + 1")
    scans["ward"], scans["kin"] = scans["dx"], scans["subject"].where(scans["dx"] != "AD", "one")
    scans["ill"], scans["visit"] = scans["dx"] == "AD", np.tile(range(3), 24)
    scans.to_csv(copy.folder / "scans.csv", index=False)
    far = save(tmp_path / "far.nii", np.ones((9, 9, 1)), from_matvec(np.eye(3), (90, 0, 0)))
    for options, message in [
        (
            {"against": "tau", "covariates": ["sex", "twice"]},
            "collinear: 'tau' follows from 'twice',",
        ),
        ({"group": "dx", "sites": "ward"}, "'ward' as sites: What is tested does not vary within"),
        (
            {"group": "ill", "families": "kin"},
            "'kin' as families: What is tested cannot be permuted",
        ),
        ({"against": "dx"}, "holds groups, not numbers"),
        ({"against": "visit"}, "'visit' changes within subjects"),
        ({"against": "tau", "covariates": ["visit"]}, "in step with time"),
        ({"against": "tau", "effects": ["pace"]}, "compares two groups"),
        ({"formula": "dx + tau"}, "Say which term to test"),
        ({"formula": "dx + tau", "test": "tao"}, "Did you mean 'tau'"),
        ({}, "Say what to test"),
        ({"group": "sex", "atlas": far}, r"far\.nii .* misses .* another space"),
    ]:
        with pytest.raises(InputError, match=message):
            imaging.compare(copy, tmp_path / "out", **options)
    two = imaging.fit(scans[:6], tmp_path / "two", **QUICK)
    for options in ({"group": "dx"}, {"against": "tau"}):
        with pytest.raises(InputError, match="There are only 2 subjects"):
            imaging.compare(two, tmp_path / "out", **options)
    corner = save(tmp_path / "corner.nii", (POINTS < -18).all(axis=-1, keepdims=True), PLANE)
    with pytest.raises(InputError, match="misses the brain"):
        imaging.regional_table(
            imaging.fit(scans[:6], tmp_path / "two", mask=corner, **QUICK), atlas
        )


def test_constant_and_missing_voxels_are_counted_and_change_no_others(tmp_path, people):
    rng, rows, found = np.random.default_rng(0), people.loc[people.index.repeat(2)], []
    tensors = rng.normal((1, 0, 1), 0.01, (len(rows), *PLANE_SHAPE, 1, 1, 3))
    rows = rows.assign(time=np.tile([0, 1], 24) * rng.uniform(1, 3, 48))
    for _ in range(2):
        rows["path"] = [save(tmp_path / f"{k}.nii", x, PLANE, 1005) for k, x in enumerate(tensors)]
        fitted = imaging.fit(rows, tmp_path / "fit", **QUICK)
        results = imaging.compare(fitted, tmp_path / "out", against="tau", **FEW)
        found.append([results.image(f"{x}_rate_p")[1:] for x in ("det", "tensor")])
        tensors[:, 0, 0], tensors[:5, 0, 1] = (1, 0, 1), np.nan
    assert_array_equal(*found)
    assert results.table("summary")[["untested", "incomplete"]].to_numpy().tolist() == [[1, 1]] * 2
    assert len(results.record["notes"]) == 2


def test_a_scanner_that_changes_is_no_change_of_the_brain(tmp_path, people):
    """Mostly the men are moved to a scanner that makes the core look 4% larger."""
    people = people.assign(moved=(people["sex"] == "M") ^ (people.index % 8 == 0))
    scans = write_study(
        tmp_path / "warps",
        people,
        lambda x, years: x["rate"] / 200 * years + 0.02 * x["moved"] * (years == 2),
    )
    scans["scanner"] = np.where(scans["moved"] & (scans.index % 3 == 2), "new", "old")
    plain = imaging.fit(scans, tmp_path / "plain", **QUICK)
    fitted = imaging.fit(scans, tmp_path / "fit", measure="det", covariates=["scanner"])
    rates = [fitted.image(f"sub-{x}_rate")[CORE].mean() for x in people["subject"]]
    assert_allclose(rates, people["rate"], atol=0.1)
    assert_allclose(fitted.image("effect-scannerold")[CORE], -0.04, atol=0.003)
    options = {"formula": "sex + dx * tau", "test": "sex", **FEW}
    for source, given, false in (
        (plain, [], True),
        (plain, ["scanner"], False),
        (fitted, [], False),
    ):
        results = imaging.compare(source, tmp_path / "out", covariates=given, **options)
        assert (results.image("det_rate_p_fwe")[CORE] <= 0.05).any() == false
    scored = imaging.score(
        fitted,
        scans[scans["moved"]].assign(subject=lambda x: "new" + x["subject"]),
        tmp_path / "new",
    )
    name = people["subject"][people["moved"]].iloc[0]
    assert_allclose(
        scored.image(f"sub-new{name}_rate"), fitted.image(f"sub-{name}_rate"), atol=1e-4
    )
    with pytest.raises(InputError, match="has not seen"):
        imaging.score(fitted, scans[:3].assign(scanner="third"), tmp_path / "new")
    with pytest.raises(InputError, match="'sex' does not"):
        imaging.fit(scans, tmp_path / "fit", covariates=["sex"])


def test_the_regional_table_has_volumes_and_is_a_cohort_as_it_is(tmp_path, fitted, people, atlas):
    words = ["regions", fitted.folder, "--atlas", atlas, "--atlas-names", tmp_path / "names.csv"]
    with pytest.raises(SystemExit, match="0"):
        main(["brain", *map(str, words), "-o", str(tmp_path / "regions.csv")])
    cohort = dc.read_cohort(tmp_path / "regions.csv")
    assert list(cohort.markers) == ["core", "region_8"]
    core = cohort.values[:, 0].reshape(-1, 3)
    assert_allclose(core[:, 0], np.pi * 25, rtol=0.1)
    assert_allclose(50 * np.log(core[:, 2] / core[:, 0]), people["rate"], atol=0.05)
    tensors = imaging.regional_table(fitted, atlas, measure="tensor")
    assert_allclose(
        tensors["region_7_xx"] * tensors["region_7_yy"], core.ravel() / core[0, 0], atol=1e-3
    )


@pytest.mark.parametrize("shrinkage", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_fit_s_own_subject_scores_as_fitted_even_without_the_store(tmp_path, shrinkage):
    table, _ = plane_study(tmp_path / "warps")
    fitted = imaging.fit(table, tmp_path / "fit", shrinkage=shrinkage)
    shutil.rmtree(fitted.folder / "decursus-work")
    last = imaging.read_scans(table).table.iloc[[11]]  # one visit, which the earlier ones join
    scored = imaging.score(fitted, last, tmp_path / "scored")
    assert scored.record["scans"] == 3
    for name in (f"sub-003_{x}" for x in ("rate", "pace", "onset", "shift")):
        assert_allclose(scored.image(name)[CORE], fitted.image(name)[CORE], atol=1e-3, err_msg=name)
    assert "003" not in render_brain_report(scored).partition("<img")[0]


def test_new_subjects_z_is_standard_and_their_forecasts_cover(tmp_path):
    rng, count = np.random.default_rng(0), 60
    true = rng.normal(-1, 0.5, (count, *PLANE_SHAPE))
    rows = []
    for k, years in ((k, t * (1 + k % 3) / 2) for k in range(count) for t in range(3)):
        size = np.exp((true[k] * years + rng.normal(0, 0.7, PLANE_SHAPE)) / 200)
        values = size[..., None, None, None] * (1, 0, 1)
        rows.append((f"{k:02}", years, save(tmp_path / f"{k}-{years}.nii", values, PLANE, 1005)))
    scans = pd.DataFrame(rows, columns=["subject", "time", "path"])
    fitted = imaging.fit(scans[:150], tmp_path / "fit", **QUICK)
    scored = imaging.score(fitted, scans[150:], tmp_path / "scored", ahead=2)
    z, forecast, sd, rate = (
        np.array([scored.image(f"sub-{k}_{name}") for k in range(50, 60)])
        for name in ("rate_z", "forecast", "forecast_sd", "rate")
    )
    assert z.std() == pytest.approx(1, abs=0.04)
    assert np.mean(np.abs(forecast - 2 * true[50:]) < 1.645 * sd) == pytest.approx(0.9, abs=0.03)
    assert np.std(forecast / 2 - true[50:]) < 0.75 * np.std(rate - true[50:])
