"""Counts, such as of seizures, relapses or lesions: a negative binomial law with a log link.

A count is Poisson about a rate that is gamma about the subject's curve. The noise's scale is the
coefficient of variation of that rate, so it may drift and depend on the level as any other does.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import betaln
from scipy.special import betainc, ndtr, ndtri

from decursus.base.arrays import Arrays, Tensor, namespace
from decursus.base.errors import InputError
from decursus.cohort.markers.scales import Bounds, Scale
from decursus.cohort.markers.supports import Support
from decursus.course.parts.kinds import NoiseLaw, part
from decursus.course.parts.records import Innovation, Predictive
from decursus.course.parts.rows import Estimates, Quantity
from decursus.course.setting.frame import Setting
from decursus.course.setting.options import Options

ZERO = 0.25  # stands for a count of 0 on the log scale, and rounds to it
RARE = 0.02  # of the mean count, or of 1: the rate at which the scale ends
POISSON = 1e-4  # the least dispersion, under which single precision loses the gradient
LEAST_TAIL = 1e-15  # of a probability, under which double precision cannot tell it from 0


@part
class NegativeBinomial(NoiseLaw):
    """At x in the model's units the log of the rate is `intercept + slope * x`, up to `top`.

    Beyond that the rate itself goes on in a straight line, as every marker's scale does.
    """

    name = "counts"
    meanings: ClassVar = {
        "dispersion": "A count's variance is mean + dispersion × mean². It and the count's noise "
        "are given at the mean count."
    }
    intercept: Tensor = None
    slope: Tensor = None
    top: Tensor = None

    @classmethod
    def build(cls, setting: Setting) -> Self:
        law, frame = super().build(setting), setting.frame
        scales = [frame.scales[frame.markers[axis]] for axis in law.markers]
        if not all(each.family == "box-cox" and each.power == 0 < each.centre for each in scales):
            raise ValueError("a count is not on a log scale")
        start, end = np.log([(x.start, x.end) for x in scales], dtype=np.float32).T[..., None, None]
        return replace(law, intercept=start, slope=end - start, top=np.maximum(start, end))

    @classmethod
    def admit(cls, marker: str, values: np.ndarray, censored: np.ndarray) -> np.ndarray:
        wrong = (values < 0) | (values % 1 > 0)
        if wrong.any():
            raise InputError(
                f"Marker {marker!r} has the value {values[wrong][0]:g}, and counts are whole "
                "numbers from 0 up. Correct it, or give the marker another noise law."
            )
        if censored.any():
            raise InputError(
                f"Marker {marker!r} has censored values, such as '>10', which counts cannot have. "
                "Give the counts themselves, or give the marker another noise law."
            )
        return np.maximum(values, ZERO)

    @classmethod
    def learn(
        cls, values: np.ndarray, exact: np.ndarray, bounds: Bounds, rising: bool, options: Options
    ) -> tuple[Scale, Support]:
        mean = float(np.nanmean(values.round()))
        low, high = RARE * min(mean, 1), float(np.nanmax(values))
        start, end = (low, high) if rising else (high, low)
        scale = Scale(start=start, end=end, family="box-cox", power=0, centre=mean, spread=mean)
        return scale, Support(step=1, floor=0)

    def log_density(self, weights: Arrays, predictive: Predictive, visit: Arrays) -> Tensor:
        count, size = self._count(visit), self._size(predictive)
        log_odds = self._log_rate(predictive.centre) - jnp.log(size)
        ways = -betaln(size, count + 1) - jnp.log(size + count)
        return ways - size * jnp.logaddexp(0, log_odds) - count * jnp.logaddexp(0, -log_odds)

    def innovation(self, weights: Arrays, predictive: Predictive, visit: Arrays) -> Innovation:
        """From the gamma posterior of the rate. A small count says little of it."""
        xp, (size, mean) = namespace(predictive.centre), self._moments(predictive)
        reliability = mean / (size + mean)
        log_ratio = xp.log((size + self._count(visit)) / (size + mean))
        unbiased = log_ratio + xp.log1p(reliability / size) / 2  # the log of a ratio is biased low
        return Innovation(xp.sign(self.slope) * xp.sqrt(size) * unbiased, reliability)

    def normal_scores(
        self, weights: Arrays, predictive: Predictive, visit: Arrays
    ) -> tuple[np.ndarray, np.ndarray]:
        ranks = np.array(_cell(self._count(visit), *self._moments(predictive)))
        lower, upper = np.sort(
            np.sign(self.slope) * ndtri(ranks.clip(LEAST_TAIL, 1 - LEAST_TAIL)), 0
        )
        return lower, upper

    def quantile(self, weights: Arrays, predictive: Predictive, normal: np.ndarray) -> np.ndarray:
        """Each count is spread over what rounds to it, so that draws move smoothly with θ."""
        from scipy.stats import nbinom  # slow to import, and no other part needs it

        size, mean = (x.astype(float) for x in self._moments(predictive))
        rank = ndtr(np.sign(self.slope) * normal.astype(float))
        count = nbinom.ppf(rank, size, size / (size + mean))
        below, through = _cell(count, size, mean)
        share = ((rank - below) / np.maximum(through - below, LEAST_TAIL)).clip(0.01, 0.99)
        low, high = self._position(np.maximum(count - 0.5, ZERO / 2)), self._position(count + 0.5)
        return (low + share * (high - low)).astype(predictive.centre.dtype)

    def sd(self, weights: Arrays, predictive: Predictive) -> np.ndarray:
        size, mean = self._moments(predictive)
        return np.sqrt(1 / mean + 1 / size) / np.abs(self.slope)

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        """At the mean count, which is the centre of its scale."""
        own, names = list(self.markers), fit.frame.markers
        means = np.reshape([fit.frame.scales[names[axis]].centre for axis in own], (-1, 1, 1))
        expected = np.zeros((len(names), 1, 1))
        expected[own] = self._position(means)
        dispersion = (self.slope * fit.noise_sd(expected)[own]) ** 2 - 1 / means
        return fit.by_marker("dispersion", dispersion, "0 is Poisson", positive=True, only=own)

    def remarks(self, theta: Arrays) -> dict[int, str]:
        return dict.fromkeys(self.markers, "counts")

    def method(self) -> str:
        return "a negative binomial law with a log link for counts"

    def _log_rate(self, x: Tensor) -> Tensor:
        xp, log = namespace(x), self.intercept + self.slope * x
        return xp.minimum(log, self.top) + xp.log1p(xp.maximum(log - self.top, 0))

    def _position(self, rate: np.ndarray) -> np.ndarray:
        """The inverse of `_log_rate`."""
        log = np.minimum(np.log(rate), self.top) + np.maximum(rate / np.exp(self.top) - 1, 0)
        return (log - self.intercept) / self.slope

    def _count(self, visit: Arrays) -> Tensor:
        xp = namespace(visit["value"])
        return xp.round(xp.exp(self._log_rate(visit["value"])))

    def _size(self, predictive: Predictive) -> Tensor:
        """One over the dispersion."""
        exp = namespace(predictive.log_scale).exp
        return 1 / (POISSON + (self.slope * exp(predictive.log_scale)) ** 2)

    def _moments(self, predictive: Predictive) -> tuple[Tensor, Tensor]:
        exp = namespace(predictive.centre).exp
        return self._size(predictive), exp(self._log_rate(predictive.centre))


def _cell(count: np.ndarray, size: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The probability of less than a count, and of at most that count."""
    size = size.astype(float)
    below, through = (betainc(size, k, size / (size + mean)) for k in (count, count + 1))
    return np.where(count > 0, below, 0), through
