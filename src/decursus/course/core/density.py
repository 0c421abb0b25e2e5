"""A course model is one log density for a subject, and that is a sum over its parts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import jax.numpy as jnp
import numpy as np
from jax.tree_util import register_dataclass

from decursus.base.arrays import Arrays, Tensor, total
from decursus.base.draws import stratified
from decursus.course.core.hazards import Hazards, with_risk_sets
from decursus.course.core.kalman import Filter, State
from decursus.course.core.rows import abreast
from decursus.course.core.trajectory import Trajectory
from decursus.course.parts.events import Events
from decursus.course.parts.kinds import (
    Clock,
    Curve,
    Intervention,
    Link,
    Part,
    Predictor,
    Term,
    of_kind,
)
from decursus.course.parts.population import Population
from decursus.course.parts.records import Effects, Means, Moments, Parameter, Subject
from decursus.course.parts.sources import orthogonal
from decursus.inference.density import Block, Subjects, on_lanes, sum_over_visits

LEAST_PRECISION = 0.01  # of a stage: without any value, its error is then wide but finite
SELECTION_DRAWS = 32  # for a subject. Neighbours get other ones, so the errors average out


@register_dataclass
@dataclass(frozen=True)
class Course:
    """The model that `inference` fits."""

    parts: tuple[Part, ...]

    @property
    def population(self) -> Population:
        return of_kind(self.parts, Population)[0]

    @property
    def curve(self) -> Curve:
        return of_kind(self.parts, Curve)[0]

    @property
    def events(self) -> Events | None:
        return next(iter(of_kind(self.parts, Events)), None)

    @property
    def truncated(self) -> bool:
        """Whether subjects had to be free of events for a while in order to enter."""
        return bool(self.events and self.events.delayed)

    @property
    def loadings(self) -> list[str]:
        """The parameters whose last axis is the sources."""
        return [name for part in self.parts for name in part.loadings]

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        """Those of all the parts."""
        return {name: x for part in self.parts for name, x in part.parameters(moments).items()}

    def given(self, theta: Arrays) -> Process:
        """The model at these parameters."""
        return Process(self, on_lanes(theta))

    def log_density(self, theta: Arrays, z: Tensor, block: Block) -> Tensor:
        """log p(visits, z | theta)."""
        process = Process(self, theta)
        subject = process.subject(z, block.traits)
        found = (_with_events if self.events else _of_visits)(process, subject.effects, block)
        return sum((term.log_density(theta, subject) for term in of_kind(self.parts, Term)), found)

    def log_selection(self, theta: Arrays, traits: Arrays) -> Tensor:
        """The log of the chance that someone with these traits is free of events at entry."""
        process, subjects = Process(self, theta), traits["admitted"].shape[-1]
        normal = stratified(2 + self.population.sources, SELECTION_DRAWS, subjects)
        chance = 0.0
        for share, own in process.classes(traits):
            effects = process.drawn(jnp.asarray(normal, jnp.float32), own)
            chance += share * jnp.exp(process.hazards(effects, traits).arrival()[1])
        # The log of a mean is biased low, and a fit would seek out where that bias is greatest.
        pairs = jnp.reshape(chance, (2, -1, subjects)).mean(axis=0)
        mean = pairs.mean(axis=0)
        return jnp.log(mean) + pairs.var(axis=0, ddof=1) / (2 * len(pairs) * mean**2)

    def arrange(self, subjects: Subjects) -> Subjects:
        """Unless the markers are tied together, each can be taken at its own time."""
        if self.events:
            return with_risk_sets(subjects)
        separable = all(link.separable for link in of_kind(self.parts, Link))
        return abreast(subjects) if separable and self.curve.separable else subjects

    def guess(self, theta: Arrays, traits: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """The prior's median and, roughly, its spread."""
        shares, centres, spreads = map(np.array, zip(*self.guesses(theta, traits), strict=True))
        centre = np.sum(shares * centres, axis=0)
        return centre, np.sqrt(np.sum(shares * (spreads**2 + (centres - centre) ** 2), axis=0))

    def guesses(self, theta: Arrays, traits: Arrays) -> Iterator[tuple[np.ndarray, ...]]:
        """Each class's share, with those two. A posterior may have a mode near each."""
        process, size = self.given(theta), 2 + self.population.sources
        normal = np.eye(size, 1 + size, 1)[..., None] + np.zeros(len(traits["mean_time"]))
        for share, own in process.classes({name: x[..., None, :] for name, x in traits.items()}):
            z = process.draw(normal, own)
            yield np.atleast_2d(share), z[:, 0], np.linalg.norm(z[:, 1:] - z[:, :1], axis=1)

    def with_stage_error(self, subjects: Subjects, theta: Arrays) -> Subjects:
        """Add a rough error of each subject's stage, which the sampler's coordinates adapt to."""
        by_visit = self.curve.precision(theta, subjects.visits["seen"])
        precision = np.bincount(subjects.owner, by_visit, len(subjects.counts))
        return subjects.having(stage_error=(precision + LEAST_PRECISION) ** -0.5)


def _of_visits(process: Process, effects: Effects, block: Block) -> Tensor:
    shared = process.trajectory(effects)[1:], block.traits["entry"]
    return total(sum_over_visits(_visit, process.course, shared, process.filter.prior, block))


