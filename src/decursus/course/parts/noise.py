"""How a table's measurements scatter about a subject's curves."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import register_dataclass
from scipy.special import ndtr, ndtri

from decursus.base.arrays import Tensor, namespace
from decursus.course.parts.drift import Belief, Drift, absorb, carry
from decursus.course.parts.effects import LOG_ROOT_2PI, Shapes, static
from decursus.inference.density import Parameters

FAR = 1e3  # stands for an infinite limit, in the model's units
# Times the fresh noise. Unbounded, a value copied from row to row would drive that noise to zero.
MOST_DRIFT = 4.0
MOST_SLIPS, SLIP_SCALE = 0.05, 10.0  # their share of the values, and their size in noise scales

ENDS = ("lower", "upper")

type Law = dict[str, Any]


@register_dataclass
@dataclass(frozen=True)
class Noise:
    """value = expected + scale × (deviation + innovation), marker by marker.

    As published, the scale is constant, there is no deviation and innovations are Gaussian. With
    `spread` the scale depends on the expected value. With `drift` deviations persist between
    visits. With `tails` innovations follow Johnson's S_U law, a sinh of a Gaussian: unlike
    Student's it has skew, and its distribution function is cheap. A few values are then also
    slips, gross errors from a wide t₂ law, which `measure` never draws. With `intervals`
    a value is only known to lie between the visit's `lower` and `upper`, wherever those differ.
    """

    intervals: bool = static(False)
    tails: bool = static(False)
    spread: bool = static(False)
    drift: bool = static(False)

    def shapes(self, markers: int) -> Shapes:
        """The shape of each parameter."""
        names = ["log_noise"]
        names += ["log_tail", "skew", "slip_odds"] * self.tails
        names += ["noise_tilt", "noise_bow"] * self.spread
        names += ["log_drift", "log_memory"] * self.drift
        return dict.fromkeys(names, (markers,))

    def law(self, theta: Parameters) -> Law:
        """The parameters in the form that the other methods take."""
        xp = namespace(theta["log_noise"])
        law = {"log_noise": theta["log_noise"]}
        if self.spread:
            law |= {"tilt": theta["noise_tilt"], "bow": theta["noise_bow"]}
        if self.tails:
            tail, lean = xp.exp(theta["log_tail"]), xp.cosh(theta["skew"])
            law |= {"tail": tail, "stretch": tail * lean}
            law |= {"skew": theta["skew"], "shift": xp.sinh(theta["skew"])}
            law["slips"] = MOST_SLIPS / (1 + xp.exp(-theta["slip_odds"]))
        if self.drift:
            variance = 1 / (xp.exp(-2 * theta["log_drift"]) + MOST_DRIFT**-2)
            law["drift"] = Drift(variance, xp.exp(-theta["log_memory"]))
            # The parameter is the scale of both together, which the data fix even if not the split.
            law["log_noise"] = theta["log_noise"] - xp.log(1 + variance) / 2
        return law

    def begin(self, law: Law, lanes: tuple[int, ...], time: Tensor) -> Belief | None:
        """What is known of the deviations before any visit, whatever the time."""
        if not self.drift:
            return None
        variance = law["drift"].variance + 0 * time
        return Belief(namespace(time).zeros((len(variance), *lanes), time.dtype), variance, time)

    def score(
        self, law: Law, belief: Belief | None, expected: Tensor, visit: dict[str, Tensor]
    ) -> tuple[Belief | None, Tensor]:
        """The belief after one visit, and each marker's log density given the earlier ones."""
        belief = belief and carry(belief, law["drift"], visit["time"])
        centre, log_scale = self.predictive(law, belief, expected)
        value, *ends = _residuals(visit, ("value", *ENDS), centre, log_scale)
        terms = self._log_density(law, value) - log_scale
        if self.intervals:
            mass = self._log_mass(law, *ends)
            terms = jnp.where(visit["lower"] < visit["upper"], mass, terms)
        return self.update(law, belief, expected, visit), visit["seen"] * terms

    def _log_density(self, law: Law, residual: Tensor) -> Tensor:
        gaussian = -(self.to_normal(law, residual) ** 2) / 2 - LOG_ROOT_2PI
        if not self.tails:
            return gaussian
        bent = law["stretch"] * residual + law["shift"]
        sound = jnp.exp(gaussian) * lax.rsqrt((1 + bent**2) / (1 + law["shift"] ** 2))
        slip = lax.rsqrt(2 + (residual / SLIP_SCALE) ** 2) ** 3 / SLIP_SCALE
        return jnp.log(_mix(law, sound, slip))

    def _log_mass(self, law: Law, lower: Tensor, upper: Tensor) -> Tensor:
        log_mass = log_normal_mass(self.to_normal(law, lower), self.to_normal(law, upper))
        if not self.tails:
            return log_mass
        sound, slip = jnp.exp(log_mass), jnp.maximum(_slip_rank(upper) - _slip_rank(lower), 1e-9)
        return jnp.log(_mix(law, sound, slip))

    def update(
        self, law: Law, belief: Belief | None, expected: Tensor, visit: dict[str, Tensor]
    ) -> Belief | None:
        """Take a visit into a belief about its time. Heavy tails shrink an outlier's pull."""
        if belief is None:
            return None
        xp = namespace(expected)
        known = ENDS if self.intervals else ("value",)
        residuals = _residuals(visit, known, *self.predictive(law, belief, expected))
        if self.intervals:
            # Close to a Gaussian's mean between two limits, and exact where they meet.
            a, b = (xp.clip(self.to_normal(law, end), -30, 30) for end in residuals)
            surprise = (a + b + xp.sqrt(a**2 + 2.5) - xp.sqrt(b**2 + 2.5)) / 2
        else:
            surprise = self.to_normal(law, *residuals)
        if self.tails:
            # Past 4 SDs it is probably a slip. NumPy's higher powers are far slower.
            square = (surprise / 4) ** 2
            surprise = surprise / (1 + square * square**2)
        return absorb(belief, surprise, visit["seen"])

    def predictive(
        self, law: Law, belief: Belief | None, expected: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The median of the next measurement, and the log of its scale."""
        xp, log_scale = namespace(expected), law["log_noise"]
        if self.spread:
            level = xp.tanh(2 * expected - 1)  # levels off, so far forecasts keep a sane spread
            log_scale = log_scale + level * (law["tilt"] + law["bow"] * level)
        if belief is None:
            return expected, log_scale
        centre = expected + xp.exp(log_scale) * belief.mean
        return centre, log_scale + xp.log(1 + belief.variance) / 2

    def deviation(self, law: Law, expected: np.ndarray) -> np.ndarray:
        """The SD of a measurement about its expected value."""
        before = self.begin(law, expected.shape[1:], np.zeros((1, 1)))
        scale = np.exp(self.predictive(law, before, expected)[1])
        if not self.tails:
            return scale
        growth = np.exp(law["tail"] ** 2)
        return (
            scale
            * np.sqrt((growth - 1) * (growth * np.cosh(2 * law["skew"]) + 1) / 2)
            / law["stretch"]
        )

    def calibrated(self, law: Law, belief: Belief | None, expected: Tensor, visit: dict) -> Tensor:
        """The normal scores of the ends of each value's interval, with slips in the law."""
        scatter = self.predictive(law, belief, expected)
        residuals = np.array(_residuals(visit, ENDS, *scatter), float)
        normal = self.to_normal(law, residuals)
        if not self.tails:
            return normal
        return ndtri(_mix(law, ndtr(normal), 0.5 + _slip_rank(residuals))).clip(-8, 8)

    def to_normal(self, law: Law, residual: Tensor) -> Tensor:
        """A standardised residual's normal score. The map has value 0 and slope 1 at 0."""
        if not self.tails:
            return residual
        xp, x = namespace(residual), law["stretch"] * residual + law["shift"]
        side = xp.where(x < 0, xp.float32(-1), xp.float32(1))
        asinh = side * xp.log(side * x + xp.sqrt(1 + x**2))  # a third of the cost of XLA's own
        return (asinh - law["skew"]) / law["tail"]

    def measure(
        self, law: Law, belief: Belief | None, expected: np.ndarray, normal: np.ndarray
    ) -> np.ndarray:
        """Measurements from standard normal numbers."""
        centre, log_scale = self.predictive(law, belief, expected)
        if self.tails:
            normal = (np.sinh(law["tail"] * normal + law["skew"]) - law["shift"]) / law["stretch"]
        return centre + np.exp(log_scale) * normal


def _residuals(visit: dict, names: tuple[str, ...], centre: Tensor, log_scale: Tensor) -> list:
    sharpness = namespace(log_scale).exp(-log_scale)
    return [(visit[name] - centre) * sharpness for name in names]


def _mix(law: Law, sound: Tensor, slip: Tensor) -> Tensor:
    return sound + law["slips"] * (slip - sound)


def _slip_rank(residual: Tensor) -> Tensor:
    """The distribution function of slips, less ½."""
    return residual / namespace(residual).sqrt(2 * SLIP_SCALE**2 + residual**2) / 2


def log_normal_mass(lower: Tensor, upper: Tensor) -> Tensor:
    """log(Φ(upper) − Φ(lower)), with a usable gradient however far out the interval lies."""
    near, far = jnp.maximum(lower, -upper), jnp.maximum(upper, -lower)  # mirrored to the right
    beyond = jnp.maximum(near - 7, 0)  # float32 cannot differentiate much smaller masses
    near, far = jnp.maximum(near - beyond, -9), jnp.minimum(far - beyond, 9)
    mass = (lax.erfc(near * 0.5**0.5) - lax.erfc(far * 0.5**0.5)) / 2
    return jnp.log(mass + 1e-17) - beyond * (7 + beyond / 2)
