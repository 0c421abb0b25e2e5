"""Tempo: sources also set a subject's pace, and make some markers run faster from onset on."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from decursus.base.arrays import Arrays, Tensor, apply, namespace, total
from decursus.course.parts.kinds import Clock, Predictor, part
from decursus.course.parts.records import FEW_MARKERS, Effects, Means, Moments, Parameter
from decursus.course.parts.rows import Estimates, Quantity
from decursus.course.parts.sources import added_to_columns, orthogonal
from decursus.course.setting.frame import Setting

SUBJECTS_A_MARKER = 2
LOADING_SD = 0.3  # a source's effect on log pace is unlikely to exceed the SD of log pace itself


@part
class Tempo(Clock, Predictor):
    """`pace_with` are the loadings of log pace, and `tempo` those of each marker's on top of it."""

    switch = "tempo"
    loadings = ("tempo", "pace_with")
    meanings: ClassVar = {
        "tempo_1": "Tempo: how many times faster a subject progresses for one SD of that source, "
        "and then each marker on top of that."
    }

    @classmethod
    def suits(cls, markers: int, subjects: int) -> bool:
        """With fewer subjects, its loadings only serve as more sources, and never settle."""
        return markers <= FEW_MARKERS or subjects >= SUBJECTS_A_MARKER * markers

    @classmethod
    def wanted(cls, setting: Setting) -> bool:
        return setting.options.wants(cls.switch) and bool(setting.options.sources)

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        zero = np.zeros_like(moments.mixing)
        return {
            "tempo": Parameter(zero, LOADING_SD),
            "pace_with": Parameter(zero[0], LOADING_SD, shared=True),
        }

    def invariances(self, theta: Arrays, velocity: np.ndarray) -> list[Arrays]:
        return added_to_columns(theta, "tempo", np.ones_like(velocity))

    def absorbed(self, theta: Arrays, velocity: np.ndarray) -> list[Arrays]:
        """What goes with a move of the sources' means, and with one of the reference point."""
        change = orthogonal(velocity[:, None] * theta["tempo"], velocity[:, None])
        return [{"log_speed": x / velocity} for x in change.T] + [{"mixing": change}]

    def means(self, theta: Arrays, sources: Tensor, regressors: Tensor) -> Means:
        return Means(log_pace=total(theta["pace_with"] * sources))

    def retime(self, theta: Arrays, velocity: Tensor, effects: Effects) -> Effects:
        ratios, onset = _ratios(theta, velocity, effects.sources), theta["onset"]
        stage = onset + ratios * (effects.stage - onset)
        return effects._replace(stage=stage, pace=ratios * effects.pace)

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        for number, axis in enumerate(fit.axes, 1):
            name, ratios = f"tempo_{number}", _ratios(fit.theta, fit.velocity, axis)
            yield Quantity(name, np.exp(total(fit.theta["pace_with"] * axis)), "ratio", True)
            yield from fit.by_marker(name, ratios, "ratio", positive=True)

    def headline(self) -> dict[str, str]:
        return {"tempo": "a tempo for each marker"}

    def method(self) -> str:
        return "a pace that differs by marker, through loadings on the sources"


def _ratios(theta: Arrays, velocity: Tensor, sources: Tensor) -> Tensor:
    """Each marker's speed over the subject's, without what a change of pace could make."""
    change = orthogonal(velocity * apply(theta["tempo"], sources), velocity)
    return namespace(change).exp(change / velocity)
