"""The law of a subject's random effects, and the coordinates in which they are sampled.

A subject has onset T ~ N(t₀ + a, σ_τ²), log pace ξ ~ N(b, σ_ξ²) and sources s ~ N(0, I), where a
and b come from the predictors. At time t they have reached the stage t₀ + e^ξ (t − T): the age at
which the typical subject is there.

The posterior of (T, ξ) is a banana where the data pin a subject's stage down, and that of
(stage, ξ) is a funnel where they do not. So the sampler works on partly centred z = (z₀, ξ, s):

    stage at their mean time − t₀ = g (z₀ − t₀) + (1 − g²) × (its prior mean, given ξ),

where g² is the share of its precision that comes from the data. The trait `stage_error` is roughly
the error of that stage from the data alone. It only chooses coordinates, and the model does not
depend on it.
"""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple, Self

import numpy as np

from decursus.base.arrays import Arrays, Tensor, namespace, total
from decursus.course.parts.kinds import Term, part, static
from decursus.course.parts.records import (
    LOG_ROOT_2PI,
    TYPICAL,
    Effects,
    Means,
    Moments,
    Parameter,
    Subject,
)
from decursus.course.parts.rows import Estimates, Quantity
from decursus.course.setting.frame import Setting

USUAL_PACE_SD = 0.4  # of log pace, which moments cannot tell from noise


class _Centring(NamedTuple):
    """What z₀ means at a given pace: g, and the prior mean and SD of the stage past t₀."""

    pace: Tensor
    g: Tensor
    mean: Tensor
    sd: Tensor


@part
class Population(Term):
    """Gaussian onset, log pace and sources. Spreads are logarithms of SDs."""

    traced = True
    meanings: ClassVar = {
        "onset_mean": "Onset: when a subject passes the reference point. Mean and SD over "
        "subjects.",
        "log_pace_sd": "Pace: speed relative to the typical subject's. SD of its logarithm.",
    }
    sources: int = static(0)

    @classmethod
    def wanted(cls, setting: Setting) -> bool:
        return not setting.options.mixed

    @classmethod
    def build(cls, setting: Setting) -> Self:
        return cls(setting.options.sources or 0)

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        return {
            "onset": Parameter(0.0, sd=5, logged=False, shared=True),
            "onset_spread": Parameter(np.log(moments.onset_sd), shared=True),
            "pace_spread": Parameter(np.log(USUAL_PACE_SD), sd=2, shared=True),
        }

    def log_density(self, theta: Arrays, subject: Subject) -> Tensor:
        """Of z, so it includes the Jacobian of z₀."""
        _, jacobian = standardised(theta, subject.z, subject.means, subject.traits)
        return jacobian - self.squared_distance(theta, subject) / 2 - len(subject.z) * LOG_ROOT_2PI

    def squared_distance(self, theta: Arrays, subject: Subject) -> Tensor:
        """Mahalanobis' distance of the effects from their mean, which is χ² in the population."""
        (stage, pace), _ = standardised(theta, subject.z, subject.means, subject.traits)
        return stage**2 + pace**2 + total(subject.z[2:] ** 2)

    def effects(self, theta: Arrays, z: Tensor, means: Means, traits: Arrays) -> Effects:
        """From the sampler's coordinates."""
        pace, g, mean, _ = _centring(theta, z, means, traits)
        stage = theta["onset"] + g * (z[0] - theta["onset"]) + (1 - g**2) * mean
        return Effects(
            stage - pace * traits["mean_time"], pace, z[2:], traits["regressors"], traits
        )

    def draw(self, theta: Arrays, normal: np.ndarray, means: Means, traits: Arrays) -> np.ndarray:
        """z from standard normal numbers of its shape, of which the sources are kept."""
        z = normal.copy()
        z[1] = means.log_pace + np.exp(theta["pace_spread"]) * z[1]
        _, g, mean, sd = _centring(theta, z, means, traits)
        z[0] = theta["onset"] + g * mean + sd / g * normal[0]
        return z

    def classes(self, theta: Arrays, traits: Arrays) -> list[tuple[Tensor, Arrays]]:
        """The share of each class of subjects, and the traits that put a new subject in it."""
        return [(1.0, traits)]

    def placed(self, theta: Arrays, normal: Tensor, traits: Arrays) -> Tensor:
        """Standard normal numbers, moved to the class that the traits name."""
        return normal

    def drawn(self, theta: Arrays, normal: Tensor, means: Means, traits: Arrays) -> Effects:
        """The effects themselves, from such numbers."""
        xp = namespace(theta["onset"], normal)
        pace = xp.exp(means.log_pace + xp.exp(theta["pace_spread"]) * normal[1])
        onset = theta["onset"] + means.onset - xp.exp(theta["onset_spread"]) * normal[0]
        stage = theta["onset"] - pace * onset
        pace, sources = pace + 0 * stage, normal[2:] + 0 * stage
        return Effects(stage, pace, sources, traits["regressors"], traits)

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        """An anchor Δ past the model's own onset is reached Δ/pace later, and 1/pace is log-normal.

        The spreads include what goes with the time of entry, but not what covariates explain.
        """
        theta, clock, unit = fit.theta, fit.frame.clock, fit.layout.unit
        entry = fit.means(TYPICAL.sources, fit.frame.later_entry[:, None, None])
        variance = pace_variance(fit) + entry.log_pace**2
        later = (fit.stage - theta["onset"]) * np.exp(variance / 2)
        spread = np.exp(2 * theta["onset_spread"]) + later**2 * np.expm1(variance)
        spread = spread + entry.onset * (entry.onset - 2 * later * entry.log_pace)
        yield Quantity("onset_mean", clock.inverse(theta["onset"] + later), unit)
        yield Quantity("onset_sd", clock.unit * np.sqrt(spread), unit, positive=True)
        yield Quantity("log_pace_sd", np.sqrt(variance), "log ratio", positive=True)


def standardised(theta: Arrays, z: Tensor, means: Means, traits: Arrays) -> tuple[tuple, Tensor]:
    """The standard normal numbers behind z₀ and log pace, and the log of that map's Jacobian."""
    xp, (_, g, mean, sd) = namespace(z), _centring(theta, z, means, traits)
    stage = (z[0] - theta["onset"] - g * mean) * (g / sd)
    pace = (z[1] - means.log_pace) * xp.exp(-theta["pace_spread"])
    return (stage, pace), xp.log(g / sd) - theta["pace_spread"]


def pace_variance(fit: Estimates) -> np.ndarray:
    """Of log pace, among subjects with the same regressors."""
    through_sources = sum(fit.means(axis, TYPICAL.regressors).log_pace ** 2 for axis in fit.axes)
    return np.exp(2 * fit.theta["pace_spread"]) + through_sources


def _centring(theta: Arrays, z: Tensor, means: Means, traits: Arrays) -> _Centring:
    xp = namespace(z)
    pace = xp.exp(z[1])
    sd = pace * xp.exp(theta["onset_spread"])
    g = sd / xp.sqrt(sd**2 + traits["stage_error"] ** 2)
    return _Centring(pace, g, pace * (traits["mean_time"] - (theta["onset"] + means.onset)), sd)
