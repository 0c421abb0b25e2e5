"""Where subjects are expected to be: their clock, the curve, and then the links."""

from typing import NamedTuple, Self

import numpy as np

from decursus.base.arrays import Arrays, Tensor
from decursus.course.parts.kinds import Curve, Intervention, Link, Part, Path, of_kind
from decursus.course.parts.records import of_some


class Trajectory(NamedTuple):
    """Whatever about some subjects' noise-free markers does not depend on time."""

    parts: tuple[Part, ...]
    weights: Arrays
    path: Path
    stage: Tensor
    pace: Tensor
    exposure: Arrays

    def lived(self, time: Tensor) -> Tensor:
        """A time on the subjects' own clocks."""
        for each in of_kind(self.parts, Intervention):
            time = each.lived(self.exposure, time)
        return time

    def elapsed(self, time: Tensor, entry: Tensor) -> Tensor:
        """The time since entry on those clocks."""
        return self.lived(time) - self.lived(entry)

    def added(self, time: Tensor, markers: Tensor) -> Tensor:
        """Markers, with what interventions add to them at a time."""
        for each in of_kind(self.parts, Intervention):
            markers = each.added(self.exposure, time, markers)
        return markers

    def at(self, time: Tensor) -> Tensor:
        """The markers at a time."""
        (curve,) = of_kind(self.parts, Curve)
        x = curve.at(self.path, self.stage + self.pace * self.lived(time))
        for link in of_kind(self.parts, Link):
            x = link.forward(self.weights, x)
        return self.added(time, x)

    def take(self, subjects: np.ndarray) -> Self:
        """Of some subjects, where arrays end in (subjects, draws)."""
        return type(self)(self.parts, self.weights, *of_some(self[2:], subjects))
