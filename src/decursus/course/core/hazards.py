"""The events' term of the density.

    log hazard = Σ baselines(time) + Σ associations(stage, effects, markers)

The markers are the subject's curve plus the filter's mean deviation, given their earlier visits.
The associations are taken just after each visit, just before the next, and at a few other times.
In between they are linear in time. The baselines are integrated by Gauss' rule.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from decursus.base.arrays import Arrays, Tensor, namespace, total
from decursus.base.ragged import ranks
from decursus.course.core.kalman import Filter, State, Step
from decursus.course.core.trajectory import Trajectory
from decursus.course.parts.events import Events
from decursus.course.parts.kinds import Association, Baseline, of_kind
from decursus.course.parts.records import Effects, Situation
from decursus.inference.density import Subjects

NODES, SINGULAR_NODES = 2, 4
LIMITS = (-50.0, 20.0)  # of a log hazard, within which single precision can differentiate it
BRIEF = 1e-6  # in model time
# Where a stretch without visits gets a further point, as a share of the way from the visit.
BEFORE_ENTRY, AFTER_VISITS = 0.25, 0.35
# Anyone reaches entry with this chance at least. A fit could otherwise gain without end, by making
# survivors too rare for the normaliser's draws to find.
LUCKIEST = 0.05


class Point(NamedTuple):
    """A time, and each cause's associations then."""

    time: Tensor
    log_ratio: Tensor


class Followed(NamedTuple):
    """Sums over visits: the cumulative hazards, and the state after the last visit at risk."""

    hazard: Tensor
    log_ratio: Tensor
    mean: tuple[Tensor, ...]


@dataclass(frozen=True)
class Hazards:
    """Of subjects with these effects and traits. Results have the causes on their leading axis."""

    noise: Filter
    trajectory: Trajectory
    effects: Effects
    traits: Arrays

    @cached_property
    def events(self) -> Events:
        return of_kind(self.noise.parts, Events)[0]

    @cached_property
    def baselines(self) -> list[Baseline]:
        return of_kind(self.noise.parts, Baseline)

    def log_baseline(self, time: Tensor) -> Tensor:
        return total(
            [x.log_baseline(self.noise.weights, time, self.traits) for x in self.baselines]
        )

    def point(self, time: Tensor, expected: Tensor, state: State | None = None) -> Point:
        """Where the filter's state is at that time. Without one, there are no deviations."""
        markers = expected if state is None else self.noise.predictive(state, expected).centre
        stage = self.effects.stage + self.effects.pace * self.trajectory.lived(time)
        now, parts = Situation(self.effects, stage, markers), of_kind(self.noise.parts, Association)
        zero = np.zeros((self.events.causes, 1, 1), np.float32)
        return Point(time, sum((x.log_ratio(self.noise.weights, now) for x in parts), zero))

    def predicted(self, state: State, time: Tensor) -> State:
        return self.noise.predict(state, self.trajectory.elapsed(time, self.traits["entry"]))

    def points(self, times: Sequence[Tensor], state: State | None = None) -> list[Point]:
        """At some times that have no visit between them and the state."""

        def log_ratio(time: Tensor) -> Tensor:
            later = None if state is None else self.predicted(state, time)
            return self.point(time, self.trajectory.at(time), later).log_ratio

        return list(map(Point, times, _each(log_ratio, times), strict=True))

    def mean_between(self, a: Point, b: Point, start: Tensor) -> Tensor:
        """The mean hazard from a `start` to b, where the associations run straight from a to b."""
        xp, singular = namespace(*a, *b), any(x.singular for x in self.baselines)
        slope = (b.log_ratio - a.log_ratio) / xp.maximum(b.time - a.time, BRIEF)
        terms = []
        for node, weight in zip(*_rule(singular), strict=True):
            back = (1 - node) * xp.maximum(b.time - start, 0)
            log_hazard = self.log_baseline(b.time - back) + b.log_ratio - slope * back
            terms.append(weight * xp.exp(xp.clip(log_hazard, *LIMITS)))
        return total(terms)

    def between(self, a: Point, b: Point, start: Tensor = None) -> Tensor:
        """The cumulative hazard from a to b, or from a later `start`."""
        xp = namespace(*a, *b)
        start = a.time if start is None else xp.maximum(a.time, start)
        return xp.maximum(b.time - start, 0) * self.mean_between(a, b, start)

    def in_pieces(self, a: Point, b: Point, count: int) -> list[Tensor]:
        """The cumulative hazard over each of so many equal parts of the way from a to b."""
        shares = np.linspace(0, 1, count + 1, dtype=np.float32)
        ends = [Point(*(x + u * (y - x) for x, y in zip(a, b, strict=True))) for u in shares]
        return [self.between(*pair) for pair in pairwise(ends)]

    def arrival(self) -> tuple[Point, Tensor]:
        """The point at entry, and the log of the chance of being free of events by then."""
        entry, xp = self.traits["admitted"], namespace(self.effects.pace)
        if not self.events.delayed:
            return self.points([entry])[0], 0.0
        wait = xp.maximum(entry - self.events.origin, 0)
        a, b, c = self.points([entry - wait, entry - BEFORE_ENTRY * wait, entry])
        chance = xp.exp(-total(self.between(a, b) + self.between(b, c)))
        return c, xp.log(LUCKIEST + (1 - LUCKIEST) * chance)

    def visited(self, log_ratio: Tensor, step: Step) -> tuple[Tensor, Followed]:
        """From the associations after one visit, those after the next, and its terms."""
        visit = step.visit
        before, after = (
            self.point(visit["time"], step.expected, x) for x in (step.before, step.state)
        )
        hazard = self.between(Point(visit["previous"], log_ratio), before, self.traits["admitted"])
        last = jax.tree.map(lambda x: visit["final"] * x, (after.log_ratio, step.state.mean))
        return after.log_ratio, Followed(visit["at_risk"] * hazard, *last)

    def log_density(self, arrival: Point, followed: Followed) -> Tensor:
        """Of what happened from entry on, given the visits."""
        traits, xp = self.traits, namespace(followed.hazard)
        since, free, entry = traits["since"], traits["free"], traits["admitted"]
        elapsed = self.trajectory.elapsed(since, traits["entry"])
        state = State(followed.mean, self.noise.prior.lower, elapsed)
        last = Point(since, followed.log_ratio + traits["unvisited"] * arrival.log_ratio)
        times = [since + AFTER_VISITS * (free - since), free, traits["ended"]]
        middle, end, *later = self.points(times[: 2 + self.events.intervals], state)
        hazard = (
            followed.hazard + self.between(last, middle, entry) + self.between(middle, end, entry)
        )
        survival = -total(traits["counted"] * hazard)
        if not later:
            log_hazard = xp.clip(self.log_baseline(free) + end.log_ratio, *LIMITS)
            return survival + total(traits["cause"] * log_hazard)
        # Within the interval, the causes share the chance of any event as their hazards do.
        mean, width = self.mean_between(end, later[0], free), traits["ended"] - free
        chance = xp.log(mean * xp.where(width > 0, width, 1)) + log_exprel(total(mean) * width)
        return survival + total(traits["cause"] * chance)


