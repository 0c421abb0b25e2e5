"""A random slope for each subject and marker, in time since entry. It lets people improve.

It levels off, at a time that the data set. So it is a straight line where subjects fan out, and
a subject's own first response where they then keep their distance.
"""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from decursus.base.arrays import Arrays, Tensor, namespace
from decursus.course.parts.kinds import Lasting, part
from decursus.course.parts.records import Moments, Parameter
from decursus.course.parts.rows import Estimates, Quantity
from decursus.course.setting.frame import Setting

FIRST_SLOPE = 0.5  # of the noise, over the usual follow-up
FIRST_REACH = 3.0  # usual follow-ups: nearly straight while there are data, and not for ever


@part
class Slope(Lasting):
    """In units of the usual `follow_up`, the deviation is SD × (g(elapsed) − pivot).

    g(u) ∝ u / √(1 + (u / reach)²), and g(1) = 1. The pivot correlates the slope with the level.
    """

    switch = "slopes"
    meanings: ClassVar = {
        "slope_sd": "SD of subjects' own slopes, on top of their pace: on average over the usual "
        "follow-up, at the marker's median.",
        "slope_reach": "Time since entry at which such a slope has fallen to a third.",
    }
    follow_up: Tensor = None

    @classmethod
    def build(cls, setting: Setting) -> Self:
        return cls(np.float32(setting.frame.design.usual_follow_up / setting.frame.clock.unit))

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        zero = np.zeros_like(moments.noise)
        return {
            "log_slope_sd": Parameter(np.log(FIRST_SLOPE * moments.noise), sd=2),
            "log_reach": Parameter(zero + np.log(FIRST_REACH), sd=1, pooled=True),
            "pivot": Parameter(zero, sd=1, pooled=True),
        }

    def weights(self, theta: Arrays) -> Arrays:
        xp = namespace(theta["pivot"])
        sd, bend = xp.exp(theta["log_slope_sd"]), xp.exp(-2 * theta["log_reach"])
        return {"slope": sd * xp.sqrt(1 + bend), "bend": bend, "at_entry": -sd * theta["pivot"]}

    def loading(self, weights: Arrays, elapsed: Tensor) -> Tensor:
        u = elapsed / self.follow_up
        root = namespace(u, weights["bend"]).sqrt(1 + weights["bend"] * u**2)
        return weights["at_entry"] + weights["slope"] * u / root

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        follow_up, unit = fit.frame.design.usual_follow_up, fit.layout.unit
        sd = np.exp(fit.theta["log_slope_sd"]) * np.abs(fit.unit_at_median) / follow_up
        yield from fit.by_marker("slope_sd", sd, per=unit, positive=True, may_vanish=True)
        reach = np.exp(fit.theta["log_reach"]) * follow_up
        yield from fit.by_marker("slope_reach", reach, unit, positive=True)

    def method(self) -> str:
        return "a random slope for each subject and marker"
