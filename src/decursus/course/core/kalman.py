"""The Kalman filter that integrates the deviations out, for fits, forecasts and simulations.

    value = expected + offsets + Σ loading × lasting state + scale × (Σ deviations + fresh noise)

Each marker has its own filter, with a state for each `Deviation` and each `Lasting` part. Its clock
is the time since entry, which a treatment may slow. The noise law gives the innovation, so the
filter is exact for Gaussian noise, and defines the model for any other.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from math import prod
from operator import mul
from typing import NamedTuple

import jax
import numpy as np

from decursus.base.arrays import Arrays, Tensor, apply, namespace, total
from decursus.base.ragged import starts
from decursus.course.core.laws import Laws
from decursus.course.core.trajectory import Trajectory
from decursus.course.parts.kinds import Deviation, Lasting, Offset, Part, Scaling, of_kind
from decursus.course.parts.records import Predictive
from decursus.geometry.algebra import inverse
from decursus.inference.density import Subjects

MOST_LOADING = 200  # times the noise: single precision cannot resolve a state any further


class State(NamedTuple):
    """The states' means and covariances at a time since entry, given some visits.

    Row i of `lower` has the covariances with states 0 to i. Each entry is an array of its own,
    since XLA would not fuse their stacks.
    """

    mean: tuple[Tensor, ...] = ()
    lower: tuple[tuple[Tensor, ...], ...] = ()
    elapsed: Tensor = None

    def covariance(self, i: int, j: int) -> Tensor:
        return self.lower[max(i, j)][min(i, j)]

    def informed(
        self, gain: Sequence[Tensor], innovation: Tensor, reliability: Tensor = 1
    ) -> State:
        """After a measurement."""
        mean = tuple(x + g * innovation for x, g in zip(self.mean, gain, strict=True))
        resolved = [reliability * g for g in gain]
        lower = _triangle(len(mean), lambda i, j: self.lower[i][j] - resolved[i] * gain[j])
        return State(mean, lower, self.elapsed)

    def stacked(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean vector and the covariance matrix, on leading axes."""
        each = range(len(self.mean))
        cells = np.array(np.broadcast_arrays(*(self.covariance(i, j) for i in each for j in each)))
        mean = np.array(np.broadcast_arrays(*self.mean))
        return mean, cells.reshape(len(mean), len(mean), *cells.shape[1:])

    def draw(self, normal: np.ndarray) -> np.ndarray:
        """From standard normal numbers, by a Cholesky factor that allows for known states."""
        found, covariance = self.stacked()
        for k, number in enumerate(normal):
            column = covariance[k] / np.sqrt(np.maximum(covariance[k, k], MOST_LOADING**-2 / 10))
            found, covariance = found + column * number, covariance - column * column[:, None]
        return found


class Step(NamedTuple):
    """The filter's work at one visit of each of some subjects."""

    visit: Arrays
    expected: Tensor
    offset: Tensor
    before: State
    predictive: Predictive
    state: State  # once the visit has been taken in


type Reader = Callable[[Arrays, Predictive], Arrays]


