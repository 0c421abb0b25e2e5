"""NIfTI and FreeSurfer's files to arrays and back. Every failure names the file."""

import hashlib
import json
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip
from isal.isal_zlib import error as IsalError
from nibabel.arrayproxy import ArrayProxy
from nibabel.filebasedimages import ImageFileError
from nibabel.freesurfer.mghformat import MGHError
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from decursus.base.errors import InputError
from decursus.base.files import StrPath, existing_file
from decursus.imaging.core.grids import Grid

MAX_VALUES = 2**31  # 8 GB in single precision, so a header that says more is damaged
LARGEST = 1e30  # tools write 3.4e38 and its like for no value
MOST_SKEW = 1e4  # the condition number beyond which voxel axes are as good as dependent
_ZIPPED, _MGH = (".gz", ".mgz"), (".mgz", ".mgh")
_MM_IN = {1: 1e3, 2: 1.0, 3: 1e-3}  # by the three lowest bits of xyzt_units
WIDEST_METRES = 5  # no scanner sees more, so a wider image has millimetres under the wrong label
FORMS_AGREE = 2e-3  # above the rounding of a quaternion near a half turn, in single precision
_DAMAGE: tuple  # isal's stubs declare its error as an instance
_DAMAGE = (OSError, EOFError, ValueError, zlib.error, IsalError, ImageFileError, HeaderDataError)
_DAMAGE += (MGHError, WrapStructError, KeyError, TypeError)  # what a damaged .mgz raises

type Files = dict[str, nib.Nifti1Image | str]  # images and text, by the name of their file


@dataclass(frozen=True, eq=False)
class Nifti:
    """A file whose header has been read. A single slice is a 2-D image.

    `grid` is the sform, or else the qform. Both grids are in mm, whatever the header's `unit`.
    """

    path: Path
    grid: Grid
    shape: tuple[int, ...]
    intent: int
    intent_name: str
    intent_p1: float
    description: str
    layout: tuple[np.dtype, int, float, float]  # type, offset, slope and intercept of the data
    unit: float | None  # in mm, if it is stated
    qform: Grid | None

    def read(self) -> np.ndarray:
        """The values in float32, with the grid's axes and then one of components, if any."""
        opener = igzip.open if self.path.suffix.lower() in _ZIPPED else open
        with _naming(self.path), opener(self.path, "rb") as file:
            proxy = ArrayProxy(file, (self.shape, *self.layout), mmap=False)
            with np.errstate(over="ignore"):
                values = np.asarray(proxy, np.float32)
            file.read()  # gzip compares its checksum only at the end
        components = (self.components,) if self.components > 1 else ()
        return values.reshape(self.grid.shape + components, order="F")

    @property
    def components(self) -> int:
        return math.prod(self.shape[3:])

    def check_complete(self) -> None:
        """Find a truncated file, without reading it if its recorded length is right."""
        length = self.layout[1] + self.layout[0].itemsize * math.prod(self.shape)
        with self.path.open("rb") as file:
            size = file.seek(-4, 2) + 4
            if self.path.suffix.lower() in _ZIPPED:
                size, length = int.from_bytes(file.read(), "little"), length % 2**32
        if size != length:
            self.read()

    def on_grid_of(self, other: Nifti) -> bool:
        # A mask that was drawn on an image often keeps its numbers and loses its unit.
        alike = self.grid.scaled((other.unit or 1) / (self.unit or 1))
        unstated = None in (self.unit, other.unit)
        return self.grid.matches(other.grid) or (unstated and alike.matches(other.grid))

    def check_grid(self, other: Nifti) -> None:
        if not self.on_grid_of(other):
            raise InputError(
                f"{self.path} ({self.grid}) and {other.path} ({other.grid}) are on different "
                "grids. Bring them into one space and onto one grid."
            )

    def check_forms(self, *, may_turn: bool = True) -> None:
        """The sform may place the head elsewhere than the qform, but it must be the same head."""
        if self.qform is None:
            return
        sform, qform = self.grid, self.qform
        volume = np.linalg.det(sform.affine) / np.linalg.det(qform.affine)
        stretch = np.abs(sform.spacing / qform.spacing - 1).max()
        if volume < 0:
            matter = "which side is left"
        elif min(stretch, abs(volume - 1)) > FORMS_AGREE:  # a qform has no shear, and keeps one
            matter = "the size of a voxel"
        elif not may_turn and np.abs(sform.axes - qform.axes).max() > FORMS_AGREE:
            matter = "the direction of its axes"
        else:
            return
        raise InputError(
            f"The sform and the qform of {self.path} disagree on {matter}, and tools differ in "
            "which they take. Copy the right one over the other, as with fslorient "
            "-copysform2qform or -copyqform2sform."
        )

    def digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def open_nifti(path: StrPath) -> Nifti:
    """Read and check a header."""
    file = existing_file(path).absolute()
    if not file.name.lower().endswith((".nii", ".nii.gz", *_MGH)):
        raise InputError(f"{file} is not a .nii, .nii.gz or .mgz file. Convert it to NIfTI.")
    with _naming(file):
        image = nib.load(file)
        if isinstance(
            image, nib.MGHImage
        ):  # the same voxels, under the header that NIfTI would have
            image = nib.Nifti1Image(image.dataobj, image.affine)
    if not isinstance(image, nib.Nifti1Image) or image.get_data_dtype().kind not in "iuf":
        raise InputError(f"{file} is not an image of real numbers.")
    header, shape = image.header, tuple(map(int, image.shape))
    if len(shape) < 2 or min(shape) < 1 or min(shape[:2]) < 2 or math.prod(shape) > MAX_VALUES:
        raise InputError(f"{file} has the shape {shape}, which is not that of a 2-D or 3-D image.")
    code = int(header["sform_code"] or header["qform_code"])
    if not code:
        raise InputError(
            f"{file} does not record its orientation, and tools differ in what they then assume. "
            "Set its sform or qform."
        )
    grid = Grid(shape[:2] if shape[2:3] in {(), (1,)} else shape[:3], image.affine, code)
    if not np.isfinite(grid.affine).all() or np.linalg.cond(grid.matrix[:-1, :-1]) > MOST_SKEW:
        raise InputError(
            f"{file} has a header whose voxel axes do not span the "
            f"{'x-y plane' if grid.ndim == 2 else 'world'}. Correct its sform."
        )
    data: ArrayProxy = image.dataobj  # type: ignore[assignment]
    unit, qform = _unit(header, grid), _qform(header, grid)
    return Nifti(
        path=file,
        grid=grid.scaled(unit or 1),
        shape=shape,
        intent=int(header["intent_code"]),
        intent_name=_text(header["intent_name"]),
        intent_p1=float(header["intent_p1"]),
        description=_text(header["descrip"]),
        layout=(data.dtype, int(data.offset), float(data.slope), float(data.inter)),
        unit=unit,
        qform=qform and qform.scaled(unit or 1),
    )


