"""Each tool's way to store a warp."""

import re
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from decursus.base.errors import InputError, unknown
from decursus.base.files import StrPath
from decursus.imaging.core.fields import Warp
from decursus.imaging.core.grids import Grid
from decursus.imaging.io.itk import LPS, VECTOR, open_field, read_affine
from decursus.imaging.io.nifti import Nifti, drop_absurd, open_nifti, read_mask, to_image

# FSL and MRtrix do not record whether a file holds displacements or positions.
READINGS = {
    "fsl": ("fsl-relative", "fsl-absolute"),
    "mrtrix": ("mrtrix-displacement", "mrtrix-deformation"),
}
CONVENTIONS = ("ants", "itk", "spm", "niftyreg", *READINGS, *sum(READINGS.values(), ()))
_POSITIONS = {"spm", "fsl-absolute", "mrtrix-deformation"}
ABSURD_MM = 1e4  # no scanner's coordinates reach 10 m
MOST_STRETCH = 10  # of a whole head. More is a misreading
MOST_BACKGROUND = (
    0.9  # of the grid. An island much smaller than a brain is a change in the identity
)
JUMP = 0.8  # a field that fades to zero is at most about half as large at its rim as further in
_RAS_VECTOR, _FNIRT_FIELD, _FNIRT_COEFFICIENTS = 1006, 2006, (2007, 2008, 2009)
# Of SPM's tools only Deformations sets an intent. The others leave just a description.
_SPM_FIELD, _SPM_FLOW = "(Inverse )?Deformation", "Flow Field|Velocity"
# The names of files that point from the subject into the template, and those of their inverses.
_INVERSES = {
    r"InverseWarp": "Warp",
    r"inverse[_-]?warp": "warp",
    r"TemplateToSubject1GenericAffine": "SubjectToTemplate0GenericAffine",
    r"TemplateToSubject0Warp": "SubjectToTemplate1Warp",
    r"GroupTemplateToSubjectWarp": "SubjectToGroupTemplateWarp",
    r"InverseComposite": "Composite",
    r"_from-(?!T1w)([^_]+)_to-T1w_": r"_from-T1w_to-\1_",
    r"^iy_": "y_",
}


def read_warp(
    path: StrPath,
    convention: str | None = None,
    *,
    affine: StrPath | None = None,
    source: StrPath | None = None,
    mask: StrPath | None = None,
) -> Warp:
    """Read a warp as displacements in RAS millimetres.

    Args:
        convention: One of `CONVENTIONS`. It is needed where the header does not name the tool.
        affine: The `GenericAffine.mat` that ANTs applies after the warp.
        source: FSL's moving image, if its grid is not the warp's. It changes positions by a
            rigid motion, so tensors and determinants do not need it.
        mask: Absurd values outside this mask count as unknown, and not as an error.
    """
    file = open_field(path)
    return load_warp(
        file,
        warp_convention(file, convention),
        affine=None if affine is None else read_affine(affine, file.grid.ndim),
        source=None if source is None else open_nifti(source).grid,
        mask=None if mask is None else read_mask(mask, file),
    )


def warp_convention(file: Nifti, given: str | None) -> str:
    """The convention to read a file by, from what its header shows and what the user says."""
    given = given and given.lower().replace("itk", "ants")
    if given is not None and given not in CONVENTIONS:
        raise unknown("convention for warps", given, CONVENTIONS)
    if file.intent in _FNIRT_COEFFICIENTS:
        raise InputError(
            f"{file.path} holds FNIRT's coefficients. Turn them into a field with "
            "fnirtfileutils --withaff."
        )
    n = file.grid.ndim
    if file.shape[3:] not in {(n,), (1, n)}:
        raise InputError(
            f"{file.path} has the shape {file.shape}. A warp has (X, Y, Z, 3) or "
            "(X, Y, Z, 1, 3), and in 2-D (X, Y, 1, 1, 2)."
        )
    marked = {"Mapping": "spm", "NREG_TRANS": "niftyreg"}.get(file.intent_name)
    marked = marked or ("fsl" if file.intent == _FNIRT_FIELD else None)
    if given and marked and not given.startswith(marked):
        raise InputError(f"The header of {file.path} says that it is {marked!r}, not {given!r}.")
    like_ants = len(file.shape) == 5 and file.intent in {_RAS_VECTOR, VECTOR}
    like_spm = len(file.shape) == 5 and re.match(_SPM_FIELD, file.description)
    likely = "ants" if like_ants and not file.intent_name else "spm" if like_spm else None
    convention = given or marked or likely
    if convention in {None, "spm"} and re.match(_SPM_FLOW, file.description):
        raise InputError(
            f"{file.path} holds the velocities of Dartel or Shoot. Turn them into a y_ file with "
            "SPM's Deformations."
        )
    if convention is None:
        raise InputError(
            f"{file.path} does not say which tool wrote it. Give convention= (--convention): "
            f"{', '.join(CONVENTIONS)}."
        )
    if convention == "niftyreg" and file.intent_p1 not in {0, 1}:
        raise InputError(
            f"{file.path} holds NiftyReg's control points or velocities. Turn them into a field "
            "with reg_transform -def."
        )
    if convention != "spm":  # which goes by the sform, and keeps an earlier position in the qform
        file.check_forms(may_turn=convention != "ants")
    return convention


