"""Fixed points that stand for a Gaussian, in means over a population."""

import numpy as np
from scipy.special import ndtri


def stratified(dimensions: int, count: int, sets: int = 1, seed: int = 0) -> np.ndarray:
    """(dimensions, count, sets) normal scores: a Latin hypercube, in pairs of opposite points."""
    rng, shape = np.random.default_rng(seed), (dimensions, count // 2, sets)
    within = (rng.permuted(np.arange(sets) + np.zeros(shape), axis=2) + 0.5) / sets
    half = ndtri((np.arange(count // 2)[:, None] + within) / count)
    half = rng.permuted(half, axis=1) * rng.choice([-1, 1], shape)
    return np.concatenate([half, -half], axis=1)
