"""The kernel layers of Geodesics Bending. They are not in θ: `fit.bending` learns them in turn."""

from typing import Self

import numpy as np

from decursus.base.arrays import Arrays, Tensor
from decursus.course.parts.kinds import Link, part
from decursus.course.setting.frame import Setting, checked_array
from decursus.geometry.kernels import Kernel
from decursus.geometry.layers import Layers

MOST_CONTROL_POINTS = 1500
PADDING = 32  # spare control points without weight let folds of nearly one size share compiled code


@part
class KernelLayers(Link):
    """`layers` holds the weights of the `control_points` in each layer."""

    separable = False
    entries = ("control_points", "layers")
    layers: Layers

    @classmethod
    def wanted(cls, setting: Setting) -> bool:
        return setting.options.layers > 0

    @classmethod
    def build(cls, setting: Setting) -> Self:
        options, points = setting.options, np.asarray(setting.entries.get("control_points", []))
        if len(points) > MOST_CONTROL_POINTS + PADDING:
            raise ValueError("too many control points")
        shape = (len(points), len(setting.frame.markers))
        centres = checked_array("control_points", points, shape)
        weights = checked_array("layers", setting.entries.get("layers"), (options.layers, *shape))
        kernel = Kernel(options.kernel, options.width)
        return cls(Layers(centres.astype(np.float32), weights.astype(np.float32), kernel))

    def forward(self, weights: Arrays, x: Tensor) -> Tensor:
        return self.layers(x)

    def inverse(self, weights: Arrays, y: np.ndarray) -> np.ndarray:
        return self.layers.inverse(y)

    def headline(self) -> dict[str, str]:
        return {"layers": f"{len(self.layers.weights)} {self.layers.kernel.name} layers"}

    def method(self) -> str:
        return f"{len(self.layers.weights)} {self.layers.kernel.name} kernel layers"
