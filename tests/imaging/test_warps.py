import gzip
import re

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from imaging.known import (
    GRIDS,
    LINEAR,
    PLANE,
    POINTS,
    SHAPE,
    WRITERS,
    known_map,
    save,
    stretch,
    world,
    write_plane,
    write_warp,
)
from numpy.testing import assert_allclose
from scipy.io import savemat

from decursus import InputError, imaging
from decursus.imaging.analysis.study import check_study

INSIDE = (slice(1, -1),) * 3
OBLIQUE = GRIDS["oblique"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "warp.nii.gz"


def bent(affine=OBLIQUE):
    return known_map(world(affine), 3)[0]


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("grid", GRIDS)
def test_known_warps_give_their_tensors_in_every_convention(path, grid, writer):
    # A linear warp is right to the edge, and a bent one to the error of central differences.
    for bend, where, error in [(0, (), 1e-5), (3, INSIDE, 5e-4)]:
        positions, jacobians = known_map(world(GRIDS[grid]), bend)
        write_warp(path, positions, GRIDS[grid], writer)
        field = imaging.deformation_tensors(path, convention=writer.partition("-")[0])
        assert_allclose(field.tensors[where], stretch(jacobians)[where], atol=error)
        assert_allclose(field.determinant[where], np.linalg.det(jacobians)[where], atol=2 * error)
        assert field.usable.all()


def test_two_dimensions(path):
    write_plane(path, POINTS @ LINEAR[:2, :2].T - POINTS)
    field = imaging.deformation_tensors(path)
    assert field.tensors.shape == (*POINTS.shape, 2)
    assert_allclose(field.tensors - stretch(LINEAR[:2, :2]), 0, atol=1e-5)
    assert_allclose(field.grid.affine, PLANE)


@pytest.mark.parametrize("grid", GRIDS)
def test_fsl_positions_in_another_source_grid_agree_with_fslpy(tmp_path, path, grid):
    from fsl.data.image import Image
    from fsl.transform import fnirt

    source = save(tmp_path / "source.nii", np.zeros((9, 11, 13)), OBLIQUE @ np.diag([2, 1, 1, 1]))
    fixed = Image(save(tmp_path / "fixed.nii", np.zeros(SHAPE), GRIDS[grid]))
    save(path, np.sin(world(GRIDS[grid]) / 9), GRIDS[grid], 2006)
    theirs = fnirt.fromFnirt(fnirt.readFnirt(path, Image(source), fixed, defType="relative"))
    points = world(GRIDS[grid]).reshape(-1, 3)
    ours = imaging.read_warp(path, source=source).positions().reshape(-1, 3)
    assert_allclose(ours, theirs.transform(points), atol=1e-4)
    with_source, without = (imaging.deformation_tensors(path, source=s) for s in (source, None))
    assert_allclose(with_source.tensors, without.tensors, atol=1e-5)


def test_the_affine_stage_of_ants_is_applied_after_the_warp(tmp_path, path):
    write_warp(path, bent(), OBLIQUE, "ants")
    shift, centre, flip = np.array([1.0, 2, 3]), np.array([5.0, -4, 2]), (-1, -1, 1)
    stage = {"AffineTransform_double_3_3": np.r_[LINEAR.ravel(), shift], "fixed": centre}
    savemat(tmp_path / "stage.mat", stage, format="4", oned_as="column")
    expected = ((bent() * flip - centre) @ LINEAR.T + centre + shift) * flip
    found = imaging.read_warp(path, affine=tmp_path / "stage.mat")
    assert_allclose(found.positions(), expected, atol=1e-4)
    with pytest.raises(InputError, match=r"warp\.nii\.gz cannot be read as a 3-D GenericAffine"):
        imaging.read_warp(path, affine=path)


@pytest.mark.parametrize("writer", ["ants", "spm", "niftyreg", "fsl"])
def test_a_header_that_names_its_tool_needs_no_convention(path, writer):
    write_warp(path, bent(), OBLIQUE, writer)
    assert_allclose(imaging.read_warp(path).positions(), bent(), atol=1e-4)


def test_an_ambiguous_file_is_refused_with_the_options(path):
    write_warp(path, bent(), OBLIQUE, "mrtrix")
    with pytest.raises(InputError, match=r"warp\.nii\.gz does not say.*ants.*spm.*fsl.*mrtrix"):
        imaging.read_warp(path)
    write_warp(path, 0.62 * world(OBLIQUE), OBLIQUE, "mrtrix")
    with pytest.raises(InputError, match="mrtrix-displacement or mrtrix-deformation"):
        imaging.read_warp(path, "mrtrix")
    field = imaging.deformation_tensors(path, "mrtrix-deformation")
    assert_allclose(field.determinant, 0.62**3, atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "header", "convention", "message"),
    [
        ((1, 3), (1007, "Mapping"), "ants", "says that it is 'spm', not 'ants'"),
        ((1, 3), (1007, "NREG_TRANS", 2), None, "reg_transform -def"),
        ((3,), (2007,), "fsl", "fnirtfileutils"),
        ((4,), (), "fsl", "has the shape"),
        ((1, 3), (1007,), "spm", "collapses or blows up"),
        ((1, 3), (1007,), "antz", "Did you mean 'ants'"),
    ],
)
def test_files_that_are_not_what_they_are_said_to_be(path, shape, header, convention, message):
    save(path, np.ones(SHAPE + shape), OBLIQUE, *header)
    with pytest.raises(InputError, match=message):
        imaging.read_warp(path, convention)


