"""The delta method: the error of any function of θ, from its values at perturbed θ."""

import numpy as np

from decursus.base.arrays import Arrays
from decursus.inference.density import flatten, unflatten

STEP = 0.01  # in standard errors: small enough to be linear, and far above rounding


def moved(theta: Arrays, steps: np.ndarray) -> Arrays:
    """θ plus each column of `steps`, on lanes whose last axis is those columns."""
    return unflatten((flatten(theta).astype(steps.dtype)[:, None] + steps)[:, None], theta)


def perturbed(theta: Arrays, root: np.ndarray) -> Arrays:
    """θ itself, and then a step either way along each column of a root of its covariance."""
    return moved(theta, STEP * np.hstack([np.zeros((len(root), 1)), root, -root]))


def standard_error(values: np.ndarray) -> np.ndarray:
    """Of a function whose last axis is its values at `perturbed` θ. NaN without a covariance."""
    slopes = gradient(values)
    return np.linalg.norm(slopes, axis=-1) if slopes.size else np.full(values.shape[:-1], np.nan)


def gradient(values: np.ndarray) -> np.ndarray:
    """Of such a function, along each column of the root."""
    up, down = np.split(values[..., 1:], 2, axis=-1)
    return (up - down) / (2 * STEP)
