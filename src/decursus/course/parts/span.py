"""Links that act where the data are."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from decursus.base.arrays import Arrays, Tensor
from decursus.course.parts.kinds import Link
from decursus.course.setting.frame import Setting


@dataclass(frozen=True)
class OnSpan(Link):
    """A link in coordinates in which the data's `span` on the line is [0, 1]."""

    span: Tensor

    @classmethod
    def build(cls, setting: Setting) -> Self:
        return cls(setting.span.astype(np.float32)[..., None, None])

    @abstractmethod
    def bend(self, weights: Arrays, x: Tensor) -> Tensor: ...

    @abstractmethod
    def unbend(self, weights: Arrays, y: np.ndarray) -> np.ndarray: ...

    def forward(self, weights: Arrays, x: Tensor) -> Tensor:
        low, high = self.span.astype(x.dtype)
        return low + (high - low) * self.bend(weights, (x - low) / (high - low))

    def inverse(self, weights: Arrays, y: np.ndarray) -> np.ndarray:
        low, high = self.span.astype(float)
        return low + (high - low) * self.unbend(weights, (y - low) / (high - low))
