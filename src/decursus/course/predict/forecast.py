"""Forecasts of the future and imputations of the past."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from decursus.base.arrays import Arrays
from decursus.base.errors import InputError
from decursus.base.notes import Note, announce
from decursus.base.ragged import runs
from decursus.cohort import Cohort
from decursus.cohort.visits.subjects import named
from decursus.course.core.assembly import occasions
from decursus.course.core.fitted import Fitted
from decursus.course.predict.correction import second_stage
from decursus.course.predict.posterior import (
    Piece,
    Posterior,
    Summaries,
    in_order,
    quantiles,
    summarise_posteriors,
)
from decursus.course.predict.residuals import residuals
from decursus.course.predict.unusual import lasting_changes
from decursus.inference.delta import moved

# Draws of subjects' markers, and of rows' markers, at a time, so that they stay in the cache.
SUBJECT_CELLS, ROW_CELLS = 96 * 1024, 768 * 1024
DRAWS, NOISES = 256, 4  # of the effects, which are dear, and of the noise about each of those
STEP = 0.05  # of an error in the parameters: small enough to be linear
OUTERMOST = 3e-5  # the rank at 4 SDs, where outliers are drawn
EDGE = 0.1  # of a marker's range: how soon beyond it errors become proportional


class Errors(NamedTuple):
    """Each draw's own error in the flattened parameters, and what that does to it."""

    in_parameters: np.ndarray
    in_draws: np.ndarray


def predict(
    fitted: Fitted, history: Cohort, who: np.ndarray, time: np.ndarray, *, level: float, seed: int
) -> Summaries:
    """Median, lower and upper of what will be measured, (3, markers, rows), in the user's units."""
    scaled, unusual = summarise_draws(
        lambda draws, _: quantiles(draws, level), fitted, history, who, time, seed
    )
    recorded = fitted.recorded(scaled, history.extremes[..., who])
    return Summaries(in_order(recorded.swapaxes(0, 1)), unusual)


def summarise_draws(
    summary: Callable[[np.ndarray, np.ndarray], np.ndarray],
    fitted: Fitted,
    history: Cohort,
    who: np.ndarray,
    time: np.ndarray,
    seed: int,
) -> Summaries:
    """Collect `summary(measurements, rows)`, of (markers, rows, draws) in the model's units."""
    correct = second_stage(fitted, history, who, time)
    visits = occasions(fitted.frame, history, who, time)

    def of_block(posterior: Posterior) -> Piece:
        pieces = (
            (rows, summary(correct(draws, rows), rows))
            for rows, draws, _ in measurements(fitted, posterior, who, visits, NOISES)
        )
        rows, found = (np.concatenate(x, axis=-1) for x in zip(*pieces, strict=True))
        return rows, found

    respond = fitted.options.uncertainty and fitted.root.size > 0
    return summarise_posteriors(of_block, fitted, history, seed=seed, draws=DRAWS, respond=respond)


def measurements(
    fitted: Fitted, block: Posterior, who: np.ndarray, visits: Arrays, noises: int
) -> Iterator[tuple[np.ndarray, np.ndarray, Errors | None]]:
    """The model's own draws for the rows of a block's members, a few rows at a time.

    Each draw of the effects gives so many `noises`, one from each stratum of the noise.
    """
    markers, count, ends = len(fitted.markers), block.z.shape[-1], fitted.ends[..., None, None]
    strata = np.broadcast_to(_strata(fitted, noises * count), (markers, 1, noises * count))
    normal = block.rng.permuted(np.array(np.split(strata, noises, axis=-1)), axis=-1)
    steps = None if block.response is None else parameter_errors(fitted, block.rng, count)
    asked = np.flatnonzero(np.isin(who, block.members))
    for group in runs(len(block.members), block.z[0].size * markers / SUBJECT_CELLS):
        few = block.take(group)
        owners, places = np.nonzero(few.members[:, None] == who[asked])
        rows = asked[places]
        if few.lasting is not None:
            found = residuals(few.process, few.subjects, few.effects)
            changes = lasting_changes(found, few.lasting, few.subjects)
        perturbed = None if steps is None else with_errors(few, STEP * steps, fitted)
        for some in runs(len(rows), len(rows) * markers * noises * count / ROW_CELLS):
            visit = {name: x[rows[some], None] for name, x in visits.items()}
            owner, when, errors = owners[some], visit["time"], None
            draws = _measure(few, owner, visit, normal)
            if perturbed and steps is not None:
                # To first order only: far along a flat direction the curves would bend away.
                errors = Errors(steps, (_measure(perturbed, owner, visit, normal) - draws) / STEP)
                draws = with_error(draws, errors.in_draws, *ends)
            if few.lasting is not None:
                expected = few.process.expected(few.effects.take(owner), when)
                draws += np.tile(changes.at(owner, when, expected), noises)
            yield rows[some], draws, errors


