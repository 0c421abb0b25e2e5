"""Covariates that change over time, such as a dose or a scanner. They act on what is measured."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from decursus.base.arrays import Arrays, Tensor, total
from decursus.cohort import Cohort
from decursus.course.parts.kinds import Offset, part, static
from decursus.course.parts.records import Moments, Parameter
from decursus.course.parts.rows import Estimates, Hypothesis, Quantity
from decursus.course.setting.frame import Frame, Setting, rounded


@part
class Varying(Offset):
    """`varying_by` is (markers, columns), for columns that are centred and scaled."""

    tested = True
    robust = ("varying_by",)
    meanings: ClassVar = {
        "effect": "Covariates that change over time: what one more unit adds to each marker, at "
        "its median."
    }
    columns: int = static(0)

    @classmethod
    def wanted(cls, setting: Setting) -> bool:
        return bool(setting.frame.varying.columns)

    @classmethod
    def build(cls, setting: Setting) -> Self:
        return cls(len(setting.frame.varying.columns))

    @classmethod
    def occasions(cls, frame: Frame, cohort: Cohort, who: np.ndarray, time: np.ndarray) -> Arrays:
        if not frame.varying.columns:
            return {}
        return cls.at(rounded(frame.varying.design(cohort.varying_at(who, time), len(who))))

    @staticmethod
    def at(columns: np.ndarray) -> Arrays:
        """An entry of the visits for each column, since their leading axis is the markers'."""
        return {f"varying {j}": column for j, column in enumerate(columns)}

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        return {"varying_by": Parameter(np.zeros((len(moments.level), self.columns)), sd=0.5)}

    def weights(self, theta: Arrays) -> Arrays:
        return {"varying_by": theta["varying_by"].swapaxes(0, 1)}

    def offset(self, weights: Arrays, elapsed: Tensor, visit: Arrays) -> Tensor:
        return total([x * visit[f"varying {j}"] for j, x in enumerate(weights["varying_by"])])

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        for j, (name, (_, sd)) in enumerate(fit.frame.varying.columns.items()):
            effect = fit.theta["varying_by"][:, j] * fit.unit_at_median / sd
            yield from fit.by_marker("effect", effect, of=name)

    def hypotheses(self, fit: Estimates) -> Iterator[Hypothesis]:
        for term, columns in fit.frame.varying.terms.items():
            effects = [row[j] for row in fit.theta["varying_by"] for j in columns]
            yield Hypothesis(term, "markers", effects)

    def method(self) -> str:
        return "additive effects of covariates that change over time"
