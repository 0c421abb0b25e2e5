"""The cumulative incidence of each cause, for subjects who are free of events so far.

A hazard follows what visits show, so each draw has visits of its own to come, at the usual gap.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from decursus.base.draws import stratified
from decursus.base.errors import InputError, within
from decursus.cohort import Cohort, read_times
from decursus.cohort.cohort import as_typed
from decursus.cohort.io.tables import Source
from decursus.cohort.visits.subjects import named
from decursus.course.core.fitted import Fitted
from decursus.course.predict import forecast, plausibility
from decursus.course.predict.posterior import Piece, Posterior, quantiles
from decursus.inference.blocks import Batch, one_blas_thread
from decursus.inference.repeatable import over_repeatable

DRAWS = 128
FEWEST_STEPS, MOST_STEPS = 6, 24  # in the longest follow-up, at which the course is worked out
PIECES = 4  # of a step, in each of which the hazards count as constant
FARTHEST = 2  # times the longest follow-up
SAME_DAY = 1e-4  # of that follow-up
MOST_ERROR = 5  # in a log hazard, beyond which an error is no longer linear


class Grid(NamedTuple):
    """So many `steps` of some `length` in model time, with a visit after `every` so many."""

    steps: int
    length: float
    every: int


def last_known_free(fitted: Fitted, history: Cohort, given: Source | None) -> np.ndarray:
    """When each subject was: as `given`, or else at their last visit."""
    start, slack = history.last_visit, SAME_DAY * longest(fitted)
    if given is None:
        return start
    with within("`given`"):
        _, who, time, _ = read_times(given, history)
        plausibility.check_times(fitted, history, who, time)
        start[who] = time
        for wrong, problem in (
            (start[who] != time, "There are several times for {}. Keep the latest."),
            (
                time < history.last_visit[who] - slack,
                "The time comes before the last visit of {}. Leave out the later visits.",
            ),
        ):
            if wrong.any():
                raise InputError(problem.replace("{}", named(history.ids[np.unique(who[wrong])])))
    return np.fmax(start, history.last_visit)


def longest(fitted: Fitted) -> float:
    """The follow-up for events in training, in the table's time."""
    return fitted.frame.causes.longest * fitted.frame.design.time_sd


def incidence(
    fitted: Fitted,
    history: Cohort,
    start: np.ndarray,
    who: np.ndarray,
    time: np.ndarray,
    *,
    level: float = 0.9,
    seed: int = 0,
    slowing: float = 0.0,
) -> np.ndarray:
    """Mean, lower and upper, (3, causes, rows), from each subject's `start` to each row's `time`.

    From the start on, their course may be slowed by some share.
    """
    ahead = _horizons(fitted, history.ids[who], time - start[who])
    start = np.nan_to_num(start, nan=fitted.frame.design.entry_mean)
    fitted = replace(fitted, censored=bool(history.censored.any()))
    course, theta, process = fitted.course, fitted.theta, fitted.process.single()
    subjects = course.with_stage_error(fitted.encode(history.free_until(start)), theta)
    grid, rng = _grid(fitted, ahead.max()), np.random.default_rng(seed)
    respond, factors = fitted.root.size > 0, np.reshape(fitted.frame.causes.factors, (-1, 1, 1))
    errors = forecast.STEP * forecast.parameter_errors(fitted, rng, DRAWS)
    normal = [stratified(len(fitted.markers), DRAWS, seed=seed + 1 + j) for j in range(grid.steps)]
    future = np.array(normal, np.float32).mT
    position = np.round(ahead / fitted.clock.unit / grid.length * PIECES, 5)

    def of_block(
        batch: Batch, z: np.ndarray, response: np.ndarray | None, rng: np.random.Generator
    ) -> Piece:
        block = Posterior(batch.members, subjects.take(batch.members), process, z, rng, response)
        owner, rows = np.nonzero(batch.members[:, None] == who)
        hazards = uncertain = factors * _hazards(block, grid, future, slowing)
        if respond:
            moved = _hazards(forecast.with_errors(block, errors, fitted), grid, future, slowing)
            change = np.log((factors * moved + 1e-30) / (hazards + 1e-30)) / forecast.STEP
            uncertain = hazards * np.exp(change.clip(-MOST_ERROR, MOST_ERROR))
        risk = _risks(hazards)(owner, position[rows]).mean(axis=-1)
        _, lower, upper = quantiles(_risks(uncertain)(owner, position[rows]), level).swapaxes(0, 1)
        return rows, np.array([risk, np.minimum(lower, risk), np.maximum(upper, risk)])

    with one_blas_thread():
        pieces = over_repeatable(
            of_block, course, theta, subjects, draws=DRAWS, seed=seed, respond=respond
        )
    rows, found = (np.concatenate(x, axis=-1) for x in zip(*pieces, strict=True))
    return found[..., np.argsort(rows)]


