"""The readers against files that other tools wrote, and against those tools' own Jacobians.

    python benchmarks/imaging_readers.py DTI_FOLDER

It needs antspyx and fslpy, with NiftyReg and MRtrix on the PATH. The folder holds one tensor image
as pitch_fsl.nii.gz and pitch_ants.nii.gz, with pitch_mask.nii.gz.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import ants
import nibabel as nib
import numpy as np

from decursus import imaging

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from imaging.known import GRIDS, LINEAR, SHAPE, known_map, save, stretch, world, write_warp

INSIDE, FLIP = (slice(2, -2),) * 3, np.diag([-1.0, -1, 1])


def call(*words):
    subprocess.run(list(map(str, words)), check=True, capture_output=True)


def by_ants(folder, fixed, affine, positions):
    like, path = ants.image_read(str(fixed)), folder / "ants.nii.gz"
    moved = ((positions - world(affine)) @ FLIP).astype(np.float32)
    field = ants.from_numpy(moved, like.origin, like.spacing, like.direction, has_components=True)
    ants.image_write(field, str(path))
    return path, "ants", ants.create_jacobian_determinant_image(like, str(path)).numpy()


def by_fslpy(folder, fixed, affine, positions):
    return write_warp(folder / "fsl.nii", positions, affine, "fsl"), "fsl", None


def by_niftyreg(folder, fixed, affine, positions):
    given = write_warp(folder / "given.nii", positions, affine, "niftyreg")
    call("reg_transform", "-ref", fixed, "-disp", given, folder / "nifty.nii")
    return folder / "nifty.nii", None, None


def by_mrtrix(folder, fixed, affine, positions):
    given = write_warp(folder / "given.nii", positions, affine, "mrtrix")
    call("warpconvert", given, "deformation2displacement", folder / "mrtrix.nii", "-force")
    call("warp2metric", given, "-jdet", folder / "det.nii", "-force")
    return folder / "mrtrix.nii", "mrtrix", nib.load(folder / "det.nii").get_fdata()


def check_warps(folder):
    print("Largest errors over 5 grids: tensor, det J, and det J against the tool's own")
    for tool in (by_ants, by_fslpy, by_niftyreg, by_mrtrix):
        for kind, bend in (("linear", 0), ("nonlinear", 3)):
            errors = []
            for affine in GRIDS.values():
                fixed = save(folder / "fixed.nii", np.ones(SHAPE), affine)
                positions, jacobians = known_map(world(affine), bend)
                path, convention, theirs = tool(folder, fixed, affine, positions)
                field = imaging.deformation_tensors(path, convention)
                gaps = (
                    field.tensors - stretch(jacobians),
                    field.determinant - np.linalg.det(jacobians),
                )
                gaps += () if theirs is None else (field.determinant - theirs,)
                errors.append([np.abs(gap[INSIDE]).max() for gap in gaps])
            print(f"  {tool.__name__:12}{kind:10}", *(f"{e:.1e}" for e in np.max(errors, axis=0)))


def check_affine_stage(folder):
    """ANTs composes a warp with an affine stage, and so do we."""
    affine, stage = GRIDS["oblique"], str(folder / "stage.mat")
    fixed = save(folder / "fixed.nii", np.ones(SHAPE), affine)
    warp = by_ants(folder, fixed, affine, world(affine) + np.sin(world(affine) / 5))[0]
    linear = ants.create_ants_transform(matrix=LINEAR, translation=(1, 2, 3), center=(4, -3, 2))
    ants.write_transform(linear, stage)
    like = ants.image_read(str(fixed))
    whole = ants.apply_transforms(like, like, [str(warp), stage], compose=str(folder / "whole"))
    gap = imaging.read_warp(whole).displacement - imaging.read_warp(warp, affine=stage).displacement
    print(f"Warp and affine stage, against ANTs' composition: {np.abs(gap).max():.1e} mm")


def check_tensors(data, folder):
    mask = nib.load(data / "pitch_mask.nii.gz").get_fdata() > 0
    fsl = imaging.read_tensors(data / "pitch_fsl.nii.gz", "fsl")
    gap = np.abs(fsl.tensors - imaging.read_tensors(data / "pitch_ants.nii.gz").tensors).max()
    print(
        f"FSL's and ANTs' layouts differ by {gap:.1e}; {fsl.indefinite[mask].mean():.2%} indefinite"
    )

    # One diffusion signal with FSL's bvecs, fitted by MRtrix, on a grid of either handedness.
    tensor = 1e-3 * LINEAR @ np.diag([1.7, 0.5, 0.3]) @ LINEAR.T
    vectors = np.random.default_rng(0).normal(size=(20, 3))
    vectors = np.vstack([np.zeros(3), vectors / np.linalg.norm(vectors, axis=1, keepdims=True)])
    np.savetxt(folder / "bvecs", vectors.T)
    np.savetxt(folder / "bvals", [[0] + [1000] * 20])
    signal = np.tile(np.exp(-1000 * np.sum(vectors @ tensor * vectors, axis=1)), (*SHAPE, 1))
    gaps = []
    for affine in GRIDS.values():
        scans, fitted = save(folder / "dwi.nii", 1000 * signal, affine), folder / "fitted.nii"
        call("dwi2tensor", scans, fitted, "-fslgrad", folder / "bvecs", folder / "bvals", "-force")
        own = save(folder / "own.nii", np.tile(tensor[np.triu_indices(3)], (*SHAPE, 1)), affine)
        fields = imaging.read_tensors(fitted, "mrtrix"), imaging.read_tensors(own, "fsl")
        gaps.append(np.abs(fields[0].tensors[2, 2, 2] - fields[1].tensors[2, 2, 2]).max())
    print(f"MRtrix's fit of tensors near 1e-3 differs from FSL's layout by {max(gaps):.1e}")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        check_warps(Path(scratch))
        check_affine_stage(Path(scratch))
        check_tensors(Path(sys.argv[1]), Path(scratch))
