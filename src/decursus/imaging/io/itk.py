"""The transforms of ITK and ANTs that are no images: affine stages, and composites in HDF5."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.io import loadmat

from decursus.base.errors import InputError
from decursus.base.extras import require
from decursus.base.files import StrPath, existing_file
from decursus.imaging.core.grids import Grid
from decursus.imaging.io.nifti import MAX_VALUES, Nifti, open_nifti

LPS = np.array([-1, -1, 1], np.float32)
VECTOR = 1007  # the intent of a warp that ITK writes as NIfTI
_LINEAR, _FIELD = r"(Affine|MatrixOffset)Transform(Base)?_", "DisplacementFieldTransform_"


@dataclass(frozen=True, eq=False)
class Composite(Nifti):
    """A chain of transforms, which reads as the one field of LPS displacements that they make."""

    def read(self) -> np.ndarray:
        n, start = self.grid.ndim, self.grid.points()
        points = start
        with _stages(self.path) as stages:
            for kind, fixed, numbers in reversed(stages):  # ITK applies the last one first
                if re.match(_LINEAR, kind):
                    points = apply_affine(_matrix(numbers[()], fixed, n), points)
                    continue
                grid = _grid(fixed, n)
                field = numbers[()].reshape(*grid.shape[::-1], n).T * LPS[:n].reshape(n, *[1] * n)
                field = np.moveaxis(field, 0, -1)
                points = points + (field if points is start else grid.sample(field, points))
        return ((points - start) * LPS[:n]).astype(np.float32)

    def check_complete(self) -> None:
        """HDF5 refuses to open a truncated file."""


def open_field(path: StrPath) -> Nifti:
    """An image of any kind, or ANTs' `Composite.h5`, which lies on the grid of its first field."""
    if Path(path).suffix.lower() != ".h5":
        return open_nifti(path)
    file = existing_file(path).absolute()
    with _stages(file) as stages:
        fields = [(kind, fixed) for kind, fixed, _ in stages if kind.startswith(_FIELD)]
        if not fields:
            raise InputError(
                f"{file} holds only an affine stage. List it in the column 'affine', beside a warp."
            )
        grid = _grid(fields[-1][1], int(fields[-1][0][-1]))
    shape, layout = (*(*grid.shape, 1)[:3], 1, grid.ndim), (np.dtype("f4"), 0, 1.0, 0.0)
    return Composite(file, grid, shape, VECTOR, "", 0.0, "", layout, None, None)


def read_affine(path: StrPath, n: int) -> np.ndarray:
    """An affine stage as `.mat`, text or `.h5`, from the fixed to the moving world in RAS."""
    file = Path(path).expanduser()
    try:
        if file.suffix.lower() == ".h5":
            with _stages(file) as ((_, centre, numbers),):
                return _matrix(numbers[()], centre, n)
        if file.suffix.lower() in {".txt", ".tfm"}:
            lines = re.findall(r"(?m)^(?:Fixed)?Parameters:(.*)", file.read_text())
            numbers, centre = (np.array(line.split(), float) for line in lines)
            return _matrix(numbers, centre, n)
        with file.open("rb") as opened:
            entries = loadmat(opened)
        centre, (numbers,) = entries.pop("fixed"), entries.values()
        return _matrix(numbers, centre, n)
    except Exception as error:  # SciPy has no one error for a file that is not MATLAB's
        raise InputError(
            f"{path} cannot be read as a {n}-D GenericAffine.mat of ANTs ({error})."
        ) from error


def affine_text(matrix: np.ndarray) -> str:
    """A matrix in RAS, as the text that ITK and ANTs read."""
    n, flip = len(matrix) - 1, _flip(len(matrix) - 1)
    rows = (flip @ matrix @ flip)[:-1]
    numbers = " ".join(f"{each:.10g}" for each in (*rows[:, :-1].ravel(), *rows[:, -1]))
    return (
        f"#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_{n}_{n}\n"
        f"Parameters: {numbers}\nFixedParameters:{' 0' * n}\n"
    )


def affine_beside(warp: Path) -> Path | None:
    """The stage that ANTs or `register` wrote next to a warp, and that the warp itself lacks."""
    names = []
    if found := re.fullmatch(r"(.*)([1-9])Warp\.nii(\.gz)?", warp.name):
        names = [f"{found[1]}{int(found[2]) - 1}GenericAffine.mat"]
    elif found := re.fullmatch(r"(.*)Warp\.nii(\.gz)?", warp.name):
        names = [f"{found[1]}Affine.txt"]
    elif found := re.fullmatch(r"(.*)_warp\.nii\.gz", warp.name):
        names = [f"{found[1]}_scaling.txt"]
    return next((file for name in names if (file := warp.with_name(name)).is_file()), None)


@contextmanager
def _stages(path: Path) -> Iterator[list[tuple[str, np.ndarray, Any]]]:
    """Each transform's class, fixed parameters, and other parameters, which are not yet read."""
    h5py, stages = require("h5py", "imaging"), []
    try:
        with h5py.File(path, "r") as file:
            for _, stage in sorted(file["TransformGroup"].items(), key=lambda item: int(item[0])):
                # Older versions of ITK misspell the names.
                parts = {name.replace("Tranform", "Transform"): stage[name] for name in stage}
                kind = parts["TransformType"][0].decode()
                if re.match(f"{_LINEAR}|{_FIELD}", kind):
                    fixed = parts["TransformFixedParameters"][()]
                    stages.append((kind, fixed, parts["TransformParameters"]))
                elif not kind.startswith("CompositeTransform_"):
                    raise InputError(
                        f"{path} holds a {kind.partition('_')[0]}. Turn it into a field with "
                        "antsApplyTransforms -o '[total.nii.gz,1]'."
                    )
            yield stages
    except InputError, PermissionError:
        raise
    except (OSError, KeyError, ValueError) as error:
        raise InputError(
            f"{path} is truncated, damaged or no transform of ANTs ({error}). Make it again."
        ) from error


def _flip(n: int) -> np.ndarray:
    return np.diag([*LPS[:n], 1.0])


def _matrix(numbers: np.ndarray, centre: np.ndarray, n: int) -> np.ndarray:
    rows, centre = np.reshape(numbers, (n + 1, n)).astype(float), np.reshape(centre, n)
    return _flip(n) @ from_matvec(rows[:n], rows[n] + centre - rows[:n] @ centre) @ _flip(n)


def _grid(fixed: np.ndarray, n: int) -> Grid:
    size, origin, spacing, *direction = fixed.reshape(n + 3, n)
    if not 0 < size.prod() * n <= MAX_VALUES:
        raise ValueError(f"its field has the size {size}")
    affine, kept = np.eye(4), [*range(n), 3]
    affine[np.ix_(kept, kept)] = _flip(n) @ from_matvec(np.array(direction) * spacing, origin)
    return Grid(tuple(size.astype(int).tolist()), affine)
