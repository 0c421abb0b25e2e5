"""Cohorts drawn from a model."""

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.course.effects import effects_of
from decursus.course.fitted import Fitted
from decursus.inference.density import Subjects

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
    model_time = fitted.clock.forward(time)
    traits = {"pivot": model_time.mean(axis=1)}
    plan = Subjects(np.full(subjects, visits), traits, {"time": model_time.ravel()})
    population = fitted.course.population
    z = population.draw(fitted.theta, rng.standard_normal((2 + population.sources, subjects)), traits)
    values = fitted.to_table(fitted.course.observe(fitted.theta, z, plan, rng).visits["value"])
    effects = effects_of(z, traits["pivot"])
    onset = fitted.clock.inverse(effects.time_at(fitted.onset_stage().item()))
    columns = dict.fromkeys(fitted.layout.subject, plan.owner + 1) | {fitted.layout.time: time.ravel()}
    truth = {"true_onset": onset[plan.owner], "true_pace": effects.pace[plan.owner]}
    return pd.DataFrame(columns | dict(zip(fitted.markers, values, strict=True)) | truth)
