"""Logistic regression, for a few columns."""

import numpy as np
from scipy.special import expit

STEPS = 12  # Newton's method doubles the digits at each step near the maximum


def logistic_regression(
    design: np.ndarray, shares: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and their standard errors, by Newton's method. `shares` lie between 0 and 1."""
    slopes = np.zeros(design.shape[1])
    for _ in range(STEPS):
        chance = expit(design @ slopes)
        information = design.T * (chance * (1 - chance)) @ design + ridge * np.eye(len(slopes))
        slopes += np.linalg.solve(information, design.T @ (shares - chance) - ridge * slopes)
    return slopes, np.sqrt(np.diag(np.linalg.inv(information)))
