"""The two synthetic experiments of Gruffaz et al., and a third whose map couples the markers.

The paper does not give every setting. These have about the noise floor that it reports.
"""

import numpy as np
import pandas as pd
from scipy.special import expit


def wavy(x):
    return np.exp(0.07 * (x + np.sin(x)) - 1)


def coupled(x):
    """The second marker bends the first, which no map of each marker alone can undo."""
    y = expit(x)
    return np.column_stack([y[:, 0] + 0.12 * np.sin(7 * y[:, 1]), y[:, 1]])


# The map, v, A, the noise SD, and the options of Geodesics Bending.
EXPERIMENTS = {
    "convergence": (wavy, (1, 0.6), (-0.6, 1), 0.01, {"curve": "linear", "width": 0.08}),
    "stability": (expit, (0.3, 0.18), (-0.3, 0.5), 0.05, {"curve": "logistic", "width": 0.2}),
    "coupled": (coupled, (0.3, 0.18), (-0.3, 0.5), 0.02, {"curve": "logistic", "width": 0.2}),
}


def experiment(name, seed, subjects=500):
    """Onset is N(70, 3²), log pace N(0, 0.1²), and 2 + Binomial(6, ½) visits are N(70, 4²)."""
    curve, v, mixing, noise, _ = EXPERIMENTS[name]
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(subjects), 2 + rng.binomial(6, 0.5, subjects))
    onset, log_pace, source = rng.normal([70, 0, 0], [3, 0.1, 1], (subjects, 3))[who].T
    time = rng.normal(70, 4, len(who))
    y = curve(np.outer(np.exp(log_pace) * (time - onset), v) + np.outer(source, mixing))
    y0, y1 = rng.normal(y, noise).T
    return pd.DataFrame({"ID": who, "TIME": time, "y0": y0, "y1": y1})
