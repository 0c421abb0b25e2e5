"""The metrics of the TADPOLE challenge (Marinescu et al. 2018)."""

from itertools import permutations

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.cohort.cells import as_text, cell, decimal_mark, read_numbers
from decursus.cohort.columns import column
from decursus.cohort.dates import read_dates
from decursus.cohort.subjects import keys, named, read_labels
from decursus.cohort.tables import Source, read_table
from decursus.studies import scoring
from decursus.studies.adni import CODES, read_diagnoses

PROBABILITIES = [f"{state} relative probability" for state in ("CN", "MCI", "AD")]
FORECASTS = {
    name: [name, f"{name} 50% CI lower", f"{name} 50% CI upper"]
    for name in ("ADAS13", "Ventricles_ICV")
}
# The truth file's columns for each target: its value, and its date.
TRUTHS = {
    "Diagnosis": ("Diagnosis", "CognitiveAssessmentDate"),
    "ADAS13": ("ADAS13", "CognitiveAssessmentDate"),
    "Ventricles_ICV": ("Ventricles", "ScanDate"),
}
LARGEST = {"ADAS13": (85, "points"), "Ventricles": (1, "a fraction of ICV")}


def score_tadpole(
    submission: Source, truth: Source, *, date_order: str | None = None
) -> pd.DataFrame:
    """Score any submission against a truth file. A target that it leaves empty is not scored.

    Errors of the ventricles are in percent of ICV. MAE has a 95% bootstrap interval over subjects.
    """
    return score(submission, read_truth(truth, date_order))


def read_truth(source: Source, date_order: str | None = None) -> pd.DataFrame:
    """A row for each true value: `RID`, `subject` as a key, `target`, `day` and `observed`."""
    table = read_table(source, expect=("RID", *TRUTHS["ADAS13"], *TRUTHS["Ventricles_ICV"]))
    subjects, parts = _subjects(table), []
    decimal = decimal_mark(column(table, name) for name in LARGEST)
    for target, (name, date) in TRUTHS.items():
        cells, dates = column(table, name), column(table, date)
        if name in LARGEST:
            observed = read_numbers(cells, decimal=decimal, codes=CODES).values
            largest, unit = LARGEST[name]
            if (outside := (observed < 0) | (observed > largest)).any():
                raise InputError(f"{cell(cells, outside)}. Give it as {unit}, from 0 to {largest}.")
        else:
            observed = read_diagnoses(cells)
        day, seen = read_dates(dates, order=date_order, codes=CODES), ~np.isnan(observed)
        if (undated := seen & np.isnan(day)).any():
            raise InputError(f"{cell(dates, undated)}. Give the date of that row's {name}.")
        parts.append(subjects.assign(target=target, day=day, observed=observed)[seen])
    truth = pd.concat(parts, ignore_index=True)
    if truth.empty:
        raise InputError("The truth file has no Diagnosis, ADAS13 or Ventricles to score against.")
    return truth


def check_covered(truth: pd.DataFrame, ids: np.ndarray) -> None:
    """Refuse a truth with subjects who are not forecast."""
    lacking = truth.RID[~truth.subject.isin(keys(pd.DataFrame({"RID": ids})))].unique()
    if len(lacking):
        raise InputError(
            f"The truth has {named(lacking)}, and the forecasts do not. Give them D2 = 1 and an "
            "AGE in the table, or remove them from the truth."
        )


def score(submission: Source, truth: pd.DataFrame) -> pd.DataFrame:
    """`score_tadpole`, with a truth that has been read."""
    months = _read_submission(submission)
    check_covered(truth, months.RID.unique())
    matched = pd.merge_asof(
        truth.sort_values("day"),
        months.sort_values("day"),
        "day",
        by="subject",
        direction="nearest",
    )
    rows: dict[tuple[str, str], dict] = {}
    for target, names in ({"Diagnosis": PROBABILITIES} | FORECASTS).items():
        own = matched[matched.target == target].sort_values(["subject", "day"])
        if own.empty or months[names].isna().all(axis=None):
            continue
        forecast = own[names].to_numpy()
        _check_forecasts(own, forecast, target)
        if target == "Diagnosis":
            found = _diagnosis_scores(own.observed.to_numpy(int), forecast)
        else:
            found = _value_scores(own, forecast, 100 if target == "Ventricles_ICV" else 1)
        rows |= {(target, metric): {"values": len(own)} | x for metric, x in found.items()}
    if not rows:
        raise InputError("The submission forecasts nothing that the truth has. Fill its columns.")
    table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["target", "metric"]))
    return table.reindex(columns=["score", "lower", "upper", "values"])