@dataclass(frozen=True)
class Filter:
    """Of a model's parts, at given parameters. Its state may be empty."""

    parts: tuple[Part, ...]
    weights: Arrays

    @cached_property
    def deviations(self) -> list[Deviation]:
        return of_kind(self.parts, Deviation)

    @cached_property
    def lasting(self) -> list[Lasting]:
        return of_kind(self.parts, Lasting)

    @property
    def states(self) -> int:
        """How many each marker has. The deviations come first."""
        return len(self.deviations) + len(self.lasting)

    @cached_property
    def laws(self) -> Laws:
        return Laws(self.parts, self.weights)

    @cached_property
    def prior(self) -> State:
        """Before any visit. It is stationary, so it holds at any time."""
        zero = np.zeros((1, 1, 1), np.float32)
        variances = [each.variance(self.weights) for each in self.deviations]
        variances += [zero + 1 for _ in self.lasting]
        lower = _triangle(self.states, lambda i, j: variances[i] if i == j else zero)
        return State((zero,) * self.states, lower, zero[0])

    def unseen(self, expected: np.ndarray, elapsed: float) -> Predictive:
        """Of a measurement of someone who has had none, at a time since entry."""
        return self.predictive(self.predict(self.prior, np.array(elapsed)), expected)

    def predict(self, state: State, elapsed: Tensor) -> State:
        """The state at another time since entry. Deviations look alike forwards and backwards."""
        lag = abs(elapsed - state.elapsed)
        kept = [each.correlation(self.weights, lag) for each in self.deviations]

        def faded(x: Tensor, *states: int) -> Tensor:
            return prod((kept[i] for i in states if i < len(kept)), start=x)

        def covariance(i: int, j: int) -> Tensor:
            if i == j < len(kept):
                stationary = self.prior.lower[i][i]
                return stationary + faded(state.lower[i][i] - stationary, i, i)
            return faded(state.lower[i][j], i, j)

        mean = tuple(faded(x, i) for i, x in enumerate(state.mean))
        return State(mean, _triangle(self.states, covariance), elapsed)

    def predictive(self, state: State, expected: Tensor, offset: Tensor = 0) -> Predictive:
        """Of a measurement at the state's time."""
        scalings, xp = of_kind(self.parts, Scaling), namespace(expected)
        log_scale = total([each.log_scale(self.weights, expected) for each in scalings])
        centre = expected + offset
        if not self.states:
            return Predictive(centre, log_scale)
        scale, brief = xp.exp(log_scale), len(self.deviations)
        sizes = self.loadings(state.elapsed)
        loadings = [xp.clip(size / scale, -MOST_LOADING, MOST_LOADING) for size in sizes]

        def in_value(x: Sequence[Tensor]) -> Tensor:
            return total([*x[:brief], *map(mul, loadings, x[brief:], strict=True)])

        each = range(self.states)
        rows = [[state.covariance(i, j) for j in each] for i in each]
        with_value = [in_value(row) for row in rows]
        variance = 1 + xp.maximum(in_value(with_value), 0)
        root, lasting = xp.sqrt(variance), None
        if self.lasting:
            noise = sum((x for row in rows[:brief] for x in row[:brief]), 1)
            lasting = xp.maximum(1 - noise / variance, 0)
        gain = tuple(x / root for x in with_value)
        centre = centre + scale * in_value(state.mean)
        return Predictive(centre, log_scale + xp.log(root), gain, lasting)

    def loadings(self, elapsed: Tensor) -> list[Tensor]:
        """Those of the lasting states, in the model's units."""
        return [each.loading(self.weights, elapsed) for each in self.lasting]

    def offset(self, visit: Arrays, entry: Tensor) -> Tensor:
        """What the occasion adds to a measurement. No treatment slows this."""
        elapsed = visit["time"] - entry
        return sum(x.offset(self.weights, elapsed, visit) for x in of_kind(self.parts, Offset))

    def lasting_part(self, states: Sequence[Tensor], elapsed: Tensor) -> Tensor:
        """What those values of the states add to a subject's curve for good."""
        own = states[len(self.deviations) :]
        return sum(map(mul, self.loadings(elapsed), own, strict=True))

    def noise_sd(self, expected: np.ndarray) -> np.ndarray:
        """Of a measurement about a subject's own curve, which has their lasting states in it."""
        brief = replace(self, parts=tuple(x for x in self.parts if not of_kind([x], Lasting)))
        return self.laws.sd(brief.predictive(brief.prior, expected))

    def update(self, state: State, predictive: Predictive, visit: Arrays) -> State:
        """Take in a visit at the state's time."""
        if not self.states:
            return state
        gain = [visit["seen"] * x for x in predictive.gain]
        return state.informed(gain, *self.laws.innovation(predictive, visit))

    def step(
        self,
        state: State,
        trajectory: Trajectory,
        visit: Arrays,
        entry: Tensor,
        read: Reader | None = None,
    ) -> Step:
        """On to a visit, and through it. `read` may make up its values from their predictive."""
        expected, offset = trajectory.at(visit["time"]), self.offset(visit, entry)
        state = self.predict(state, trajectory.elapsed(visit["time"], entry))
        predictive = self.predictive(state, expected, offset)
        visit = read(visit, predictive) if read else visit
        after = self.update(state, predictive, visit)
        return Step(visit, expected, offset, state, predictive, after)

    def log_density(self, step: Step) -> Tensor:
        """Of each of a visit's values, given the earlier ones."""
        return step.visit["seen"] * self.laws.log_density(step.predictive, step.visit)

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
            entry = subjects.by_draw["entry"][active]
            step = self.step(state, trajectory.take(active), visit, entry, read)
            state = step.state
            yield rows, step

    def smoothed(
        self, trajectory: Trajectory, subjects: Subjects, owner: np.ndarray, time: np.ndarray
    ) -> State:
        """The state of each `owner` at a time, given all their visits before and after it."""
        elapsed = trajectory.take(owner).elapsed(time, subjects.by_draw["entry"][owner])
        if not self.states:
            return self.predict(self.prior, elapsed)
        passed = subjects.visits["time"][..., None, :] <= time
        earlier = np.sum((subjects.owner == owner[:, None]) & passed, axis=-1)
        later = subjects.counts[owner] - earlier
        past = self.predict(self._after(trajectory, subjects, owner, earlier, False), elapsed)
        if not later.any():
            return past
        future = self.predict(self._after(trajectory, subjects, owner, later, True), elapsed)
        # The two-filter formula. Each side holds the prior already, so it is taken off once.
        means, covariances = zip(*(x.stacked() for x in (past, future, self.prior)), strict=True)
        before, after, prior = (inverse(x.astype(float)) for x in covariances)
        covariance = inverse(before + after - prior)
        mean = apply(covariance, apply(before, means[0]) + apply(after, means[1]))
        mean, covariance = mean.astype(means[0].dtype), covariance.astype(means[0].dtype)
        return State(tuple(mean), _triangle(self.states, lambda i, j: covariance[i, j]), elapsed)

    def _after(
        self,
        trajectory: Trajectory,
        subjects: Subjects,
        owner: np.ndarray,
        taken: np.ndarray,
        backwards: bool,
    ) -> State:
        """Each `owner`'s state after `taken` steps of a run, which may differ by marker."""
        lanes = (len(subjects.visits["seen"]), len(owner), trajectory.stage.shape[-1])
        taken = np.broadcast_to(taken, lanes[:2])
        place = np.argsort(np.argsort(-subjects.counts, kind="stable"))  # in each step's rows
        start, structure = jax.tree.flatten(self.prior)
        found = [np.broadcast_to(x, lanes).astype(trajectory.stage.dtype) for x in start]
        steps = self.run(trajectory, subjects, backwards=backwards)
        for j, (rows, step) in enumerate(islice(steps, taken.max(initial=0)), 1):
            marker, row = np.nonzero(taken == j)
            for into, x in zip(found, jax.tree.leaves(step.state), strict=True):
                whole = np.broadcast_to(x, (lanes[0], len(rows), lanes[2]))
                into[marker, row] = whole[marker, place[owner[row]]]
        return jax.tree.unflatten(structure, found)


def _triangle(size: int, entry: Callable[[int, int], Tensor]) -> tuple[tuple[Tensor, ...], ...]:
    return tuple(tuple(entry(i, j) for j in range(i + 1)) for i in range(size))


def _leading(subjects: int, x: np.ndarray) -> np.ndarray:
    return x[..., :subjects, :]
