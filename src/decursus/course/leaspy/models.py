"""Models fitted by Leaspy 1 and 2."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from decursus.base.arrays import Arrays
from decursus.base.errors import InputError
from decursus.cohort import Layout
from decursus.cohort.layout import EventColumns
from decursus.cohort.limits import MAX_MARKERS
from decursus.cohort.markers.scales import Scale
from decursus.cohort.markers.supports import Support
from decursus.course.core.assembly import declared
from decursus.course.core.fitted import Fitted
from decursus.course.file import read_bytes
from decursus.course.leaspy.kinds import kind_of
from decursus.course.leaspy.mixtures import pooled
from decursus.course.model import Model
from decursus.course.parts import SWITCHED
from decursus.course.parts.sources import orthogonal
from decursus.course.setting.causes import Causes
from decursus.course.setting.frame import Design, Frame, Setting, TimeScale
from decursus.course.setting.options import MOST_SOURCES, Options
from decursus.inference.density import flatten

_FAULTS = (ValueError, LookupError, TypeError, AttributeError, FloatingPointError, RecursionError)
EVENTS = EventColumns(status="EVENT_BOOL", time="EVENT_TIME")


def import_leaspy(path: str | PathLike) -> Model:
    """Read a logistic, linear, shared-speed, joint or mixture model, of tables with ID and TIME."""
    return read_model(path)[0]


def read_model(path: str | PathLike) -> tuple[Model, float, np.ndarray]:
    """The model, and Leaspy's mean log pace and sources, which it has taken into its curves."""
    with reading(path, "model") as saved:
        kind = kind_of(saved, path)
        _check_sizes(saved, path)
        given = {k: np.array(x, float) for k, x in saved["parameters"].items() if x is not None}
        with np.errstate(all="raise"):
            given, classes = pooled(given)
            model = Model(_convert(saved, kind, given, classes), None)
        return model, np.ravel(given.get("xi_mean", 0))[0], given.get("sources_centre", np.zeros(1))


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


def _check_sizes(saved: dict[str, Any], path: str | PathLike) -> None:
    for what, count, most in (
        ("features", len(saved["features"]), MAX_MARKERS),
        ("sources", saved.get("source_dimension") or 0, MOST_SOURCES),
    ):
        if count > most:
            raise InputError(f"{path} has {count} {what}, and the limit is {most}. Fit fewer.")
    has_mixing = _betas(saved) is not None or saved["parameters"].get("mixing_matrix") is not None
    if saved.get("source_dimension") and not has_mixing:
        raise InputError(
            f"{path} has sources but no mixing matrix. Save it again from Leaspy, with "
            "with_mixing_matrix=True."
        )


def _betas(saved: dict[str, Any]) -> np.ndarray | None:
    """The mixing's coordinates, from which Leaspy rebuilds it, if their basis is a known one."""
    given = saved["parameters"]
    recent = str(saved.get("leaspy_version")).startswith("1.5.")
    betas = given.get("betas") if recent else given.get("betas_mean")
    return np.array(betas, float) if betas else None


def _convert(saved: dict[str, Any], kind: str, given: Arrays, classes: Arrays) -> Fitted:
    markers = tuple(map(str, saved["features"]))
    level, speed, mixing = _line(given, _betas(saved), kind, len(markers))
    if np.any(given.get("sources_mean", 0) != 0) or np.any(given.get("sources_std", 1) != 1):
        raise ValueError("its sources are not standard normal")
    if np.abs(mixing - orthogonal(mixing, speed[:, None])).max(initial=0) > 1e-3:
        raise ValueError("its space shifts are not orthogonal to its velocity")
    noise = given["noise_std"] if "noise_std" in given else saved["noise_model"]["scale"]
    unit, onset, spread = 1 / speed.mean(), given["tau_mean"].item(), given["tau_std"].item()
    order = np.argsort(markers)
    level = level + np.sum(mixing * given.get("sources_centre", 0), axis=1)
    theta = classes | {
        "level": level[order],
        "log_speed": np.log(speed * unit)[order],
        "mixing": mixing[order],
        "log_noise": np.log(np.ravel(noise) + np.zeros(len(markers)))[order],
        "onset_spread": np.log(spread / unit),
        "pace_spread": np.log(given["xi_std"].item()),
    }
    events = _causes(given, spread)
    if events:
        theta["log_onset_shape"] = given["log_rho_mean"]
        theta["log_onset_scale"] = -given["n_log_nu_mean"] - given.get("xi_mean", 0) - np.log(unit)
        theta["by_sources"] = given["zeta_mean"].T if mixing.size else 0.0
        theta["log_hazard"] = np.log(spread / unit)  # which takes the crude rate off
    frame = Frame(
        events=events,
        clock=TimeScale(centre=onset, unit=unit),
        # The file does not say how subjects were followed, so simulations start about onset.
        design=Design(entry_mean=onset, entry_sd=spread, time_sd=spread, spacing=1),
        scales=dict.fromkeys(markers, Scale(centre=0.5)),
        supports=dict.fromkeys(markers, Support()),
    )
    layout = Layout(
        subject=("ID",), time="TIME", markers=markers, events=EVENTS if events else None
    )
    curve = "linear" if kind == "linear" else "logistic"
    choices = {"preset": "dcm", "curve": curve, "sources": mixing.shape[1], "rescale": False}
    choices["baseline"] = "onset" if events else "smooth"
    choices["subtypes"] = len(classes.get("class_logit", [0]))
    options = Options.model_validate(choices | dict.fromkeys(SWITCHED, False))
    span = np.outer([-2, 2], np.ones(len(markers)))
    parameters = declared(Setting(options=options, frame=frame, span=span))
    theta = {name: np.zeros_like(x.start) + theta.get(name, 0.0) for name, x in parameters.items()}
    if not np.isfinite(flatten(theta)).all():
        raise ValueError("a parameter is not a number")
    root = np.zeros((len(flatten(theta)), 0))
    return Fitted(layout, theta, root, options=options, frame=frame, span=span)


def _causes(given: dict[str, np.ndarray], time_sd: float) -> Causes | None:
    """The file does not say how long subjects were followed, so the hazards' scale stands in."""
    if "n_log_nu_mean" not in given:
        return None
    scales = np.exp(-given["n_log_nu_mean"]) / time_sd
    labels = tuple(str(k + 1) for k in range(len(scales)))
    return Causes(labels=labels, rates=(1,) * len(labels), usual=scales.min(), longest=scales.min())


def _line(
    given: dict[str, np.ndarray], betas: np.ndarray | None, kind: str, size: int
) -> tuple[np.ndarray, ...]:
    """Level, speed and mixing on the straight line. Leaspy states them on the curve."""
    second = "g" not in given  # version 2 renames the parameters and transposes the mixing
    g = np.ravel(given["g_mean" if kind == "linear" else "log_g_mean"] if second else given["g"])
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
    if level.shape != (size,) or speed.shape != (size,):
        raise ValueError("its parameters are not one for each feature")
    if size == 1:  # version 2 gives a lone marker an idle source
        mixing = np.zeros((1, 0))
    elif betas is None:
        mixing = given.get("mixing_matrix", np.zeros(0))
        mixing = (mixing.T if second else mixing).reshape(size, -1)
    else:  # the basis is the Householder reflection's, which is also LAPACK's
        mixing = np.linalg.qr((metric * speed)[:, None], mode="complete").Q[:, 1:] @ betas
    return level, speed * np.exp(given.get("xi_mean", 0.0)), metric[:, None] * mixing
