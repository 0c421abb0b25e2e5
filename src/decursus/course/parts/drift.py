"""Slow deviations from a subject's curve, integrated out by a Kalman filter.

Each marker has a stationary Ornstein-Uhlenbeck deviation, in units of its fresh noise. It is what
lets a forecast lean on the last visits, and it fades with the horizon.
"""

from typing import NamedTuple

from decursus.base.arrays import Tensor, namespace


class Drift(NamedTuple):
    """The deviations' variance, and the rate at which they are forgotten."""

    variance: Tensor
    rate: Tensor


class Belief(NamedTuple):
    """The mean and variance of the deviations at a time, given some visits."""

    mean: Tensor
    variance: Tensor
    time: Tensor


def carry(belief: Belief, drift: Drift, time: Tensor) -> Belief:
    """The same belief about another time. The process looks alike forwards and backwards."""
    kept = namespace(drift.rate, time).exp(-drift.rate * abs(time - belief.time))
    variance = drift.variance + kept**2 * (belief.variance - drift.variance)
    return Belief(kept * belief.mean, variance, time)


def absorb(belief: Belief, surprise: Tensor, seen: Tensor) -> Belief:
    """Take in standardised innovations."""
    share = seen * belief.variance
    mean = belief.mean + share * surprise / namespace(share).sqrt(1 + share)
    return Belief(mean, belief.variance / (1 + share), belief.time)


def combine(past: Belief, future: Belief, drift: Drift) -> Belief:
    """From the earlier and the later visits together. Both already hold the prior."""
    variance = 1 / (1 / past.variance + 1 / future.variance - 1 / drift.variance)
    mean = variance * (past.mean / past.variance + future.mean / future.variance)
    return Belief(mean, variance, past.time)
