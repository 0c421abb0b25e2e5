"""An effect of time since entry: practice, regression to the mean, or a first response to care.

It fades, so the curve is what a subject measures once they have settled into the study.
"""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from decursus.base.arrays import Arrays, Tensor, namespace, total
from decursus.course.parts.kinds import Offset, part
from decursus.course.parts.records import Moments, Parameter
from decursus.course.parts.rows import Estimates, Quantity
from decursus.course.setting.frame import Setting

# In gaps between visits: one effect of the first visit alone, and one of the first few. A slower
# one could not be told from the course.
FADING = (0.3, 1.5)
FIRST_SD = 0.05  # of the marker's range. The evidence then sets it
VARIED = 0.5  # gaps: with a smaller SD of entry, time since entry is the time itself


@part
class Practice(Offset):
    """A sum of decaying exponentials, whose sizes `practice` are (markers, `FADING`)."""

    switch = "practice"
    meanings: ClassVar = {
        "first_visit": "How far a first visit lies from the subject's curve, as with practice "
        "effects. It fades over the next few visits."
    }
    rates: Tensor = None

    @classmethod
    def wanted(cls, setting: Setting) -> bool:
        design = setting.frame.design
        return setting.options.wants(cls.switch) and design.entry_sd > VARIED * design.spacing

    @classmethod
    def build(cls, setting: Setting) -> Self:
        gap = setting.frame.design.spacing / setting.frame.clock.unit
        return cls(1 / (gap * np.array(FADING, np.float32)))

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        zero, ridge = np.zeros((len(moments.level), len(FADING))), np.eye(len(FADING)) / FIRST_SD**2
        return {"practice": Parameter(zero, 4 * FIRST_SD, ridge=ridge, pooled=True)}

    def weights(self, theta: Arrays) -> Arrays:
        return {
            "practice": tuple(theta["practice"].swapaxes(0, 1))
        }  # slices would slow the gradient

    def offset(self, weights: Arrays, elapsed: Tensor, visit: Arrays) -> Tensor:
        xp = namespace(elapsed, self.rates)
        left = [xp.exp(-rate * xp.maximum(elapsed, 0)) for rate in self.rates]
        return total([size * share for size, share in zip(weights["practice"], left, strict=True)])

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        return fit.by_marker("first_visit", fit.theta["practice"].sum(axis=1) * fit.unit_at_median)

    def method(self) -> str:
        return "an effect of time since entry"
