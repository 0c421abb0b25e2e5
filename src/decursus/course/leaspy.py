"""Models fitted by Leaspy 1 and 2."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from decursus.base.errors import InputError
from decursus.cohort import Layout
from decursus.cohort.limits import MAX_MARKERS
from decursus.cohort.scales import Scale
from decursus.cohort.supports import Support
from decursus.course.file import read_bytes
from decursus.course.fitted import Fitted
from decursus.course.frame import Clock, Design, Frame
from decursus.course.model import Model
from decursus.course.options import MOST_SOURCES, Options
from decursus.course.start import assemble
from decursus.course.trajectory import orthogonal
from decursus.inference.density import flatten

KINDS = {
    "logistic": "logistic",
    "univariate_logistic": "logistic",
    "linear": "linear",
    "univariate_linear": "linear",
    "shared_speed_logistic": "shared",
    "logistic_parallel": "shared",
}
_FAULTS = (ValueError, LookupError, TypeError, AttributeError, FloatingPointError, RecursionError)


def import_leaspy(path: str | PathLike) -> Model:
    """Read a logistic, linear or shared-speed model. Its tables have the columns ID and TIME."""
    return read_model(path)[0]


def read_model(path: str | PathLike) -> tuple[Model, float]:
    """The model, and Leaspy's mean log pace, which the model has taken into its speeds."""
    with reading(path, "model") as saved:
        _check_kind(saved, path)
        with np.errstate(all="raise"):
            return Model(_convert(saved), None), np.ravel(saved["parameters"].get("xi_mean", 0))[0]


@contextmanager
def reading(path: str | PathLike, what: str) -> Iterator[Any]:
    """The content of a JSON file. Whatever goes wrong in using it is blamed on the file."""
    text = read_bytes(Path(path).expanduser())
    try:
        yield json.loads(text)
    except InputError:
        raise
    except _FAULTS as error:
        raise InputError(
            f"{path} is damaged or is not a Leaspy {what} ({type(error).__name__}: {error}). "
            "Save it again from Leaspy."
        ) from None


def _check_kind(saved: dict[str, Any], path: str | PathLike) -> None:
    if saved.get("format") == "decursus-model":
        raise InputError(f"{path} is a decursus model already. Open it with load.")
    name = saved["name"]
    # Version 2 has `obs_models`, version 1 `noise_model`, and its first releases only `loss`.
    noise = saved.get("obs_models", {}).get("y") or saved.get("noise_model")
    noise = noise["name"] if isinstance(noise, dict) else noise or saved.get("loss", "gaussian")
    if name not in KINDS or not noise.startswith(("gaussian", "MSE")):
        raise InputError(
            f"{path} is a {name!r} model{f' with {noise} noise' * (name in KINDS)}. Only "
            f"{', '.join(KINDS)} with Gaussian noise can be imported: fit its table again."
        )
    for what, count, most in (
        ("features", len(saved["features"]), MAX_MARKERS),
        ("sources", saved.get("source_dimension") or 0, MOST_SOURCES),
    ):
        if count > most:
            raise InputError(f"{path} has {count} {what}, and the limit is {most}. Fit fewer.")
    if saved.get("source_dimension") and saved["parameters"].get("mixing_matrix") is None:
        raise InputError(
            f"{path} has sources but no mixing matrix. Save it again from Leaspy, with "
            "with_mixing_matrix=True."
        )


def _convert(saved: dict[str, Any]) -> Fitted:
    given = {name: np.array(x, float) for name, x in saved["parameters"].items() if x is not None}
    markers, kind = tuple(saved["features"]), KINDS[saved["name"]]
    level, speed, mixing = _line(given, kind, len(markers))
    if np.abs(mixing - orthogonal(mixing, speed[:, None])).max(initial=0) > 1e-3:
        raise ValueError("its space shifts are not orthogonal to its velocity")
    noise = given["noise_std"] if "noise_std" in given else saved["noise_model"]["scale"]
    unit, onset, spread = 1 / speed.mean(), given["tau_mean"].item(), given["tau_std"].item()
    order = np.argsort(markers)
    theta = {
        "level": level[order],
        "log_speed": np.log(speed * unit)[order],
        "mixing": mixing[order],
        "log_noise": np.log(noise + np.zeros(len(markers)))[order],
        "onset_spread": np.log(spread / unit),
        "pace_spread": np.log(given["xi_std"].item()),
    }
    frame = Frame(
        clock=Clock(centre=onset, unit=unit),
        # The file does not say how subjects were followed, so simulations start about onset.
        design=Design(entry_mean=onset, entry_sd=spread, time_sd=spread, spacing=1),
        scales=dict.fromkeys(markers, Scale(centre=0.5)),
        supports=dict.fromkeys(markers, Support()),
    )
    layout = Layout(subject=("ID",), time="TIME", markers=markers)
    curve: Any = "linear" if kind == "linear" else "logistic"
    options = Options(preset="dcm", curve=curve, sources=mixing.shape[1], rescale=False)
    course = assemble(options, frame, np.outer([-2, 2], np.ones(len(markers))))
    shapes = course.shapes(len(markers))
    theta = {name: np.zeros(shape) + theta.get(name, 0.0) for name, shape in shapes.items()}
    if not np.isfinite(flatten(theta)).all():
        raise ValueError("a parameter is not a number")
    return Fitted(layout, options, frame, course, theta, np.zeros((len(flatten(theta)), 0)))


def _line(given: dict[str, np.ndarray], kind: str, size: int) -> tuple[np.ndarray, ...]:
    """Level, speed and mixing on the straight line. Leaspy states them on the curve."""
    second = "g" not in given  # version 2 renames the parameters and transposes the mixing
    g = np.ravel(given["g_mean" if kind == "linear" else "log_g_mean"] if second else given["g"])
    mixing = given.get("mixing_matrix", np.zeros(0))
    mixing = (mixing.T if second else mixing).reshape(size, -1)
    mixing = mixing[:, : 0 if size == 1 else None]  # version 2 gives a lone marker an idle source
    log_v0 = given.get("log_v0_mean", given.get("v0"))
    if kind == "shared":
        g = g - np.r_[0, given["deltas_mean" if second else "deltas"]]
    level, metric = (
        (4 * g - 2, np.full(size, 4.0)) if kind == "linear" else (-g, 2 + 2 * np.cosh(g))
    )
    if log_v0 is None:  # the mean pace carries the speed
        speed = np.full(size, 4.0 if kind == "linear" else 1.0)
    else:
        speed = metric * np.exp(log_v0)
    return level, speed * np.exp(given.get("xi_mean", 0.0)), metric[:, None] * mixing
