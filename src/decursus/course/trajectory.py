"""The course of a table's markers: a straight line, carried into the table by a map Φ."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jax.tree_util import register_dataclass

from decursus.base.arrays import Tensor, apply, namespace, total
from decursus.course.effects import Effects, static
from decursus.inference.density import Parameters, flatten


class Line(NamedTuple):
    """x(t) = position + velocity t, for each marker."""

    position: Tensor
    velocity: Tensor


@register_dataclass
@dataclass(frozen=True)
class Curves:
    """Φ(level + v stage + A s), with the columns of A orthogonal to v."""

    curve: str = static("logistic")

    def shapes(self, markers: int, sources: int) -> dict[str, tuple[int, ...]]:
        """The shape of each parameter."""
        return {"level": (markers,), "log_speed": (markers,), "mixing": (markers, sources)}

    def path(self, theta: Parameters, effects: Effects) -> Line:
        """A subject's line."""
        speed = namespace(theta["log_speed"]).exp(theta["log_speed"])
        shift = orthogonal(apply(theta["mixing"], effects.sources), speed)
        return Line(theta["level"] + speed * effects.stage + shift, speed * effects.pace)

    def at(self, path: Line, time: Tensor) -> Tensor:
        """The markers at a time."""
        x = path.position + path.velocity * time
        # The line is the logistic curve's tangent, so that both have parameters of one size.
        return 0.5 + (namespace(x).tanh(x / 2) / 2 if self.curve == "logistic" else x / 4)

    def straighten(self, y: np.ndarray) -> np.ndarray:
        """About where on the line values lie, for a first guess."""
        if self.curve == "linear":
            return 4 * y - 2
        return 2 * np.arctanh(np.clip(2 * y - 1, -0.92, 0.92))


def orthogonal(shift: Tensor, speed: Tensor) -> Tensor:
    """The part of a shift that no change of stage can make."""
    return shift - speed * (total(speed * shift) / total(speed**2))


def gauge(theta: Parameters) -> np.ndarray:
    """The changes to A that change nothing: adding v to a column, and turning two columns."""
    mixing, unit = theta["mixing"], np.eye(theta["mixing"].shape[1])
    changes = [np.outer(np.exp(theta["log_speed"]), column) for column in unit]
    changes += [mixing @ (np.outer(a, b) - np.outer(b, a)) for a, b in combinations(unit, 2)]
    zero = {name: np.zeros_like(value) for name, value in theta.items()}
    rows = [flatten(zero | {"mixing": change}) for change in changes]
    return np.reshape(rows, (-1, len(flatten(theta))))
