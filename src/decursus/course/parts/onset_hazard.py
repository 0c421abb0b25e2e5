"""Leaspy's hazard, for imported models: Weibull's, in the subject's own time since onset."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from decursus.base.arrays import Arrays, Tensor, namespace
from decursus.course.parts.kinds import Association, part, static
from decursus.course.parts.records import Moments, Parameter, Situation
from decursus.course.parts.rows import Estimates, Quantity
from decursus.course.setting.frame import Setting

BEFORE_ONSET = -15.0  # a log hazard that stands for none


@part
class OnsetHazard(Association):
    """The cumulative hazard is (stage / scale) ^ shape × exp(`by_sources` · sources)."""

    meanings: ClassVar = {
        "onset_shape": "The cumulative hazard is (pace × time since onset / scale) to the power of "
        "shape."
    }
    causes: int = static(1)

    @classmethod
    def wanted(cls, setting: Setting) -> bool:
        return bool(setting.frame.events) and setting.options.baseline == "onset"

    @classmethod
    def build(cls, setting: Setting) -> Self:
        return cls(len(setting.frame.causes.labels))

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        each, sources = Parameter(np.zeros(self.causes)), moments.mixing.shape[1]
        by_sources = Parameter(np.zeros((self.causes, sources)))
        return {"log_onset_shape": each, "log_onset_scale": each, "by_sources": by_sources}

    def weights(self, theta: Arrays) -> Arrays:
        shape = namespace(theta["by_sources"]).exp(theta["log_onset_shape"])
        return {"onset_shape": shape} | {k: theta[k] for k in ("log_onset_scale", "by_sources")}

    def log_cumulative(self, weights: Arrays, stage: Tensor, sources: Tensor) -> Tensor:
        """From onset to a later stage."""
        power = weights["onset_shape"] * (namespace(stage).log(stage) - weights["log_onset_scale"])
        return power + (weights["by_sources"] * sources).sum(axis=1)

    def log_ratio(self, weights: Arrays, now: Situation) -> Tensor:
        xp = namespace(now.stage)
        stage = xp.where(now.stage > 0, now.stage, 1)
        rate = xp.log(weights["onset_shape"] * now.effects.pace / stage)
        found = rate + self.log_cumulative(weights, stage, now.effects.sources)
        return xp.where(now.stage > 0, found, BEFORE_ONSET)

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        scale = fit.frame.clock.unit * np.exp(fit.theta["log_onset_scale"])
        yield from fit.by_cause("onset_shape", np.exp(fit.theta["log_onset_shape"]), positive=True)
        yield from fit.by_cause("onset_scale", scale, fit.layout.unit, positive=True)

    def method(self) -> str:
        return "a Weibull hazard in each subject's own time since onset"
