"""Drift: an Ornstein-Uhlenbeck deviation of each marker from the subject's curve.

It is what lets a forecast lean on the last visits, and it fades with the horizon.
"""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from decursus.base.arrays import Arrays, Tensor, namespace
from decursus.course.parts.kinds import Deviation, Scaling, part
from decursus.course.parts.records import Moments, Parameter
from decursus.course.parts.rows import Estimates, Quantity

# Times the fresh noise. Unbounded, a value copied from row to row would drive that noise to zero.
MOST_DRIFT = 4.0
FIRST_DRIFT, FIRST_MEMORY = 0.4, 3  # slight, and lasting a few visits, so that the data can see it


@part
class Drift(Deviation, Scaling):
    """`log_drift` sets its SD, and `log_memory` its correlation time."""

    switch = "drift"
    meanings: ClassVar = {
        "drift": "SD of slow deviations from the subject's curve, relative to the fresh noise.",
        "memory": "Time in which such a deviation fades to 37%.",
    }

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        ones = np.ones_like(moments.noise)
        return {
            "log_drift": Parameter(np.log(FIRST_DRIFT * ones), sd=1.5, pooled=True),
            "log_memory": Parameter(
                np.log(FIRST_MEMORY * moments.spacing * ones), sd=1.5, pooled=True
            ),
        }

    def weights(self, theta: Arrays) -> Arrays:
        xp = namespace(theta["log_drift"])
        variance = 1 / (xp.exp(-2 * theta["log_drift"]) + MOST_DRIFT**-2)
        return {
            "drift_variance": variance,
            "drift_rate": xp.exp(-theta["log_memory"]),
            "log_fresh_share": -xp.log(1 + variance) / 2,
        }

    def log_scale(self, weights: Arrays, expected: Tensor) -> Tensor:
        """`log_noise` is the scale of both together, which the data fix even if not the split."""
        return weights["log_fresh_share"]

    def variance(self, weights: Arrays) -> Tensor:
        return weights["drift_variance"]

    def correlation(self, weights: Arrays, lag: Tensor) -> Tensor:
        return namespace(weights["drift_rate"], lag).exp(-weights["drift_rate"] * lag)

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        sd = np.sqrt(self.variance(self.weights(fit.theta)))
        memory = fit.frame.clock.unit * np.exp(fit.theta["log_memory"])
        yield from fit.by_marker("drift", sd, "ratio", positive=True)
        yield from fit.by_marker("memory", memory, fit.layout.unit, positive=True)

    def method(self) -> str:
        return "slow deviations from each subject's curve"
