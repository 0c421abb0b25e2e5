"""A course model is one log density for a subject, made of three parts."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from jax.tree_util import register_dataclass

from decursus.base.arrays import Tensor, total
from decursus.course.parts.effects import Effects, Population, Shapes
from decursus.inference.density import Block, Parameters, Subjects, sum_over_visits


class Trajectory(Protocol):
    """Where a subject is expected to be."""

    def path(self, theta: Parameters, effects: Effects) -> Any:
        """Whatever about a subject's path does not depend on time."""

    def at(self, path: Any, time: Tensor) -> Any:
        """The expected observation."""

    def arrange(self, subjects: Subjects) -> Subjects:
        """The same visits, in whatever rows `at` gets through fastest."""


class Observation(Protocol):
    """How a visit scatters about what is expected."""

    def law(self, theta: Parameters) -> Any:
        """The parameters in the form that the other methods take."""

    def begin(self, law: Any, lanes: tuple[int, ...], time: Tensor) -> Any:
        """What is remembered from visit to visit, or None."""

    def score(self, law: Any, memory: Any, expected: Any, visit: dict[str, Tensor]) -> Any:
        """The new memory, and the visit's log density as terms along a leading axis."""


@register_dataclass
@dataclass(frozen=True)
class Course:
    """The model that `inference` fits."""

    population: Population
    trajectory: Any  # a Trajectory and an Observation, whose own kinds offer more
    observation: Any

    def log_density(self, theta: Parameters, z: Tensor, block: Block) -> Tensor:
        """log p(visits, z | theta)."""
        path = self.trajectory.path(theta, self.population.effects(theta, z, block.traits))
        law = self.observation.law(theta)
        memory = self.observation.begin(law, z.shape[1:], block.visits["time"][0])
        visits = sum_over_visits(_visit, self, (path, law), memory, block)
        return self.population.log_density(theta, z, block.traits) + total(visits)

    def arrange(self, subjects: Subjects) -> Subjects:
        """The same visits, in whatever rows make their density cheapest."""
        return self.trajectory.arrange(subjects)

    def shapes(self, size: int) -> Shapes:
        """The shape of each parameter, for `size` markers."""
        own = self.trajectory.shapes(size, self.population.sources, self.population.regressors)
        return self.population.shapes() | own | self.observation.shapes(size)

    def censored(self, present: bool) -> Course:
        """The model for data that may have censored entries, which take longer to score."""
        return (
            replace(self, observation=replace(self.observation, intervals=True))
            if present
            else self
        )

    def guess(self, theta: Parameters, traits: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """The prior's median and, roughly, its spread."""
        theta = {name: np.asarray(value)[..., None] for name, value in theta.items()}
        zero = np.zeros((2 + self.population.sources, len(traits["pivot"])))
        centre = self.population.draw(theta, zero, traits)
        steps = np.eye(len(zero))[..., None]
        changes = [self.population.draw(theta, zero + step, traits) - centre for step in steps]
        return centre, np.linalg.norm(changes, axis=0)

    def expected(self, theta: Parameters, effects: Effects, time: Tensor) -> Tensor:
        """The noise-free observation. All arguments broadcast over the two last axes."""
        return self.trajectory.at(self.trajectory.path(theta, effects), time)


def _visit(course: Course, shared: Any, memory: Any, visit: dict[str, Tensor]) -> Any:
    path, law = shared
    return course.observation.score(law, memory, course.trajectory.at(path, visit["time"]), visit)
