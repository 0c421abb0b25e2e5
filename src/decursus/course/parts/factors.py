"""Proportional hazards of covariates and of treatment, apart from what they do to the course."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from decursus.base.arrays import Arrays, Tensor
from decursus.course.parts.kinds import Baseline, part, static
from decursus.course.parts.records import Moments, Parameter
from decursus.course.parts.regression import some_of
from decursus.course.parts.rows import Estimates, Hypothesis, Quantity
from decursus.course.setting.frame import Setting


@part
class RiskFactors(Baseline):
    """`hazard_by` has the log ratios for one SD of some regressors, and then those of the arms."""

    tested = True
    meanings: ClassVar = {
        "hazard": "Hazard ratios of one more unit of a covariate, or of a treatment, between "
        "subjects who are alike in all that the hazard is linked to."
    }
    causes: int = static(1)
    columns: tuple[int, ...] = static(())
    arms: int = static(0)

    @classmethod
    def wanted(cls, setting: Setting) -> bool:
        return bool(setting.frame.events and (setting.frame.arms or _columns(setting)))

    @classmethod
    def build(cls, setting: Setting) -> Self:
        return cls(len(setting.frame.causes.labels), _columns(setting), len(setting.frame.arms))

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        zero = np.zeros((self.causes, len(self.columns) + self.arms))
        return {"hazard_by": Parameter(zero, shared=True)}

    def weights(self, theta: Arrays) -> Arrays:
        count = len(self.columns)
        return {
            "hazard_by": theta["hazard_by"][:, :count],
            "of_arms": theta["hazard_by"][:, count:],
        }

    def log_baseline(self, weights: Arrays, time: Tensor, traits: Arrays) -> Tensor:
        found = 0.0
        if self.columns:
            found += (weights["hazard_by"] * some_of(traits["regressors"], self.columns)).sum(
                axis=1
            )
        if "slowed" in traits:
            found += (weights["of_arms"] * traits["slowed"]).sum(axis=1) * (time > traits["start"])
        return found

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        named = [fit.frame.regressors[j] for j in self.columns]
        named += [(arm or "treatment", 1.0) for arm in fit.frame.arms]
        for (name, sd), slopes in zip(named, fit.theta["hazard_by"].swapaxes(0, 1), strict=True):
            yield from fit.by_cause("hazard", np.exp(slopes / sd), "ratio", of=name, positive=True)

    def hypotheses(self, fit: Estimates) -> Iterator[Hypothesis]:
        first = fit.frame.recruitment
        terms = {
            term: [self.columns.index(first + j) for j in columns if first + j in self.columns]
            for term, columns in fit.frame.covariates.terms.items()
        }
        terms["treatment"] = [*range(len(self.columns), len(self.columns) + self.arms)]
        for term, own in terms.items():
            if own:
                yield Hypothesis(
                    term, "hazard", list(np.concatenate(fit.theta["hazard_by"][:, own]))
                )


def _columns(setting: Setting) -> tuple[int, ...]:
    frame = setting.frame
    own = frame.covariates.columns_of(setting.options.hazard_formula)
    return tuple(frame.recruitment + j for j in own)
