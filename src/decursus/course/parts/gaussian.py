"""Gaussian noise, as published, on values that may be rounded or censored."""

import jax.numpy as jnp
import numpy as np
from jax import lax

from decursus.base.arrays import Arrays, Tensor, namespace
from decursus.cohort.markers.scales import Bounds, Scale, learn_scale
from decursus.cohort.markers.supports import Support, learn_support
from decursus.course.parts.kinds import NoiseLaw, part
from decursus.course.parts.records import LOG_ROOT_2PI, Innovation, Predictive
from decursus.course.setting.options import Options

ENDLESS = 30  # normal scores, beyond which an interval may as well be open
TRUNCATION = 2.5  # about 8/π, which makes the mean of a half-Gaussian exact
FAR_OUT = 7  # normal scores: float32 cannot differentiate much smaller masses
NEGLIGIBLE = 9  # normal scores, beyond which a tail adds nothing to such a mass


@part
class Gaussian(NoiseLaw):
    """Other laws of a location and a scale extend it, by their map to normal scores and back."""

    name = "gaussian"

    @classmethod
    def learn(
        cls, values: np.ndarray, exact: np.ndarray, bounds: Bounds, rising: bool, options: Options
    ) -> tuple[Scale, Support]:
        support = learn_support(exact, bounds) if options.discrete else Support()
        if not options.rescale:
            bounds = (0.0, 1.0)
        elif support.discrete:
            bounds = (support.floor, support.ceiling)
        return learn_scale(values, bounds, rising=rising, clip=options.clip), support

    def log_density(self, weights: Arrays, predictive: Predictive, visit: Arrays) -> Tensor:
        value, lower, upper = predictive.residuals(visit["value"], visit["lower"], visit["upper"])
        exact = self.log_pdf(weights, value) - predictive.log_scale
        if not self.intervals:
            return exact
        mass = self.log_mass(weights, lower, upper)
        return jnp.where(visit["lower"] < visit["upper"], mass, exact)

    def innovation(self, weights: Arrays, predictive: Predictive, visit: Arrays) -> Innovation:
        if not self.intervals:
            return Innovation(self.to_normal(weights, *predictive.residuals(visit["value"])))
        xp = namespace(predictive.centre)
        ends = predictive.residuals(visit["lower"], visit["upper"])
        a, b = (xp.clip(self.to_normal(weights, end), -ENDLESS, ENDLESS) for end in ends)
        # Close to a Gaussian's mean between two limits, and exact where they meet. Its derivative
        # along both limits is the share of the variance that they resolve.
        low, high = xp.sqrt(a**2 + TRUNCATION), xp.sqrt(b**2 + TRUNCATION)
        found = Innovation((a + b + low - high) / 2)
        return found.discounted(predictive, lambda: 1 + (a / low - b / high) / 2)

    def normal_scores(
        self, weights: Arrays, predictive: Predictive, visit: Arrays
    ) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = predictive.residuals(visit["lower"], visit["upper"])
        return lower, upper

    def quantile(self, weights: Arrays, predictive: Predictive, normal: np.ndarray) -> np.ndarray:
        return predictive.centre + np.exp(predictive.log_scale) * normal

    def sd(self, weights: Arrays, predictive: Predictive) -> np.ndarray:
        return np.exp(predictive.log_scale)

    def to_normal(self, weights: Arrays, residual: Tensor) -> Tensor:
        """A standardised residual's normal score."""
        return residual

    def log_pdf(self, weights: Arrays, residual: Tensor) -> Tensor:
        """Of a standardised residual."""
        return -(residual**2) / 2 - LOG_ROOT_2PI

    def log_mass(self, weights: Arrays, lower: Tensor, upper: Tensor) -> Tensor:
        """Between two of them, with a usable gradient however far out they lie."""
        near, far = jnp.maximum(lower, -upper), jnp.maximum(upper, -lower)  # mirrored to the right
        beyond = jnp.maximum(near - FAR_OUT, 0)
        near, far = jnp.maximum(near - beyond, -NEGLIGIBLE), jnp.minimum(far - beyond, NEGLIGIBLE)
        mass = (lax.erfc(near * 0.5**0.5) - lax.erfc(far * 0.5**0.5)) / 2
        return jnp.log(mass + 1e-17) - beyond * (FAR_OUT + beyond / 2)
