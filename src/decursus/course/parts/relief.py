"""A symptomatic effect: a step in each marker, as soon as a treatment has begun."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from decursus.base.arrays import Arrays, Tensor, apply
from decursus.course.parts.kinds import Intervention, part, static
from decursus.course.parts.records import Moments, Parameter
from decursus.course.parts.rows import Estimates, Hypothesis, Quantity
from decursus.course.parts.treatment import Treatment
from decursus.course.setting.frame import Setting

SAME_DAY = 1e-5  # in model time: a visit at the start comes before it, whatever the rounding


@part
class Relief(Intervention):
    """`relief` is (markers, arms), in the model's units.

    Where there are controls, everyone has a `placebo` step at the usual start, so that neither that
    nor regression to the mean is credited to the treatment.
    """

    switch = "symptomatic"
    tested = True
    robust = ("relief",)
    meanings: ClassVar = {
        "step": "Symptomatic effect: what a treatment adds to each marker at once, at its median.",
        "placebo": "The step that everyone makes at the usual start, treated or not.",
    }
    arms: int = static(1)
    controlled: bool = static(False)

    @classmethod
    def suits(cls, markers: int, subjects: int) -> bool:
        """It costs power, so it is only there when asked for."""
        return False

    @classmethod
    def wanted(cls, setting: Setting) -> bool:
        return setting.options.wants(cls.switch) and Treatment.wanted(setting)

    @classmethod
    def build(cls, setting: Setting) -> Self:
        design = setting.frame.treatment
        assert design
        return cls(len(design.arms), design.controlled)

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        zero = np.zeros((len(moments.level), self.arms))
        placebo = {"placebo": Parameter(zero[:, 0], sd=1)} if self.controlled else {}
        return {"relief": Parameter(zero, sd=1)} | placebo

    def exposure(self, theta: Arrays, traits: Arrays) -> Arrays:
        arm = traits.get("arm", np.zeros((self.arms, 1, 1), np.float32))
        return {
            "relief": apply(theta["relief"], arm),
            "placebo": theta.get("placebo", np.float32(0)),
        }

    def added(self, exposure: Arrays, time: Tensor, markers: Tensor) -> Tensor:
        begun, due = (time > exposure[name] + SAME_DAY for name in ("start", "usual_start"))
        return markers + exposure["relief"] * begun + exposure["placebo"] * due

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        for k, arm in enumerate(fit.frame.arms):
            yield from fit.by_marker("step", fit.theta["relief"][:, k] * fit.unit_at_median, of=arm)
        if self.controlled:
            yield from fit.by_marker("placebo", fit.theta["placebo"] * fit.unit_at_median)

    def hypotheses(self, fit: Estimates) -> Iterator[Hypothesis]:
        yield Hypothesis("treatment", "markers", [x for row in fit.theta["relief"] for x in row])

    def method(self) -> str:
        return "an immediate, symptomatic step at that start"
