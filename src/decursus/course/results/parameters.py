"""The parameters in the table's own units, with standard errors by the delta method."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from decursus.base.arrays import apply, total
from decursus.course.core.fitted import Fitted
from decursus.course.parts.trajectory import centred, orthogonal
from decursus.inference.density import Parameters, flatten, on_lanes, unflatten

NUDGE = 0.01  # in standard errors
STEP = 1e-3  # of other numerical derivatives


class Quantity(NamedTuple):
    """A function of the parameters, at each of several. Positive ones get intervals on logs."""

    name: str
    values: np.ndarray
    unit: str
    positive: bool = False


def parameter_table(fitted: Fitted) -> pd.DataFrame:
    """Estimate, standard error, 95% interval and unit of each parameter."""
    return _table(fitted, (_timing, _effects, _markers, _noise, _sources, _tempos))


def effect_table(fitted: Fitted) -> pd.DataFrame:
    """The covariates' rows of that table, with Wald tests. No effect on pace is a ratio of 1."""
    table = _table(fitted, (_effects,))
    z = table.estimate / table.se
    ratios = table.index.str.startswith("pace[")
    z[ratios] *= np.log(table.estimate[ratios].astype(float))
    return table.assign(p=2 * ndtr(-np.abs(z.astype(float))))


def traces(fitted: Fitted, iterates: np.ndarray) -> dict[str, tuple[float, ...]]:
    """Onset, pace and noise at each of the flattened iterates, for the model's own onset."""
    theta = unflatten(iterates.T[:, None], fitted.theta)
    found = [*_timing(fitted, theta, theta["onset"]), *_noise(fitted, theta, theta["onset"])]
    return {
        name: tuple(float(f"{x:.5g}") for x in values.ravel())
        for name, values, *_ in found
        if not name.startswith(("tails[", "slips[", "drift[", "memory["))
    }


def _table(fitted: Fitted, groups: Iterable[Callable[..., Iterator[Quantity]]]) -> pd.DataFrame:
    nudges = NUDGE * np.hstack([np.zeros((len(fitted.root), 1)), fitted.root, -fitted.root])
    theta = unflatten((flatten(fitted.theta)[:, None] + nudges)[:, None], fitted.theta)
    stage = fitted.onset_stage(theta)
    found = [each for group in groups for each in group(fitted, theta, stage)]
    names = pd.Index([each.name for each in found], dtype=str, name="parameter")
    return pd.DataFrame(map(_row, found), names, ["estimate", "se", "lower", "upper", "unit"])


def _row(quantity: Quantity) -> tuple[float, float, float, float, str]:
    estimate, *nudged = np.ravel(quantity.values)
    up, down = np.split(np.array(nudged), 2)
    se = float(np.linalg.norm(up - down) / (2 * NUDGE)) if nudged else np.nan
    reach = ndtri(0.975) * se * np.array([-1, 1])
    lower, upper = estimate * np.exp(reach / estimate) if quantity.positive else estimate + reach
    return estimate, se, lower, upper, quantity.unit


def _timing(fitted: Fitted, theta: Parameters, stage: np.ndarray) -> Iterator[Quantity]:
    """An anchor Δ past the model's own onset is reached Δ/pace later, and 1/pace is log-normal.

    The spreads include what goes with the time of entry, but not what covariates explain.
    """
    design, delay, unit = fitted.frame.design, stage - theta["onset"], fitted.layout.unit
    with_onset, with_pace = (
        theta[name][0] * design.entry_sd / design.time_sd if fitted.frame.recruitment else 0.0
        for name in ("onset_by", "pace_by")
    )
    variance = _pace_variance(theta) + with_pace**2
    later = delay * np.exp(variance / 2)
    spread = np.exp(2 * theta["onset_spread"]) + with_onset * (with_onset - 2 * later * with_pace)
    spread = spread + later**2 * np.expm1(variance)
    yield Quantity("onset_mean", fitted.clock.inverse(theta["onset"] + later), unit)
    yield Quantity("onset_sd", fitted.clock.unit * np.sqrt(spread), unit, positive=True)
    yield Quantity("log_pace_sd", np.sqrt(variance), "log ratio", positive=True)


def _pace_variance(theta: Parameters) -> np.ndarray:
    """Of log pace, among subjects with the same regressors."""
    return np.exp(2 * theta["pace_spread"]) + sum(x**2 for x in theta.get("pace_with", ()))


