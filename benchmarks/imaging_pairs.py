"""Registration of real scans: symmetry, no change, and a known atrophy.

    python benchmarks/imaging_pairs.py FOLDER PATIENT [swap] [self] [moved] [atrophy] [peers]

The folder holds PATIENT_visit1_T1w.nii.gz and PATIENT_visit2_T1w.nii.gz. `peers` needs antspyx.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial.transform import Rotation

from decursus import imaging
from decursus.imaging import phantom
from decursus.imaging.core.grids import Grid
from decursus.imaging.io.itk import affine_beside
from decursus.imaging.io.nifti import open_nifti, to_image
from decursus.imaging.registration import pairwise, templates

CORE, REACH, LOSS = 20, 45, 0.02  # the atrophy is uniform to 20 mm, and gone at 45
SCALING, BIAS = 1.01, 0.3  # of the scanner that makes a rescan


def change(folder, first, second):
    """log det J of the second scan less the first inside the head, and where in the first."""
    scans = pd.DataFrame({"subject": 1, "time": [0, 1], "path": [first, second]})
    results = imaging.register(scans, folder / "out")
    paths = imaging.read_scans(results.folder).table["path"]
    before, after = (imaging.deformation_tensors(x, affine=affine_beside(Path(x))) for x in paths)
    inside = ndimage.binary_erosion(results.image("mask") > 0, iterations=3)
    inside &= before.usable & after.usable
    logs = np.log(after.determinant[inside] / before.determinant[inside])
    return logs, imaging.read_warp(paths[0]).positions()[inside]


def shrunk(points, centre, loss=LOSS):
    """Where points were before a ball lost this share of its volume."""
    offset = points - centre
    fade = np.clip((np.linalg.norm(offset, axis=-1) - CORE) / (REACH - CORE), 0, 1)
    return centre + offset * (1 - loss) ** (-(np.cos(np.pi / 2 * fade)[..., None] ** 2) / 3)


def rescan(folder, path, loss):
    """The scan as another scanner would see it after an atrophy, and the atrophy's centre."""
    file = open_nifti(path)
    image, grid = file.read(), file.grid
    head = templates.foreground(image)
    middle = apply_affine(grid.matrix, ndimage.center_of_mass(head))
    centre, turn = (
        np.add(middle, (15, 0, 15)),
        Rotation.from_rotvec([0.03, -0.02, 0.04]).as_matrix(),
    )
    points = (grid.points() - middle) @ turn + middle + (1.3, -2.1, 0.8)
    moved = grid.sample(image, shrunk(middle + (points - middle) / SCALING, centre, loss), order=3)
    moved *= phantom.bias_field(points, BIAS, np.random.default_rng(1))
    moved += np.random.default_rng(0).normal(0, 0.02 * image[head].mean(), grid.shape)
    to_image(np.abs(moved), grid).to_filename(folder / "rescan.nii")
    return folder / "rescan.nii", centre


def peers(path):
    """Our SyN and that of ANTs, on known warps of one scan at 2.5 mm."""
    import ants

    picture = templates.read_picture(open_nifti(path), 2.5)
    grid = Grid.around(templates.grid_of(picture).corners(), 2.5)
    x, rng = grid.points(), np.random.default_rng(0)
    fixed = np.nan_to_num(templates.resample(picture, x))
    inside = ndimage.binary_erosion(templates.foreground(fixed), iterations=4)
    voxels, centre = np.flatnonzero(inside.ravel("F")), x[inside].mean(axis=0)
    bends = np.sin(x @ rng.normal(0, 1 / 25, (3, 6))) @ rng.normal(0, 0.8, (6, 3))
    for name, back, levels in (("atrophy", shrunk(x, centre) - x, 2), ("anatomy", bends, 3)):
        true = imaging.Warp(grid, back).inverse()
        moving = np.nan_to_num(templates.resample(picture, x + back))
        pair = [each + rng.normal(0, 0.02, grid.shape) for each in (fixed, moving)]

        def by_ants(kind, pair=pair):
            images = [ants.from_numpy(each, spacing=(2.5,) * 3) for each in pair]
            metric = {"syn_metric": "CC", "syn_sampling": 2} if kind == "CC" else {}
            warp = ants.registration(*images, "SyNOnly", initial_transform="Identity", **metric)
            return imaging.Warp(grid, ants.image_read(warp["fwdtransforms"][0]).numpy())

        for tool in ("decursus", "mattes", "CC"):
            start = time.process_time()
            ours = tool == "decursus"
            found = pairwise.register_nonlinear(*pair, grid, levels) if ours else by_ants(tool)
            seconds = time.process_time() - start
            error = np.linalg.norm(found.displacement - true.displacement, axis=-1)[inside].mean()
            logs = [np.log(np.abs(np.linalg.det(w.jacobians(voxels).T))) for w in (found, true)]
            print(
                f"{name} {tool}: error {error:.3f} mm, RMS error of log det J "
                f"{np.sqrt(np.mean((logs[0] - logs[1]) ** 2)):.4f}, {seconds:.0f} s"
            )


def main(data, patient, *checks):
    first, second = (Path(data, f"{patient}_visit{k}_T1w.nii.gz") for k in (1, 2))
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if "swap" in checks:
            (forward, _), (backward, _) = (
                change(folder, first, second),
                change(folder, second, first),
            )
            print(f"Swapped visits: correlation {np.corrcoef(forward, backward)[0, 1]:.6f}")
            print(f"  log det J: mean {forward.mean():.4f}, SD {forward.std():.4f}")
        if "self" in checks:
            print(f"Against itself: largest {np.abs(change(folder, first, first)[0]).max():.1e}")
        for check, loss in (("moved", 0), ("atrophy", LOSS)):
            if check in checks:
                later, centre = rescan(folder, first, loss)
                logs, points = change(folder, first, later)
                distance = np.linalg.norm(points - centre, axis=-1)
                core, far = logs[distance < CORE], logs[distance > REACH]
                print(f"Loss of {loss:.0%}: found {-np.expm1(core.mean()):.2%}")
                print(f"  elsewhere: mean {far.mean():.4f}, SD {far.std():.4f}")
    if "peers" in checks:
        peers(first)


if __name__ == "__main__":
    main(*sys.argv[1:])
