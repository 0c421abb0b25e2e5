"""The Kalman filter that integrates the deviations out, for fits, forecasts and simulations.

    value = expected + scale × (sum of the deviations + fresh noise)

Each marker has its own filter, with a state for each `Deviation`. The noise law gives the
innovation, so the filter is exact for Gaussian noise, and defines the model for any other.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

import jax
import numpy as np

from decursus.base.arrays import Arrays, Tensor, apply, namespace, total
from decursus.base.ragged import starts
from decursus.course.core.laws import Laws
from decursus.course.core.trajectory import Trajectory
from decursus.course.parts.kinds import Deviation, Part, Scaling, of_kind
from decursus.course.parts.records import Predictive
from decursus.geometry.algebra import inverse
from decursus.inference.density import Subjects


class State(NamedTuple):
    """The deviations' mean (states, markers, …) and covariance at a time, given some visits."""

    mean: Tensor = None
    covariance: Tensor = None
    time: Tensor = None


class Step(NamedTuple):
    """The filter's work at one visit of each of some subjects."""

    visit: Arrays
    expected: Tensor
    predictive: Predictive
    state: State  # once the visit has been taken in


type Reader = Callable[[Arrays, Predictive], Arrays]


@dataclass(frozen=True)
class Filter:
    """Of a model's parts, at given parameters. Without deviations its state is empty."""

    parts: tuple[Part, ...]
    weights: Arrays

    @cached_property
    def deviations(self) -> list[Deviation]:
        return of_kind(self.parts, Deviation)

    @cached_property
    def laws(self) -> Laws:
        return Laws(self.parts, self.weights)

    @cached_property
    def prior(self) -> State:
        """Before any visit. It is stationary, so it holds at any time."""
        if not self.deviations:
            return State()
        variances = _stacked([each.variance(self.weights) for each in self.deviations])
        unit = np.eye(len(variances), dtype=np.float32).reshape(-1, len(variances), 1, 1, 1)
        zero = namespace(variances).zeros_like(variances)
        return State(zero, unit * variances, np.zeros((1, 1), np.float32))

    def predict(self, state: State, time: Tensor) -> State:
        """The state at another time. The deviations look alike forwards and backwards."""
        if not self.deviations:
            return state
        lag, stationary = abs(time - state.time), self.prior.covariance
        kept = _stacked([each.correlation(self.weights, lag) for each in self.deviations])
        covariance = stationary + kept * kept[:, None] * (state.covariance - stationary)
        return State(kept * state.mean, covariance, time)

    def predictive(self, state: State, expected: Tensor) -> Predictive:
        """Of a measurement at the state's time."""
        scalings, xp = of_kind(self.parts, Scaling), namespace(expected)
        first, *others = (each.log_scale(self.weights, expected) for each in scalings)
        log_scale = sum(others, first)
        if not self.deviations:
            return Predictive(expected, log_scale)
        centre = expected + xp.exp(log_scale) * total(state.mean)
        return Predictive(centre, log_scale + xp.log(1 + total(total(state.covariance))) / 2)

    def marginal(self, expected: Tensor) -> Predictive:
        """Of a measurement, given no other."""
        return self.predictive(self.prior, expected)

    def update(self, state: State, predictive: Predictive, visit: Arrays) -> State:
        """Take in a visit at the state's time."""
        if not self.deviations:
            return state
        innovation, reliability = self.laws.innovation(predictive, visit)
        covariance = visit["seen"] * total(state.covariance)  # of each state with the value
        gain = covariance / namespace(covariance).sqrt(1 + total(covariance))
        resolved = reliability * gain * gain[:, None]
        return State(state.mean + gain * innovation, state.covariance - resolved, state.time)

    def step(
        self, state: State, expected: Tensor, visit: Arrays, read: Reader | None = None
    ) -> Step:
        """On to a visit, and through it. `read` may make up its values from their predictive."""
        state = self.predict(state, visit["time"])
        predictive = self.predictive(state, expected)
        visit = read(visit, predictive) if read else visit
        return Step(visit, expected, predictive, self.update(state, predictive, visit))

    def run(
        self,
        trajectory: Trajectory,
        subjects: Subjects,
        read: Reader | None = None,
        *,
        backwards: bool = False,
    ) -> Iterator[tuple[np.ndarray, Step]]:
        """Everyone's first visit, then their second and so on, each with its rows. In NumPy."""
        counts, first, state = subjects.counts, starts(subjects.counts), self.prior
        active = np.argsort(-counts, kind="stable")
        for j in range(counts.max()):
            active = active[counts[active] > j]
            rows = first[active] + (counts[active] - 1 - j if backwards else j)
            visit = {name: cells[..., rows, None] for name, cells in subjects.visits.items()}
            state = jax.tree.map(partial(_leading, len(rows)), state)
            step = self.step(state, trajectory.take(active).at(visit["time"]), visit, read)
            state = step.state
            yield rows, step

    def smoothed(
        self, trajectory: Trajectory, subjects: Subjects, owner: np.ndarray, time: np.ndarray
    ) -> State:
        """The state of each `owner` at a time, given all their visits before and after it."""
        if not self.deviations:
            return self.prior
        passed = subjects.visits["time"][..., None, :] <= time
        earlier = np.sum((subjects.owner == owner[:, None]) & passed, axis=-1)
        later = subjects.counts[owner] - earlier
        past = self.predict(self._after(trajectory, subjects, owner, earlier, False), time)
        if not later.any():
            return past
        future = self.predict(self._after(trajectory, subjects, owner, later, True), time)
        # The two-filter formula. Each side holds the prior already, so it is taken off once.
        before, after, prior = (inverse(each.covariance) for each in (past, future, self.prior))
        covariance = inverse(before + after - prior)
        mean = apply(covariance, apply(before, past.mean) + apply(after, future.mean))
        return State(mean, covariance, time)

    def _after(
        self,
        trajectory: Trajectory,
        subjects: Subjects,
        owner: np.ndarray,
        taken: np.ndarray,
        backwards: bool,
    ) -> State:
        """Each `owner`'s state after `taken` steps of a run, which may differ by marker."""
        lanes = (self.prior.mean.shape[1], len(owner), trajectory.stage.shape[-1])
        found = State(*(np.broadcast_to(x, x.shape[:-3] + lanes).copy() for x in self.prior))
        taken, steps = (
            np.broadcast_to(taken, lanes[:2]),
            self.run(trajectory, subjects, backwards=backwards),
        )
        place = np.argsort(np.argsort(-subjects.counts, kind="stable"))  # in each step's rows
        for j, (rows, step) in enumerate(islice(steps, taken.max(initial=0)), 1):
            marker, row = np.nonzero(taken == j)
            for into, x in zip(found, step.state, strict=True):
                whole = np.broadcast_to(x, (*into.shape[:-2], len(rows), lanes[2]))
                into[..., marker, row, :] = whole[..., marker, place[owner[row]], :]
        return found


def _stacked(arrays: list[Tensor]) -> Tensor:
    xp = namespace(*arrays)
    return xp.stack(xp.broadcast_arrays(*arrays))


def _leading(subjects: int, x: np.ndarray) -> np.ndarray:
    return x[..., :subjects, :]
