"""Heteroscedasticity: noise whose scale depends on the expected value."""

import numpy as np

from decursus.base.arrays import Arrays, Tensor, namespace
from decursus.course.parts.kinds import Scaling, part
from decursus.course.parts.records import Moments, Parameter

NAMES = ("noise_tilt", "noise_bow")
NOTABLE = 0.4  # the scale then changes by a third or more between the middle and an end


@part
class Spread(Scaling):
    """The log scale is quadratic in the marker's level."""

    switch = "spread"

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        return dict.fromkeys(NAMES, Parameter(np.zeros_like(moments.noise), sd=1, pooled=True))

    def weights(self, theta: Arrays) -> Arrays:
        return {name: theta[name] for name in NAMES}

    def log_scale(self, weights: Arrays, expected: Tensor) -> Tensor:
        # It levels off, so that far forecasts keep a sane spread.
        level = namespace(expected).tanh(2 * expected - 1)
        return level * (weights["noise_tilt"] + weights["noise_bow"] * level)

    def remarks(self, theta: Arrays) -> dict[int, str]:
        largest = np.abs([theta[name] for name in NAMES]).max(axis=0)
        return dict.fromkeys(np.flatnonzero(largest > NOTABLE).tolist(), "noise varies with level")

    def method(self) -> str:
        return "noise that varies with the level"
