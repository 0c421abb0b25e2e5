"""Judging a rate."""

from scipy.stats import binom


def assert_rate(hits, expected):
    """The share of hits lies in the 99% binomial band."""
    low, high = binom.interval(0.99, len(hits), expected)
    assert low <= sum(hits) <= high, f"{sum(hits)} of {len(hits)}, expected {low} to {high}"
