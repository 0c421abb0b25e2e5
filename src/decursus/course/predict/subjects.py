"""Subjects' posteriors: onset, pace, shifts, and when a marker will cross a threshold."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from decursus.base.arrays import Tensor
from decursus.base.errors import InputError
from decursus.cohort import Cohort
from decursus.course.core.density import Course
from decursus.course.core.fitted import Fitted
from decursus.course.parts.effects import Effects
from decursus.course.predict.unusual import (
    SUSPECT,
    UNUSUAL,
    beyond_training,
    judge_readings,
    second_reading,
    typicality,
)
from decursus.course.setting.frame import with_blur
from decursus.inference.blocks import Part, one_blas_thread
from decursus.inference.density import Parameters, Subjects, on_lanes
from decursus.inference.posterior import over_posteriors
from decursus.inference.rivals import over_rivals

DRAWS = 1024
VISIT_CELLS = 2000  # visits × markers whose residuals are held at a time, for every draw
SIDES = ("", "_lower", "_upper")


class Posterior(NamedTuple):
    """Draws z, (effects, subjects, draws), for the `members` of a cohort.

    When the parameters move by a step, z moves by `response @ step`. Those who were read again
    have none, but a share of draws in which each marker's last value is `lasting`.
    """

    members: np.ndarray
    subjects: Subjects
    course: Course
    theta: Parameters
    z: np.ndarray
    response: Tensor
    rng: np.random.Generator
    lasting: np.ndarray | None = None

    @property
    def effects(self) -> Effects:
        """The draws, ending in the axes (subjects, draws)."""
        traits = single({name: x[..., None] for name, x in self.subjects.traits.items()})
        return self.course.population.effects(self.theta, self.z, traits)

    def take(self, few: np.ndarray) -> Self:
        """Of some of the members."""
        return self._replace(
            members=self.members[few],
            subjects=self.subjects.take(few),
            z=self.z[:, few],
            response=None if self.response is None else self.response[few],
            lasting=None if self.lasting is None else self.lasting[:, few],
        )


type Summary = Callable[[Posterior], tuple[np.ndarray, np.ndarray]]


class Summaries(NamedTuple):
    """Results along the last axis, and which subjects are unlike the training cohort."""

    results: np.ndarray
    unusual: np.ndarray


@one_blas_thread()
def summarise_posteriors(
    summary: Summary,
    fitted: Fitted,
    history: Cohort,
    *,
    seed: int,
    draws: int = DRAWS,
    respond: bool = False,
) -> Summaries:
    """Collect `positions, results = summary(posterior)` over blocks.

    With heavy-tailed noise, unusual subjects are read again, and those results stand.
    """
    subjects = with_blur(fitted.frame.encode(history), fitted.theta)
    course, theta = (
        fitted.course.censored(bool(history.censored.any())),
        on_lanes(single(fitted.theta)),
    )
    uncharted = fitted.ranges.time.excludes(history.entry)
    p = np.ones(len(history.ids))

    def first(part: Part, z: np.ndarray, response: Tensor, rng: np.random.Generator) -> tuple:
        own = subjects.take(part.members)
        p[part.members] = typicality(course, theta, own, z)
        return summary(Posterior(part.members, own, course, theta, z, response, rng))

    pieces = over_posteriors(
        first, course, fitted.theta, subjects, draws=draws, seed=seed, respond=respond
    )
    unusual = p < UNUSUAL
    suspect = uncharted | (p < SUSPECT)
    suspect[subjects.owner[beyond_training(course, subjects).any(axis=0)]] = True
    if course.observation.tails and len(few := np.flatnonzero(suspect)):
        odd = subjects.take(few)
        odd = odd._replace(traits=odd.traits | {"blur": np.zeros(len(few))})

        def again(part: Part, readings: list[np.ndarray], rng: np.random.Generator) -> list[tuple]:
            found, cells = [], odd.counts[part.members].sum() * len(fitted.markers)
            for some in batches(len(part.members), cells / VISIT_CELLS):
                own, members = odd.take(part.members[some]), few[part.members[some]]
                whole, earlier = (z[:, some] for z in readings)
                z, lasting, unusual[members] = judge_readings(course, theta, own, whole, earlier)
                found.append(summary(Posterior(members, own, course, theta, z, None, rng, lasting)))
            return found

        rivals = second_reading(course, fitted.theta, odd, uncharted[few])
        blocks = over_rivals(again, course, fitted.theta, rivals, draws=draws, seed=seed)
        pieces = [piece for block in blocks for piece in block] + pieces
    positions, results = (np.concatenate(x, axis=-1) for x in zip(*pieces, strict=True))
    return Summaries(results[..., np.unique(positions, return_index=True)[1]], unusual | uncharted)


def batches(count: int, load: float) -> list[np.ndarray]:
    """Runs of `count` indices, whose work is `load` times what should be done at once."""
    return np.array_split(np.arange(count), max(1, min(count, 1 + int(load))))


def single(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """In single precision, which halves the work on draws."""
    return {name: np.asarray(value, np.float32) for name, value in arrays.items()}


def quantiles(draws: np.ndarray, level: float) -> np.ndarray:
    """The median and the central interval over the last axis, on a new second-to-last axis."""
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.9, not {level}.")
    ranks = (np.array([0.5, (1 - level) / 2, (1 + level) / 2]) * draws.shape[-1]).astype(int)
    return np.sort(draws)[..., ranks].swapaxes(-1, -2)


class Placement(NamedTuple):
    """Subjects' table, and one posterior draw of each: (stage, pace and sources, subjects)."""

    table: pd.DataFrame
    draw: np.ndarray


