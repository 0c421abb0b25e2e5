"""How a table's measurements scatter about a subject's curves."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import register_dataclass

from decursus.base.arrays import Tensor, namespace
from decursus.course.effects import LOG_ROOT_2PI, static
from decursus.inference.density import Parameters

FAR = 1e3  # stands for an infinite limit, in the model's units


@register_dataclass
@dataclass(frozen=True)
class Noise:
    """Gaussian, with an SD for each marker.

    A visit holds each marker's `value` and whether it was `seen`. With `intervals`, a value is
    only known to lie between `lower` and `upper` wherever those differ.
    """

    intervals: bool = static(False)

    def shapes(self, markers: int) -> dict[str, tuple[int, ...]]:
        """The shape of each parameter."""
        return {"log_noise": (markers,)}

    def law(self, theta: Parameters) -> tuple[Tensor, Tensor]:
        """The log of the SD, and its reciprocal."""
        return theta["log_noise"], namespace(theta["log_noise"]).exp(-theta["log_noise"])

    def score(self, law: tuple, expected: Tensor, visit: dict[str, Tensor]) -> Tensor:
        """The log density of each marker at one visit."""
        log_sd, sharpness = law
        terms = -(((visit["value"] - expected) * sharpness) ** 2) / 2 - log_sd - LOG_ROOT_2PI
        if self.intervals:
            limits = ((visit[side] - expected) * sharpness for side in ("lower", "upper"))
            terms = jnp.where(visit["lower"] < visit["upper"], log_normal_mass(*limits), terms)
        return visit["seen"] * terms

    def measure(self, law: tuple, expected: np.ndarray, normal: np.ndarray) -> np.ndarray:
        """Measurements from standard normal numbers."""
        return expected + normal / law[1]


def log_normal_mass(lower: Tensor, upper: Tensor) -> Tensor:
    """log(Φ(upper) − Φ(lower)), with a usable gradient however far out the interval lies."""
    near, far = jnp.maximum(lower, -upper), jnp.maximum(upper, -lower)  # mirrored to the right
    beyond = jnp.maximum(near - 9, 0)  # float32 has no room for less than Φ(−12)
    near, far = near - beyond, jnp.minimum(far - beyond, 12)
    mass = (lax.erfc(near * 0.5**0.5) - lax.erfc(far * 0.5**0.5)) / 2
    return jnp.log(mass + 1e-24) - beyond * (9 + beyond / 2)