def _text(field: np.ndarray) -> str:
    return field.item().partition(b"\0")[0].decode("latin-1")


def _unit(header: nib.Nifti1Header, grid: Grid) -> float | None:
    unit = _MM_IN.get(int(header["xyzt_units"]) % 8)
    return None if unit == 1e3 and grid.width > WIDEST_METRES else unit


def _qform(header: nib.Nifti1Header, grid: Grid) -> Grid | None:
    """None also for one that is no geometry at all, since no tool can have used it."""
    with suppress(ValueError, HeaderDataError):
        if header["qform_code"] and np.isfinite(affine := header.get_qform()).all():
            return replace(grid, affine=affine)
    return None


def read_volume(file: Nifti, *, on: Nifti | None = None, order: int = 1) -> np.ndarray:
    """An image with one value a voxel, with NaN as 0. It is resampled to the grid of `on`."""
    if file.components != 1:
        raise InputError(f"{file.path} has the shape {file.shape}. It should be a single volume.")
    values = file.read()
    drop_absurd(file, values[..., None], LARGEST, None)
    values = np.nan_to_num(values)
    if on is None or file.on_grid_of(on):
        return values
    if file.grid.ndim != on.grid.ndim:
        raise InputError(f"Of {file.path} and {on.path}, one is 2-D and one 3-D.")
    file.check_forms()
    found = file.grid.sample(values, on.grid.points(), order=order, mode="grid-constant")
    if values.any() and not found.any():
        raise InputError(
            f"{file.path} ({file.grid}) misses {on.path} ({on.grid}), so it is in another space. "
            "Bring it into that of the study, or register the study to its template (--template)."
        )
    return found


def read_mask(path: StrPath, on: Nifti) -> np.ndarray:
    """The voxels of a binary mask, or those above one half of a map of probabilities."""
    file = open_nifti(path)
    values = read_volume(file, on=on)
    if not file.on_grid_of(on) and values.max() > 1:  # between 0 and 255, most would pass a half
        values = read_volume(file, on=on, order=0)
    if not (mask := values > 0.5).any():
        raise InputError(f"The mask {path} is empty. Give one that is 1 inside and 0 outside.")
    return mask


def drop_absurd(file: Nifti, values: np.ndarray, largest: float, mask: np.ndarray | None) -> None:
    """Refuse vectors with a larger value, or make them NaN if they are outside the mask."""
    absurd = (np.abs(values) > largest).any(axis=-1)
    if (inside := absurd if mask is None else absurd & mask).any():
        first = tuple(np.argwhere(inside)[0].tolist())
        raise InputError(
            f"{file.path} has absurdly large values in {inside.sum():,} voxel(s), first at "
            f"{first}. Replace them with NaN, or leave them outside the mask."
        )
    values[absurd] = np.nan


def to_image(values: np.ndarray, grid: Grid, intent: str = "none") -> nib.Nifti1Image:
    """An image of scalars, or of vectors or packed matrices on NIfTI's fifth axis."""
    space = (*grid.shape, 1)[:3]
    shape = space if values.ndim == grid.ndim else (*space, 1, values.shape[-1])
    kind = {"b": np.uint8, "f": np.float32}.get(values.dtype.kind, np.int32)
    image = nib.Nifti1Image(values.astype(kind, copy=False).reshape(shape), grid.affine)
    image.set_qform(grid.affine, grid.code)
    image.set_sform(grid.affine, grid.code)
    image.header.set_xyzt_units("mm")
    image.header.set_intent(intent, (grid.ndim,) if intent == "symmetric matrix" else ())
    return image


def with_sidecar(name: str, image: nib.Nifti1Image, description: str, **more: object) -> Files:
    sidecar = {"Description": description, "Units": "none", **more}
    text = json.dumps(sidecar, indent=2, ensure_ascii=False) + "\n"
    return {f"{name}.nii.gz": image, f"{name}.json": text}


def write_image(image: nib.Nifti1Image, path: Path) -> None:
    """Write a .nii.gz file. With zlib, that would take as long as the fit behind the maps."""
    path.write_bytes(igzip.compress(image.to_bytes(), compresslevel=1, mtime=0))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise
    except _DAMAGE as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{path} is truncated, damaged or not NIfTI ({reason}). Copy or make it again."
        ) from error
