"""How each cause's hazard changes with time: smoothly, or as a power of it."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from decursus.base.arrays import Arrays, Tensor, namespace, total
from decursus.course.parts.events import VAGUER
from decursus.course.parts.kinds import Baseline, part, static
from decursus.course.parts.records import Moments, Parameter
from decursus.course.parts.rows import Estimates, Quantity
from decursus.course.setting.frame import Setting, rounded

DEGREE = 4
SCALE = 5.0  # of the shape's coefficients, so that the loosest ridge lets a hazard change tenfold
FIRST_SD = 0.1  # in that scale. The evidence then sets it
EARLIEST = 1e-6  # of the usual time, where a Weibull hazard may have a pole


@part
class SmoothBaseline(Baseline):
    """The log hazard is a polynomial in s / (s + `usual`), where s is the time since entry.

    So it bends most where events are densest, and levels off beyond them. If subjects enter at
    different times, it also has a slope in the time itself, as Gompertz' has, and a bend.
    """

    meanings: ClassVar = {
        "ageing": "Ratio of hazards for a later time, between subjects who are otherwise alike."
    }
    causes: int = static(1)
    staggered: bool = static(False)
    usual: Tensor = None
    sd: Tensor = None

    @classmethod
    def wanted(cls, setting: Setting) -> bool:
        return bool(setting.frame.events) and setting.options.baseline == "smooth"

    @classmethod
    def build(cls, setting: Setting) -> Self:
        frame = setting.frame
        usual, sd = rounded(frame.time_sd * np.array([frame.causes.usual, 1]))
        varied = frame.design.entry_sd > frame.design.time_sd / 4
        return cls(len(frame.causes.labels), varied, usual, sd)

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        degrees = [*range(1, DEGREE + 1), *[2] * self.staggered]
        ridge, zero = np.diag(degrees) / FIRST_SD**2, np.zeros((self.causes, len(degrees)))
        found = {"hazard_shape": Parameter(zero, 0.5, ridge=ridge, shared=True)}
        return found | (
            {"hazard_trend": Parameter(zero[:, 0], shared=True)} if self.staggered else {}
        )

    def weights(self, theta: Arrays) -> Arrays:
        # Apart, since the gradient of a slice at every visit is dear.
        shape = {"hazard_shape": tuple(SCALE * theta["hazard_shape"].swapaxes(0, 1))}
        return shape | ({"hazard_trend": theta["hazard_trend"]} if self.staggered else {})

    def log_baseline(self, weights: Arrays, time: Tensor, traits: Arrays) -> Tensor:
        xp = namespace(time, self.usual)
        since = xp.maximum(time - traits["entry"], 0)
        chebyshev = [1, (since - self.usual) / (since + self.usual)]
        while len(chebyshev) <= DEGREE:
            chebyshev.append(2 * chebyshev[1] * chebyshev[-1] - chebyshev[-2])
        columns, x = chebyshev[1:], time / self.sd
        columns += [4 * x**2 / (8 + x**2)] * self.staggered
        shape = total([c * each for c, each in zip(weights["hazard_shape"], columns, strict=True)])
        return shape + weights["hazard_trend"] * x if self.staggered else shape

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        if self.staggered:
            slopes = fit.theta["hazard_trend"] / fit.frame.design.time_sd
            yield from fit.hazard_ratios(
                "ageing", slopes, fit.frame.design.time_sd, fit.layout.unit
            )

    def method(self) -> str:
        return "smooth, penalised baseline hazards"


@part
class Weibull(Baseline):
    """A power of the table's time, which is `zero` at 0. The shape is 1 + `hazard_power` / `sd`."""

    meanings: ClassVar = {
        "weibull_shape": "The baseline's cumulative hazard is (time / scale) to the power of "
        "shape, where covariates are 0 and links add nothing."
    }
    singular = True
    causes: int = static(1)
    zero: Tensor = None
    sd: Tensor = None

    @classmethod
    def wanted(cls, setting: Setting) -> bool:
        return bool(setting.frame.events) and setting.options.baseline == "weibull"

    @classmethod
    def build(cls, setting: Setting) -> Self:
        frame = setting.frame
        sd = min(1, frame.design.time_sd / frame.clock.centre)  # of the log of time, roughly
        return cls(len(frame.causes.labels), frame.clock.of(np.zeros(())), rounded(np.array(sd)))

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        return {"hazard_power": Parameter(np.zeros(self.causes), VAGUER, shared=True)}

    def weights(self, theta: Arrays) -> Arrays:
        return {"hazard_power": theta["hazard_power"] / self.sd}

    def log_baseline(self, weights: Arrays, time: Tensor, traits: Arrays) -> Tensor:
        xp = namespace(time, self.zero)
        return weights["hazard_power"] * xp.log(xp.maximum(1 - time / self.zero, EARLIEST))

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        frame, shape = fit.frame, 1 + self.weights(fit.theta)["hazard_power"]
        centres = [mean / sd for mean, sd in frame.covariates.columns.values()]
        regressors = -np.array([0.0] * frame.recruitment + centres)[:, None, None]
        hazard = np.exp(fit.log_baseline(np.zeros(()), {"regressors": regressors}))
        with np.errstate(all="ignore"):
            scale = frame.clock.centre * (-self.zero * hazard / shape) ** (-1 / shape)
        yield from fit.by_cause("weibull_shape", shape)
        yield from fit.by_cause("weibull_scale", scale, fit.layout.unit, positive=True)

    def method(self) -> str:
        return "Weibull baseline hazards"
