"""A simulated cohort that resembles Alzheimer's disease. No real person is in it."""

import numpy as np
import pandas as pd
from scipy.special import expit

from decursus.cohort import Cohort, read_cohort

# Healthy value, final value, years after onset at half way, years per logit, noise SD, decimals.
MARKERS = {
    "MMSE": (30.0, 0.0, 8.0, 3.5, 1.2, 0),
    "ADAS13": (4.0, 80.0, 7.0, 4.0, 3.0, 0),
    "hippocampus": (7.8, 4.2, 0.0, 5.0, 0.12, 2),
    "amyloid": (1400.0, 500.0, -6.0, 4.5, 60.0, 0),
}
BOUNDS = {"MMSE": (0, 30), "ADAS13": (0, 85)}
UNITS = {"hippocampus": "mL", "amyloid": "pg/mL"}


def demo_cohort(seed: int = 0, subjects: int = 300) -> Cohort:
    """Two to eight yearly visits each. Amyloid is measured at fewer than half of them."""
    rng = np.random.default_rng(seed)
    onset, pace = rng.normal(73, 6, subjects), rng.lognormal(0, 0.35, subjects)
    entry = rng.normal(71, 5, subjects)
    counts = rng.integers(2, 9, subjects)
    who = np.repeat(np.arange(subjects), counts)
    years = np.concatenate([np.arange(count) for count in counts])
    age = (entry[who] + years + rng.normal(0, 0.08, len(who))).round(2)
    cognition, brain = rng.normal(0, 0.3, (2, subjects))
    shifts = [cognition, cognition, brain, -brain - cognition]
    table = pd.DataFrame({"ID": [f"sim-{i + 1:03}" for i in who], "age": age})
    for (name, marker), shift in zip(MARKERS.items(), shifts, strict=True):
        healthy, final, half_way, slowness, noise, decimals = marker
        share = expit((pace[who] * (age - onset[who]) - half_way) / slowness + shift[who])
        value = rng.normal(healthy + (final - healthy) * share, noise).round(decimals)
        table[name] = np.clip(value, *BOUNDS.get(name, (0, np.inf)))
    table.loc[rng.random(len(table)) < 0.55, "amyloid"] = np.nan
    return read_cohort(
        table, time="age", time_unit="years", markers=list(MARKERS), bounds=BOUNDS, units=UNITS
    )
