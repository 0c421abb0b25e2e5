import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from imaging.known import (
    CORE,
    GRIDS,
    LINEAR,
    PLANE,
    PLANE_SHAPE,
    POINTS,
    SHAPE,
    Serial,
    assert_same_maps,
    maps,
    plane_study,
    save,
    stretch,
    world,
    write_plane,
    write_warp,
)
from nibabel.affines import from_matvec
from numpy.testing import assert_allclose
from scipy.linalg import expm

from decursus import InputError, imaging, manifold
from decursus.geometry.symmetric import unpack
from decursus.imaging.analysis.fitting import store_of
from decursus.imaging.analysis.maps import Mask
from decursus.imaging.analysis.study import Preparation, check_study, fill_store, smooth
from decursus.imaging.runtime.tasks import Workspace


@pytest.fixture
def table(tmp_path):
    return plane_study(tmp_path / "warps")[0]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """The default fit of `table`. A test that changes its folder takes a copy."""
    folder = tmp_path_factory.mktemp("clean")
    return imaging.fit(plane_study(folder / "warps")[0], folder / "fit")


def in_core(results, effect):
    return np.array([results.image(f"sub-{k:03}_{effect}")[CORE].mean() for k in range(16)])


def test_maps_are_those_of_the_fit_in_memory_whatever_the_chunks(tmp_path, table):
    results = imaging.fit(table, tmp_path / "fit", head_size=True)
    scans = imaging.read_scans(table).table
    y = np.stack([imaging.deformation_tensors(path).tensors for path in scans["path"]])
    direct = manifold.fit_nonlinear_mixed(y, scans["subject"], scans["time"])
    assert_allclose(results.image("r2")[CORE], direct.r2[CORE], atol=1e-4)
    assert_allclose(results.image("sub-003_pace")[CORE], direct.pace[3][CORE], atol=1e-3)
    assert_allclose(results.image("sub-003_onset")[CORE], direct.onset[3][CORE], atol=1e-2)
    assert_allclose(nib.load(results.path("r2")).affine, PLANE)
    chunked = imaging.fit(table, tmp_path / "chunked", head_size=True, chunk=100)
    assert_same_maps(maps(chunked), maps(results))


@pytest.mark.parametrize("measure", ["tensor", "det"])
def test_change_pace_and_onset_are_recovered_whatever_the_head_size(tmp_path, measure):
    table, truth = plane_study(tmp_path / "warps", heads=0.1)
    results = imaging.fit(table, tmp_path / "fit", measure=measure)
    typical = truth["pace"].mean()
    assert_allclose(results.image("change")[CORE], -0.02 * typical, rtol=0.02)
    assert_allclose(in_core(results, "pace"), truth["pace"] / typical, atol=0.04)
    assert np.corrcoef(in_core(results, "onset"), truth["onset"])[0, 1] > 0.98
    assert results.has("sub-000_shift") == (measure == "tensor")
    assert_allclose(in_core(results, "rate"), -2 * truth["pace"], atol=0.06)
    for name in maps(results):
        assert "Units" in json.loads((results.folder / name.replace("nii.gz", "json")).read_text())


@pytest.mark.parametrize("model", ["linear", "mglm"])
def test_linear_models_find_the_slope_and_no_effect_of_an_idle_covariate(tmp_path, table, model):
    results = imaging.fit(table, tmp_path / "fit", model=model, measure="det", covariates=["site"])
    assert_allclose(results.image("change")[CORE], -0.02, atol=0.006)
    assert np.abs(results.image("effect-site")[0]).max() < 0.001
    assert results.has("sub-000_shift") == (model == "linear")


