"""The scale of the noise."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from decursus.base.arrays import Arrays, Tensor
from decursus.course.parts.kinds import Scaling, part
from decursus.course.parts.records import Moments, Parameter
from decursus.course.parts.rows import Estimates, Quantity


@part
class NoiseScale(Scaling):
    """One for each marker, or one for a whole matrix."""

    traced = True
    meanings: ClassVar = {
        "noise": "SD of a measurement about the subject's own curve, at the marker's median."
    }

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        return {"log_noise": Parameter(np.log(moments.noise))}

    def weights(self, theta: Arrays) -> Arrays:
        return {"log_noise": theta["log_noise"]}

    def log_scale(self, weights: Arrays, expected: Tensor) -> Tensor:
        return weights["log_noise"]

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        sd = fit.noise_sd(fit.medians) * np.abs(fit.unit_at_median)
        return fit.by_marker("noise", sd, positive=True)