def check_direction(path: Path) -> None:
    """Refuse an inverse, in which loss reads as growth. Only its name tells it from a warp."""
    for inverse, forward in _INVERSES.items():
        if (name := re.sub(inverse, forward, path.name)) != path.name:
            raise InputError(
                f"By its name, {path} points from the scan into the template, so every "
                f"change would have the wrong sign. List {name} and its like instead. If the "
                "template was the moving image, so that this is the right file, trust the column "
                "of paths, as in trust='path' (--trust)."
            )


def load_warp(
    file: Nifti,
    convention: str,
    *,
    affine: np.ndarray | None = None,
    source: Grid | None = None,
    mask: np.ndarray | None = None,
) -> Warp:
    """`read_warp`, for a file whose header and convention have been checked."""
    values = file.read()
    if file.unit not in {None, 1}:
        with np.errstate(over="ignore"):
            values *= file.unit
    missing = np.isnan(values).any(axis=-1) | _zero_background(values, file.grid)
    drop_absurd(file, values, ABSURD_MM, mask)
    values[missing] = np.nan
    warps = [
        _interpret(values, file, reading, source or file.grid)
        for reading in READINGS.get(convention, (convention,))
    ]
    distortions = [_distortion(warp) for warp in warps]
    best = int(np.argmin(distortions))
    # The wrong reading of a head has about twice its size, or none.
    if len(warps) > 1 and not 2 * distortions[best] < distortions[1 - best]:
        raise InputError(
            f"{file.path} may hold displacements or positions. Give convention= (--convention): "
            f"{' or '.join(READINGS[convention])}."
        )
    if distortions[best] > np.log(MOST_STRETCH):
        raise InputError(
            f"Read as {convention!r}, {file.path} collapses or blows up the whole image. Check "
            f"the file, and its convention: {', '.join(CONVENTIONS)}."
        )
    return warps[best] if affine is None else warps[best].then(affine)


def warp_image(warp: Warp) -> nib.Nifti1Image:
    """A warp as ANTs and ITK store it."""
    return to_image(warp.displacement * LPS[: warp.grid.ndim], warp.grid, "vector")


def radiological(grid: Grid) -> np.ndarray:
    """Signs of FSL's axes, which mirror the first voxel axis if the header's are right-handed."""
    signs = np.ones(grid.ndim)
    signs[0] = -1 if np.linalg.det(grid.affine) > 0 else 1
    return signs


def _interpret(values: np.ndarray, file: Nifti, reading: str, source: Grid) -> Warp:
    """Every convention is displacement = linear · value + an affine function of the index."""
    grid, n = file.grid, file.grid.ndim
    absolute = reading in _POSITIONS or (reading == "niftyreg" and file.intent_p1 == 0)
    linear, position = np.eye(n), np.zeros_like(grid.matrix) if absolute else grid.matrix
    if reading == "ants" and file.intent != _RAS_VECTOR:
        linear = np.diag(LPS[:n])
    if reading.startswith("fsl"):
        to_world = source.matrix @ np.linalg.inv(_scaled_voxels(source))
        linear = to_world[:-1, :-1]
        position = to_world @ (np.diag([0] * n + [1]) if absolute else _scaled_voxels(grid))
    offset, displacement = position - grid.matrix, np.empty_like(values, order="F")
    index = np.indices(grid.shape, sparse=True)
    for k in range(n):
        # Transposed, NumPy's temporaries have the file's order in memory.
        total = sum(offset[k, a] * index[a].T for a in range(n) if offset[k, a]) + offset[k, -1]
        terms = (linear[k, a] * values[..., a].T for a in range(n) if linear[k, a])
        displacement[..., k] = np.transpose(sum(terms, total))
    return Warp(grid, displacement)


def _scaled_voxels(grid: Grid) -> np.ndarray:
    """Voxel indices to FSL's coordinates."""
    steps = grid.spacing * radiological(grid)
    return from_matvec(np.diag(steps), np.maximum(-steps, 0) * (np.array(grid.shape) - 1))


def _distortion(warp: Warp) -> float:
    """How far the warp as a whole is from a rigid motion."""
    stretches = np.linalg.svd(warp.affine_part(), compute_uv=False)
    return float(np.sqrt(np.mean(np.log(np.maximum(stretches, 1e-9)) ** 2)))


def _zero_background(values: np.ndarray, grid: Grid) -> np.ndarray:
    """Zeros that the field jumps to. Those that it fades into are displacements like any other."""
    zero = (values == 0).all(axis=-1)
    if not zero[(slice(1, -1),) * grid.ndim].any() or zero.mean() > MOST_BACKGROUND:
        return np.zeros_like(zero)
    rim = ndimage.binary_dilation(zero) & ~zero
    further = ndimage.binary_dilation(rim) & ~rim & ~zero
    at_rim, beyond = (np.nansum(np.abs(values[at])) / max(at.sum(), 1) for at in (rim, further))
    return zero & (at_rim > JUMP * beyond)
