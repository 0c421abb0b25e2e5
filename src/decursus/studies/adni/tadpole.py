"""Entries to the TADPOLE challenge: five years of monthly forecasts for ADNI's subjects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import make_interp_spline

from decursus.base.errors import InputError
from decursus.cohort import Cohort
from decursus.cohort.cells.dates import read_dates
from decursus.cohort.io.tables import Source
from decursus.cohort.visits.subjects import named
from decursus.course.core.fitted import Fitted
from decursus.course.fitting import fit
from decursus.course.model import Model
from decursus.course.predict.forecast import summarise_draws
from decursus.course.predict.posterior import in_order, quantiles
from decursus.studies.adni import scores
from decursus.studies.adni.reading import MARKERS, Records, read_records
from decursus.studies.adni.times import YEAR, keys_of

MONTHS = pd.date_range("2018-01-01", periods=60, freq="MS")
# Forecasts bend slowly, so the months between these are interpolated, at a fifth of the cost.
KNOTS = [*range(0, 60, 6), 59]
# The challenge weights an error by 1 / width, so an interval pressed against a bound keeps this.
LEAST_WIDTH = {"ADAS13": 1.0, "Ventricles_ICV": 1e-4}
DEFAULT_MARKERS = (*MARKERS, "Diagnosis")


@dataclass(frozen=True, eq=False)
class Entry:
    """A `model`, its `submission`, and its `scores` if there was a truth to score it against."""

    model: Model
    submission: pd.DataFrame
    scores: pd.DataFrame | None
    notes: tuple[str, ...]


def tadpole(
    table: Source,
    *,
    truth: Source | None = None,
    history: Source | None = None,
    select: str = "all",
    markers: Sequence[str] = DEFAULT_MARKERS,
    covariates: Sequence[str] = (),
    date_order: str | None = None,
    **options: Any,
) -> Entry:
    """Fit TADPOLE_D1_D2.csv, and forecast the subjects with D2 = 1.

    Args:
        truth: The challenge's test set, to score the forecasts.
        history: Forecast this table's subjects instead, such as TADPOLE_D3.csv, from its values.
            They are left out of the fit, and `table` gives only their dates of baseline.
        select, markers, covariates: As in `read_adni`. The selection concerns only the fit.
        options: Of `fit`.
    """
    return entries(table, [options], truth, history, select, markers, covariates, date_order)[0]


def entries(
    table: Source,
    methods: Sequence[dict[str, Any]],
    truth: Source | None,
    history: Source | None,
    select: str = "all",
    markers: Sequence[str] = DEFAULT_MARKERS,
    covariates: Sequence[str] = (),
    date_order: str | None = None,
) -> list[Entry]:
    """`tadpole` for each method's options. Every file is read and checked before the first fit."""
    known = None if truth is None else scores.read_truth(truth, date_order)
    records = read_records(table, markers, covariates, date_order=date_order)
    training, notes = records.select(select), records.cohort.notes
    if not {"Diagnosis", *scores.FORECASTS} & set(training.markers):
        raise InputError(
            "TADPOLE asks for ADAS13, Ventricles or Diagnosis. Add one to the markers."
        )
    if history is not None:
        records = read_records(history, markers, covariates, date_order=date_order, beside=records)
        asked = np.isin(keys_of(training.ids), keys_of(records.cohort.ids))
        training = training.take(~asked[training.subject])
        notes += tuple(f"In the history: {note}" for note in records.cohort.notes)
        if not len(training.time):
            raise InputError("The history has all the table's subjects, so none is left to fit.")
    subjects, born = _to_forecast(records, everyone=history is not None)
    if known is not None:
        scores.check_covered(known, subjects.ids)

    def enter(model: Model) -> Entry:
        found = submission(model, subjects, born)
        return Entry(model, found, None if known is None else scores.score(found, known), notes)

    return [enter(fit(training, **options)) for options in methods]


def submission(model: Model, history: Cohort, born: np.ndarray) -> pd.DataFrame:
    """The challenge's table. A target that is not among the model's markers is left empty."""
    fitted, count = model.fitted, len(history.ids)
    days = read_dates(MONTHS.to_series())
    ages = (days[KNOTS] - born[:, None]) / YEAR

    def summary(draws: np.ndarray, _: np.ndarray) -> np.ndarray:
        return np.concatenate([quantiles(draws, 0.5), _probabilities(fitted, draws)[None]])

    who = np.repeat(np.arange(count), len(KNOTS))
    found, _ = summarise_draws(summary, fitted, history, who, ages.ravel(), model.options["seed"])
    found = found.reshape(-1, 3, *ages.shape)
    found = make_interp_spline(days[KNOTS], found, k=1, axis=-1)(days).reshape(len(found), 3, -1)
    probabilities = found[-1].round(5) if "Diagnosis" in model.markers else [np.nan] * 3
    columns = {
        "RID": np.repeat(history.ids, len(MONTHS)),
        "Forecast Month": np.tile(np.arange(len(MONTHS)) + 1, count),
        "Forecast Date": np.tile(MONTHS.strftime("%Y-%m"), count),
    } | dict(zip(scores.PROBABILITIES, probabilities, strict=True))
    values = dict(zip(model.markers, fitted.to_table(found[:-1]), strict=True))
    for name, names in scores.FORECASTS.items():
        forecast = _interval(fitted, name, values[name]) if name in values else [np.nan] * 3
        columns |= dict(zip(names, forecast, strict=True))
    return pd.DataFrame(columns)


def _to_forecast(records: Records, *, everyone: bool) -> tuple[Cohort, np.ndarray]:
    """Their visits and dates of birth. Unlike `Cohort.take`, it keeps those who have no value."""
    cohort, chosen = records.cohort, records.facts.rollover.to_numpy() | everyone
    if not chosen.any():
        raise InputError(
            "Nobody has D2 = 1, which marks the subjects to forecast. Use TADPOLE_D1_D2.csv, or "
            "give their visits as history= (--history)."
        )
    born = records.facts.born.to_numpy()
    if (undated := chosen & np.isnan(born)).any():
        raise InputError(f"No visit of {named(cohort.ids[undated])} has an EXAMDATE. Give one.")
    rows = chosen[cohort.subject]
    subjects = replace(
        cohort.take(rows),
        ids=cohort.ids[chosen],
        subject=(np.cumsum(chosen) - 1)[cohort.subject[rows]],
        covariates=cohort.covariates[chosen].reset_index(drop=True),
        labels=None,
        origins=None,
        first_visits=None,
    )
    return subjects, born[chosen]


def _probabilities(fitted: Fitted, draws: np.ndarray) -> np.ndarray:
    """Of CN, MCI and AD, (3, rows): the share of draws that round to each."""
    if "Diagnosis" not in fitted.markers:
        return np.zeros((3, draws.shape[1]))
    cuts = fitted.scales["Diagnosis"].forward(np.array([0.5, 1.5]))
    below = np.mean(draws[fitted.axis("Diagnosis")] < cuts[:, None, None], axis=-1)
    return np.diff(below, axis=0, prepend=0, append=1)


def _interval(fitted: Fitted, name: str, forecast: np.ndarray) -> np.ndarray:
    (median, lower, upper), (low, high) = in_order(forecast), fitted.limits(name)
    lower, upper = np.fmin(lower, high - LEAST_WIDTH[name]), np.fmax(upper, low + LEAST_WIDTH[name])
    return np.round([median, lower, upper], 7)