def place(fitted: Fitted, history: Cohort, *, level: float = 0.9, seed: int = 0) -> Placement:
    """Onset, pace and shifts. A shift is how far a marker is from typical at onset."""
    stage = fitted.onset_stage().astype(np.float32)

    def summary(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
        onset = posterior.effects.time_at(stage)
        at_onset = fitted.course.expected(posterior.theta, posterior.effects, onset)
        draws = np.stack([onset, posterior.effects.pace, *at_onset])
        own = posterior.effects
        last = np.stack([own.stage, own.pace, *own.sources])[:, None, :, -1].repeat(3, axis=1)
        return posterior.members, np.concatenate([quantiles(draws, level), last])

    results, unusual = summarise_posteriors(summary, fitted, history, seed=seed, draws=512)
    (onset, pace, *at_onset), last = np.split(results, [2 + len(fitted.markers)])
    found = {"onset": fitted.clock.inverse(onset), "pace": pace.astype(float)}
    if len(fitted.markers) > 1:
        shifts = fitted.to_table(np.array(at_onset)) - fitted.to_table(fitted.typical(stage))
        for marker, shift in zip(fitted.markers, shifts, strict=True):
            found[f"shift_{marker}"] = in_order(shift)
    columns = {name + side: x[i] for name, x in found.items() for i, side in enumerate(SIDES)}
    table = pd.DataFrame({"subject": history.ids} | columns | {"unusual": unusual})
    return Placement(table, last[:, 0])


def in_order(triple: np.ndarray) -> np.ndarray:
    """Median, lower and upper, after a falling marker's scale has swapped the last two."""
    return np.concatenate([triple[:1], np.sort(triple[1:], axis=0)])


def time_to(
    fitted: Fitted, history: Cohort, thresholds: dict[str, float], *, level: float, seed: int
) -> pd.DataFrame:
    """When each subject's noise-free curve passes each threshold."""
    if not thresholds:
        raise InputError('Give at least one threshold, such as {"MMSE": 24}.')

    def summary(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
        theta, effects = posterior.theta, posterior.effects
        times = [fitted.crossing(theta, effects, *item) for item in thresholds.items()]
        return posterior.members, quantiles(np.array(times), level)

    times, unusual = summarise_posteriors(summary, fitted, history, seed=seed, draws=512)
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