def with_risk_sets(subjects: Subjects) -> Subjects:
    """Mark the visits that a subject's hazard sees, and the last of those."""
    traits, time, owner = subjects.traits, subjects.visits["time"], subjects.owner
    at_risk = (time <= traits["free"][owner]) & (time < traits["ended"][owner])
    counts = np.bincount(owner[at_risk], minlength=len(subjects.counts))
    turn = ranks(subjects.counts)
    final, since = turn == counts[owner] - 1, traits["admitted"].copy()
    since[owner[final]] = time[final]
    previous = np.where(turn > 0, np.roll(time, 1), traits["admitted"][owner])
    visits = subjects.visits | {"at_risk": at_risk, "final": final, "previous": previous}
    return subjects._replace(visits=visits).having(since=since, unvisited=counts == 0)


def log_exprel(x: Tensor) -> Tensor:
    """log((1 − e⁻ˣ) / x), for x ≥ 0."""
    xp = namespace(x)
    safe = xp.maximum(x, 1e-2)
    return xp.where(x < 1e-2, -x / 2, xp.log(-xp.expm1(-safe) / safe))


def _rule(singular: bool) -> np.ndarray:
    """Nodes and weights on [0, 1]. In the root of time they also suit a pole at the start."""
    nodes, weights = np.polynomial.legendre.leggauss(SINGULAR_NODES if singular else NODES)
    nodes, weights = (nodes + 1) / 2, weights / 2
    return np.array([nodes**2, 2 * nodes * weights] if singular else [nodes, weights], np.float32)


def _each(function: Callable[[Tensor], Tensor], times: Sequence[Tensor]) -> Sequence[Tensor]:
    """Compiled code holds the function only once."""
    xp = namespace(*times)
    if xp is np:
        return list(map(function, times))
    return jnp.unstack(jax.lax.map(jax.checkpoint(function, prevent_cse=False), xp.stack(times)))
