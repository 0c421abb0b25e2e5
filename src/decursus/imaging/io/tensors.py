"""Images of tensors: those of a warp's deformation, and those stored in files."""

from dataclasses import dataclass

import numpy as np

from decursus.base.errors import InputError, unknown
from decursus.base.files import StrPath
from decursus.geometry.symmetric import unpack
from decursus.imaging.core import matrices
from decursus.imaging.core.grids import Grid
from decursus.imaging.io.nifti import Nifti, drop_absurd, open_nifti, read_mask
from decursus.imaging.io.warps import radiological, read_warp

CONVENTIONS = ("nifti", "ants", "fsl", "mrtrix")
FAULTS = ("folded", "zero", "missing", "indefinite")
ABSURD = 1e12  # in any unit. The determinant would be near the end of single precision
_SYMMETRIC_MATRIX = 1005
# Where a file has xx, yy, zz, xy, xz and yz.
_ORDERS = {"nifti": [0, 2, 5, 1, 3, 4], "fsl": [0, 3, 5, 1, 2, 4], "mrtrix": [0, 1, 2, 3, 4, 5]}
SAMPLE = 2000  # voxels on which the orders are tried
CLEARLY = 2  # times as many definite tensors as another order gives. Noise favours none


@dataclass(frozen=True, eq=False, repr=False)
class TensorField:
    """`tensors` is (*grid.shape, n, n) in RAS world axes, and the rest are `grid.shape`.

    For a warp, `determinant` is det J with its sign, and `folded` is where that is not positive.
    `missing` is where values are NaN, or are the zero background of a warp.
    """

    grid: Grid
    tensors: np.ndarray
    determinant: np.ndarray
    folded: np.ndarray
    zero: np.ndarray
    missing: np.ndarray
    indefinite: np.ndarray

    @property
    def usable(self) -> np.ndarray:
        return ~(self.folded | self.zero | self.missing | self.indefinite)

    def __repr__(self) -> str:
        counts = ", ".join(f"{getattr(self, fault).sum():,} {fault}" for fault in FAULTS)
        return f"<TensorField on {self.grid}: {counts}>"


def deformation_tensors(
    path: StrPath,
    convention: str | None = None,
    *,
    affine: StrPath | None = None,
    source: StrPath | None = None,
    mask: StrPath | None = None,
) -> TensorField:
    """The Cauchy deformation tensors (JᵀJ)^½ and det J of the whole map that a file holds.

    det J > 1 where the moving image is larger. The arguments are those of `read_warp`.
    """
    warp = read_warp(path, convention, affine=affine, source=source, mask=mask)
    jacobians = warp.jacobians(np.arange(np.prod(warp.grid.shape)))
    logs, determinant, faults = from_jacobians(jacobians)
    return _field(warp.grid, matrices.expm(logs), determinant, faults)


def read_tensors(
    path: StrPath, convention: str | None = None, *, mask: StrPath | None = None
) -> TensorField:
    """Read an image of tensors, such as diffusion tensors, and turn them into world axes.

    Args:
        convention: `"nifti"` (also `"ants"`), `"fsl"` or `"mrtrix"`. A 4-D file needs it.
        mask: Absurd values outside this mask count as missing, and not as an error.
    """
    file = open_nifti(path)
    inside = None if mask is None else read_mask(mask, file)
    packed = load_tensors(file, tensor_convention(file, convention), inside)
    determinant = matrices.determinant(unpack(packed.astype(float)).T)
    return _field(file.grid, packed, determinant, from_tensors(packed)[1])


def holds_tensors(file: Nifti) -> bool:
    return file.intent == _SYMMETRIC_MATRIX or file.components == 6


