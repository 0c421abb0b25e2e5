"""Each subject's own course: their place on it, its fitted values, and its crossings."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.base.ragged import rows_of, starts
from decursus.cohort import Cohort
from decursus.course.core.fitted import Fitted
from decursus.course.predict.forecast import as_table
from decursus.course.predict.posterior import (
    Piece,
    Posterior,
    in_order,
    quantiles,
    summarise_posteriors,
)

DRAWS = 512  # which put a 5% quantile within about a tenth of an SD
MOMENT = 0.002  # in model time, over which a rate is taken


class Placement(NamedTuple):
    """Subjects' table, and one posterior draw of each: (stage, pace and sources, subjects)."""

    table: pd.DataFrame
    draw: np.ndarray


def place(fitted: Fitted, history: Cohort, *, level: float = 0.9, seed: int = 0) -> Placement:
    """A shift is how far a marker is from typical at onset. Stage and rates are the latest."""
    stage, markers = fitted.onset_stage().astype(np.float32), len(fitted.markers)
    classes = fitted.classes
    latest, extremes = fitted.clock.of(history.last_visit)[:, None], history.extremes[..., None]

    def summary(posterior: Posterior) -> Piece:
        own, curves, now = posterior.effects, posterior.own_curves(), latest[posterior.members]
        onset = own.time_at(stage)
        before, after = (
            fitted.recorded(curves.at(now + h), extremes[:, :, posterior.members], stepped=False)
            for h in (-2 * MOMENT, 0)  # before it, since a treatment may start at that visit
        )
        rates = (after - before) / (2 * MOMENT * fitted.clock.unit)
        untreated = curves._replace(
            trajectory=posterior.process.trajectory(own._replace(traits=None))
        )
        stage_now = posterior.process.stage(own, now)
        draws = np.stack([onset, own.pace, *untreated.at(onset), stage_now, *rates])
        last = np.stack([own.stage, own.pace, *own.sources])[:, None, :, -1].repeat(3, axis=1)
        found = [quantiles(draws, level), last]
        if classes:
            found.insert(0, own.membership.mean(axis=-1)[:, None].repeat(3, axis=1))
        return posterior.members, np.concatenate(found)

    results, unusual = summarise_posteriors(summary, fitted, history, seed=seed, draws=DRAWS)
    chances, (onset, pace, *at_onset), (reached, *rates), last = np.split(
        results, len(classes) + np.array([0, 2 + markers, 3 + 2 * markers])
    )
    found = {"onset": fitted.clock.inverse(onset), "pace": pace.astype(float)}
    if len(fitted.markers) > 1 or fitted.process.filter.lasting:
        shifts = fitted.to_table(np.array(at_onset)) - fitted.to_table(fitted.typical(stage))
        for marker, shift in zip(fitted.markers, shifts, strict=True):
            found[f"shift_{marker}"] = in_order(shift)
    current = {"stage": fitted.clock.inverse(reached)}
    current |= {f"rate_{name}": x for name, x in zip(fitted.markers, rates, strict=True)}
    columns = interval_columns(found) | {"unusual": unusual} | interval_columns(current)
    if classes:
        columns["subtype"] = np.array([*classes])[chances[:, 0].argmax(axis=0)]
        for name, chance in zip(classes.values(), chances[:, 0], strict=True):
            columns[f"p_{name.replace(' ', '_')}"] = chance.astype(float)
    return Placement(pd.DataFrame({"subject": history.ids} | columns), last[:, 0])


def fitted_values(fitted: Fitted, history: Cohort, *, level: float, seed: int) -> pd.DataFrame:
    """Each value beside its subject's own curve, as all of their visits show it."""
    if not len(history.time):
        raise InputError("The history has no value to compare with a curve.")
    counts = np.bincount(history.subject, minlength=len(history.ids))

    def summary(posterior: Posterior) -> Piece:
        own, curves, noise = posterior.subjects, posterior.own_curves(), posterior.process.filter
        found, first = np.zeros((len(fitted.markers), 3, own.counts.sum())), starts(own.counts)
        for j in range(own.counts.max()):
            visit = {
                k: x.take(first + j, -1, mode="clip")[..., None] for k, x in own.visits.items()
            }
            drawn = curves.at(visit["time"]) + noise.offset(visit, own.by_draw["entry"])
            there = own.counts > j
            found[..., first[there] + j] = quantiles(drawn[:, there], level)
        return rows_of(counts, posterior.members), found

    scaled, _ = summarise_posteriors(summary, fitted, history, seed=seed, draws=DRAWS)
    shown = fitted.recorded(scaled, history.extremes[..., history.subject], stepped=False)
    rows = pd.DataFrame({"subject": history.ids[history.subject], "time": history.time})
    table = as_table(rows, fitted.markers, in_order(shown.swapaxes(0, 1)))
    table = table.rename(columns={"median": "fitted"})
    table.insert(3, "observed", history.values.ravel())
    table["residual"] = (table.observed - table.fitted).mask(history.censored.ravel() != 0)
    return table.dropna(subset="observed", ignore_index=True)


def interval_columns(found: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Three columns for each median, lower and upper."""
    sides = ("", "_lower", "_upper")
    return {name + side: x[i] for name, x in found.items() for i, side in enumerate(sides)}


def time_to(
    fitted: Fitted, history: Cohort, thresholds: dict[str, float], *, level: float, seed: int
) -> pd.DataFrame:
    """When each subject's noise-free curve passes each threshold."""
    fitted.check_thresholds(thresholds)

    def summary(posterior: Posterior) -> Piece:
        curves, effects = posterior.own_curves(), posterior.effects
        times = [fitted.crossing(curves.at, effects, *item) for item in thresholds.items()]
        return posterior.members, quantiles(np.array(times), level)

    times, unusual = summarise_posteriors(summary, fitted, history, seed=seed, draws=DRAWS)
    median, lower, upper = fitted.clock.inverse(times).transpose(1, 2, 0).reshape(3, -1)
    return pd.DataFrame(
        {
            "subject": np.repeat(history.ids, len(thresholds)),
            "marker": list(thresholds) * len(history.ids),
            "threshold": list(thresholds.values()) * len(history.ids),
            "median": median,
            "lower": lower,
            "upper": upper,
            "unusual": np.repeat(unusual, len(thresholds)),
        }
    )
