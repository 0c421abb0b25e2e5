"""Treatment: from its start, a subject's clock runs at another rate."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from decursus.base.arrays import Arrays, Tensor, namespace, total
from decursus.base.draws import stratified
from decursus.cohort import Cohort
from decursus.course.parts.kinds import Intervention, part, static
from decursus.course.parts.records import Moments, Parameter
from decursus.course.parts.rows import Estimates, Hypothesis, Quantity
from decursus.course.setting.arms import SOON
from decursus.course.setting.frame import FAR, Frame, Setting, rounded

AVERAGED = 128  # subjects, over whom a difference at the end is a mean


@part
class Treatment(Intervention):
    """`slowing` is one less each arm's ratio of paces. It is no logarithm, so that a course can
    stop or turn back, and the test keeps its power when it does.

    If treatment starts midway, everyone's clock may change by `log_period` at the usual start. The
    treated alone would otherwise have that freedom, and any misfit would pass for an effect.
    """

    tested = True
    robust = ("slowing",)
    meanings: ClassVar = {
        "treatment": "Treatment: the ratio of paces after its start. 0.7 is a slowing of 30%.",
        "period": "The ratio of everyone's paces after the usual start, treated or not.",
        "slowing": "What follows from that: the share of pace lost and, at the end of the trial, "
        "the time saved and the difference in each marker's mean.",
    }
    arms: int = static(1)
    midway: bool = static(False)

    @classmethod
    def wanted(cls, setting: Setting) -> bool:
        return setting.frame.treatment is not None

    @classmethod
    def build(cls, setting: Setting) -> Self:
        design = setting.frame.treatment
        assert design
        return cls(len(design.arms), design.controlled and design.wait > SOON * design.length)

    @classmethod
    def traits(cls, frame: Frame, cohort: Cohort) -> Arrays:
        if not frame.treatment:
            return {}
        start, arm = cohort.treatment.start.to_numpy(), cohort.treatment.arm.to_numpy()
        usual = np.nan_to_num(cohort.entry, nan=frame.design.entry_mean) + max(
            frame.treatment.wait, 0
        )
        arms = frame.treatment.indicators(arm, np.isfinite(start))
        return {
            "usual_start": frame.clock.of(usual),
            "start": rounded(np.nan_to_num(frame.clock.forward(start), nan=FAR)),
            "arm": arms,
            "slowed": arms,  # apart, since a fit leaves this out at first
        }

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        slowing = {"slowing": Parameter(np.zeros(self.arms), sd=2, logged=False, shared=True)}
        return slowing | ({"log_period": Parameter(0.0, sd=1, shared=True)} if self.midway else {})

    def exposure(self, theta: Arrays, traits: Arrays) -> Arrays:
        found = {name: traits.get(name, np.float32(FAR)) for name in ("start", "usual_start")}
        if self.midway:
            found["period"] = namespace(theta["log_period"]).expm1(theta["log_period"])
        return found | {"slowing": total(theta["slowing"] * traits.get("slowed", 0))}

    def lived(self, exposure: Arrays, time: Tensor) -> Tensor:
        xp, start = namespace(time, exposure["slowing"]), exposure["start"]
        if self.midway:
            time, start = (
                t + exposure["period"] * xp.maximum(t - exposure["usual_start"], 0)
                for t in (time, start)
            )
        return time - exposure["slowing"] * xp.maximum(time - start, 0)

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        for arm, slowing in zip(fit.frame.arms, fit.theta["slowing"], strict=True):
            yield Quantity(of_arm("treatment", arm), 1 - slowing, "ratio", null=1)

        if self.midway:
            yield Quantity("period", np.exp(fit.theta["log_period"]), "ratio", positive=True)

    def consequences(self, fit: Estimates) -> Iterator[Quantity]:
        design = fit.frame.treatment
        assert design
        for k, (arm, slowing) in enumerate(zip(design.arms, fit.theta["slowing"], strict=True)):
            yield Quantity(of_arm("slowing", arm), slowing, "share")
            yield Quantity(of_arm("time_saved", arm), slowing * design.length, fit.layout.unit)
            yield from fit.by_marker("difference", _at_the_end(fit, k), of=arm)

    def hypotheses(self, fit: Estimates) -> Iterator[Hypothesis]:
        yield Hypothesis("treatment", "pace", list(fit.theta["slowing"]))

    def method(self) -> str:
        return "a treatment that changes the rate of a subject's clock from its start"


def of_arm(kind: str, arm: str) -> str:
    """The name of an arm's row."""
    return f"{kind}[{arm}]" if arm else kind


def _at_the_end(fit: Estimates, arm: int) -> np.ndarray:
    """Markers' means with a treatment less those without, in people who enter as the cohort did."""
    frame, design = fit.frame, fit.frame.design
    assert frame.treatment
    normal = stratified(3 + len(fit.axes), AVERAGED)
    start = design.entry_mean + design.entry_sd * normal[0] + frame.treatment.wait
    regressors = frame.later_entry[:, None, None] * normal[0]
    traits = dict.fromkeys(("start", "usual_start"), frame.clock.forward(start))
    traits["regressors"] = regressors
    end = frame.clock.forward(start + frame.treatment.length)

    def mean(given: np.ndarray) -> np.ndarray:
        found = 0.0
        for share, own in fit.classes(
            traits | dict.fromkeys(("arm", "slowed"), given[:, None, None])
        ):
            expected = fit.expected(fit.drawn(normal[1:], own), end)
            found += share * fit.in_own_units(expected, limited=True)
        return np.mean(found, axis=1)

    treated = np.eye(len(frame.treatment.arms))[arm]
    return mean(treated) - mean(0 * treated)
