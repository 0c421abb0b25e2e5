"""Power and size of a trial with two equal arms."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from scipy.special import nctdtr, stdtrit

MOST_PER_ARM = 10**7  # beyond any trial


class Contrast(NamedTuple):
    """The untreated arm's mean decline and its SD, and what the analysis has to detect.

    `residual_sd` is the root of the two arms' mean variance, after any adjustment.
    """

    decline: float
    sd: float
    effect: float
    residual_sd: float


def contrast(
    means: np.ndarray, covariances: np.ndarray, *, adjust: bool, shares: np.ndarray | None = None
) -> Contrast:
    """Among people like these, from the moments of their (baseline, untreated, treated) values.

    Each counts by the share of their like who finish the trial.
    """
    baseline, untreated, treated = np.average(means, 0, shares)
    total = np.average(covariances, 0, shares) + np.cov(means.T, bias=True, aweights=shares)
    # A change score takes off the baseline once; ANCOVA takes it off by the arms' common slope.
    slope = total[0, 1:].mean() / total[0, 0] if adjust and total[0, 0] > 0 else 1.0
    weights = np.array([[-1, 1, 0], [-slope, 1, 0], [-slope, 0, 1]])
    change, *arms = np.einsum("ka,ab,kb->k", weights, total, weights).clip(0)
    return Contrast(untreated - baseline, change**0.5, untreated - treated, np.mean(arms) ** 0.5)


def power_of(per_arm: float, effect_size: float, alpha: float) -> float:
    """The chance that a two-sided t-test finds the treated arm significantly better."""
    df = 2 * per_arm - 2
    critical, noncentrality = stdtrit(df, 1 - alpha / 2), effect_size * np.sqrt(per_arm / 2)
    power = 1 - nctdtr(df, noncentrality, critical)
    # Far in a tail, where the power is 0 or 1, SciPy may give no number.
    return float(np.nan_to_num(power, nan=noncentrality > critical))


def size_for(power: float, effect_size: float, alpha: float) -> float:
    """The fewest subjects in an arm that give this power; infinite if no trial could."""
    sizes = range(2, MOST_PER_ARM)
    place = bisect_left(sizes, power, key=lambda n: power_of(n, effect_size, alpha))
    return sizes[place] if place < len(sizes) else np.inf
