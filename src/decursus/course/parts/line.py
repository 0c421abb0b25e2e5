"""The course of a table's markers before any link: a straight line."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from decursus.base.arrays import Arrays, Tensor, namespace
from decursus.course.parts.kinds import Curve, Path, part, static
from decursus.course.parts.records import Moments, Parameter
from decursus.course.parts.rows import Estimates, Quantity
from decursus.course.setting.frame import Setting

TYPICAL_SLOPE = 0.2  # of the links together, of which the plain one is 0.25 at its steepest


@part
class Line(Curve):
    """level + shift + speed × stage, for each marker. A `shared` speed is their geometric mean."""

    meanings: ClassVar = {
        "at_onset": "The reference point: the typical subject's markers at onset.",
        "rate": "The typical subject's rate of change at onset.",
    }

    shared: bool = static(False)

    @classmethod
    def build(cls, setting: Setting) -> Self:
        return cls(setting.options.shared_speed)

    def invariances(self, theta: Arrays, velocity: np.ndarray) -> list[Arrays]:
        differences = np.diff(np.eye(len(velocity)), axis=0) if self.shared else ()
        return [{"log_speed": x} for x in differences]

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        return {
            "level": Parameter(moments.level, sd=5, logged=False),
            "log_speed": Parameter(np.log(moments.velocity)),
        }

    def absorbed(self, theta: Arrays, velocity: np.ndarray) -> list[Arrays]:
        """The means of all the effects, and the trends of the sources with stage."""
        shifts = theta["mixing"].T
        speeds = [np.ones_like(velocity), *(shifts / velocity)]
        return [{"log_speed": x} for x in speeds] + [{"level": x} for x in (velocity, *shifts)]

    def velocity(self, theta: Arrays) -> Tensor:
        logs = theta["log_speed"]
        return namespace(logs).exp(logs.mean(axis=0) + 0 * logs if self.shared else logs)

    def path(self, theta: Arrays, shift: Tensor) -> Path:
        return theta["level"] + shift, self.velocity(theta)

    def at(self, path: Path, stage: Tensor) -> Tensor:
        position, velocity = path
        return position + velocity * stage

    def precision(self, theta: Arrays, seen: np.ndarray) -> np.ndarray:
        return (TYPICAL_SLOPE * np.exp(theta["log_speed"] - theta["log_noise"])) ** 2 @ seen

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        rates = fit.response("stage", np.ones(())) / fit.frame.clock.unit
        yield from fit.by_marker("at_onset", fit.at_onset())
        yield from fit.by_marker("rate", rates, per=fit.layout.unit)