def tensor_convention(file: Nifti, given: str | None) -> str:
    """The layout to read a file by, from what its header shows and what the user says."""
    if given is not None and given.lower() not in CONVENTIONS:
        raise unknown("convention for tensors", given, CONVENTIONS)
    given, n = given and given.lower().replace("ants", "nifti"), file.grid.ndim
    if file.shape[3:] not in ({(1, 3)} if n == 2 else {(6,), (1, 6)}):
        raise InputError(
            f"{file.path} has the shape {file.shape}. Tensors have (X, Y, Z, 6) or "
            "(X, Y, Z, 1, 6), and in 2-D (X, Y, 1, 1, 3)."
        )
    if n == 2 and given not in {None, "nifti"}:
        raise _standard_only(file, given)
    if given is None and not _is_standard(file):
        raise InputError(
            f"{file.path} does not say in which order it holds its tensors. Give convention= "
            f"(--convention): {', '.join(CONVENTIONS)}."
        )
    file.check_forms()
    return given or "nifti"


def load_tensors(
    file: Nifti, convention: str, mask: np.ndarray | None, voxels: np.ndarray | None = None
) -> np.ndarray:
    """Packed tensors in world axes, at all voxels or at these."""
    grid, values = file.grid, file.read()
    drop_absurd(file, values, ABSURD, mask)
    flat = grid.flatten(values)
    if grid.ndim == 3:
        _check_order(file, convention, flat, mask)
    flat = flat if voxels is None else flat.take(voxels, axis=1)
    packed = flat[_ORDERS[convention] if grid.ndim == 3 else [0, 2, 1]]
    if convention == "mrtrix":
        return packed
    return matrices.turn(packed, grid.axes * (radiological(grid) if convention == "fsl" else 1))


def _check_order(
    file: Nifti, convention: str, entries: np.ndarray, mask: np.ndarray | None
) -> None:
    """A file that was reshaped to 5-D keeps its order, whatever its header says.

    A wrong order puts a small entry on the diagonal, and a large one off it, so few are definite.
    """
    present = np.flatnonzero(entries.any(axis=0) if mask is None else mask.ravel("F"))
    present = present[~np.isnan(entries[0, present])]
    sample = np.nan_to_num(entries[:, present[:: 1 + len(present) // SAMPLE]].astype(float))
    definite = {
        name: np.sum(np.linalg.eigvalsh(unpack(sample[order]))[:, 0] > 0)
        for name, order in _ORDERS.items()
    }
    best = max(definite, key=definite.__getitem__)
    if definite[best] > CLEARLY * definite[convention]:
        raise InputError(
            f"By its values, {file.path} is {best!r}, not {convention!r}: of {sample.shape[1]:,} "
            f"tensors, {definite[best]:,} are positive definite in the one order and "
            f"{definite[convention]:,} in the other. Give convention={best!r} (--convention), or "
            "a mask that leaves out the background."
        )
    overruled = _is_standard(file) and convention != "nifti"
    if overruled and definite[convention] <= CLEARLY * definite["nifti"]:
        raise _standard_only(file, convention)


def _is_standard(file: Nifti) -> bool:
    return file.intent == _SYMMETRIC_MATRIX and len(file.shape) == 5


def _standard_only(file: Nifti, given: str | None) -> InputError:
    return InputError(f"The header of {file.path} says that it is 'nifti', not {given!r}.")


def from_jacobians(jacobians: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """log C, det J, and a row for each of `FAULTS`. C hides a fold, so that is found on J."""
    determinant = matrices.determinant(jacobians)
    logs = matrices.log_stretch(jacobians.astype(np.float32, copy=False))
    folded, missing = determinant <= 0, np.isnan(determinant)
    indefinite = np.isnan(logs[0]) & ~folded & ~missing
    return logs, determinant, np.stack([folded, np.zeros_like(folded), missing, indefinite])


def from_tensors(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logarithms, and a row for each of `FAULTS`."""
    logs = matrices.logm(packed)
    zero, missing = (packed == 0).all(axis=0), np.isnan(packed).any(axis=0)
    indefinite = np.isnan(logs[0]) & ~zero & ~missing
    return logs, np.stack([np.zeros_like(zero), zero, missing, indefinite])


def _field(
    grid: Grid, packed: np.ndarray, determinant: np.ndarray, faults: np.ndarray
) -> TensorField:
    tensors = unpack(np.moveaxis(grid.unflatten(packed), -1, 0))
    return TensorField(grid, tensors, *map(grid.unflatten, (determinant, *faults)))