def _visit(course: Course, shared: tuple, state: State, visit: Arrays) -> tuple[State, Tensor]:
    """The state after a visit, and its values' log densities given the earlier ones."""
    trajectory = Trajectory(course.parts, *shared[0])
    noise = Filter(course.parts, trajectory.weights)
    step = noise.step(state, trajectory, visit, shared[1])
    return step.state, noise.log_density(step)


def _with_events(process: Process, effects: Effects, block: Block) -> Tensor:
    hazards = process.hazards(effects, block.traits)
    arrival, log_chance = hazards.arrival()
    shared = hazards.trajectory[1:], effects._replace(traits=None), block.traits
    start = process.filter.prior, arrival.log_ratio
    visits, followed = sum_over_visits(_visit_at_risk, process.course, shared, start, block)
    return total(visits) + log_chance + hazards.log_density(arrival, followed)


def _visit_at_risk(course: Course, shared: tuple, state: tuple, visit: Arrays) -> tuple:
    """As `_visit`, with the hazards since the visit before."""
    trajectory = Trajectory(course.parts, *shared[0])
    hazards = Hazards(Filter(course.parts, trajectory.weights), trajectory, *shared[1:])
    step = hazards.noise.step(state[0], trajectory, visit, hazards.traits["entry"])
    log_ratio, followed = hazards.visited(state[1], step)
    return (step.state, log_ratio), (hazards.noise.log_density(step), followed)


@dataclass(frozen=True, eq=False)
class Process:
    """A course model at given parameters, whose arrays end in two axes as all others do."""

    course: Course
    theta: Arrays

    @cached_property
    def weights(self) -> Arrays:
        """What the parts need at every visit."""
        return {k: x for part in self.course.parts for k, x in part.weights(self.theta).items()}

    @cached_property
    def filter(self) -> Filter:
        return Filter(self.course.parts, self.weights)

    @cached_property
    def velocity(self) -> Tensor:
        return self.course.curve.velocity(self.theta)

    def single(self) -> Process:
        """In single precision, which halves the work on draws."""
        return replace(self, theta={name: x.astype(np.float32) for name, x in self.theta.items()})

    def means(self, sources: Tensor, regressors: Tensor) -> Means:
        """The linear predictors of onset and log pace."""
        shares = [
            each.means(self.theta, sources, regressors)
            for each in of_kind(self.course.parts, Predictor)
        ]
        return Means(*map(sum, zip(*shares, strict=True)))

    def shift(self, effects: Effects) -> Tensor:
        """How far subjects are from the typical course, across it."""
        predictors = of_kind(self.course.parts, Predictor)
        return orthogonal(
            sum(each.shift(self.theta, effects) for each in predictors), self.velocity
        )

    def retimed(self, effects: Effects) -> Effects:
        """With the stage and pace of each marker."""
        for clock in of_kind(self.course.parts, Clock):
            effects = clock.retime(self.theta, self.velocity, effects)
        return effects

    def trajectory(self, effects: Effects) -> Trajectory:
        """The noise-free markers of subjects with these effects."""
        path, own = self.course.curve.path(self.theta, self.shift(effects)), self.retimed(effects)
        exposure: Arrays = {}
        for each in of_kind(self.course.parts, Intervention):
            exposure |= each.exposure(self.theta, effects.traits or {})
        return Trajectory(self.course.parts, self.weights, path, own.stage, own.pace, exposure)

    def stage(self, effects: Effects, time: Tensor) -> Tensor:
        """How far they have come by a time."""
        return effects.stage + effects.pace * self.trajectory(effects).lived(time)

    def expected(self, effects: Effects, time: Tensor) -> Tensor:
        """Those at a time."""
        return self.trajectory(effects).at(time)

    def subject(self, z: Tensor, traits: Arrays) -> Subject:
        """From the sampler's coordinates."""
        means = self.means(z[2:], traits["regressors"])
        effects = self.course.population.effects(self.theta, z, means, traits)
        return Subject(z, traits, means, effects, lambda time: self.expected(effects, time))

    def log_prior(self, z: Tensor, traits: Arrays) -> Tensor:
        """The population's term of the density."""
        return self.course.population.log_density(self.theta, self.subject(z, traits))

    def draw(self, normal: np.ndarray, traits: Arrays) -> np.ndarray:
        """z from the prior, given standard normal numbers of its shape."""
        normal = self.course.population.placed(self.theta, normal, traits)
        means = self.means(normal[2:], traits["regressors"])
        return self.course.population.draw(self.theta, normal, means, traits)

    def drawn(self, normal: Tensor, traits: Arrays) -> Effects:
        """The effects of new subjects, from such numbers, which all parameter sets may share."""
        normal = self.course.population.placed(self.theta, normal, traits)
        means = self.means(normal[2:], traits["regressors"])
        return self.course.population.drawn(self.theta, normal, means, traits)

    def classes(self, traits: Arrays) -> list[tuple[Tensor, Arrays]]:
        """The share of each class of subjects, and the traits with which `drawn` gives its own."""
        return self.course.population.classes(self.theta, traits)

    def hazards(self, effects: Effects, traits: Arrays) -> Hazards:
        """Those of subjects with these effects, if the model has events."""
        return Hazards(self.filter, self.trajectory(effects), effects, traits)