def _effects(fitted: Fitted, theta: Parameters, stage: np.ndarray) -> Iterator[Quantity]:
    """Of one more unit of each regressor, at the cohort's average."""
    frame, unit = fitted.frame, fitted.layout.unit
    spreads = [("entry", frame.design.time_sd)] * frame.recruitment
    spreads += [(name, spread) for name, (_, spread) in frame.covariates.columns.items()]
    later = (stage - theta["onset"]) * np.exp(_pace_variance(theta) / 2)
    for j, (name, spread) in enumerate(spreads):
        onset = (theta["onset_by"][j] - later * theta["pace_by"][j]) * fitted.clock.unit
        yield Quantity(f"onset[{name}]", onset / spread, unit)
        yield Quantity(f"pace[{name}]", np.exp(theta["pace_by"][j] / spread), "ratio", True)
        axis = np.eye(len(spreads))[j, :, None, None]
        shifts = _response(fitted, theta, stage, "covariates", axis) / spread
        for marker, shift in zip(fitted.markers, shifts, strict=True):
            if len(shifts) > 1:
                yield Quantity(f"shift[{name}, {marker}]", shift, fitted.layout.unit_of(marker))


def _markers(fitted: Fitted, theta: Parameters, stage: np.ndarray) -> Iterator[Quantity]:
    values = fitted.to_table(fitted.typical(stage, theta), bounded=False)
    rates = _response(fitted, theta, stage, "stage", np.ones(())) / fitted.clock.unit
    for name, value in zip(fitted.markers, values, strict=True):
        yield Quantity(f"at_onset[{name}]", value, fitted.layout.unit_of(name))
    for name, rate in zip(fitted.markers, rates, strict=True):
        yield Quantity(
            f"rate[{name}]", rate, f"{fitted.layout.unit_of(name)} / {fitted.layout.unit}"
        )


def _noise(fitted: Fitted, theta: Parameters, _: np.ndarray) -> Iterator[Quantity]:
    """The SD need not be constant, so it is given at the marker's median."""
    noise, scales = fitted.course.observation, [fitted.scales[k] for k in fitted.frame.markers]
    medians = np.reshape([scale.forward(np.array(scale.centre)) for scale in scales], (-1, 1, 1))
    slopes = np.reshape([scale.slope(np.array(scale.centre)) for scale in scales], (-1, 1, 1))
    law = noise.law(theta)
    rows = {"noise": (noise.deviation(law, medians) / np.abs(slopes), "")}
    if noise.tails:
        rows["tails"] = (law["tail"], "0 is Gaussian")
        rows["slips"] = (law["slips"], "share")
    if noise.drift:
        rows["drift"] = (np.sqrt(law["drift"].variance), "ratio")
        rows["memory"] = (fitted.clock.unit / law["drift"].rate, fitted.layout.unit)
    for kind, (values, unit) in rows.items():
        for name in fitted.markers:
            own = unit or fitted.layout.unit_of(name)
            yield Quantity(f"{kind}[{name}]", values[fitted.axis(name)], own, True)


def _sources(fitted: Fitted, theta: Parameters, stage: np.ndarray) -> Iterator[Quantity]:
    for number, axis in enumerate(principal_sources(fitted), 1):
        shifts = _response(fitted, theta, stage, "sources", axis)
        for name, shift in zip(fitted.markers, shifts, strict=True):
            yield Quantity(f"source_{number}[{name}]", shift, fitted.layout.unit_of(name))


def _tempos(fitted: Fitted, theta: Parameters, _: np.ndarray) -> Iterator[Quantity]:
    for number, axis in enumerate(principal_sources(fitted) if "tempo" in theta else (), 1):
        ratios = np.exp(centred(apply(theta["tempo"], axis), np.exp(theta["log_speed"])))
        yield Quantity(f"tempo_{number}", np.exp(total(theta["pace_with"] * axis)), "ratio", True)
        for name in fitted.markers:
            yield Quantity(f"tempo_{number}[{name}]", ratios[fitted.axis(name)], "ratio", True)


def _response(
    fitted: Fitted, theta: Parameters, stage: np.ndarray, effect: str, axis: np.ndarray
) -> np.ndarray:
    """The derivative of the typical subject's markers at a stage, along one of their effects."""
    above, below = (
        fitted.course.expected(theta, fitted.nobody()._replace(**{effect: h * axis}), stage)
        for h in (STEP, -STEP)
    )
    return (fitted.to_table(above, bounded=False) - fitted.to_table(below, bounded=False)) / (
        2 * STEP
    )


def principal_sources(fitted: Fitted) -> np.ndarray:
    """Unit sources, (number, sources, 1, 1), in the rotation that makes A's columns orthogonal.

    Only A Aᵀ is identified. The largest column comes first, and its largest entry is positive.
    """
    theta = on_lanes(fitted.theta)
    mixing = orthogonal(theta["mixing"], np.exp(theta["log_speed"])[:, None])[..., 0, 0]
    left, _, right = np.linalg.svd(mixing, full_matrices=False)
    signs = np.sign(left[np.abs(left).argmax(axis=0), np.arange(len(right))])
    return (signs[:, None] * right)[..., None, None]
