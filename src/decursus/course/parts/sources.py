"""Sources: latent factors that shift a subject ahead on some markers and behind on others."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from decursus.base.arrays import Arrays, Tensor, apply, total
from decursus.course.parts.kinds import Predictor, part
from decursus.course.parts.records import VAGUE, Effects, Moments, Parameter
from decursus.course.parts.rows import Estimates, Quantity


@part
class Sources(Predictor):
    """The shift is A s, where A is the `mixing`."""

    loadings = ("mixing",)
    meanings: ClassVar = {
        "source_1": "Sources: independent patterns of being ahead on some markers and behind on "
        "others. Each row is the effect of one SD at onset."
    }

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        return {"mixing": Parameter(moments.mixing, VAGUE * moments.reach, mean=0, logged=False)}

    def invariances(self, theta: Arrays, velocity: np.ndarray) -> list[Arrays]:
        return added_to_columns(theta, "mixing", velocity)

    def shift(self, theta: Arrays, effects: Effects) -> Tensor:
        return apply(theta["mixing"], effects.sources)

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        for number, axis in enumerate(fit.axes, 1):
            yield from fit.by_marker(f"source_{number}", fit.response("sources", axis))


def orthogonal(shift: Tensor, velocity: Tensor) -> Tensor:
    """The part of a shift that no change of stage can make."""
    return shift - velocity * (total(velocity * shift) / total(velocity**2))


def added_to_columns(theta: Arrays, name: str, vector: np.ndarray) -> list[Arrays]:
    """The changes that add a vector to one column of a parameter."""
    return [{name: np.outer(vector, unit)} for unit in np.eye(theta[name].shape[1])]