@pytest.mark.parametrize("measure", ["det", pytest.param("tensor", marks=pytest.mark.slow)])
def test_each_linear_effect_has_an_error_and_its_own_test(tmp_path, table, measure):
    results = imaging.fit(
        table, tmp_path / "fit", model="linear", measure=measure, covariates="site"
    )
    still = (np.linalg.norm(POINTS, axis=-1) > 23) & np.pad(np.ones((22, 18), bool), 1)
    for name in ("change", "effect-site"):
        assert 0.8 < np.std(results.image(name)[still] / results.image(f"{name}_se")[still]) < 1.5
        for kind in ("", "_tensor")[: 1 + (measure == "tensor")]:
            assert 0.35 < results.image(f"{name}{kind}_p")[still].mean() < 0.65
    assert (results.image("change_p_fdr")[CORE] < 1e-6).all()
    scans = imaging.read_scans(table).table
    y = [np.log(imaging.deformation_tensors(x).determinant[11, 9]) for x in scans["path"]]
    within = scans[["time"]].assign(y=y).groupby(scans["subject"]).transform(lambda x: x - x.mean())
    theirs = sm.OLS(within["y"], within["time"]).fit(
        "pinv", "cluster", {"groups": np.arange(48) // 3}
    )
    assert results.image("change_se")[11, 9] == pytest.approx(theirs.bse["time"], rel=0.02)


def test_a_mask_on_another_grid_is_resampled(tmp_path, table):
    fine = from_matvec(np.eye(3), (-20, -20, 0))
    disc = np.linalg.norm(world(fine, (41, 41, 1)), axis=-1) < 12
    mask = save(tmp_path / "mask.nii", 255 * disc, fine)
    results = imaging.fit(table, tmp_path / "fit", model="mglm", measure="det", mask=mask)
    radius, inside = np.linalg.norm(POINTS, axis=-1), results.image("mask") > 0
    assert radius[inside].max() < 12.6
    assert radius[~inside].min() > 11.4
    assert "resampled" in results.record["notes"][0]


@pytest.mark.parametrize("frame", ["template", "baseline"])
def test_change_within_subjects_gives_pace_and_removes_earlier_onsets(tmp_path, clean, frame):
    shutil.copytree(clean.folder, tmp_path / "fit")
    (tmp_path / "fit" / "mine.txt").write_text("kept")
    table, truth = plane_study(tmp_path / "warps", frame=frame)
    results = imaging.fit(table, tmp_path / "fit")
    assert_allclose(in_core(results, "pace"), truth["pace"] / truth["pace"].mean(), atol=0.04)
    assert not [*results.folder.glob("*onset*"), *results.folder.glob("*shift*")]
    assert "only change within subjects" in results.record["notes"][0]
    assert (tmp_path / "fit" / "mine.txt").read_text() == "kept"
    with pytest.raises(InputError, match="only change within subjects"):
        imaging.compare(results, tmp_path / "compare", group="group", effects=["onset"])


def test_bad_voxels_are_counted_and_left_out_for_that_scan_only(tmp_path, table, clean):
    moved = imaging.read_warp(table.parent / "3-1.nii.gz").displacement
    moved[11, 9], moved[18, 4, 0] = np.nan, moved[18, 4, 0] + 5
    write_plane(table.parent / "3-1.nii.gz", moved)
    results = imaging.fit(table, tmp_path / "fit")
    counts = results.table("checks").set_index("subject")[["folded", "missing"]]
    assert counts.loc["003"].to_numpy().tolist() == [[0, 0], [1, 1], [0, 0]]
    assert counts.to_numpy().sum() == 2
    assert all("3-1.nii.gz" in note for note in results.record["notes"])
    assert np.argwhere(results.image("scans") == 47).tolist() == [[11, 9], [17, 4]]
    assert results.image("change")[11, 9] == pytest.approx(clean.image("change")[11, 9], rel=0.01)


def test_the_affine_stage_is_treated_alike_for_every_tool(tmp_path):
    """ANTs' files lack the stage and the others have it, but the same tensors reach the model."""
    affine, x = GRIDS["oblique"], world(GRIDS["oblique"])
    window = np.prod(np.sin(np.pi * np.indices(SHAPE).T / np.subtract(SHAPE, 1)), axis=-1).T
    bent, found = x + window[..., None] * (0.5, -0.3, 0.2), {}
    for tool, head_size in [("ants", False), ("fsl", False), ("spm", False), ("fsl", True)]:
        positions = bent if tool == "ants" else bent @ LINEAR.T + 4
        paths = [write_warp(tmp_path / f"{tool}{k}.nii", positions, affine, tool) for k in (0, 1)]
        scans = imaging.read_scans(pd.DataFrame({"subject": 1, "time": [0, 1], "path": paths}))
        checked, work = check_study(scans, tool, None), Workspace(tmp_path, Serial())
        store = fill_store(checked, Preparation(0, head_size), work, None).store
        found[tool, head_size] = store.read(store.chunks()[0])[:, 1]
    for tool in ("fsl", "spm"):
        assert_allclose(found[tool, False], found["ants", False], atol=1e-5)
    corner = expm(unpack(found["fsl", True][:, 0]))
    assert_allclose(corner, stretch(LINEAR), atol=1e-5)


def test_shrinking_of_the_whole_head_is_not_taken_for_head_size(tmp_path, table):
    for number, visit in np.ndindex(16, 3):
        scale = np.exp(0.05 * np.sin(number) - 0.01 * visit)
        write_plane(table.parent / f"{number}-{visit}.nii.gz", (scale - 1) * POINTS)
    assert_allclose(imaging.fit(table, tmp_path / "fit").image("change"), -0.01, rtol=1e-3)


def test_tensor_input_gives_slopes_relative_to_the_mean_in_voxel_axes(tmp_path, table):
    rng, scans = np.random.default_rng(0), pd.read_csv(table)
    slope, root = np.array([[0.01, 0.004], [0.004, -0.02]]), np.array([[0.04, 0.01], [0.01, 0.02]])
    for time, path in zip(scans["time"], scans["path"], strict=True):
        tensor = root @ expm(slope * (time - scans["time"].mean())) @ root
        values = tensor[np.tril_indices(2)] * rng.normal(1, 1e-4, (*PLANE_SHAPE, 1, 1, 3))
        save(table.parent / path, values, PLANE, 1005)
    results = imaging.fit(table, tmp_path / "fit")
    assert_allclose(results.image("change_tensor") - (0.01, 0.004, -0.02), 0, atol=1e-4)
    save(table.parent / path, 1e-6 * values, PLANE, 1005)
    with pytest.raises(InputError, match=rf"{path} differ.*factor of 1e\+06"):
        imaging.fit(table, tmp_path / "fit")


def test_smoothing_has_its_width_in_millimetres_and_stays_inside_the_mask(tmp_path, table):
    grid = imaging.read_warp(table.parent / "0-0.nii.gz").grid
    np.save(tmp_path / "voxels.npy", np.arange(24 * 18))
    mask, impulse = Mask(grid, tmp_path / "voxels.npy"), np.zeros(PLANE_SHAPE, np.float32)
    impulse[12, 9] = 1
    spread = np.nan_to_num(mask.spread(smooth(mask.gather(impulse)[None], mask, 8)[0]))
    variances = np.einsum("xy,xyk->k", spread, (POINTS - POINTS[12, 9]) ** 2)
    assert_allclose(np.sqrt(8 * np.log(2) * variances), 8, rtol=0.01)
    flat = np.where(np.arange(24 * 18) == 30, np.nan, 2)[None]
    assert_allclose(smooth(flat, mask, 8), flat, rtol=1e-5)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("grid", r"0-0\.nii\.gz .* and .*15-2\.nii\.gz .* are on different grids"),
        ("mask", r"mask\.nii .* misses .*0-0\.nii\.gz .* another space"),
        ("truncated", r"15-2\.nii\.gz is truncated"),
        ("scan", r"15-2\.nii\.gz is a plain image"),
        ("times", "No subject has scans at two times"),
    ],
)
def test_every_input_is_checked_before_any_work(tmp_path, table, fault, message):
    last, mask = table.parent / "15-2.nii.gz", None
    if fault == "grid":
        save(last, np.zeros((*PLANE_SHAPE, 1, 1, 2)), PLANE @ np.diag([1.01, 1, 1, 1]), 1007)
    elif fault == "mask":
        mask = save(tmp_path / "mask.nii", np.ones((24, 21, 1)), PLANE + 99 * np.eye(4, k=3))
    elif fault == "truncated":
        last.write_bytes(last.read_bytes()[:-100])
    elif fault == "scan":
        save(last, np.ones((*PLANE_SHAPE, 1)), PLANE)
    else:
        pd.read_csv(table).assign(time=70).to_csv(table, index=False)
    with pytest.raises(InputError, match=message):
        imaging.fit(table, tmp_path / "fit", mask=mask)
    assert not (tmp_path / "fit").exists()


