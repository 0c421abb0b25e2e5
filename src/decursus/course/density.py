"""A course model is one log density for a subject, made of three parts."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from jax.tree_util import register_dataclass

from decursus.base.arrays import Tensor, total
from decursus.course.effects import Effects, Population
from decursus.inference.density import Block, Parameters, sum_over_visits


class Trajectory(Protocol):
    """Where a subject is expected to be."""

    def path(self, theta: Parameters, effects: Effects) -> Any:
        """Whatever about a subject's path does not depend on time."""

    def at(self, path: Any, time: Tensor) -> Any:
        """The expected observation."""


class Observation(Protocol):
    """How a visit scatters about what is expected."""

    def law(self, theta: Parameters) -> Any:
        """The parameters in the form that the other methods take."""

    def score(self, law: Any, expected: Any, visit: dict[str, Tensor]) -> Tensor:
        """The log density of one visit, as terms along a leading axis, which is summed last."""


@register_dataclass
@dataclass(frozen=True)
class Course:
    """The model that `inference` fits."""

    population: Population
    trajectory: Any
    observation: Any

    def log_density(self, theta: Parameters, z: Tensor, block: Block) -> Tensor:
        """log p(visits, z | theta)."""
        path = self.trajectory.path(theta, self.population.effects(theta, z, block.traits))
        visits = sum_over_visits(_visit, self, (path, self.observation.law(theta)), (), block)
        return self.population.log_density(theta, z, block.traits) + total(visits)

    def shapes(self, markers: int) -> dict[str, tuple[int, ...]]:
        """The shape of each parameter."""
        own = self.trajectory.shapes(markers, self.population.sources)
        return self.population.shapes() | own | self.observation.shapes(markers)

    def guess(self, theta: Parameters, traits: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """The prior's median and, roughly, its spread."""
        zero = np.zeros((2 + self.population.sources, len(traits["pivot"])))
        centre = self.population.draw(theta, zero, traits)
        steps = np.eye(len(zero))[..., None]
        changes = [self.population.draw(theta, zero + step, traits) - centre for step in steps]
        return centre, np.linalg.norm(changes, axis=0)

    def expected(self, theta: Parameters, effects: Effects, time: Tensor) -> Tensor:
        """The noise-free observation. All arguments broadcast over the two last axes."""
        return self.trajectory.at(self.trajectory.path(theta, effects), time)


def _visit(course: Course, shared: Any, state: Any, visit: dict[str, Tensor]) -> tuple[Any, Tensor]:
    path, law = shared
    return state, course.observation.score(law, course.trajectory.at(path, visit["time"]), visit)
