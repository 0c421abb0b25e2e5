"""Scans as they come: bias fields, scaling, masks, and the wrong person."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from imaging.heads import rate_of, write_pair
from numpy.testing import assert_allclose

from decursus import InputError, imaging
from decursus.imaging import phantom
from decursus.imaging.core.grids import Grid
from decursus.imaging.io.nifti import to_image
from decursus.imaging.registration.bias import bias_field
from decursus.imaging.registration.skull import find_skull
from decursus.report.brain import render_mosaics

LOSS = 100 * np.log(0.97)
QUIET = {"noise": 0.005}  # a slice has a fortieth of a head's voxels to average over
PLANE = Grid.around(np.outer([-1, 1], phantom.RADII[:2] + 26), 2.0)


@pytest.mark.parametrize(
    "case",
    [{"skull": False}, {"skull": False, "bias": 0.3}, {"bias": 0.3}, {"scaling": 0.01}],
    ids=str,
)
def test_a_loss_of_the_whole_brain_is_recovered(tmp_path, case):
    rate, *_ = rate_of(write_pair(tmp_path / "scans", loss=0.03, **case, **QUIET), tmp_path)
    assert np.nanmean(rate) == pytest.approx(LOSS, abs=0.4)


def test_a_rescan_has_no_rate_and_reversing_the_visits_negates_it(tmp_path):
    scans = write_pair(tmp_path / "scans", scaling=0.01, bias=0.2, **QUIET)
    rate, registered, _ = rate_of(scans, tmp_path)
    assert abs(np.nanmean(rate)) < 0.1
    assert np.diff(registered.table("checks")["scaling"]) == pytest.approx(2, abs=0.1)
    assert_allclose(rate_of(scans.assign(time=[71, 70]), tmp_path)[0], -rate, atol=0.02)


@pytest.mark.parametrize("why", ["no skull was found", "child's skull", "not asked"])
def test_scaling_stays_in_without_a_skull_for_a_child_and_on_request(tmp_path, why):
    table = write_pair(tmp_path / "scans", scaling=0.01, skull="no skull" not in why, **QUIET)
    scans = imaging.read_scans(
        table.assign(age=[9, 10] if "child" in why else [70, 71]), time="age"
    )
    rate, registered, _ = rate_of(scans, tmp_path, scaling=why != "not asked")
    assert np.nanmean(rate) == pytest.approx(2, abs=0.2)
    assert (why in "".join(registered.record["notes"])) == (why != "not asked")


@pytest.mark.parametrize("ndim", [2, 3])
def test_no_brain_s_rim_passes_for_a_skull(ndim):
    grid = Grid.around(np.outer([-1, 1], phantom.RADII[:ndim] + 26), 2.0 * ndim - 2)
    x, rng = grid.points(), np.random.default_rng(0)
    outline = np.linalg.norm(x / phantom.RADII[:ndim], axis=-1) < 1
    for _ in range(20 if ndim == 2 else 4):
        folds = np.sin(x @ rng.normal(0, 0.17, (ndim, 12)) + rng.uniform(0, 7, 12)).sum(axis=-1)
        image = outline * (0.65 + 0.35 * np.tanh(folds / 2))
        assert find_skull({"image": image, "affine": grid.affine}) is None
        image += phantom.shell(x, grid.spacing[0])
        inside = find_skull({"image": image, "affine": grid.affine}).within(grid)
        assert inside[outline].mean() > 0.99
        assert inside[phantom.shell(x, 0) > 0.8].mean() < 0.05


def test_n4_finds_a_bias_field():
    x, rng = PLANE.points(), np.random.default_rng(0)
    tissues = np.where(phantom.phantom(x) > 0.65, 1, 0.6) + rng.normal(0, 0.02, PLANE.shape)
    inside, true = phantom.phantom(x) > 0.25, np.exp(x[..., 0] / 300)
    error = np.log(bias_field(tissues * true, inside) / true)[inside]
    assert error.std() < 0.4 * np.log(true[inside]).std()


def test_another_person_s_scan_is_caught_and_not_fitted(tmp_path):
    scans = write_pair(tmp_path / "scans")
    other = phantom.phantom(PLANE.points() * (-1, 1)) + phantom.shell(PLANE.points(), 2)
    to_image(other, PLANE).to_filename(tmp_path / "other.nii")
    scans.loc[2] = "a", 72, tmp_path / "other.nii"
    registered = imaging.register(scans, tmp_path / "warps")
    assert registered.table("checks")["suspect"].fillna("").tolist() == ["", "", "stranger"]
    assert "subject a do not look like" in registered.record["notes"][0]
    page = render_mosaics(registered, ids=True)
    assert page.count("<img") == 3
    assert page.index("scan-3") < page.index("another person") < page.index("scan-1")
    with pytest.raises(InputError, match="may be of another person"):
        imaging.fit(registered.folder, tmp_path / "fit")
    trusted = imaging.read_scans(registered.folder, trust="path")
    assert imaging.fit(trusted, tmp_path / "fit", model="mglm", measure="det").has("sub-a_rate")


def test_a_brain_mask_becomes_the_study_s_and_must_be_one(tmp_path):
    scans, coarse = write_pair(tmp_path / "scans", loss=0.03, **QUIET), PLANE.scaled(1.5)
    radius = np.linalg.norm(coarse.points() / phantom.RADII[:2], axis=-1)
    for name, size in (("brain", 0.9), ("lesion", 0.2)):
        to_image(radius < size, coarse).to_filename(tmp_path / f"{name}.nii")
    rate, registered, _ = rate_of(scans.assign(mask=[tmp_path / "brain.nii", None]), tmp_path)
    area = 4 * registered.image("mask").sum()
    assert area == pytest.approx(np.pi * 0.9**2 * phantom.RADII[:2].prod(), rel=0.1)
    assert np.nanmean(rate) == pytest.approx(LOSS, abs=0.4)
    with pytest.raises(InputError, match=r"lesion\.nii covers \d% of the head"):
        imaging.register(scans.assign(mask=tmp_path / "lesion.nii"), tmp_path / "warps")
    both = pd.concat([scans.assign(mask=tmp_path / "brain.nii"), scans.assign(subject="b")])
    with pytest.raises(InputError, match="no file for subject b"):
        imaging.register(both, tmp_path / "warps")


def test_a_study_lands_on_a_stripped_template_s_grid_and_anatomy(tmp_path):
    """The template is larger than the head, far from the origin, mirrored in storage and finer."""
    affine = np.diag([-1.0, 1, 1, 1])
    affine[:2, 3] = 130, -110
    grid = Grid((150, 170), affine, 4)

    def anatomy(points):
        own = (points - (55, -25)) / 1.1
        return phantom.phantom(own + 2 * np.sin(own[..., ::-1] / 25))

    to_image(anatomy(grid.points()), grid).to_filename(tmp_path / "standard.nii")
    scans = write_pair(tmp_path / "scans", loss=0.03, bias=0.2, **QUIET)
    rate, registered, fitted = rate_of(scans, tmp_path, template=tmp_path / "standard.nii")
    image = nib.load(fitted.path("sub-a_rate"))
    assert_allclose(image.affine, affine * [2, 2, 1, 1])
    assert image.header["sform_code"] == 4
    inside, expected = registered.image("mask") > 0, anatomy(fitted.grid.points())
    assert np.mean(inside != (expected > 0.2)) < 0.03
    assert (
        np.corrcoef(registered.image("sub-a_scan-2_warped")[inside], expected[inside])[0, 1] > 0.95
    )
    assert np.nanmean(rate) == pytest.approx(LOSS, abs=0.4)