def test_a_folder_with_other_files_is_left_alone(table):
    with pytest.raises(InputError, match="holds other files"):
        imaging.fit(table, table.parent)


def test_comparisons_refuse_what_they_cannot_use(tmp_path, clean):
    fitted = imaging.Results.open(shutil.copytree(clean.folder, tmp_path / "fit"))
    output = tmp_path / "compare"
    for options, message in [
        ({"group": "grup"}, "Did you mean 'group'"),
        ({"group": "site", "effects": ["pace"]}, "compares two groups"),
        ({"group": "group", "between": ["a", "c"]}, "no group in 'group' named 'c'"),
        ({"group": "group", "covariates": ["time"]}, "'time' changes within subjects"),
        ({"group": "group", "covariates": "time"}, "'time' changes within subjects"),
        ({"group": "group", "atlas": fitted.path("r2")}, "whole numbers"),
    ]:
        with pytest.raises(InputError, match=message):
            imaging.compare(fitted, output, **options)
    with pytest.raises(InputError, match="finished results of decursus brain fit"):
        imaging.compare(tmp_path, output, group="group")
    shutil.rmtree(store_of(fitted).folder / "logs.zarr" / "c" / "7")
    with pytest.raises(InputError, match="has lost files"):
        imaging.compare(fitted, output, group="group")
    listed = fitted.folder / "scans.csv"
    listed.write_text(listed.read_text().replace("0-1.nii", "0-2.nii"))
    with pytest.raises(InputError, match="have changed since the fit"):
        imaging.compare(fitted, output, group="group")