def as_table(fitted: Fitted, rows: pd.DataFrame, found: np.ndarray) -> pd.DataFrame:
    """One line for each row and cause."""
    labels = tuple(as_typed(np.array(fitted.frame.causes.labels, object)))
    table = forecast.as_table(rows, labels, found)
    return table.rename(columns={"marker": "cause", "median": "risk"})


def _horizons(fitted: Fitted, ids: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    most, unit = longest(fitted), fitted.layout.unit
    if (wrong := ~(ahead >= -SAME_DAY * most)).any():
        raise InputError(
            f"A risk needs a time after {named(pd.unique(ids[wrong]))} were last known to be free "
            "of events. Ask for a later one, or say when that was with given= (--given)."
        )
    if ahead.max() > FARTHEST * most:
        raise InputError(
            f"A horizon of {ahead.max():.4g} {unit} is far beyond all follow-up in training, which "
            f"was up to about {most:.3g}. Ask for {FARTHEST * most:.3g} at most."
        )
    return ahead.clip(0)


def _grid(fitted: Fitted, farthest: float) -> Grid:
    """Only its end depends on what is asked, so a risk does not."""
    most = longest(fitted)
    gap = min(max(fitted.frame.design.spacing, most / MOST_STEPS), most)
    every = int(np.ceil(round(gap / most * FEWEST_STEPS, 5)))
    length = float(np.float32(round(gap / every / fitted.clock.unit, 7)))
    return Grid(int(farthest / fitted.clock.unit / length + 1e-4) + 1, length, every)


def _hazards(posterior: Posterior, grid: Grid, normal: np.ndarray, slowing: float) -> np.ndarray:
    """Over each piece of the grid: (pieces, causes, subjects, draws)."""
    traits = posterior.subjects.by_draw
    hazards, start = posterior.process.hazards(posterior.effects, traits), traits["free"]
    _, state = posterior.at(np.arange(len(start)), start)
    point, pieces = hazards.point(start, hazards.trajectory.at(start), state), []
    for j in range(1, grid.steps + 1):
        time, lived = (start + np.float32(j * grid.length * x) for x in (1, 1 - slowing))
        expected, state = hazards.trajectory.at(lived), hazards.predicted(state, lived)
        later = hazards.point(lived, expected, state)._replace(time=time)
        pieces += hazards.in_pieces(point, later, PIECES)
        point = later
        if j % grid.every == 0 and j < grid.steps:
            state = state.informed(hazards.noise.predictive(state, expected).gain, normal[j - 1])
            point = hazards.point(lived, expected, state)._replace(time=time)
    return np.array([np.broadcast_to(x, (len(x), *posterior.z.shape[1:])) for x in pieces], float)


def _risks(hazards: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """As a function of rows' owners and positions among the pieces, (causes, rows, draws)."""
    overall = hazards.sum(axis=1, keepdims=True) + 1e-300
    reaching = np.exp(overall - np.cumsum(overall, axis=0)) * hazards / overall
    within_piece = -reaching * np.expm1(-overall)
    before = np.cumsum(within_piece, axis=0) - within_piece

    def at(owner: np.ndarray, position: np.ndarray) -> np.ndarray:
        piece, share = position.astype(int), position[:, None, None] % 1
        own = (piece, slice(None), owner)
        return (
            (before[own] - reaching[own] * np.expm1(-share * overall[own]))
            .swapaxes(0, 1)
            .clip(0, 1)
        )

    return at
