"""The prior on a subject's effects, and the coordinates in which they are sampled.

A subject with centred regressors x has onset T ~ N(t₀ + β·x, σ_τ²), log pace ξ ~ N(γ·x, σ_ξ²) and
sources s ~ N(0, I). At time t they have reached the stage t₀ + e^ξ (t − T): the age at which the
typical subject is there.

The posterior of (T, ξ) is a banana where the data pin a subject's stage down, and that of
(stage, ξ) is a funnel where they do not. So the sampler works on z = (z₀, ξ, s) with

    stage at the pivot − t₀ = g (z₀ − t₀) + (1 − g²) × (its prior mean, given ξ),

where g² is the share of its precision that comes from the data. The `pivot` is the subject's mean
visit time, and `blur` is roughly the error of their stage from the data alone. Both only choose
coordinates: the model does not depend on them.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jax.tree_util import register_dataclass

from decursus.base.arrays import Tensor, namespace, total
from decursus.inference.density import Parameters

LOG_ROOT_2PI = 0.5 * float(np.log(2 * np.pi))

type Shapes = dict[str, tuple[int, ...]]


def static(default: Any) -> Any:
    """A field that is part of a model's structure: another value compiles another program."""
    return field(default=default, metadata={"static": True})


class Effects(NamedTuple):
    """A subject's place on the course: at time t their stage is `stage + pace * t`."""

    stage: Tensor
    pace: Tensor
    sources: Tensor
    covariates: Tensor

    def take(self, subjects: np.ndarray) -> Effects:
        """Of some subjects, where arrays end in (subjects, draws)."""
        return Effects(*(x[..., subjects, :] for x in self))

    def time_at(self, stage: Tensor) -> Tensor:
        """When the subject passes a stage."""
        return (stage - self.stage) / self.pace


class _Frame(NamedTuple):
    """What z₀ means at a given pace: g, and the prior mean and SD of the stage past t₀."""

    pace: Tensor
    trust: Tensor
    lead: Tensor
    spread: Tensor


@register_dataclass
@dataclass(frozen=True)
class Population:
    """Gaussian onset, log pace and sources. With `tempo`, pace may go with the sources."""

    sources: int = static(0)
    regressors: int = static(0)
    tempo: bool = static(False)

    def shapes(self) -> Shapes:
        """The shape of each parameter. Spreads are logarithms of SDs."""
        slopes = dict.fromkeys(("onset_by", "pace_by"), (self.regressors,))
        slopes |= {"pace_with": (self.sources,)} if self.tempo else {}
        return {"onset": (), "onset_spread": (), "pace_spread": (), **slopes}

    def log_density(self, theta: Parameters, z: Tensor, traits: dict[str, Tensor]) -> Tensor:
        """Of z, so it includes the Jacobian of z₀."""
        xp = namespace(z)
        _, trust, _, spread = self._frame(theta, z, traits)
        squares = self.squared_distance(theta, z, traits)
        return xp.log(trust / spread) - squares / 2 - theta["pace_spread"] - len(z) * LOG_ROOT_2PI

    def squared_distance(self, theta: Parameters, z: Tensor, traits: dict[str, Tensor]) -> Tensor:
        """Mahalanobis' distance of the effects from their mean, which is χ² in the population."""
        _, trust, lead, spread = self._frame(theta, z, traits)
        log_pace = z[1] - self._usual_log_pace(theta, z, traits)
        return (
            ((z[0] - theta["onset"] - trust * lead) * (trust / spread)) ** 2
            + (log_pace * namespace(z).exp(-theta["pace_spread"])) ** 2
            + total(z[2:] ** 2)
        )

    def effects(self, theta: Parameters, z: Tensor, traits: dict[str, Tensor]) -> Effects:
        """From the sampler's coordinates."""
        pace, trust, lead, _ = self._frame(theta, z, traits)
        stage = theta["onset"] + trust * (z[0] - theta["onset"]) + (1 - trust**2) * lead
        return Effects(stage - pace * traits["pivot"], pace, z[2:], traits["regressors"])

    def draw(self, theta: Parameters, normal: np.ndarray, traits: dict[str, Tensor]) -> np.ndarray:
        """z from standard normal numbers of its shape."""
        z = normal.copy()
        z[1] = self._usual_log_pace(theta, z, traits) + np.exp(theta["pace_spread"]) * z[1]
        _, trust, lead, spread = self._frame(theta, z, traits)
        z[0] = theta["onset"] + trust * lead + spread / trust * normal[0]
        return z

    def _usual_log_pace(self, theta: Parameters, z: Tensor, traits: dict[str, Tensor]) -> Tensor:
        mean = total(theta["pace_by"] * traits["regressors"])
        return mean + total(theta["pace_with"] * z[2:]) if self.tempo else mean

    def _frame(self, theta: Parameters, z: Tensor, traits: dict[str, Tensor]) -> _Frame:
        xp = namespace(z)
        pace = xp.exp(z[1])
        spread = pace * xp.exp(theta["onset_spread"])
        trust = spread / xp.sqrt(spread**2 + traits["blur"] ** 2)
        onset = theta["onset"] + total(theta["onset_by"] * traits["regressors"])
        return _Frame(pace, trust, pace * (traits["pivot"] - onset), spread)
