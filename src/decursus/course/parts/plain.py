"""The published curves, which carry the line to markers between about 0 and 1."""

from typing import Self

import numpy as np

from decursus.base.arrays import Arrays, Tensor, namespace
from decursus.course.parts.kinds import Link, part, static
from decursus.course.setting.frame import Setting


@part
class PlainCurve(Link):
    """The logistic curve or else its tangent, so that both have parameters of one size."""

    learned = False
    shape: str = static("logistic")

    @classmethod
    def build(cls, setting: Setting) -> Self:
        return cls(setting.options.curve)

    def forward(self, weights: Arrays, x: Tensor) -> Tensor:
        return 0.5 + (namespace(x).tanh(x / 2) / 2 if self.shape == "logistic" else x / 4)

    def inverse(self, weights: Arrays, y: np.ndarray, margin: float = 0) -> np.ndarray:
        """Of values that are first kept a `margin` away from any asymptotes."""
        if self.shape == "linear":
            return 4 * y - 2
        return 2 * np.arctanh(2 * np.clip(y, margin, 1 - margin) - 1)

    def headline(self) -> dict[str, str]:
        return {"curves": f"{self.shape} curves"}
