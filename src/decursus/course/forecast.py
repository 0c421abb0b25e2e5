"""Forecasts of the future and imputations of the past."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from decursus.base.errors import InputError
from decursus.cohort import Cohort
from decursus.course.density import Course
from decursus.course.drift import Belief, carry, combine
from decursus.course.fitted import Fitted
from decursus.course.subjects import DRAWS, Posterior, in_order, quantiles, summarise_posteriors
from decursus.inference.density import Parameters, Subjects, flatten, on_lanes, starts, unflatten

CELLS = 96  # subjects × markers at a time, so that their draws stay in the cache
NUDGE = 0.05


def predict(
    fitted: Fitted, history: Cohort, who: np.ndarray, time: np.ndarray, *, level: float, seed: int
) -> np.ndarray:
    """Median, lower and upper of what will be measured, (3, markers, rows), in the user's units."""
    scaled = summarise_draws(
        lambda draws, _: quantiles(draws, level), fitted, history, who, time, seed
    )
    return in_order(fitted.recorded(scaled).swapaxes(0, 1))


def summarise_draws(
    summary: Callable[[np.ndarray, np.ndarray], np.ndarray],
    fitted: Fitted,
    history: Cohort,
    who: np.ndarray,
    time: np.ndarray,
    seed: int,
) -> np.ndarray:
    """Collect `summary(measurements, rows)`, of (markers, rows, draws) in the model's units."""
    time = fitted.clock.forward(time).astype(np.float32)
    order = np.argsort(who, kind="stable")
    rows_of = np.split(order, np.searchsorted(who[order], np.arange(1, len(history.ids))))
    strata = _strata(fitted)

    def of_block(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
        shape = (len(fitted.markers), 1, DRAWS)
        normal = posterior.rng.permuted(np.broadcast_to(strata, shape), axis=-1)
        nudge = _nudge(fitted, posterior.rng) if posterior.response is not None else None
        everyone, pieces = np.arange(len(posterior.members)), []
        for few in np.array_split(
            everyone, min(len(everyone), 1 + len(everyone) * shape[0] // CELLS)
        ):
            wanted = [rows_of[i] for i in posterior.members[few]]
            rows = np.concatenate(wanted)
            owner = np.repeat(np.arange(len(few)), [len(each) for each in wanted])
            plan = (posterior.subjects.take(few), owner, time[rows, None], normal)
            z = posterior.z[:, few]
            draws = _measure(posterior.course, posterior.theta, z, *plan)
            if nudge is not None:
                # To first order only: far along a flat direction the curves would bend away.
                theta = unflatten(
                    flatten(posterior.theta)[:, None, None] + nudge[:, None], fitted.theta
                )
                z = z + (posterior.response[few] @ nudge).swapaxes(0, 1)
                draws += (_measure(posterior.course, theta, z, *plan) - draws) / NUDGE
            pieces.append((rows, summary(draws, rows)))
        rows, found = (np.concatenate(x, axis=-1) for x in zip(*pieces, strict=True))
        return rows, found

    respond = fitted.options.uncertainty and fitted.root.size > 0
    return summarise_posteriors(of_block, fitted, history, seed=seed, respond=respond)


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


def _measure(
    course: Course,
    theta: Parameters,
    z: np.ndarray,
    subjects: Subjects,
    owner: np.ndarray,
    time: np.ndarray,
    normal: np.ndarray,
) -> np.ndarray:
    """A measurement of `owner` at `time` for each draw of z."""
    traits = {name: trait[..., None].astype(np.float32) for name, trait in subjects.traits.items()}
    effects = course.population.effects(theta, z, traits)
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
