import numpy as np
import pytest
from imaging.known import AXES, GRIDS, LINEAR, SHAPE, save
from numpy.testing import assert_allclose

from decursus import InputError, imaging

TENSOR = 1e-3 * LINEAR @ np.diag([1.7, 0.5, 0.3]) @ LINEAR.T
LAYOUTS = {
    "nifti": "xx xy yy xz yz zz",
    "fsl": "xx xy xz yy yz zz",
    "mrtrix": "xx yy zz xy xz yz",
}


def stored(convention, grid):
    axes = np.eye(3) if convention == "mrtrix" else AXES[grid]
    if convention == "fsl" and np.linalg.det(axes) > 0:
        axes = axes * (-1, 1, 1)
    own = axes.T @ TENSOR @ axes
    entries = [own["xyz".index(i), "xyz".index(j)] for i, j in LAYOUTS[convention].split()]
    return np.tile(entries, (*SHAPE, 1, 1) if convention == "nifti" else (*SHAPE, 1))


@pytest.mark.parametrize("convention", LAYOUTS)
@pytest.mark.parametrize("grid", GRIDS)
def test_every_layout_gives_the_tensor_in_world_axes(tmp_path, convention, grid):
    intent = 1005 if convention == "nifti" else 0
    path = save(tmp_path / "dti.nii", stored(convention, grid), GRIDS[grid], intent)
    field = imaging.read_tensors(path, convention=convention)
    assert_allclose(field.tensors - TENSOR, 0, atol=1e-9)
    assert_allclose(field.determinant, np.linalg.det(TENSOR), rtol=1e-5)


def test_a_4d_file_needs_its_convention(tmp_path):
    path = save(tmp_path / "dti.nii", stored("fsl", "LAS"), GRIDS["LAS"])
    with pytest.raises(InputError, match=r"dti\.nii does not say.*fsl, mrtrix"):
        imaging.read_tensors(path)
    save(path, stored("nifti", "LAS"), GRIDS["LAS"], 1005)
    with pytest.raises(InputError, match="'nifti', not 'fsl'"):
        imaging.read_tensors(path, "fsl")


@pytest.mark.parametrize("unit", [1, 1e-6])
def test_faults_are_told_apart_in_any_unit(tmp_path, unit):
    values = unit * stored("fsl", "oblique")
    values[0, 0, 0], values[1, 0, 0, 2], values[2, 0, 0, 0] = 0, np.nan, -1e-3 * unit
    field = imaging.read_tensors(save(tmp_path / "dti.nii", values, GRIDS["oblique"]), "fsl")
    for row, fault in enumerate([field.zero, field.missing, field.indefinite]):
        assert np.argwhere(fault).tolist() == [[row, 0, 0]]
    assert (~field.usable).sum() == 3
