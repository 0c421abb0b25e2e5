"""The prior on a subject's effects, and the coordinates in which they are sampled.

A subject has onset T ~ N(t₀, σ_τ²), log pace ξ ~ N(0, σ_ξ²) and sources s ~ N(0, I). At time t
they have reached the stage t₀ + e^ξ (t − T): the age at which the typical subject is there.

The sampler works on z = (stage at the pivot, ξ, s), where the pivot is the subject's mean visit
time. That posterior is nearly Gaussian, while that of (T, ξ) is a banana. The model itself does
not depend on the pivot.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jax.tree_util import register_dataclass

from decursus.base.arrays import Tensor, namespace, total
from decursus.inference.density import Parameters

LOG_ROOT_2PI = 0.5 * float(np.log(2 * np.pi))


def static(default: Any) -> Any:
    """A field that is part of a model's structure: another value compiles another program."""
    return field(default=default, metadata={"static": True})


class Effects(NamedTuple):
    """A subject's place on the course: at time t their stage is `stage + pace * t`."""

    stage: Tensor
    pace: Tensor
    sources: Tensor

    def time_at(self, stage: Tensor) -> Tensor:
        """When the subject passes a stage."""
        return (stage - self.stage) / self.pace


def effects_of(z: Tensor, pivot: Tensor) -> Effects:
    """From the sampler's coordinates."""
    pace = namespace(z).exp(z[1])
    return Effects(z[0] - pace * pivot, pace, z[2:])


@register_dataclass
@dataclass(frozen=True)
class Population:
    """Gaussian onset, log pace and sources."""

    sources: int = static(0)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each parameter. Spreads are logarithms of SDs."""
        return {"onset": (), "onset_spread": (), "pace_spread": ()}

    def log_density(self, theta: Parameters, z: Tensor, traits: dict[str, Tensor]) -> Tensor:
        """Of z, so it includes the Jacobian ∂T/∂stage = −1/pace."""
        xp = namespace(z)
        onset = traits["pivot"] - (z[0] - theta["onset"]) * xp.exp(-z[1])
        squares = (
            ((onset - theta["onset"]) * xp.exp(-theta["onset_spread"])) ** 2
            + (z[1] * xp.exp(-theta["pace_spread"])) ** 2
            + total(z[2:] ** 2)
        )
        scale = theta["onset_spread"] + theta["pace_spread"] + len(z) * LOG_ROOT_2PI
        return -squares / 2 - scale - z[1]

    def draw(self, theta: Parameters, normal: np.ndarray, traits: dict[str, Tensor]) -> np.ndarray:
        """z from standard normal numbers of its shape."""
        onset = theta["onset"] + np.exp(theta["onset_spread"]) * normal[0]
        log_pace = np.exp(theta["pace_spread"]) * normal[1]
        stage = theta["onset"] + np.exp(log_pace) * (traits["pivot"] - onset)
        return np.stack([stage, log_pace, *normal[2:]])
