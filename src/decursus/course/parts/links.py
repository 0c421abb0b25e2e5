"""The links from a subject's course to their hazards: their stage, their pace and their markers."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from decursus.base.arrays import Arrays, Tensor, apply, namespace
from decursus.course.parts.kinds import Association, part, static
from decursus.course.parts.records import TYPICAL, Moments, Parameter, Situation
from decursus.course.parts.rows import Estimates, Quantity
from decursus.course.setting.frame import Setting

MOST_LINKED = 32  # markers. With more, the sources stand for them
# A link of 1 is so much log hazard for a unit of stage, of log pace, of a marker and of a source.
# Each is then about 4 for a usual SD, which even the loosest ridge leaves room for.
STAGE, PACE, MARKER, SOURCE = 4.0, 8.0, 16.0, 4.0
FIRST_SD = 0.1  # in that scale. The evidence then sets it, for each cause


@part
class Links(Association):
    """The log hazard is linear in each. Markers count in the model's units, from their middle."""

    tested = True
    meanings: ClassVar = {
        "link_course": "Hazard ratios for being further along the course, with all markers "
        "following as the typical subject's do.",
        "link_stage": "Hazard ratios for a later stage, a doubled pace and a higher marker (at its "
        "median), each with the others held fixed. They are shrunk together.",
    }
    causes: int = static(1)
    markers: int = static(0)
    sources: int = static(0)

    @classmethod
    def wanted(cls, setting: Setting) -> bool:
        options = setting.options
        return bool(setting.frame.events) and options.links and options.baseline != "onset"

    @classmethod
    def build(cls, setting: Setting) -> Self:
        causes, markers = len(setting.frame.causes.labels), len(setting.frame.markers)
        if markers <= MOST_LINKED:
            return cls(causes, markers)
        return cls(causes, 0, setting.options.sources or 0)

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        count = 2 + self.markers + self.sources
        zero, ridge = np.zeros((self.causes, count)), np.eye(count) / FIRST_SD**2
        return {"links": Parameter(zero, 0.4, ridge=ridge, shared=True)}

    def weights(self, theta: Arrays) -> Arrays:
        links = theta["links"]
        others = (MARKER if self.markers else SOURCE) * links[:, 2:]
        return {"by_stage": STAGE * links[:, 0], "by_pace": PACE * links[:, 1], "by_others": others}

    def log_ratio(self, weights: Arrays, now: Situation) -> Tensor:
        pace = now.effects.pace
        found = weights["by_stage"] * now.stage + weights["by_pace"] * namespace(pace).log(pace)
        if self.markers or self.sources:
            others = now.markers - 0.5 if self.markers else now.effects.sources
            found += (weights["by_others"] * others).sum(axis=1)  # slices would slow the gradient
        return found

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        weights, frame, layout = self.weights(fit.theta), fit.frame, fit.layout
        slopes = weights["by_stage"] / frame.clock.unit
        yield from fit.hazard_ratios(
            "link_stage", slopes, frame.design.usual_follow_up, layout.unit
        )
        yield from fit.by_cause(
            "link_pace", 2 ** weights["by_pace"], "ratio per doubling", positive=True
        )
        for name in layout.markers[: self.markers]:
            k = frame.markers.index(name)
            unit = fit.unit_at_median[k].item()
            slopes = weights["by_others"][:, k] / unit
            yield from fit.hazard_ratios(
                "link", slopes, abs(unit) / 4, layout.unit_of(name), of=name
            )
        for number, axis in enumerate(fit.axes[: self.sources], 1):
            ratios = np.exp(apply(weights["by_others"], axis))
            yield from fit.by_cause("link", ratios, "ratio", of=f"source {number}", positive=True)

    def consequences(self, fit: Estimates) -> Iterator[Quantity]:
        """Stage and markers move together, so the data fix their sum far better than each."""
        weights, frame = self.weights(fit.theta), fit.frame
        reach = np.full((1, 1), frame.time_sd)  # about the mean time: no one point stands for all
        later, earlier = (
            self.log_ratio(weights, Situation(TYPICAL, stage, fit.expected(TYPICAL, stage)))
            for stage in (reach, -reach)
        )
        slopes = (later - earlier) / (2 * reach * frame.clock.unit)
        return fit.hazard_ratios(
            "link_course", slopes, frame.design.usual_follow_up, fit.layout.unit
        )

    def method(self) -> str:
        others = "current markers" if self.markers else "sources"
        return f"shrunken links from the stage, the pace and the {others} to the hazard"
