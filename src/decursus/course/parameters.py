"""The parameters in the table's own units, with standard errors by the delta method."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from decursus.course.fitted import Fitted
from decursus.course.trajectory import orthogonal
from decursus.inference.density import Parameters, flatten, on_lanes, unflatten

NUDGE = 0.01  # in standard errors


class Quantity(NamedTuple):
    """A function of the parameters, at each of several. Positive ones get intervals on logs."""

    name: str
    values: np.ndarray
    unit: str
    positive: bool = False


def parameter_table(fitted: Fitted) -> pd.DataFrame:
    """Estimate, standard error, 95% interval and unit of each parameter."""
    nudges = NUDGE * np.hstack([np.zeros((len(fitted.root), 1)), fitted.root, -fitted.root])
    theta = unflatten((flatten(fitted.theta)[:, None] + nudges)[:, None], fitted.theta)
    rows = {each.name: _row(each) for each in quantities(fitted, theta)}
    columns = ["estimate", "se", "lower", "upper", "unit"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("parameter")


def _row(quantity: Quantity) -> tuple[float, float, float, float, str]:
    estimate, *nudged = np.ravel(quantity.values)
    up, down = np.split(np.array(nudged), 2)
    se = float(np.linalg.norm(up - down) / (2 * NUDGE)) if nudged else np.nan
    reach = ndtri(0.975) * se * np.array([-1, 1])
    lower, upper = estimate * np.exp(reach / estimate) if quantity.positive else estimate + reach
    return estimate, se, lower, upper, quantity.unit


def quantities(fitted: Fitted, theta: Parameters) -> Iterator[Quantity]:
    """Everything that is reported, for parameters that end in the axes (1, variants)."""
    stage, unit = fitted.onset_stage(theta), fitted.layout.unit
    yield from _timing(fitted, theta, stage)

    def own(scaled: np.ndarray) -> np.ndarray:
        return fitted.to_table(scaled, bounded=False)

    step = 1e-3
    value, before, after = (own(fitted.typical(stage + h, theta)) for h in (0, -step, step))
    rate = (after - before) / (2 * step * fitted.clock.unit)
    # The SD is not constant on a power scale, so it is given at the marker's median.
    noise = [
        np.exp(theta["log_noise"][fitted.axis(name)]) / abs(scale.slope(np.array(scale.centre)))
        for name, scale in ((name, fitted.scales[name]) for name in fitted.markers)
    ]
    for k, name in enumerate(fitted.markers):
        yield Quantity(f"at_onset[{name}]", value[k], name)
    for k, name in enumerate(fitted.markers):
        yield Quantity(f"rate[{name}]", rate[k], f"{name} / {unit}")
    for k, name in enumerate(fitted.markers):
        yield Quantity(f"noise[{name}]", noise[k], name, positive=True)
    for number, axis in enumerate(principal_sources(fitted), 1):
        above, below = (
            own(fitted.course.expected(theta, fitted.nobody()._replace(sources=h * axis), stage))
            for h in (step, -step)
        )
        for k, name in enumerate(fitted.markers):
            yield Quantity(f"source_{number}[{name}]", (above - below)[k] / (2 * step), name)


def _timing(fitted: Fitted, theta: Parameters, stage: np.ndarray) -> Iterator[Quantity]:
    """An anchor Δ past the model's own onset is reached Δ/pace later, and 1/pace is log-normal."""
    delay, variance = stage - theta["onset"], np.exp(2 * theta["pace_spread"])
    mean = theta["onset"] + delay * np.exp(variance / 2)
    spread = np.exp(2 * theta["onset_spread"]) + delay**2 * np.exp(variance) * np.expm1(variance)
    unit = fitted.layout.unit
    yield Quantity("onset_mean", fitted.clock.inverse(mean), unit)
    yield Quantity("onset_sd", fitted.clock.unit * np.sqrt(spread), unit, positive=True)
    yield Quantity("log_pace_sd", np.sqrt(variance), "log ratio", positive=True)


def principal_sources(fitted: Fitted) -> np.ndarray:
    """Unit sources, (number, sources, 1, 1), in the rotation that makes A's columns orthogonal.

    Only A Aᵀ is identified. The largest column comes first, and its largest entry is positive.
    """
    theta = on_lanes(fitted.theta)
    mixing = orthogonal(theta["mixing"], np.exp(theta["log_speed"])[:, None])[..., 0, 0]
    left, _, right = np.linalg.svd(mixing, full_matrices=False)
    signs = np.sign(left[np.abs(left).argmax(axis=0), np.arange(len(right))])
    return (signs[:, None] * right)[..., None, None]
