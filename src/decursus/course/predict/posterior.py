"""Draws from subjects' posteriors, which are summarised block by block."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from decursus.base.errors import InputError
from decursus.base.ragged import runs
from decursus.cohort import Cohort
from decursus.course.core.density import Process
from decursus.course.core.fitted import Fitted
from decursus.course.core.kalman import Filter, State
from decursus.course.core.trajectory import Trajectory
from decursus.course.parts.records import Effects
from decursus.course.predict import unusual
from decursus.inference.blocks import Batch, one_blas_thread
from decursus.inference.density import Subjects
from decursus.inference.posterior import over_posteriors
from decursus.inference.repeatable import over_repeatable
from decursus.inference.rivals import over_rivals

VISIT_CELLS = 2000  # visits × markers whose residuals are held at a time, for every draw


class OwnCurves(NamedTuple):
    """Subjects' noise-free markers."""

    trajectory: Trajectory
    noise: Filter
    states: list[np.ndarray]
    entry: np.ndarray

    def at(self, time: np.ndarray) -> np.ndarray:
        """At a time."""
        elapsed = self.trajectory.elapsed(time, self.entry)
        return self.trajectory.at(time) + self.noise.lasting_part(self.states, elapsed)


class Posterior(NamedTuple):
    """Draws z, (effects, subjects, draws), for the `members` of a cohort.

    When the parameters move by a step, z moves by `response @ step`. Those who were read again
    have none, but a share of draws in which each marker's last value is `lasting`.
    """

    members: np.ndarray
    subjects: Subjects
    process: Process
    z: np.ndarray
    rng: np.random.Generator
    response: np.ndarray | None = None
    lasting: np.ndarray | None = None

    @property
    def effects(self) -> Effects:
        """The draws, ending in the axes (subjects, draws)."""
        traits = {name: x.astype(np.float32) for name, x in self.subjects.by_draw.items()}
        return self.process.subject(self.z, traits).effects

    def take(self, few: np.ndarray) -> Self:
        """Of some of the members."""
        return self._replace(
            members=self.members[few],
            subjects=self.subjects.take(few),
            z=self.z[:, few],
            response=None if self.response is None else self.response[few],
            lasting=None if self.lasting is None else self.lasting[:, few],
        )

    def at(self, owner: np.ndarray, time: np.ndarray) -> tuple[Trajectory, State]:
        """The curves of each `owner`, and their deviations at a time, given all their visits."""
        process, trajectory = self.process, self.process.trajectory(self.effects)
        subjects = process.course.arrange(self.subjects)
        return trajectory.take(owner), process.filter.smoothed(trajectory, subjects, owner, time)

    def own_curves(self) -> OwnCurves:
        """The members', with a draw of their lasting states."""
        noise, entry = self.process.filter, self.subjects.by_draw["entry"]
        if not noise.lasting:
            return OwnCurves(self.process.trajectory(self.effects), noise, [], entry)
        end = self.subjects.visits["time"].max(initial=0, keepdims=True)[:, None]
        trajectory, state = self.at(np.arange(len(self.members)), end + np.zeros_like(entry))
        shape = (noise.states, *np.broadcast_shapes(*(x.shape for x in state.mean)))
        states = list(state.draw(self.rng.standard_normal(shape, np.float32)))
        return OwnCurves(trajectory, noise, states, entry)


type Piece = tuple[np.ndarray, np.ndarray]  # positions, and results along the last axis


class Summaries(NamedTuple):
    """Results along the last axis, and which subjects are unlike the training cohort."""

    results: np.ndarray
    unusual: np.ndarray


@one_blas_thread()
def summarise_posteriors(
    summary: Callable[[Posterior], Piece],
    fitted: Fitted,
    history: Cohort,
    *,
    seed: int,
    draws: int,
    respond: bool = False,
) -> Summaries:
    """Collect `positions, results = summary(posterior)` over blocks.

    If the noise can explain values away, unusual subjects are read again, and those results stand.
    A cohort's own events are not looked at, since they may lie in the future that is asked about.
    """
    fitted = replace(fitted, censored=bool(history.censored.any()))
    course, theta, process = fitted.course, fitted.theta, fitted.process.single()
    subjects = course.with_stage_error(fitted.encode(history.free_until(None)), theta)
    uncharted = fitted.ranges.time.excludes(history.entry)
    p = np.ones(len(history.ids))

    def first(
        batch: Batch, z: np.ndarray, response: np.ndarray | None, rng: np.random.Generator
    ) -> Piece:
        own = subjects.take(batch.members)
        p[batch.members] = unusual.typicality(process, own, z)
        return summary(Posterior(batch.members, own, process, z, rng, response))

    pieces = sampler(fitted)(
        first, course, theta, subjects, draws=draws, seed=seed, respond=respond
    )
    flagged, suspect = p < unusual.UNUSUAL, uncharted | (p < unusual.SUSPECT)
    suspect[subjects.owner[unusual.beyond_training(fitted.ends, subjects).any(axis=0)]] = True
    if process.filter.laws.credulous(theta) and len(few := np.flatnonzero(suspect)):
        odd = subjects.take(few).having(stage_error=np.zeros(len(few)))

        def again(
            batch: Batch, readings: list[np.ndarray], rng: np.random.Generator
        ) -> list[Piece]:
            found, cells = [], odd.counts[batch.members].sum() * len(fitted.markers)
            for some in runs(len(batch.members), cells / VISIT_CELLS):
                own, members = odd.take(batch.members[some]), few[batch.members[some]]
                whole, earlier = (z[:, some] for z in readings)
                z, lasting, flagged[members] = unusual.judge_readings(
                    process, fitted.ends, own, whole, earlier
                )
                found.append(summary(Posterior(members, own, process, z, rng, None, lasting)))
            return found

        rivals = unusual.second_reading(fitted, odd, uncharted[few])
        blocks = over_rivals(again, course, theta, rivals, draws=draws, seed=seed)
        pieces = [piece for block in blocks for piece in block] + pieces
    positions, results = (np.concatenate(x, axis=-1) for x in zip(*pieces, strict=True))
    return Summaries(results[..., np.unique(positions, return_index=True)[1]], flagged | uncharted)


def sampler(fitted: Fitted) -> Callable[..., list]:
    """Chains would stay in whichever class they met first."""
    return over_repeatable if fitted.options.mixed else over_posteriors


def quantiles(draws: np.ndarray, level: float) -> np.ndarray:
    """The median and the central interval over the last axis, on a new second-to-last axis."""
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.9, not {level}.")
    ranks = (np.array([0.5, (1 - level) / 2, (1 + level) / 2]) * draws.shape[-1]).astype(int)
    return np.sort(draws)[..., ranks].swapaxes(-1, -2)


def in_order(triple: np.ndarray) -> np.ndarray:
    """Median, lower and upper, after a falling marker's scale has swapped the last two."""
    return np.concatenate([triple[:1], np.sort(triple[1:], axis=0)])
