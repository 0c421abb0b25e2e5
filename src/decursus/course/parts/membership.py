"""What goes with being in a class: covariates make it likelier, and it changes the hazards."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from decursus.base.arrays import Arrays, Tensor
from decursus.course.parts.kinds import Association, Part, part, static
from decursus.course.parts.records import Moments, Parameter, Situation
from decursus.course.parts.rows import Estimates, Hypothesis, Quantity
from decursus.course.parts.subtypes import Subtypes
from decursus.course.setting.frame import Setting


@part
class Membership(Part):
    """It only reports. The mixture owns `class_by`, the log odds for one SD of each covariate."""

    tested = True
    meanings: ClassVar = {
        "odds": "Odds ratios of one more unit of a covariate, for a class against subtype 1."
    }
    names: tuple[str, ...] = static(())

    @classmethod
    def wanted(cls, setting: Setting) -> bool:
        return setting.options.mixed and bool(setting.frame.covariates.columns)

    @classmethod
    def build(cls, setting: Setting) -> Self:
        return cls(tuple(Subtypes.build(setting).names))

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        columns = fit.frame.covariates.columns.items()
        for name, own in zip(self.names[1:], _against_first(fit, "class_by"), strict=True):
            for (column, (_, sd)), slope in zip(columns, own, strict=True):
                yield Quantity(f"odds[{name}, {column}]", np.exp(slope / sd), "ratio", True)

    def hypotheses(self, fit: Estimates) -> Iterator[Hypothesis]:
        for term, columns in fit.frame.covariates.terms.items():
            values = np.concatenate(_against_first(fit, "class_by")[:, columns])
            yield Hypothesis(term, "membership", list(values))


@part
class ClassHazards(Association):
    """A subject's effects all but fix their class, so each counts by its chance given those."""

    tested = True
    by_class = ("class_hazard",)
    meanings: ClassVar = {
        "hazard_in": "Hazard ratios of a class against subtype 1, besides what the links carry."
    }
    names: tuple[str, ...] = static(())
    causes: int = static(1)

    @classmethod
    def wanted(cls, setting: Setting) -> bool:
        return setting.options.mixed and bool(setting.frame.events)

    @classmethod
    def build(cls, setting: Setting) -> Self:
        return cls(tuple(Subtypes.build(setting).names), len(setting.frame.causes.labels))

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        return {"class_hazard": Parameter(np.zeros((len(self.names), self.causes)), 1, shared=True)}

    def invariances(self, theta: Arrays, velocity: np.ndarray) -> list[Arrays]:
        return [{"class_hazard": np.tile(x, (len(self.names), 1))} for x in np.eye(self.causes)]

    def weights(self, theta: Arrays) -> Arrays:
        return {"class_hazard": theta["class_hazard"] - theta["class_hazard"].mean(axis=0)}

    def log_ratio(self, weights: Arrays, now: Situation) -> Tensor:
        return (weights["class_hazard"] * now.effects.membership[:, None]).sum(axis=0)

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        for name, own in zip(self.names[1:], _against_first(fit, "class_hazard"), strict=True):
            yield from fit.by_cause("hazard_in", np.exp(own), "ratio", of=name, positive=True)


def _against_first(fit: Estimates, name: str) -> np.ndarray:
    return fit.theta[name][1:] - fit.theta[name][0]
