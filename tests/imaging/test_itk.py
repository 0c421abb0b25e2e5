"""ANTs' composites and affine files, written by ITK itself, and FreeSurfer's images."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import SimpleITK as itk
from imaging.known import GRIDS, LINEAR, POINTS, SHAPE, write_plane
from numpy.testing import assert_allclose

from decursus import InputError, imaging
from decursus.imaging.io.itk import affine_text, read_affine
from decursus.imaging.io.nifti import open_nifti

LPS = np.array([-1, -1, 1])
QUICK = {"model": "mglm", "measure": "det"}


def by_itk(transform, points):
    return np.array([transform.TransformPoint((x * LPS).tolist()) for x in points]) * LPS


@pytest.fixture
def stages():
    field = itk.GetImageFromArray(np.random.default_rng(0).normal(0, 0.1, (*SHAPE[::-1], 3)))
    matrix = LPS[:, None] * GRIDS["oblique"][:3]
    spacing = np.linalg.norm(matrix[:, :3], axis=0)
    field.SetSpacing(spacing.tolist())
    field.SetOrigin(matrix[:, 3].tolist())
    field.SetDirection((matrix[:, :3] / spacing).ravel().tolist())
    affine = itk.AffineTransform(LINEAR.ravel().tolist(), (2, -1, 3), (5, 6, -7))
    return affine, itk.DisplacementFieldTransform(field)


def test_a_composite_moves_points_as_itk_does(tmp_path, stages):
    composite, path = itk.CompositeTransform(list(stages)), tmp_path / "Composite.h5"
    itk.WriteTransform(composite, str(path))
    warp = imaging.read_warp(path)
    assert_allclose(warp.grid.affine, GRIDS["oblique"], atol=1e-6)
    points = warp.grid.points().reshape(-1, 3)
    assert_allclose(warp.positions().reshape(-1, 3), by_itk(composite, points), atol=1e-4)
    inverse = path.rename(tmp_path / "InverseComposite.h5")
    with pytest.raises(InputError, match=r"List Composite\.h5"):
        imaging.fit(pd.DataFrame({"subject": 1, "time": [0, 1], "path": inverse}), tmp_path / "fit")
    path.write_bytes(inverse.read_bytes()[:-999])
    with pytest.raises(InputError, match=r"Composite\.h5 is truncated"):
        imaging.read_warp(path)


@pytest.mark.parametrize("suffix", [".mat", ".txt", ".h5"])
def test_affine_files_are_read_and_written_as_itk_does(tmp_path, stages, suffix):
    points, path = np.random.default_rng(0).normal(0, 30, (5, 3)), tmp_path / f"a{suffix}"
    itk.WriteTransform(stages[0], str(path))
    matrix, expected = read_affine(path, 3), by_itk(stages[0], points)
    assert_allclose(nib.affines.apply_affine(matrix, points), expected, atol=1e-4)
    (tmp_path / "ours.txt").write_text(affine_text(matrix))
    ours = itk.ReadTransform(str(tmp_path / "ours.txt"))
    assert_allclose(by_itk(ours, points), expected, atol=1e-4)


def test_affine_files_beside_warps_keep_the_change_of_the_whole_head(tmp_path):
    paths = [write_plane(tmp_path / f"v{k}_1Warp.nii.gz", 0 * POINTS) for k in range(3)]
    for k in range(3):
        stage = itk.AffineTransform(2)
        stage.Scale(1.1 * np.exp(-0.01 * k))
        itk.WriteTransform(stage, str(tmp_path / f"v{k}_0GenericAffine.mat"))
    scans = pd.DataFrame({"subject": "a", "time": range(3), "path": paths})
    fitted = imaging.fit(scans, tmp_path / "fit", **QUICK)
    assert_allclose(fitted.image("sub-a_rate"), -2, atol=1e-3)
    assert "beside 3 warp(s)" in fitted.record["notes"][0]
    (tmp_path / "v1_0GenericAffine.mat").unlink()
    with pytest.raises(InputError, match="Only some warps of subject a"):
        imaging.fit(scans, tmp_path / "fit", **QUICK)


@pytest.mark.parametrize(("name", "kind"), [("a.mgz", np.uint8), ("a.mgh", np.float32)])
def test_freesurfer_s_images_are_read(tmp_path, name, kind):
    values = np.random.default_rng(0).integers(0, 200, SHAPE).astype(kind)
    nib.MGHImage(values, GRIDS["permuted"]).to_filename(tmp_path / name)
    file = open_nifti(tmp_path / name)
    file.check_forms()
    assert_allclose(file.grid.affine, GRIDS["permuted"], atol=1e-5)
    assert_allclose(file.read(), values)
    for length in (500, 50):
        file.path.write_bytes(file.path.read_bytes()[:length])
        with pytest.raises(InputError, match=f"{name} is truncated"):
            open_nifti(file.path).read()
