"""Cohorts drawn from a model."""

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.cohort import Layout
from decursus.cohort.times import from_axis
from decursus.course.fitted import Fitted
from decursus.inference.density import on_lanes

MOST_VALUES = 50_000_000


def simulate(
    fitted: Fitted, *, subjects: int, visits: int, spacing: float | None, seed: int
) -> pd.DataFrame:
    """Subjects who enter as the training cohort did, with their true onset and pace."""
    spacing = fitted.design.spacing if spacing is None else spacing
    if not (subjects >= 1 and visits >= 1 and 0 < spacing < np.inf and seed >= 0):
        raise InputError("subjects, visits and spacing must be positive, and seed not negative.")
    if subjects * visits * len(fitted.markers) > MOST_VALUES:
        raise InputError(f"That is more than {MOST_VALUES:,} values. Ask for fewer subjects.")
    rng = np.random.default_rng(seed)
    entry = rng.normal(fitted.design.entry_mean, fitted.design.entry_sd, (subjects, 1))
    time = entry + spacing * np.arange(visits)
    traits = {"pivot": fitted.clock.forward(entry), "blur": np.zeros(())}
    course, theta = fitted.course, on_lanes(fitted.theta)
    normal = rng.standard_normal((2 + course.population.sources, subjects, 1))
    effects = course.population.effects(
        theta, course.population.draw(theta, normal, traits), traits
    )
    expected = course.expected(theta, effects, fitted.clock.forward(time))
    law, noise = course.observation.law(theta), rng.standard_normal(expected.shape)
    values = fitted.to_table(course.observation.measure(law, expected, noise))
    onset = fitted.clock.inverse(effects.time_at(fitted.onset_stage().item()))
    label = np.arange(1, subjects + 1)[:, None]
    columns = dict.fromkeys(fitted.layout.subject, label) | _time_columns(fitted.layout, time)
    columns |= dict(zip(fitted.markers, values, strict=True))
    columns |= {"true_onset": onset, "true_pace": effects.pace}
    return pd.DataFrame({k: np.broadcast_to(x, time.shape).ravel() for k, x in columns.items()})


def _time_columns(layout: Layout, time: np.ndarray) -> dict[str, np.ndarray]:
    """Times in the training table's own form, so that the model can read them back."""
    origin = np.broadcast_to(time[:, :1], time.shape) if layout.elapsed else np.zeros(time.shape)
    columns = from_axis(layout, time.ravel(), origin.ravel())
    return {name: np.reshape(column, time.shape) for name, column in columns.items()}
