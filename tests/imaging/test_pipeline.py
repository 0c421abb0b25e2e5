"""From simulated 2-D scans, through registration, to maps and the report."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from bands import assert_rate
from imaging.known import Serial, assert_same_maps, maps
from numpy.testing import assert_allclose

import decursus as dc
from decursus import InputError, imaging
from decursus.cli import main
from decursus.imaging import phantom
from decursus.imaging.core.grids import Grid
from decursus.imaging.demo import EFFECTS, recovery
from decursus.imaging.io.nifti import to_image
from decursus.report.brain import render_brain_report

NAUGHTY = "=1+1 <b>$x$</b>"
STORED = Path(__file__).with_name("stored")
AS_STORED = {"group": "group", "covariates": ["site"], "permutations": 999}


def run(*words):
    with pytest.raises(SystemExit) as stop:
        main(["brain", *map(str, words)])
    return stop.value.code


@pytest.fixture(scope="module", autouse=True)
def no_cache():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", "")
        patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("study")


@pytest.fixture(scope="module")
def study(folder):
    return imaging.simulate_study(folder / "scans", ndim=2, voxel_size=3.0, skull=False)


@pytest.fixture(scope="module")
def fitted(folder, study):
    assert run("register", study.table, "--time", "age", "-o", folder / "register") == 0
    assert run("fit", folder / "register", "--smooth", 6, "-o", folder / "fit") == 0
    return imaging.Results.open(folder / "fit")


@pytest.fixture(scope="module")
def compared(folder, fitted):
    atlas, names = folder / "atlas.nii", folder / "names.tsv"
    to_image(phantom.regions(fitted.grid), fitted.grid).to_filename(atlas)
    names.write_text(f"index\tname\n1\t{NAUGHTY}\n2\tleft\n")
    options = ["--group", "group", "--covariates", "sex", "--permutations", 999]
    options += ["--atlas", atlas, "--atlas-names", names]
    assert run("compare", fitted.folder, *options, "-o", folder / "compare") == 0
    return imaging.Results.open(folder / "compare")


def from_lesion(grid):
    return np.linalg.norm(grid.points() - phantom.LESION[: grid.ndim], axis=-1)


def log_determinants(results):
    paths = imaging.read_scans(results.folder).table["path"]
    return np.log([imaging.deformation_tensors(path).determinant for path in paths])


def test_pace_onset_and_shift_are_recovered(fitted, study):
    found = recovery(fitted, study.truth)
    for effect in EFFECTS:
        assert found[effect].corr(found[f"estimated {effect}"]) > 0.8
    change = fitted.image("change")[phantom.regions(fitted.grid) == 1].mean()
    assert change == pytest.approx(-phantom.RATE * study.truth["pace"].mean(), rel=0.25)
    assert (fitted.record["time_unit"], fitted.record["frame"]) == ("years", "total")


def test_the_planted_difference_is_found_where_it_was_planted(compared):
    distance = from_lesion(compared.grid)
    for test in ("tensor_pace", "det_pace", "tensor_shift", "tensor_scans"):
        found = compared.image(f"{test}_p_fwe") <= 0.05
        assert found[distance < phantom.CORE].any()
        assert (distance[found] < phantom.REACH + 6).mean() > 0.95
    core = distance < phantom.CORE
    assert not (compared.image("det_shift_p_fwe")[core] <= 0.05).any()  # the shift keeps volume
    slow, fast = (compared.image(f"tensor_group-{g}_pace")[core] for g in ("control", "patient"))
    difference = compared.image("tensor_pace_difference")[core]
    assert np.median(fast - slow) == pytest.approx(np.median(difference), rel=0.2)
    assert np.median(difference) > 0.3
    # Patients lose more, and so are faster.
    assert np.median(compared.image("det_rate_z")[core]) < -2
    assert np.median(compared.image("det_pace_t")[core]) > 2


def test_tables_name_the_lesion(compared):
    regions = compared.table("regions").query("measure == 'tensor' and effect == 'pace'")
    assert regions["region"].tolist() == [NAUGHTY, "left", "3"]
    assert regions["p_fwe"].iloc[0] <= 0.01
    clusters = compared.table("clusters").query("measure == 'tensor' and effect == 'shift'")
    assert clusters["voxels"].sum() == (compared.image("tensor_shift_p_fwe") <= 0.05).sum()
    kinds = compared.table("regions").query("measure == 'tensor' and label == 1")
    kinds = kinds.set_index("effect")["kind"]
    assert (kinds["rate"], kinds["shift"][:5]) == ("less volume", "shape")
    assert np.linalg.norm(clusters[["x", "y"]].iloc[0] - phantom.LESION[:2]) < phantom.REACH


def test_one_report_has_every_step_and_keeps_text_as_text(compared):
    page = (compared.folder / "report.html").read_text(encoding="utf-8")
    assert all(f"<h2>{part}" in page for part in ("Group differences", "Change", "Registration"))
    assert "<b>" not in page
    assert not re.search(r"sub-\d", page)
    assert "&lt;b&gt;" in page
    assert f"'{NAUGHTY}" in (compared.folder / "regions.csv").read_text()


def test_family_wise_p_does_not_depend_on_the_chunks(folder, compared):
    chunked = imaging.fit(folder / "register", folder / "chunked", smooth=6, chunk=300)
    options = {"group": "group", "covariates": ["sex"], "permutations": 999}
    assert_same_maps(maps(imaging.compare(chunked, folder / "again", **options)), maps(compared))


def test_new_scans_join_the_study_and_score_as_they_were_fitted(tmp_path, folder, study, fitted):
    scans = pd.read_csv(study.table, dtype=str).assign(
        path=lambda x: str(folder / "scans") + "/" + x["path"]
    )
    new = pd.concat([scans[2:3], scans[3:6].assign(subject="new")])  # a visit, and a subject
    new.to_csv(listed := tmp_path / "new.csv", index=False)
    with pytest.raises(InputError, match="--onto"):
        imaging.score(fitted, imaging.read_scans(listed, time="age"), tmp_path / "scored")
    assert (
        run(
            "register",
            listed,
            "--time",
            "age",
            "--onto",
            folder / "register",
            "-o",
            tmp_path / "warps",
        )
        == 0
    )
    assert run("score", fitted.folder, tmp_path / "warps", "-o", tmp_path / "scored") == 0
    scored, core = imaging.Results.open(tmp_path / "scored"), phantom.regions(fitted.grid) == 1
    assert scored.table("rates")["scans"].tolist() == [3, 3]
    for name, known in (("01", "01"), ("new", "02")):
        for effect, tolerance in (("rate", 0.1), ("pace", 0.05), ("onset", 1)):
            found, expected = (
                scored.image(f"sub-{name}_{effect}"),
                fitted.image(f"sub-{known}_{effect}"),
            )
            assert found[core].mean() == pytest.approx(expected[core].mean(), abs=tolerance)
    own = imaging.register(imaging.read_scans(listed, time="age"), tmp_path / "own")
    with pytest.raises(InputError, match="not registered to the fit's template"):
        imaging.score(fitted, own.folder, tmp_path / "scored")


@pytest.fixture
def release(tmp_path):
    """A fit and a comparison that the first release, commit f7d7966, saved.

    It fitted `plane_study`, listed under /study and grouped by true pace, with `smooth=3` and a
    mask of 46 voxels, and compared it with `AS_STORED`. maps.npz is how it read both folders, and
    compared.npz is that comparison of the fit by commit 4862107. The design is that of `compared`,
    whose compiled tests it shares.
    """
    shutil.unpack_archive(STORED / "release.tar.gz", tmp_path)
    return tmp_path


def test_folders_of_the_first_release_open_whole_and_can_be_added_to(release):
    steps = [imaging.Results.open(release / step) for step in ("fit", "compare")]
    found = {f"{step.folder.name}/{name}": x for step in steps for name, x in maps(step).items()}
    assert_same_maps(found, dict(np.load(STORED / "maps.npz")))
    assert "<h2>Change" in render_brain_report(steps[1])

    with pytest.raises(InputError, match="from an earlier release"):
        imaging.score(steps[0], release / "fit" / "scans.csv", release / "scored")
    again = imaging.compare(release / "fit", release / "compare", **AS_STORED)
    assert {*steps[1].record["files"], "det_rate_z.nii.gz"} <= set(again.record["files"])
    assert "<h2>Change" in render_brain_report(again)


def test_a_fit_of_the_first_release_compares_as_it_did(release):
    found = maps(imaging.compare(release / "fit", release / "anew", **AS_STORED))
    expected = dict(np.load(STORED / "compared.npz"))
    for name, values in expected.items():
        # Rounding may move one of the 1,000 relabellings across the observed statistic.
        assert_allclose(found[name], values, rtol=1e-4, atol=2e-3, err_msg=name)


@pytest.mark.slow
def test_relabelled_studies_keep_the_family_wise_level(tmp_path):
    study = imaging.simulate_study(tmp_path / "scans", ndim=2, voxel_size=4.0, effect=0)
    registered = imaging.register(imaging.read_scans(study.table, time="age"), tmp_path / "warps")
    fitted = imaging.fit(registered.folder, tmp_path / "fit", smooth=6)
    scans, rng, hits = fitted.table("scans"), np.random.default_rng(0), []
    for seed in range(200):
        scans["group"] = rng.permutation(list("ab" * 8)).repeat(3)
        scans.to_csv(fitted.folder / "scans.csv", index=False)
        options = {"group": "group", "measures": ["tensor"], "permutations": 199, "seed": seed}
        hits.append(imaging.compare(fitted, tmp_path / "null", **options).table("summary")["p_fwe"])
    print("Studies with a false finding:", np.sum(np.array(hits) > 0, axis=0))
    for by_effect in np.transpose(hits) > 0:
        assert_rate(by_effect, 0.05)


def displaced_study(folder, offsets):
    """Subjects whose anatomy around the lesion is pushed sideways, before and after it shrinks."""
    grid, rows = Grid.around(np.outer([-1, 1], phantom.RADII[:2] + 16), 2.5), []
    push = np.exp(-((from_lesion(grid) / 30) ** 2))[..., None]
    for subject, offset in enumerate(offsets):
        for time in (0, 1):
            x = grid.points() - push * offset
            near = np.exp(-(((x - phantom.LESION[:2]) / 9) ** 2).sum(axis=-1, keepdims=True))
            image = phantom.phantom(x + 0.1 * time * near * (x - phantom.LESION[:2]))
            rows.append((subject, time, folder / f"{subject}-{time}.nii"))
            to_image(image, grid).to_filename(rows[-1][2])
    return pd.DataFrame(rows, columns=["subject", "time", "path"])


def test_one_lesion_lands_in_one_place_and_by_the_ladder_halfway(tmp_path):
    scans, scatter = displaced_study(tmp_path, 6 * np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])), {}
    for transport in ("composition", "ladder"):
        results = imaging.register(scans, tmp_path / transport, transport=transport)
        logs = log_determinants(results)
        loss = logs[::2] - logs[1::2]
        loss = np.maximum(loss - loss.max(axis=(1, 2), keepdims=True) / 2, 0)
        centres = np.einsum("sxy,xyk->sk", loss, results.grid.points())
        centres /= loss.sum(axis=(1, 2))[:, None]
        scatter[transport] = np.linalg.norm(centres - centres.mean(axis=0), axis=1).mean()
    print("Scatter of the lesion in mm:", scatter)
    assert scatter["composition"] < 1
    assert 2 < scatter["ladder"] < 4


def test_no_visit_is_the_fixed_image(tmp_path):
    scans = displaced_study(tmp_path, [(0, 0)])
    forward = log_determinants(imaging.register(scans, tmp_path / "forward"))
    backward = log_determinants(imaging.register(scans.assign(time=[1, 0]), tmp_path / "backward"))
    assert_allclose(backward[::-1], forward, atol=1e-4)
    assert np.abs(forward.mean(axis=0)).max() < 0.1 * np.abs(forward).max()


def test_the_edge_of_a_field_of_view_is_not_taken_for_change(tmp_path):
    scans = displaced_study(tmp_path, [(0, 0)])
    nib.load(scans["path"][0]).slicer[:, 14:].to_filename(scans["path"][1])
    results = imaging.register(scans, tmp_path / "register")
    logs, mask = log_determinants(results), results.image("mask") > 0
    assert np.abs(logs[1] - logs[0])[mask].max() < 0.02


def test_registration_checks_every_scan_first_and_is_not_done_twice(tmp_path):
    scans, executor = displaced_study(tmp_path, [(0, 0), (2, 0)]), Serial()
    imaging.register(scans, tmp_path / "register")
    again = imaging.register(scans.assign(dx="AD"), tmp_path / "register", executor=executor)
    assert "dx" in again.table("scans")
    scans["path"][3].write_bytes(scans["path"][3].read_bytes()[:-9])
    with pytest.raises(InputError, match=r"1-1\.nii is truncated"):
        imaging.register(scans, tmp_path / "register", executor=executor)
    assert not executor.tasks


def test_help_imports_neither_jax_nor_pandas():
    command = [sys.executable, "-X", "importtime", "-m", "decursus.cli", "brain", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--scheduler" in done.stdout
    assert not {"jax", "pandas"} & set(done.stderr.split())


@pytest.mark.slow
def test_the_demo_recovers_its_truth_in_three_dimensions(tmp_path):
    assert run("demo", "-o", tmp_path / "demo") == 0
    found = pd.read_csv(tmp_path / "demo" / "recovery.csv")
    for effect in EFFECTS:
        assert found[effect].corr(found[f"estimated {effect}"]) > 0.8
    assert (tmp_path / "demo" / "compare" / "report.html").exists()
    assert dc.load(tmp_path / "demo" / "course" / "model.json").converged
