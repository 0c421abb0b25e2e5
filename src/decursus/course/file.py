"""model.json: versioned, checked on the way in, and free of any subject's data."""

from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from decursus.base.errors import InputError
from decursus.base.files import write_text
from decursus.cohort import Layout
from decursus.cohort.scales import Scale
from decursus.course.density import Course
from decursus.course.effects import Population
from decursus.course.fitted import Design, Fitted, Record
from decursus.course.frame import Clock
from decursus.course.noise import Noise
from decursus.course.options import Options
from decursus.course.trajectory import Curves
from decursus.inference.density import flatten

VERSION = 1
MOST_BYTES = 200_000_000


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
    clock: Clock
    design: Design
    scales: dict[str, Scale]
    parameters: dict[str, float | list[float] | list[list[float]]]
    covariance_root: list[list[float]]


def write(path: str | PathLike, fitted: Fitted, record: Record | None) -> None:
    """Replace the file at once, or not at all."""
    content = ModelFile(
        format="decursus-model",
        version=VERSION,
        layout=fitted.layout,
        options=fitted.options,
        record=record,
        clock=fitted.clock,
        design=fitted.design,
        scales=fitted.scales,
        parameters={name: value.tolist() for name, value in fitted.theta.items()},
        covariance_root=fitted.root.tolist(),
    )
    write_text(Path(path), content.model_dump_json() + "\n")


def read(path: str | PathLike) -> tuple[Fitted, Record | None]:
    """The model in a file, or the reason why there is none."""
    path = Path(path)
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES // 10**6} MB, more than any model needs.")
    text = path.read_bytes()
    try:
        version = Header.model_validate_json(text).version
        if version > VERSION:
            raise InputError(
                f"{path} has format version {version}, from a newer decursus. This one reads up to "
                f"version {VERSION}: upgrade it."
            )
        content = ModelFile.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][:3])) or "text"
        raise _damaged(path, f"{place}: {first['msg']}") from None
    try:
        return _assemble(content), content.record
    except ValueError as error:
        raise _damaged(path, str(error)) from None


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is damaged or is not a decursus model ({cause}). Restore it from a copy, or fit "
        "the model again."
    )


def _assemble(content: ModelFile) -> Fitted:
    options, markers = content.options, content.layout.markers
    if sorted(content.scales) != sorted(markers):
        raise ValueError("scales and layout name different markers")
    course = Course(Population(options.sources), Curves(options.curve), Noise())
    theta = {name: np.array(value, float) for name, value in content.parameters.items()}
    _check_shapes(theta, course.shapes(len(markers)))
    root = np.array(content.covariance_root, float)
    if len(root) != len(flatten(theta)):
        raise ValueError("covariance_root does not match the parameters")
    scales = dict(sorted(content.scales.items()))  # a tool may have reordered the keys
    return Fitted(
        content.layout, options, scales, content.clock, content.design, course, theta, root
    )


def _check_shapes(theta: dict[str, Any], shapes: dict[str, tuple[int, ...]]) -> None:
    for name in sorted(theta.keys() | shapes.keys()):
        if name not in theta or theta[name].shape != shapes.get(name):
            raise ValueError(f"parameter {name!r} is missing, unknown or of the wrong size")
        if np.abs(theta[name]).max(initial=0) > (
            1e6 if name in ("level", "onset", "mixing") else 40
        ):
            raise ValueError(f"parameter {name!r} is absurdly large")
