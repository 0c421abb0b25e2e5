"""Heavy-tailed noise: Johnson's S_U law, contaminated by a few outliers from a wide t₂ law.

S_U is the sinh of a Gaussian. Unlike Student's law it has skew, and a cheap distribution function.
"""

from collections.abc import Iterator
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy.special import ndtr, ndtri

from decursus.base.arrays import Arrays, Tensor, namespace
from decursus.course.parts.gaussian import Gaussian
from decursus.course.parts.kinds import part
from decursus.course.parts.records import Innovation, Moments, Parameter, Predictive
from decursus.course.parts.rows import Estimates, Quantity

MOST_OUTLIERS = 0.05  # of the values: more would no longer be errors, but the noise itself
OUTLIER_SCALE = 10.0  # noise scales: about a slipped digit
REDESCENT = 4.0  # normal scores, past which a value is probably an outlier and loses its pull
FIRST_TAIL, FIRST_ODDS = 0.3, -3.0  # nearly Gaussian, but where the gradient has not yet vanished
HEAVY = 0.4  # the tail's weight from which the summary mentions it
MOST_DILUTED = 0.97  # of the tail's weight: single precision cannot divide by much less
MOST_SCORE = 8  # normal scores, near which double precision runs out


@part
class HeavyTails(Gaussian):
    """Residuals are scaled so that their map to normal scores has value 0 and slope 1 at 0."""

    name = "heavy-tailed"
    switch = "tails"
    meanings: ClassVar = {
        "tails": "Weight of the noise's tails: near 0 is Gaussian, and 1 means frequent outliers.",
        "slips": "Share of values that are gross errors. They count for little.",
    }

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        zero = np.zeros(len(self.markers))
        return {
            "log_tail": Parameter(zero + np.log(FIRST_TAIL), sd=1, pooled=True),
            "skew": Parameter(zero, sd=0.7, pooled=True),
            "slip_odds": Parameter(zero + FIRST_ODDS, sd=2, pooled=True),
        }

    def weights(self, theta: Arrays) -> Arrays:
        xp, skew = namespace(theta["skew"]), theta["skew"]
        tail, outliers = xp.exp(theta["log_tail"]), 1 / (1 + xp.exp(-theta["slip_odds"]))
        weights = {"tail": tail, "skew": skew, "outliers": MOST_OUTLIERS * outliers}
        return weights | {"stretch": tail * xp.cosh(skew), "offset": xp.sinh(skew)}

    def log_density(self, weights: Arrays, predictive: Predictive, visit: Arrays) -> Tensor:
        return super().log_density(_diluted(weights, predictive), predictive, visit)

    def to_normal(self, weights: Arrays, residual: Tensor) -> Tensor:
        xp, x = namespace(residual), weights["stretch"] * residual + weights["offset"]
        side = xp.where(x < 0, xp.float32(-1), xp.float32(1))
        asinh = side * xp.log(side * x + xp.sqrt(1 + x**2))  # a third of the cost of XLA's own
        return (asinh - weights["skew"]) / weights["tail"]

    def log_pdf(self, weights: Arrays, residual: Tensor) -> Tensor:
        gaussian = jnp.exp(super().log_pdf(weights, self.to_normal(weights, residual)))
        x = weights["stretch"] * residual + weights["offset"]
        sound = gaussian * lax.rsqrt((1 + x**2) / (1 + weights["offset"] ** 2))
        outlier = lax.rsqrt(2 + (residual / OUTLIER_SCALE) ** 2) ** 3 / OUTLIER_SCALE
        return jnp.log(_mixture(weights, sound, outlier))

    def log_mass(self, weights: Arrays, lower: Tensor, upper: Tensor) -> Tensor:
        ends = self.to_normal(weights, lower), self.to_normal(weights, upper)
        outlier = jnp.maximum(_outlier_rank(upper) - _outlier_rank(lower), 1e-9)
        return jnp.log(_mixture(weights, jnp.exp(super().log_mass(weights, *ends)), outlier))

    def innovation(self, weights: Arrays, predictive: Predictive, visit: Arrays) -> Innovation:
        score, reliability = super().innovation(_diluted(weights, predictive), predictive, visit)
        square = (score / REDESCENT) ** 2  # NumPy's higher powers are far slower
        doubt = 1 + square * square**2
        return Innovation(score / doubt, reliability).discounted(predictive, lambda: 1 / doubt)

    def normal_scores(
        self, weights: Arrays, predictive: Predictive, visit: Arrays
    ) -> tuple[np.ndarray, np.ndarray]:
        weights = _diluted(weights, predictive)
        ends = np.array(super().normal_scores(weights, predictive, visit), float)
        ranks = _mixture(weights, ndtr(self.to_normal(weights, ends)), 0.5 + _outlier_rank(ends))
        lower, upper = ndtri(ranks).clip(-MOST_SCORE, MOST_SCORE)
        return lower, upper

    def quantile(self, weights: Arrays, predictive: Predictive, normal: np.ndarray) -> np.ndarray:
        weights = _diluted(weights, predictive)
        x = np.sinh(weights["tail"] * normal + weights["skew"])
        return super().quantile(weights, predictive, (x - weights["offset"]) / weights["stretch"])

    def sd(self, weights: Arrays, predictive: Predictive) -> np.ndarray:
        growth = np.exp(weights["tail"] ** 2)
        variance = (growth - 1) * (growth * np.cosh(2 * weights["skew"]) + 1) / 2
        return super().sd(weights, predictive) * np.sqrt(variance) / weights["stretch"]

    def contamination(self, weights: Arrays) -> Tensor:
        return weights["outliers"]

    def credulous(self, theta: Arrays) -> Arrays:
        gaussian = {"log_tail": -3.0, "slip_odds": -30.0}
        return {name: np.full_like(theta[name], value) for name, value in gaussian.items()}

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        weights = self.weights(fit.theta)
        tail, outliers = weights["tail"], weights["outliers"]
        yield from fit.by_marker("tails", tail, "0 is Gaussian", positive=True, only=self.markers)
        yield from fit.by_marker("slips", outliers, "share", positive=True, only=self.markers)

    def remarks(self, theta: Arrays) -> dict[int, str]:
        heavy = np.compress(theta["log_tail"] > np.log(HEAVY), self.markers)
        return dict.fromkeys(heavy.tolist(), "heavy tails")

    def method(self) -> str:
        return "heavy-tailed, skewed noise with rare gross errors"


def _diluted(weights: Arrays, predictive: Predictive) -> Arrays:
    """With the tails that the noise keeps once the Gaussian lasting states are added to it."""
    if predictive.lasting is None:
        return weights
    share = 1 - MOST_DILUTED * predictive.lasting
    return weights | {name: share * weights[name] for name in ("tail", "stretch")}


def _mixture(weights: Arrays, sound: Tensor, outlier: Tensor) -> Tensor:
    return sound + weights["outliers"] * (outlier - sound)


def _outlier_rank(residual: Tensor) -> Tensor:
    """The distribution function of outliers, less ½."""
    return residual / namespace(residual).sqrt(2 * OUTLIER_SCALE**2 + residual**2) / 2