def multiclass_auc(states: np.ndarray, probabilities: np.ndarray) -> float:
    """Hand and Till's mean over the ordered pairs of the classes that occur."""
    areas = []
    for own, other in permutations(np.unique(states), 2):
        pair = np.isin(states, [own, other])
        ranks = pd.Series(probabilities[pair, own]).rank()[states[pair] == own]
        wins = ranks.sum() - len(ranks) * (len(ranks) + 1) / 2
        areas.append(wins / (len(ranks) * np.sum(states == other)))
    return float(np.mean(areas)) if areas else np.nan


def balanced_accuracy(states: np.ndarray, guesses: np.ndarray) -> float:
    """The mean over classes of (sensitivity + specificity) / 2."""
    classes = np.unique(states)
    rates = [
        np.mean((guesses == state)[(states == state) == side] == side)
        for state in (classes if len(classes) > 1 else ())
        for side in (True, False)
    ]
    return float(np.mean(rates)) if rates else np.nan


def _diagnosis_scores(states: np.ndarray, relative: np.ndarray) -> dict[str, dict]:
    # Rounding keeps equal probabilities tied, whatever they were relative to.
    probabilities = np.round(relative / relative.sum(axis=1, keepdims=True), 12)
    return {
        "mAUC": {"score": multiclass_auc(states, probabilities)},
        "BCA": {"score": balanced_accuracy(states, probabilities.argmax(axis=1))},
    }


def _value_scores(rows: pd.DataFrame, forecast: np.ndarray, unit: float) -> dict[str, dict]:
    (median, lower, upper), observed = unit * forecast.T, unit * rows.observed
    table = rows.assign(method="", marker="", median=median, lower=lower, upper=upper)
    errors = scoring.score(table.assign(observed=observed), [""], seed=0)[0].iloc[0]
    return {
        "MAE": {"score": errors.mae, "lower": errors.mae_lower, "upper": errors.mae_upper},
        "WES": {"score": np.average(abs(median - observed), weights=1 / (upper - lower))},
        "CPA": {"score": abs(errors.coverage - 0.5)},
    }


def _check_forecasts(rows: pd.DataFrame, forecast: np.ndarray, target: str) -> None:
    if target == "Diagnosis":
        valid = (forecast >= 0).all(axis=1) & (forecast.sum(axis=1) > 0)
        remedy = "three probabilities that are not negative and not all 0"
    else:
        valid = ~np.isnan(forecast[:, 0]) & (forecast[:, 1] < forecast[:, 2])
        remedy = "a value, and a lower limit below the upper one"
    if not valid.all():
        row = rows.row[~valid].iloc[0]
        raise InputError(f"Row {row} of the submission has no usable {target}. Give {remedy}.")


def _read_submission(source: Source) -> pd.DataFrame:
    names = [*PROBABILITIES, *(name for each in FORECASTS.values() for name in each)]
    table = read_table(source, expect=("RID", "Forecast Date", *names))
    dates, decimal = column(table, "Forecast Date"), decimal_mark(column(table, k) for k in names)
    day = read_dates(as_text(dates).str.replace(r"^(\d{4}-\d\d)$", r"\1-01", regex=True))
    months = _subjects(table).assign(day=day, row=table.index)
    if (wrong := np.isnan(day) | months.duplicated(["subject", "day"]).to_numpy()).any():
        raise InputError(f"{cell(dates, wrong)}. Give each subject each month once, as 2018-01.")
    return months.assign(
        **{k: read_numbers(column(table, k), decimal=decimal).values for k in names}
    )


def _subjects(table: pd.DataFrame) -> pd.DataFrame:
    labels = read_labels(table, ["RID"], from_file=True)
    return labels.assign(subject=keys(labels))
