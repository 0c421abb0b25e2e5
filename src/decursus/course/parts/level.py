"""A random intercept for each subject and marker: a lasting difference that is not timing.

Without it, a tree that is bigger for good, or a brain that was always small, is read as further on.
"""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from decursus.base.arrays import Arrays, Tensor, namespace
from decursus.course.parts.kinds import Lasting, part
from decursus.course.parts.records import Moments, Parameter
from decursus.course.parts.rows import Estimates, Quantity

SLIGHT = 0.5  # of the noise, where the gradient has not yet vanished


@part
class Level(Lasting):
    """It is added to the marker after the links."""

    switch = "levels"
    meanings: ClassVar = {
        "level_sd": "SD of subjects' own levels: lasting differences that are not timing, at the "
        "marker's median."
    }

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        slight = SLIGHT * moments.noise
        start = np.log(np.maximum(slight, moments.own))
        return {"log_level_sd": Parameter(start, sd=2, mean=np.log(slight))}

    def weights(self, theta: Arrays) -> Arrays:
        return {"level_sd": namespace(theta["log_level_sd"]).exp(theta["log_level_sd"])}

    def loading(self, weights: Arrays, elapsed: Tensor) -> Tensor:
        return weights["level_sd"]

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        sd = self.weights(fit.theta)["level_sd"] * np.abs(fit.unit_at_median)
        return fit.by_marker("level_sd", sd, positive=True, may_vanish=True)

    def method(self) -> str:
        return "a random intercept for each subject and marker"
