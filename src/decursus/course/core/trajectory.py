"""Where subjects are expected to be: their clock, the curve, and then the links."""

from typing import NamedTuple, Self

import jax
import numpy as np

from decursus.base.arrays import Arrays, Tensor
from decursus.course.parts.kinds import Curve, Link, Part, Path, of_kind


class Trajectory(NamedTuple):
    """Whatever about some subjects' noise-free markers does not depend on time."""

    parts: tuple[Part, ...]
    weights: Arrays
    path: Path
    stage: Tensor
    pace: Tensor

    def at(self, time: Tensor) -> Tensor:
        """The markers at a time."""
        (curve,) = of_kind(self.parts, Curve)
        x = curve.at(self.path, self.stage + self.pace * time)
        for link in of_kind(self.parts, Link):
            x = link.forward(self.weights, x)
        return x

    def take(self, subjects: np.ndarray) -> Self:
        """Of some subjects, where arrays end in (subjects, draws)."""
        path, stage, pace = jax.tree.map(
            lambda x: x[..., subjects, :] if x.shape[-2] > 1 else x,
            (self.path, self.stage, self.pace),
        )
        return self._replace(path=path, stage=stage, pace=pace)
