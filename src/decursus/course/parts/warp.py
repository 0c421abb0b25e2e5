"""Learned curves: a monotone spline for each marker."""

import numpy as np

from decursus.base.arrays import Arrays, Tensor, namespace
from decursus.course.parts.kinds import part
from decursus.course.parts.records import VAGUE, Moments, Parameter
from decursus.course.parts.span import OnSpan
from decursus.geometry.warps import unwarp, warp

PIECES = 16  # enough for a plateau between two rises. The ridge smooths away what is not needed
PLACED = 0.3  # the SD that holds a pooled curve in place, where it is too straight to tell


@part
class Warp(OnSpan):
    """`warp` holds the log slopes of the pieces. `lift` and `log_gain` place the whole."""

    switch = "warp"

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        # The log slope is a random walk. Its mean, which changes nothing, is held at zero.
        differences, markers = np.diff(np.eye(PIECES), axis=0), len(moments.level)
        ridge = PIECES * differences.T @ differences + 1 / PIECES
        placed = Parameter(np.zeros(markers), PLACED if moments.many else VAGUE)
        return {
            "warp": Parameter(np.zeros((markers, PIECES)), sd=2, ridge=ridge, pooled=True),
            "lift": placed,
            "log_gain": placed,
        }

    def pins(self, moments: Moments) -> tuple[str, ...]:
        """It can undo any change of its marker's level and speed, unless its shape is pooled."""
        return () if moments.many else ("level", "log_speed")

    def weights(self, theta: Arrays) -> Arrays:
        exp = namespace(theta["warp"]).exp
        gain, rises = exp(theta["log_gain"]), exp(theta["warp"].swapaxes(0, 1))
        return {"rises": rises, "gain": gain, "lift": theta["lift"] / 4 + (1 - gain) / 2}

    def bend(self, weights: Arrays, x: Tensor) -> Tensor:
        return weights["lift"] + weights["gain"] * warp(x, weights["rises"])

    def unbend(self, weights: Arrays, y: np.ndarray) -> np.ndarray:
        return unwarp((y - weights["lift"]) / weights["gain"], weights["rises"])

    def headline(self) -> dict[str, str]:
        return {"curves": "learned curves"}

    def method(self) -> str:
        return "a monotone spline for each marker's curve"
