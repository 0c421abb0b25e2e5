"""Forecasts of the future and imputations of the past."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from decursus.base.errors import InputError
from decursus.cohort import Cohort
from decursus.course.effects import Effects
from decursus.course.fitted import Fitted
from decursus.course.subjects import DRAWS, Posterior, in_order, quantiles, summarise_posteriors

CELLS = 256  # rows × markers at a time, so that their draws stay in the cache


def predict(
    fitted: Fitted, history: Cohort, who: np.ndarray, time: np.ndarray, *, level: float, seed: int
) -> np.ndarray:
    """Median, lower and upper of what will be measured, (3, markers, rows), in the user's units."""
    course, time = fitted.course, fitted.clock.forward(time).astype(np.float32)
    order = np.argsort(who, kind="stable")
    rows_of = np.split(order, np.searchsorted(who[order], np.arange(1, len(history.ids))))
    # Evenly spread noise, dealt at random to the draws, halves the Monte Carlo error.
    strata = ndtri((np.arange(DRAWS) + 0.5) / DRAWS).astype(np.float32)

    def summary(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
        rows = np.concatenate([rows_of[i] for i in posterior.members])
        owner = np.repeat(
            np.arange(len(posterior.members)), [len(rows_of[i]) for i in posterior.members]
        )
        law = course.observation.law(posterior.theta)
        pieces = []
        for chunk in np.array_split(
            np.arange(len(rows)), 1 + len(rows) * len(fitted.scales) // CELLS
        ):
            effects = Effects(*(x[..., owner[chunk], :] for x in posterior.effects))
            expected = course.expected(posterior.theta, effects, time[rows[chunk], None])
            measured = course.observation.measure(law, expected, posterior.rng.permutation(strata))
            pieces.append(quantiles(measured, level))
        return rows, np.concatenate(pieces, axis=-1)

    scaled = summarise_posteriors(summary, fitted, history, seed=seed)
    return in_order(fitted.to_table(scaled).swapaxes(0, 1))


def after_last_visit(
    history: Cohort, ahead: float | Sequence[float]
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The rows of a forecast that counts from each subject's last visit."""
    steps = pd.to_numeric(np.atleast_1d(ahead), errors="coerce").astype(float)
    if not len(steps) or not np.isfinite(steps).all():
        raise InputError(f"ahead must be one or more numbers, such as [1, 2, 5], not {ahead}.")
    last = np.full(len(history.ids), np.nan)
    last[history.subject] = history.time
    for label in history.ids[np.isnan(last)]:
        raise InputError(
            f"Subject {label} has no measurement for `ahead` to count from. Give times with `at`."
        )
    who, time = np.repeat(np.arange(len(last)), len(steps)), np.add.outer(last, steps).ravel()
    return pd.DataFrame({"subject": history.ids[who], "time": time}), who, time


def as_table(rows: pd.DataFrame, markers: tuple[str, ...], found: np.ndarray) -> pd.DataFrame:
    """One line for each of the rows and markers."""
    table = rows.iloc[np.repeat(np.arange(len(rows)), len(markers))].reset_index(drop=True)
    median, lower, upper = found.swapaxes(1, 2).reshape(3, -1)
    return table.assign(marker=list(markers) * len(rows), median=median, lower=lower, upper=upper)
