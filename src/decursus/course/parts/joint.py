"""Joint layers: additive coupling, by which the markers bend one another."""

import numpy as np

from decursus.base.arrays import Arrays, Tensor
from decursus.course.parts.kinds import part
from decursus.course.parts.records import Moments, Parameter
from decursus.course.parts.span import OnSpan
from decursus.geometry.warps import shear

MOST_MARKERS = 6  # the weights grow as their square
BUMPS = 6  # in the bend that one marker gives another
BUMP_SD = 0.1  # as a share of the data's span


@part
class JointLayers(OnSpan):
    """`coupling` is (markers, other markers, bumps)."""

    switch = "joint"
    on_trial = True
    separable = False

    @classmethod
    def refusal(cls, markers: int) -> str:
        possible = 2 <= markers <= MOST_MARKERS
        return "" if possible else f"Joint layers need 2 to {MOST_MARKERS} markers."

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        zero = np.zeros((len(moments.level), len(moments.level) - 1, BUMPS))
        return {"coupling": Parameter(zero, BUMP_SD, ridge=np.eye(zero[0].size) * BUMP_SD**-2)}

    def weights(self, theta: Arrays) -> Arrays:
        return {"coupling": theta["coupling"]}

    def bend(self, weights: Arrays, x: Tensor) -> Tensor:
        return shear(x, weights["coupling"])

    def unbend(self, weights: Arrays, y: np.ndarray) -> np.ndarray:
        return shear(y, weights["coupling"], back=True)

    def headline(self) -> dict[str, str]:
        return {"joint": "joint layers"}

    def method(self) -> str:
        return "layers that let the markers bend one another"