def test_a_fold_is_found_although_its_tensor_is_definite(path):
    positions = world(GRIDS["RAS"])
    positions[5:8, 4, 4] = positions[7:4:-1, 4, 4]
    field = imaging.deformation_tensors(write_warp(path, positions, GRIDS["RAS"], "ants"))
    assert np.argwhere(field.folded).tolist() == [[6, 4, 4]]
    assert field.determinant[6, 4, 4] == pytest.approx(-1)
    assert_allclose(field.tensors[6, 4, 4], np.eye(3), atol=1e-5)


@pytest.mark.parametrize(("writer", "value"), [("spm", np.nan), ("mrtrix", 0), ("ants", 0)])
def test_background_is_missing_and_spoils_no_neighbour(path, writer, value):
    write_warp(path, known_map(world(OBLIQUE), 0)[0] + 20, OBLIQUE, writer)
    image = nib.load(path)
    values = image.get_fdata()
    values[:4] = value
    nib.Nifti1Image(values, None, image.header).to_filename(path)
    field = imaging.deformation_tensors(path, writer)
    assert field.missing[:4].all()
    assert_allclose(field.determinant[4:], np.linalg.det(LINEAR), atol=1e-4)


def test_a_warp_that_fades_to_zero_has_no_background(path):
    weight = np.maximum(1 - np.linalg.norm(POINTS, axis=-1, keepdims=True) / 15, 0)
    assert imaging.deformation_tensors(write_plane(path, 0.1 * weight * POINTS)).usable.all()
    assert imaging.deformation_tensors(write_plane(path, 0 * POINTS)).usable.all()


def test_absurd_values_name_the_file_unless_they_are_outside_the_mask(tmp_path, path):
    values = np.full((*SHAPE, 1, 3), 0.5)
    values[0, 1, 2] = 3.4e38
    save(path, values, OBLIQUE, 1007)
    with pytest.raises(InputError, match=r"warp\.nii\.gz has absurd.*\(0, 1, 2\)"):
        imaging.deformation_tensors(path)
    mask = save(tmp_path / "mask.nii", np.indices(SHAPE)[0] > 0, OBLIQUE)
    assert_allclose(imaging.deformation_tensors(path, mask=mask).determinant[1:], 1)


@pytest.mark.parametrize("damage", ["cut", "cut-plain", "header", "empty", "flipped", "absent"])
def test_damaged_files_are_named(path, damage):
    whole = write_warp(path, bent(), OBLIQUE, "ants").read_bytes()
    stored = gzip.compress(gzip.decompress(whole), compresslevel=0)
    path = path.with_name("bad.nii" if damage == "cut-plain" else "bad.nii.gz")
    contents = {
        "cut": whole[:-500],
        "cut-plain": gzip.decompress(whole)[:-500],
        "header": whole[:60],
        "empty": b"",
        "flipped": stored[:2000] + bytes([stored[2000] ^ 1]) + stored[2001:],
    }
    if damage in contents:
        path.write_bytes(contents[damage])
    with pytest.raises(InputError, match=re.escape(path.name)):
        imaging.deformation_tensors(path, "ants")


def test_a_file_without_orientation_is_refused(path):
    nib.Nifti1Image(np.zeros((*SHAPE, 3), np.float32), None).to_filename(path)
    with pytest.raises(InputError, match="does not record its orientation"):
        imaging.read_warp(path, "fsl")


def with_header(path, *, qform=None, **fields):
    image = nib.load(path)
    image = nib.Nifti1Image(image.get_fdata(), None, image.header)
    for name, value in fields.items():
        image.header[name] = value
    if qform is not None:
        image.header.set_qform(qform, 1)
    image.to_filename(path)
    return path


