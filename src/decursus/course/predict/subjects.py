"""Each subject's onset, pace and shifts, and when their markers will cross a threshold."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.cohort import Cohort
from decursus.course.core.fitted import Fitted
from decursus.course.predict.posterior import (
    Piece,
    Posterior,
    in_order,
    quantiles,
    summarise_posteriors,
)

DRAWS = 512  # which put a 5% quantile within about a tenth of an SD


class Placement(NamedTuple):
    """Subjects' table, and one posterior draw of each: (stage, pace and sources, subjects)."""

    table: pd.DataFrame
    draw: np.ndarray


def place(fitted: Fitted, history: Cohort, *, level: float = 0.9, seed: int = 0) -> Placement:
    """Onset, pace and shifts. A shift is how far a marker is from typical at onset."""
    stage = fitted.onset_stage().astype(np.float32)

    def summary(posterior: Posterior) -> Piece:
        own = posterior.effects
        onset = own.time_at(stage)
        draws = np.stack([onset, own.pace, *posterior.own_curves()(onset)])
        last = np.stack([own.stage, own.pace, *own.sources])[:, None, :, -1].repeat(3, axis=1)
        return posterior.members, np.concatenate([quantiles(draws, level), last])

    results, unusual = summarise_posteriors(summary, fitted, history, seed=seed, draws=DRAWS)
    (onset, pace, *at_onset), last = np.split(results, [2 + len(fitted.markers)])
    found = {"onset": fitted.clock.inverse(onset), "pace": pace.astype(float)}
    if len(fitted.markers) > 1 or fitted.process.filter.lasting:
        shifts = fitted.to_table(np.array(at_onset)) - fitted.to_table(fitted.typical(stage))
        for marker, shift in zip(fitted.markers, shifts, strict=True):
            found[f"shift_{marker}"] = in_order(shift)
    table = pd.DataFrame({"subject": history.ids} | interval_columns(found) | {"unusual": unusual})
    return Placement(table, last[:, 0])


def interval_columns(found: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Three columns for each median, lower and upper."""
    sides = ("", "_lower", "_upper")
    return {name + side: x[i] for name, x in found.items() for i, side in enumerate(sides)}


def time_to(
    fitted: Fitted, history: Cohort, thresholds: dict[str, float], *, level: float, seed: int
) -> pd.DataFrame:
    """When each subject's noise-free curve passes each threshold."""
    if not thresholds:
        raise InputError('Give at least one threshold, such as {"MMSE": 24}.')

    def summary(posterior: Posterior) -> Piece:
        curves, effects = posterior.own_curves(), posterior.effects
        times = [fitted.crossing(curves, effects, *item) for item in thresholds.items()]
        return posterior.members, quantiles(np.array(times), level)

    times, unusual = summarise_posteriors(summary, fitted, history, seed=seed, draws=DRAWS)
    median, lower, upper = fitted.clock.inverse(times).transpose(1, 2, 0).reshape(3, -1)
    return pd.DataFrame(
        {
            "subject": np.repeat(history.ids, len(thresholds)),
            "marker": list(thresholds) * len(history.ids),
            "threshold": list(thresholds.values()) * len(history.ids),
            "median": median,
            "lower": lower,
            "upper": upper,
            "unusual": np.repeat(unusual, len(thresholds)),
        }
    )
