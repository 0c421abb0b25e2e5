"""model.json: versioned, checked on the way in, and free of any subject's data."""

import json
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from decursus.base.errors import InputError, first_problem
from decursus.base.files import existing_file, write_text
from decursus.cohort import Layout
from decursus.cohort.formulas import factors
from decursus.course.core.assembly import check_names, declared
from decursus.course.core.ensemble import Ensemble, check_ensemble
from decursus.course.core.fitted import Fitted, Record
from decursus.course.parts import PARTS, SWITCHED
from decursus.course.setting.causes import Causes
from decursus.course.setting.frame import ABSURD, Frame, Setting, checked_array
from decursus.course.setting.options import Options
from decursus.inference.density import flatten

VERSION = 2
MOST_ENTRIES = 36_000_000  # more than the covariance of the largest model, of either version, has
MOST_BYTES = 900_000_000

ABSURD_LOG = 40  # its exponential, squared, would overflow single precision

# Without stopping at the first, the list of a large array's errors could fill the memory.
Vector = Annotated[list[float], Field(fail_fast=True)]
Matrix = Annotated[list[Vector], Field(fail_fast=True)]


class Header(BaseModel):
    """What every version of the file begins with."""

    format: Literal["decursus-model"]
    version: int


class Shared(Header):
    """The file, less the entries that parts add to it."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    layout: Layout
    options: Options
    record: Record | None
    frame: Frame
    span: Matrix
    parameters: dict[str, float | Vector | Matrix | list[Matrix]]
    covariance_root: Matrix
    monte_carlo_root: Matrix | None = None
    ensemble: Ensemble | None = None


ENTRIES: dict[str, Any] = {
    name: (Matrix | list[Matrix], []) for part in PARTS for name in part.entries
}
ModelFile = create_model("ModelFile", __base__=Shared, **ENTRIES)


def write(path: str | PathLike, fitted: Fitted, record: Record | None) -> None:
    """Replace the file at once, or not at all."""
    content = ModelFile(
        format="decursus-model",
        version=VERSION,
        layout=fitted.layout,
        options=fitted.options,
        record=record,
        frame=fitted.frame,
        span=fitted.span.tolist(),
        parameters={name: value.tolist() for name, value in fitted.theta.items()},
        covariance_root=fitted.root.tolist(),
        monte_carlo_root=None if fitted.monte_carlo is None else fitted.monte_carlo.tolist(),
        ensemble=fitted.ensemble,
        **{name: np.asarray(entry).tolist() for name, entry in fitted.entries.items()},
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
        place, _, reason, _ = first_problem(error)
        raise _damaged(path, f"{'.'.join(place[:3]) or 'text'}: {reason}") from None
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


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is damaged or is not a decursus model ({cause}). Restore it from a copy, or fit "
        "the model again."
    )


def _root(name: str, rows: list[list[float]], count: int) -> np.ndarray:
    return checked_array(name, rows, (count, max(map(len, rows), default=0)))


def _causes_agree(causes: Causes) -> bool:
    count = len(causes.labels)
    return len(causes.rates) == count and len(causes.factors) in (1, count)


def _assemble(content: Shared) -> Fitted:
    options, frame, size = content.options, content.frame, len(content.layout.markers)
    if not sorted(content.layout.markers) == frame.markers == sorted(frame.supports):
        raise ValueError("scales, supports and layout name different markers")
    design, clock = frame.design, frame.clock
    lengths = [design.entry_sd, design.time_sd, design.spacing, design.usual_follow_up]
    checked_array("time", np.divide([design.entry_mean - clock.centre, *lengths], clock.unit), (5,))
    if frame.covariates.formula:
        factors(frame.covariates.formula, content.layout.covariates)
    if frame.varying.formula:
        factors(frame.varying.formula, content.layout.varying)
    if bool(frame.treatment) != bool(content.layout.treatment_columns):
        raise ValueError("frame and layout differ on the treatment")
    if bool(frame.events) != bool(content.layout.events):
        raise ValueError("frame and layout differ on the events")
    if frame.events and not _causes_agree(frame.events):
        raise ValueError("the causes and their rates differ in number")
    check_names(options, content.layout.markers)
    if options.subtypes == "auto":
        raise ValueError("the number of subtypes is open")
    options = options.but(**{switch: options.wants(switch) for switch in SWITCHED})
    span = checked_array("span", content.span, (2, size))
    if not (span[0] < span[1]).all():
        raise ValueError("span is empty")
    entries = {name: getattr(content, name) for name in ENTRIES}
    parameters = declared(Setting(options=options, frame=frame, span=span, entries=entries))
    if parameters.keys() != content.parameters.keys():
        raise ValueError("the parameters are not those of these options")
    theta = {
        name: checked_array(
            name, content.parameters[name], np.shape(x.start), ABSURD_LOG if x.logged else ABSURD
        )
        for name, x in parameters.items()
    }
    count = len(flatten(theta))
    # An imported model has no errors, and nor has one that stopped at a saddle.
    root = _root("covariance_root", content.covariance_root, count)
    given = content.monte_carlo_root
    monte_carlo = _root("monte_carlo_root", given, count) if given else None
    if content.ensemble:
        check_ensemble(content.ensemble, frame)
    return Fitted(
        content.layout,
        theta,
        root,
        content.ensemble,
        monte_carlo,
        options=options,
        frame=frame,
        span=span,
        entries=entries,
    )