def with_error(
    draws: np.ndarray, error: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Add a first-order error, in such a way that it cannot turn a curve back.

    Beyond the training range, a curve's slope may be unknown to within a large factor. A linear
    error would then make it negative. So a move back to the range is linear in the log of the
    distance from it.
    """
    edge, inside = EDGE * (high - low), draws.clip(low, high)
    side, beyond = np.sign(draws - inside), np.abs(draws - inside) / edge
    left = np.log1p(beyond) + side * error / edge / (1 + beyond)
    left = np.where(left > 0, np.expm1(np.minimum(left, np.log1p(beyond))), left)
    return np.where(side * error < 0, inside + side * edge * left, draws + error)


def _strata(fitted: Fitted, draws: int) -> np.ndarray:
    """Evenly spread normal scores of the noise, which halve the Monte Carlo error.

    Outliers take the outermost ranks, so that intervals leave room for them.
    """
    outliers = fitted.process.filter.laws.contamination()
    ranks = ((np.arange(draws) + 0.5) / draws - outliers / 2) / (1 - outliers)
    return ndtri(ranks.clip(OUTERMOST, 1 - OUTERMOST)).astype(np.float32)


def parameter_errors(fitted: Fitted, rng: np.random.Generator, draws: int) -> np.ndarray:
    """An error in the parameters, for each draw."""
    normal = rng.standard_normal((fitted.root.shape[1], draws), np.float32)
    return fitted.root.astype(np.float32) @ normal


def with_errors(posterior: Posterior, steps: np.ndarray, fitted: Fitted) -> Posterior:
    """Each draw under its own parameters, which its effects follow."""
    assert posterior.response is not None
    z = posterior.z + (posterior.response @ steps).swapaxes(0, 1)
    return posterior._replace(
        process=replace(posterior.process, theta=moved(fitted.theta, steps)), z=z
    )


def _measure(
    posterior: Posterior, owner: np.ndarray, visit: Arrays, normal: np.ndarray
) -> np.ndarray:
    """A measurement of `owner` at a visit for each draw, under each set of `normal` scores."""
    noise, (trajectory, state) = posterior.process.filter, posterior.at(owner, visit["time"])
    offset = noise.offset(visit, posterior.subjects.by_draw["entry"][owner])
    predictive = noise.predictive(state, trajectory.at(visit["time"]), offset)
    return np.concatenate([noise.laws.quantile(predictive, each) for each in normal], axis=-1)


def after_last_visit(
    history: Cohort, ahead: float | Sequence[float], last: np.ndarray | None = None
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The rows of a forecast that counts from each subject's last visit, or other `last` time."""
    last = history.last_visit if last is None else last
    steps = pd.to_numeric(np.atleast_1d(ahead), errors="coerce").astype(float)
    if not len(steps) or not np.isfinite(steps).all():
        raise InputError(f"ahead must be one or more numbers, such as [1, 2, 5], not {ahead}.")
    announce(untimed(history, last))
    timed = np.flatnonzero(~np.isnan(last))
    if not len(timed):
        raise InputError("No subject has a time for `ahead` to count from. Give times with `at`.")
    who, time = np.repeat(timed, len(steps)), np.add.outer(last[timed], steps).ravel()
    return pd.DataFrame({"subject": history.ids[who], "time": time}), who, time


def untimed(history: Cohort, last: np.ndarray | None = None) -> list[Note]:
    """A note on any subjects whom `after_last_visit` leaves out."""
    ids = history.ids[np.isnan(history.last_visit if last is None else last)]
    return [Note(t"Left out {named(ids)}, with no time to count from.")] if len(ids) else []


def by_marker(rows: pd.DataFrame, markers: tuple[str, ...]) -> pd.DataFrame:
    """One line for each of the rows and markers."""
    table = rows.iloc[np.repeat(np.arange(len(rows)), len(markers))].reset_index(drop=True)
    return table.assign(marker=list(markers) * len(rows))


def as_table(rows: pd.DataFrame, markers: tuple[str, ...], found: np.ndarray) -> pd.DataFrame:
    """Those lines, with their medians and intervals."""
    median, lower, upper = found.swapaxes(1, 2).reshape(3, -1)
    return by_marker(rows, markers).assign(median=median, lower=lower, upper=upper)