@pytest.mark.parametrize("writer", ["ants", "spm", "mrtrix", "fsl"])
@pytest.mark.parametrize(("code", "per_mm"), [(1, 1e-3), (3 + 8, 1e3), (1, 1)])
def test_metres_and_microns_become_millimetres(tmp_path, path, writer, code, per_mm):
    """The last is a head of 14 m, whose unit can only be mislabelled."""
    affine = np.diag([per_mm] * 3 + [1]) @ OBLIQUE
    with_header(write_warp(path, per_mm * bent(), affine, writer), xyzt_units=code)
    unitless = save(tmp_path / "mask.nii", np.ones(SHAPE), affine)
    warp = imaging.read_warp(path, writer, mask=unitless)
    assert_allclose(warp.grid.affine, OBLIQUE, atol=1e-4)
    assert_allclose(warp.positions(), bent(), atol=1e-3)


@pytest.mark.parametrize(
    ("writer", "change", "message"),
    [
        ("ants", np.diag([-1, 1, 1, 1]), "which side is left"),
        ("fsl", np.diag([-1, 1, 1, 1]), "which side is left"),
        ("fsl", np.diag([1.1, 1, 1, 1]), "the size of a voxel"),
        ("ants", np.diag([-1, -1, 1, 1]), "the direction of its axes"),
        ("ants", np.eye(4) + 9 * np.eye(4, k=3), None),
        ("fsl", np.diag([-1, -1, 1, 1]), None),
        ("spm", np.diag([-1.1, 1, 1, 1]), None),
    ],
)
def test_a_qform_may_differ_only_where_that_changes_no_tensor(path, writer, change, message):
    with_header(write_warp(path, bent(), OBLIQUE, writer), qform=OBLIQUE @ change)
    if message:
        with pytest.raises(InputError, match=rf"warp\.nii\.gz disagree on {message}.*fslorient"):
            imaging.read_warp(path)
    else:
        assert_allclose(imaging.read_warp(path).positions(), bent(), atol=1e-4)


@pytest.mark.parametrize("description", ["Deformation", "Deformation (templ. to. ind.)"])
def test_spm_is_known_by_its_description(path, description):
    save(path, bent()[..., None, :], OBLIQUE)
    warp = imaging.read_warp(with_header(path, descrip=description))
    assert_allclose(warp.positions(), bent(), atol=1e-4)
    with pytest.raises(InputError, match="velocities of Dartel"):
        imaging.read_warp(with_header(path, descrip="Flow Field"), "spm")


@pytest.mark.parametrize(
    ("inverse", "forward"),
    [
        ("a_1InverseWarp.nii.gz", "a_1Warp.nii.gz"),
        ("aTemplateToSubject0Warp.nii.gz", "aSubjectToTemplate1Warp.nii.gz"),
        ("aGroupTemplateToSubjectWarp.nii.gz", "aSubjectToGroupTemplateWarp.nii.gz"),
        ("iy_a.nii", "y_a.nii"),
    ],
)
def test_a_study_takes_no_inverse_warp(tmp_path, inverse, forward):
    paths = [write_plane(tmp_path / name, 0.1 * POINTS) for name in (forward, inverse)]
    scans = pd.DataFrame({"subject": 1, "time": [0, 1], "path": paths})
    with pytest.raises(InputError, match=rf"{inverse} points.*wrong sign. List {forward}"):
        imaging.fit(scans, tmp_path / "fit")
    assert len(check_study(imaging.read_scans(scans, trust="path"), None, None).inputs) == 2
    assert_allclose(imaging.deformation_tensors(paths[1]).determinant, 1.1**2, atol=1e-5)


def test_scans_whose_two_forms_are_mirror_images_are_not_registered(tmp_path):
    paths = [save(tmp_path / f"{k}.nii", np.ones(SHAPE), OBLIQUE) for k in range(2)]
    with_header(paths[1], qform=OBLIQUE @ np.diag([-1, 1, 1, 1]))
    scans = pd.DataFrame({"subject": 1, "time": [0, 1], "path": paths})
    with pytest.raises(InputError, match=r"1\.nii disagree on which side is left"):
        imaging.register(scans, tmp_path / "register")


def test_smoothing_cannot_be_wider_than_the_image(tmp_path):
    paths = [with_header(write_plane(tmp_path / f"{k}.nii", POINTS), xyzt_units=3) for k in (0, 1)]
    scans = pd.DataFrame({"subject": 1, "time": [0, 1], "path": paths})
    with pytest.raises(InputError, match=r"0\.05 mm across.*spatial unit"):
        imaging.fit(scans, tmp_path / "fit", smooth=6)
