"""Cohorts drawn from a model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from decursus.base.arrays import Arrays
from decursus.base.errors import InputError
from decursus.cohort import Cohort
from decursus.cohort.cohort import Visits
from decursus.course.core.assembly import cells
from decursus.course.core.fitted import Fitted
from decursus.course.parts.records import Effects, Predictive, of_some
from decursus.course.predict.occurrences import with_events
from decursus.inference.density import Subjects

MOST_VALUES = 50_000_000


def planned(fitted: Fitted, subjects: int, visits: int, spacing: float | None, seed: int) -> Cohort:
    """Evenly spaced visits of subjects who enter as the training cohort did."""
    design, layout = fitted.frame.design, fitted.layout
    spacing = design.spacing if spacing is None else spacing
    if not (subjects >= 1 and visits >= 1 and 0 < spacing < np.inf and seed >= 0):
        raise InputError("subjects, visits and spacing must be positive, and seed not negative.")
    if subjects * visits * len(layout.markers) > MOST_VALUES:
        raise InputError(f"That is more than {MOST_VALUES:,} values. Ask for fewer subjects.")
    if layout.covariates or layout.varying or layout.treatment_columns:
        raise InputError(
            "This model has covariates or a treatment, and holds nobody's values of them. Give a "
            "table of visits to imitate, with like= (--like)."
        )
    entry = np.random.default_rng([seed, 1]).normal(design.entry_mean, design.entry_sd, subjects)
    time = np.add.outer(entry, spacing * np.arange(visits)).ravel()
    values = np.zeros((len(time), len(layout.markers)))
    subject, origins = np.repeat(np.arange(subjects), visits), entry if layout.elapsed else None
    return Cohort(layout, np.arange(subjects) + 1, subject, time, values, values, origins=origins)


def scheduled(like: Cohort) -> Cohort:
    """The visits to imitate. A table without any value is a schedule, of all markers."""
    if len(like.time):
        return like
    if not len(like.blank.time):
        raise InputError("The table to imitate has no visit with a time. Give it some.")
    values = np.zeros((len(like.blank.time), len(like.markers)))
    return replace(like, **like.blank._asdict(), values=values, censored=values, blank=Visits())


def simulate(fitted: Fitted, plan: Cohort, seed: int) -> pd.DataFrame:
    """New subjects with the plan's times, gaps and covariates, and their true onset and pace."""
    plan = plan.free_until(None)
    rng, subjects = np.random.default_rng(seed), fitted.encode(plan)
    effects = draw_effects(fitted, subjects, rng, 1)
    values = np.where(
        np.isnan(plan.values.T), np.nan, observe(fitted, subjects, effects, rng)[..., 0]
    )
    who, kept = plan.subject, np.ones(len(plan.time), bool)
    columns = dict(plan.subject_columns(who).items()) | plan.time_columns(who, plan.time)
    columns |= plan.circumstances(who, plan.time)
    if fitted.frame.events:
        plan, kept = with_events(fitted, replace(plan, values=values.T), effects, rng)
        columns |= plan.outcomes(who, plan.time)
    columns |= dict(zip(fitted.markers, values, strict=True))
    onset = fitted.clock.inverse(effects.time_at(fitted.onset_stage()))
    truth = {"true_onset": onset[who, 0], "true_pace": effects.pace[who, 0]}
    if fitted.classes:
        truth["true_subtype"] = np.array([*fitted.classes])[
            effects.membership.argmax(axis=0)[who, 0]
        ]
    return pd.DataFrame(columns | truth)[kept].reset_index(drop=True)


def draw_effects(
    fitted: Fitted, subjects: Subjects, rng: np.random.Generator, copies: int
) -> Effects:
    """Of people who got as far as their entry, ending in the axes (subjects, copies)."""
    process, traits = fitted.process, subjects.by_draw
    normal = rng.standard_normal(
        (2 + process.course.population.sources, len(subjects.counts), copies)
    )
    luck = rng.random(normal.shape[1:]) if fitted.classes else np.zeros(normal.shape[1:])
    waiting = np.argwhere(np.full(normal.shape[1:], process.course.truncated)).T
    while waiting.size:
        numbers = normal[:, *waiting, None]
        own = _in_classes(fitted, of_some(traits, waiting[0]), luck[*waiting, None])
        _, log_chance = process.hazards(process.drawn(numbers, own), own).arrival()
        waiting = waiting[:, rng.random(len(log_chance)) > np.exp(log_chance[:, 0])]
        normal[:, *waiting] = rng.standard_normal((len(normal), waiting.shape[1]))
        luck[*waiting] = rng.random(waiting.shape[1])
    return process.drawn(normal, _in_classes(fitted, traits, luck))


def _in_classes(fitted: Fitted, traits: Arrays, luck: np.ndarray) -> Arrays:
    """With the class that each of these uniform numbers picks, if the model has any."""
    if not fitted.classes:
        return traits
    shares = np.cumsum([share for share, _ in fitted.process.classes(traits)], axis=0)
    chosen = np.sum(luck > shares[:-1], axis=0)
    return traits | {"class": 1.0 * (chosen == np.arange(len(shares))[:, None, None])}


def observe(
    fitted: Fitted, subjects: Subjects, effects: Effects, rng: np.random.Generator
) -> np.ndarray:
    """What is recorded at each visit, (markers, visits, copies), in the user's units and order.

    The filter goes on from the values that a visit has already, if it is marked as `known`.
    """
    process = fitted.process.single() if effects.pace.dtype == np.float32 else fitted.process
    noise, users_order = (
        process.filter,
        [fitted.markers.index(name) for name in fitted.frame.markers],
    )

    def read(visit: Arrays, predictive: Predictive) -> Arrays:
        normal = rng.standard_normal(predictive.centre.shape)
        recorded = fitted.recorded(noise.laws.quantile(predictive, normal))
        if noise.states:  # the filter goes on from what was recorded, as it does in a fit
            own = cells(fitted.options, fitted.frame, recorded[users_order], np.zeros(normal.shape))
            kept = visit.get("known", False)
            visit = visit | {k: np.where(kept, visit[k], x) for k, x in own.items() if k != "seen"}
        return visit | {"recorded": recorded}

    values = np.empty((*subjects.visits["value"].shape, effects.pace.shape[-1]))
    for rows, step in noise.run(process.trajectory(effects), subjects, read):
        values[:, rows] = step.visit["recorded"]
    return values
