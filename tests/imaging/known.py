"""Warps and studies whose tensors are known, written as each tool's manual says."""

from concurrent.futures import Executor, Future

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

SHAPE, SIZES = (14, 12, 10), np.array([1.0, 1.25, 1.6])
AXES = {
    "RAS": np.eye(3),
    "LPS": np.diag([-1.0, -1, 1]),
    "LAS": np.diag([-1.0, 1, 1]),
    "oblique": Rotation.from_rotvec([0.3, -0.2, 0.5]).as_matrix(),
    "permuted": np.array([[0.0, 0, 1], [-1, 0, 0], [0, 1, 0]]),
}
GRIDS = {
    name: from_matvec(axes * SIZES, (3, -2, 1) - axes * SIZES @ SHAPE / 2)
    for name, axes in AXES.items()
}
LINEAR = np.array([[1.1, 0.08, -0.05], [-0.12, 0.92, 0.04], [0.03, 0.1, 1.05]])
BEND = np.array([[0.0, 0.05, 0.02], [0.03, 0, -0.04], [0.06, 0.02, 0.01]])
WRITERS = ("ants", "ants-ras", "spm", "niftyreg", "niftyreg-displacement", "mrtrix")
WRITERS += ("mrtrix-displacement", "fsl", "fsl-absolute")


def world(affine, shape=SHAPE):
    return apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))


def known_map(x, bend):
    """Positions and Jacobians of x ↦ Ax + b + bend · sin(Bx)."""
    positions = x @ LINEAR.T + (2, -1, 3) + bend * np.sin(x @ BEND.T)
    return positions, LINEAR + bend * np.cos(x @ BEND.T)[..., None] * BEND


def stretch(jacobians):
    _, values, right = np.linalg.svd(jacobians)
    return right.mT * values[..., None, :] @ right


def save(path, values, affine, intent=0, name="", p1=0):
    image = nib.Nifti1Image(np.asarray(values, np.float32), affine)
    image.header["intent_code"], image.header["intent_p1"] = intent, p1
    image.header["intent_name"] = name
    image.to_filename(path)
    return path


def write_warp(path, positions, affine, writer):
    """FSL's files come from fslpy, so that their writer is not the reader's mirror."""
    moved = positions - world(affine, positions.shape[:3])
    if writer.startswith("fsl"):
        from fsl.data.image import Image
        from fsl.transform import fnirt, nonlinear

        image = Image(nib.Nifti1Image(np.zeros(positions.shape[:3], np.float32), affine))
        spaces = {"srcSpace": "world", "refSpace": "world", "defType": "absolute"}
        field = nonlinear.DeformationField(positions, header=image.header, src=image, **spaces)
        field = fnirt.toFnirt(field)
        kind = "absolute" if writer == "fsl-absolute" else "relative"
        same = kind == field.deformationType
        values = field.data if same else nonlinear.convertDeformationType(field, kind)
        return save(path, values, affine, 2006)
    values, *header = {
        "ants": (moved * (-1, -1, 1), 1007),
        "ants-ras": (moved, 1006),
        "spm": (positions, 1007, "Mapping"),
        "niftyreg": (positions, 1007, "NREG_TRANS", 0),
        "niftyreg-displacement": (moved, 1007, "NREG_TRANS", 1),
        "mrtrix": (positions,),
        "mrtrix-displacement": (moved,),
    }[writer]
    return save(path, values[..., None, :] if header else values, affine, *header)


PLANE = from_matvec(np.diag([-2.0, 2.5, 1]), (23, -24, 0))
PLANE_SHAPE = (24, 20)
POINTS = world(PLANE, (*PLANE_SHAPE, 1))[:, :, 0, :2]
CORE = np.linalg.norm(POINTS, axis=-1) < 5


def write_plane(path, moved):
    return save(path, -moved[:, :, None, None], PLANE, 1007)


def plane_study(folder, *, subjects=16, frame="total", heads=0.0, seed=0):
    """2-D warps of 3 visits a subject, whose centre shrinks. Returns the table and truth."""
    rng, rows = np.random.default_rng(seed), []
    folder.mkdir(exist_ok=True)
    truth = pd.DataFrame({"pace": np.exp(rng.normal(0, 0.25, 16)), "onset": rng.normal(70, 3, 16)})
    weight = np.cos(np.pi / 2 * np.clip(np.linalg.norm(POINTS, axis=-1) / 12 - 0.7, 0, 1)) ** 2
    for number, (pace, onset) in enumerate(truth.to_numpy()[:subjects]):
        ages = (rng.normal(68, 1) + 2 * np.arange(3)).round(2)
        strains = -0.01 * pace * (ages - onset)
        strains -= {"total": 0, "template": strains.mean(), "baseline": strains[0]}[frame]
        head = np.eye(2) + heads * rng.normal(size=(2, 2))
        for visit, (age, strain) in enumerate(zip(ages, strains, strict=True)):
            noise = rng.normal(0, 0.003, POINTS.shape)
            noise[[0, -1]] = noise[:, [0, -1]] = 0
            positions = POINTS * (1 + np.expm1(strain) * weight[..., None]) + noise
            name = f"{number}-{visit}.nii.gz"
            write_plane(folder / name, positions @ head.T - POINTS)
            rows.append((f"{number:03}", age, name, "ab"[number % 2], number // 4))
    columns = ["subject", "time", "path", "group", "site"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "list.csv", index=False)
    return folder / "list.csv", truth


def maps(results):
    names = (name for name in results.record["files"] if name.endswith(".nii.gz"))
    return {name: results.image(name.removesuffix(".nii.gz")) for name in names}


def assert_same_maps(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], err_msg=name)


class Serial(Executor):
    """Runs each task at once, and remembers the names of those whose results are kept."""

    def __init__(self):
        self.tasks = []

    def submit(self, function, *call):
        self.tasks += [call[0].__name__] if callable(call[0]) else []
        future = Future()
        future.set_result(function(*call))
        return future
