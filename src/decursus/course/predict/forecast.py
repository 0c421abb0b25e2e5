"""Forecasts of the future and imputations of the past."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from decursus.base.errors import InputError
from decursus.base.notes import Note, announce
from decursus.base.ragged import starts
from decursus.cohort import Cohort
from decursus.cohort.visits.subjects import named
from decursus.course.core.density import Course
from decursus.course.core.fitted import Fitted
from decursus.course.parts.drift import Belief, carry, combine
from decursus.course.predict.residuals import residuals
from decursus.course.predict.subjects import (
    DRAWS,
    Posterior,
    Summaries,
    batches,
    in_order,
    quantiles,
    summarise_posteriors,
)
from decursus.course.predict.unusual import lasting_changes
from decursus.inference.density import Parameters, Subjects, flatten, on_lanes, unflatten

# Subjects × markers, and rows × markers, at a time, so that their draws stay in the cache.
SUBJECT_CELLS, ROW_CELLS = 96, 768
NUDGE = 0.05  # of an error in the parameters: small enough to be linear
EDGE = 0.1  # of a marker's range: how soon beyond it errors become proportional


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
    time = fitted.clock.forward(time).astype(np.float32)
    order = np.argsort(who, kind="stable")
    rows_of = np.split(order, np.searchsorted(who[order], np.arange(1, len(history.ids))))
    strata, markers = _strata(fitted), len(fitted.markers)
    ends = fitted.course.trajectory.ends.astype(np.float32)[..., None, None]

    def of_few(
        few: Posterior, normal: np.ndarray, nudge: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        wanted = [rows_of[i] for i in few.members]
        rows = np.concatenate(wanted)
        owners = np.repeat(np.arange(len(wanted)), [len(each) for each in wanted])
        if few.lasting is not None:
            found = residuals(few.course, few.theta, few.subjects, few.effects)
            steps = lasting_changes(found, few.lasting, few.subjects)
        nudged = None if nudge is None else _nudged(few, nudge, fitted.theta)
        for some in batches(len(rows), len(rows) * markers / ROW_CELLS):
            owner, when = owners[some], time[rows[some], None]
            draws = _measure(few, owner, when, normal)
            if nudged:
                # To first order only: far along a flat direction the curves would bend away.
                error = (_measure(nudged, owner, when, normal) - draws) / NUDGE
                draws = with_error(draws, error, *ends)
            if few.lasting is not None:
                expected = few.course.expected(few.theta, few.effects.take(owner), when)
                draws += steps.at(owner, when, expected)
            yield rows[some], summary(draws, rows[some])

    def of_block(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
        normal = posterior.rng.permuted(np.broadcast_to(strata, (markers, 1, DRAWS)), axis=-1)
        nudge = _nudge(fitted, posterior.rng) if posterior.response is not None else None
        count = len(posterior.members)
        groups = batches(count, count * markers / SUBJECT_CELLS)
        pieces = (piece for few in groups for piece in of_few(posterior.take(few), normal, nudge))
        rows, found = (np.concatenate(x, axis=-1) for x in zip(*pieces, strict=True))
        return rows, found

    respond = fitted.options.uncertainty and fitted.root.size > 0
    return summarise_posteriors(of_block, fitted, history, seed=seed, respond=respond)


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


def _strata(fitted: Fitted) -> np.ndarray:
    """Evenly spread normal scores of the noise, which halve the Monte Carlo error.

    Slips take the outermost ranks, so that intervals leave room for them.
    """
    slips = fitted.course.observation.law(on_lanes(fitted.theta)).get("slips", 0.0)
    ranks = ((np.arange(DRAWS) + 0.5) / DRAWS - slips / 2) / (1 - slips)
    return ndtri(ranks.clip(3e-5, 1 - 3e-5)).astype(np.float32)


def _nudge(fitted: Fitted, rng: np.random.Generator) -> np.ndarray:
    """A small part of an error in the parameters, for each draw."""
    normal = rng.standard_normal((fitted.root.shape[1], DRAWS), np.float32)
    return NUDGE * fitted.root.astype(np.float32) @ normal


def _nudged(posterior: Posterior, nudge: np.ndarray, like: Parameters) -> Posterior:
    """Each draw under its own parameters, which its effects follow."""
    theta = unflatten(flatten(posterior.theta)[:, None, None] + nudge[:, None], like)
    z = posterior.z + (posterior.response @ nudge).swapaxes(0, 1)
    return posterior._replace(theta=theta, z=z)


def _measure(
    posterior: Posterior, owner: np.ndarray, time: np.ndarray, normal: np.ndarray
) -> np.ndarray:
    """A measurement of `owner` at `time` for each draw."""
    course, theta, subjects = posterior.course, posterior.theta, posterior.subjects
    effects = posterior.effects
    noise, law, belief = course.observation, course.observation.law(theta), None
    if noise.drift:
        subjects = course.arrange(subjects)
        given = (course, law, course.trajectory.path(theta, effects), subjects, owner)
        earlier = _visits_until(subjects, owner, time)
        belief = carry(belief_after(*given, earlier, 1), law["drift"], time)
        if (later := subjects.counts[owner] - earlier).any():
            future = carry(belief_after(*given, later, -1), law["drift"], time)
            belief = combine(belief, future, law["drift"])
    return noise.measure(law, belief, course.expected(theta, effects.take(owner), time), normal)


def _visits_until(subjects: Subjects, owner: np.ndarray, time: np.ndarray) -> np.ndarray:
    earlier = subjects.visits["time"][..., None, :] <= time
    return np.sum((subjects.owner == owner[:, None]) & earlier, axis=-1)


def belief_after(
    course: Course,
    law: dict,
    path: tuple,
    subjects: Subjects,
    owner: np.ndarray,
    taken: np.ndarray,
    way: int,
) -> Belief:
    """The belief about each `owner` after their first (or, backwards, last) `taken` visits.

    `taken` may have a row for each marker.
    """
    noise, counts, shape = course.observation, subjects.counts, path[0].shape
    taken = np.broadcast_to(taken, (shape[0], len(owner)))
    belief = noise.begin(law, shape[1:], np.zeros((len(counts), 1), np.float32))
    found = Belief(*(np.broadcast_to(x, shape)[:, owner].copy() for x in belief))
    for j in range(taken.max(initial=0)):
        rows = starts(counts) + np.clip(j if way > 0 else counts - 1 - j, 0, counts - 1)
        visit = {
            name: x.take(rows, -1, mode="clip")[..., None] for name, x in subjects.visits.items()
        }
        belief = carry(belief, law["drift"], visit["time"])
        belief = noise.update(law, belief, course.trajectory.at(path, visit["time"]), visit)
        marker, row = np.nonzero(taken == j + 1)
        for into, x in zip(found, belief, strict=True):
            into[marker, row] = np.broadcast_to(x, shape)[marker, owner[row]]
    return found


def after_last_visit(
    history: Cohort, ahead: float | Sequence[float]
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The rows of a forecast that counts from each subject's last visit."""
    steps = pd.to_numeric(np.atleast_1d(ahead), errors="coerce").astype(float)
    if not len(steps) or not np.isfinite(steps).all():
        raise InputError(f"ahead must be one or more numbers, such as [1, 2, 5], not {ahead}.")
    announce(untimed(history))
    timed = np.flatnonzero(~np.isnan(last := history.last_visit))
    if not len(timed):
        raise InputError("No subject has a time for `ahead` to count from. Give times with `at`.")
    who, time = np.repeat(timed, len(steps)), np.add.outer(last[timed], steps).ravel()
    return pd.DataFrame({"subject": history.ids[who], "time": time}), who, time


def untimed(history: Cohort) -> list[Note]:
    """A note on any subjects whom `after_last_visit` leaves out."""
    ids = history.ids[np.isnan(history.last_visit)]
    return [Note(t"Left out {named(ids)}, with no time to count from.")] if len(ids) else []


def as_table(rows: pd.DataFrame, markers: tuple[str, ...], found: np.ndarray) -> pd.DataFrame:
    """One line for each of the rows and markers."""
    table = rows.iloc[np.repeat(np.arange(len(rows)), len(markers))].reset_index(drop=True)
    median, lower, upper = found.swapaxes(1, 2).reshape(3, -1)
    return table.assign(marker=list(markers) * len(rows), median=median, lower=lower, upper=upper)
