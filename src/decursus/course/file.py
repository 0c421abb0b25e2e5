"""model.json: versioned, checked on the way in, and free of any subject's data."""

import json
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from decursus.base.errors import InputError
from decursus.base.files import existing_file, write_text
from decursus.cohort import Layout
from decursus.cohort.formulas import factors
from decursus.course.core.fitted import Fitted, Record
from decursus.course.fit.bending import MOST_CONTROL_POINTS
from decursus.course.fit.start import assemble
from decursus.course.setting.frame import Frame
from decursus.course.setting.options import Options
from decursus.geometry.kernels import Kernel
from decursus.geometry.layers import Layers
from decursus.inference.density import flatten

VERSION = 2
MOST_PARAMETERS = 5000  # their covariance is most of the file
MOST_ENTRIES = MOST_PARAMETERS**2 + 2_000_000
MOST_BYTES = 700_000_000

UNLOGGED = ("level", "onset", "onset_by", "mixing", "shift_by")

# Without stopping at the first, the list of a large array's errors could fill the memory.
Vector = Annotated[list[float], Field(fail_fast=True)]
Matrix = Annotated[list[Vector], Field(fail_fast=True)]


class Header(BaseModel):
    """What every version of the file begins with."""

    format: Literal["decursus-model"]
    version: int


class ModelFile(Header):
    """The whole file."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    layout: Layout
    options: Options
    record: Record | None
    frame: Frame
    span: Matrix
    control_points: Matrix
    layers: list[Matrix]
    parameters: dict[str, float | Vector | Matrix | list[Matrix]]
    covariance_root: Matrix


def write(path: str | PathLike, fitted: Fitted, record: Record | None) -> None:
    """Replace the file at once, or not at all."""
    curves = fitted.course.trajectory
    content = ModelFile(
        format="decursus-model",
        version=VERSION,
        layout=fitted.layout,
        options=fitted.options,
        record=record,
        frame=fitted.frame,
        span=curves.span.tolist(),
        control_points=curves.layers.centres.tolist() if curves.layers else [],
        layers=curves.layers.weights.tolist() if curves.layers else [],
        parameters={name: value.tolist() for name, value in fitted.theta.items()},
        covariance_root=fitted.root.tolist(),
    )
    write_text(Path(path), content.model_dump_json() + "\n")


def read(path: str | PathLike) -> tuple[Fitted, Record | None]:
    """The model in a file, or the reason why there is none."""
    path = Path(path).expanduser()
    text = read_bytes(path)
    try:
        # Pydantic's own parser ends the process when memory runs out.
        entries = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise _damaged(path, f"not JSON: {error}") from None
    if isinstance(entries, dict) and "leaspy_version" in entries:
        raise InputError(f"{path} is Leaspy's. Convert it with import_leaspy (import-leaspy).")
    try:
        version = Header.model_validate(entries).version
        if version > VERSION:
            raise InputError(
                f"{path} has format version {version}, from a newer decursus. This one reads up to "
                f"version {VERSION}: upgrade it."
            )
        content = ModelFile.model_validate(entries)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][:3])) or "text"
        raise _damaged(path, f"{place}: {first['msg']}") from None
    try:
        return _assemble(content), content.record
    except ValueError as error:
        raise _damaged(path, str(error)) from None


def read_bytes(path: Path) -> bytes:
    """A model file's content, unless it is too large to be one."""
    if existing_file(path).stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES // 10**6} MB, more than any model needs.")
    text = path.read_bytes()
    if text.count(b",") > MOST_ENTRIES:
        raise InputError(f"{path} has over {MOST_ENTRIES:,} entries, more than any model needs.")
    return text


def check_parameters(count: int) -> None:
    """Refuse a model whose file could not be loaded again."""
    if count > MOST_PARAMETERS:
        raise InputError(
            f"The model would have {count:,} parameters, and the limit is {MOST_PARAMETERS:,}. "
            "Use fewer markers or sources, or preset='dcm' (--preset)."
        )


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is damaged or is not a decursus model ({cause}). Restore it from a copy, or fit "
        "the model again."
    )


def _assemble(content: ModelFile) -> Fitted:
    options, frame, size = content.options, content.frame, len(content.layout.markers)
    if not sorted(content.layout.markers) == frame.markers == sorted(frame.supports):
        raise ValueError("scales, supports and layout name different markers")
    if frame.covariates.formula:
        factors(frame.covariates.formula, content.layout.covariates)
    span, layers = _array("span", content.span, (2, size), 1e9), None
    if not (span[0] < span[1]).all():
        raise ValueError("span is empty")
    if options.layers:
        if len(content.control_points) > MOST_CONTROL_POINTS + 32:  # with their padding
            raise ValueError("too many control points")
        centres = _array(
            "control_points", content.control_points, (len(content.control_points), size), 1e9
        )
        weights = _array("layers", content.layers, (options.layers, *centres.shape), 1e9)
        layers = Layers(
            np.float32(centres), np.float32(weights), Kernel(options.kernel, options.width)
        )
    course = assemble(options, frame, span, layers)
    shapes = course.shapes(size)
    if shapes.keys() != content.parameters.keys():
        raise ValueError("the parameters are not those of these options")
    theta = {
        name: _array(name, content.parameters[name], shape, 1e9 if name in UNLOGGED else 40)
        for name, shape in shapes.items()
    }
    count = len(flatten(theta))
    # An imported model has no errors, and nor has one that stopped at a saddle.
    shape = (count, count if any(content.covariance_root) else 0)
    root = _array("covariance_root", content.covariance_root, shape, 1e9)
    return Fitted(content.layout, options, frame, course, theta, root)


def _array(name: str, values: Any, shape: tuple[int, ...], largest: float) -> np.ndarray:
    array = np.array(values, float)
    if array.shape != shape or np.abs(array).max(initial=0) > largest:
        raise ValueError(f"{name} has the wrong size, or an absurd value")
    return array
