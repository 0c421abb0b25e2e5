"""The metrics of the TADPOLE challenge (Marinescu et al. 2018), as in its final evaluation."""

from itertools import permutations

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.cohort.cells.dates import read_dates
from decursus.cohort.cells.numbers import decimal_mark, read_numbers
from decursus.cohort.cells.text import as_label, as_text, cell
from decursus.cohort.columns import column
from decursus.cohort.io.tables import Source, read_table
from decursus.cohort.visits.subjects import keys, named, read_labels
from decursus.studies.adni.reading import read_diagnoses
from decursus.studies.adni.times import CODES, keys_of
from decursus.studies.evaluation import scoring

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
STATES = {"0": "CN", "1": "MCI", "2": "AD"}
# The challenge took the nearest month, however far, but only from four years of forecasts or more.
FEWEST_MONTHS, MOST_DAYS_OFF = 48, 31


def score_tadpole(
    submission: Source, truth: Source, *, date_order: str | None = None
) -> pd.DataFrame:
    """Score any submission against a truth file. A target that is all empty or 0 is not scored.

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
            # ADNI's own numbers for the states start at 1, so only a 0 shows the challenge's.
            text = as_label(cells)
            observed = read_diagnoses(text.replace(STATES) if (text == "0").any() else cells)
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
    lacking = truth.RID[~truth.subject.isin(keys_of(ids))].unique()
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
        truth.reset_index(names="order").sort_values("day"),
        months.sort_values("day").assign(month=lambda table: table.day),
        "day",
        by="subject",
        direction="nearest",
    )
    rows: dict[tuple[str, str], dict] = {}
    for target, names in ({"Diagnosis": PROBABILITIES} | FORECASTS).items():
        own = matched[matched.target == target].sort_values("order")
        guesses = months[names if target == "Diagnosis" else names[:1]]
        if own.empty or not guesses.fillna(0).any(axis=None):  # a form may be filled with zeros
            continue
        _check_months(own, months)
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
    """Hand and Till's mean over the ordered pairs of the classes that occur.

    As in the challenge, of two equal probabilities the later one ranks higher.
    """
    areas = []
    for own, other in permutations(np.unique(states), 2):
        pair = np.isin(states, [own, other])
        ranks = pd.Series(probabilities[pair, own]).rank(method="first")[states[pair] == own]
        wins = ranks.sum() - len(ranks) * (len(ranks) + 1) / 2
        areas.append(wins / (len(ranks) * np.sum(states == other)))
    return float(np.mean(areas)) if areas else np.nan


def balanced_accuracy(states: np.ndarray, guesses: np.ndarray) -> float:
    """The mean over the classes of (sensitivity + specificity) / 2. A rate of nobody is 1/2."""
    rights = [
        (guesses == state)[(states == state) == side] == side
        for state in range(len(PROBABILITIES))
        for side in (True, False)
    ]
    return float(np.mean([right.mean() if len(right) else 0.5 for right in rights]))


def _diagnosis_scores(states: np.ndarray, relative: np.ndarray) -> dict[str, dict]:
    probabilities = relative / relative.sum(axis=1, keepdims=True)
    return {
        "mAUC": {"score": multiclass_auc(states, probabilities)},
        "BCA": {"score": balanced_accuracy(states, probabilities.argmax(axis=1))},
    }


def _value_scores(rows: pd.DataFrame, forecast: np.ndarray, unit: float) -> dict[str, dict]:
    (median, lower, upper), observed = forecast.T, rows.observed.to_numpy()
    table = rows.assign(method="", marker="", median=median, lower=lower, upper=upper)
    # Sorted, so that the bootstrap draws the same subjects whatever the order of the rows.
    errors = unit * scoring.score(table.sort_values("subject"), [""], seed=0)[0].iloc[0]
    weighted = np.average(abs(median - observed), weights=_weights(abs(upper - lower)))
    return {
        "MAE": {"score": errors.mae, "lower": errors.mae_lower, "upper": errors.mae_upper},
        "WES": {"score": unit * weighted},
        "CPA": {"score": abs(np.mean((lower < observed) & (observed < upper)) - 0.5)},
    }


def _weights(widths: np.ndarray) -> np.ndarray | None:
    """Equal if an interval has no width or none is given. Otherwise a missing one weighs 0."""
    if (widths == 0).any() or np.isnan(widths).all():
        return None
    return np.nan_to_num(1 / widths)


def _check_months(rows: pd.DataFrame, months: pd.DataFrame) -> None:
    few = rows.subject.map(months.subject.value_counts()) < FEWEST_MONTHS
    if (far := few & (abs(rows.day - rows.month) > MOST_DAYS_OFF)).any():
        first = rows[far].iloc[0]
        raise InputError(
            f"The submission has no forecast for {named([first.RID_x])} near "
            f"{np.datetime64(int(first.day), 'D')}. Give each subject all 60 months."
        )


def _check_forecasts(rows: pd.DataFrame, forecast: np.ndarray, target: str) -> None:
    if target == "Diagnosis":
        # The challenge's rules count a negative one as 0, and its code does not.
        valid = (forecast >= 0).all(axis=1) & (forecast.sum(axis=1) > 0)
        remedy = "three probabilities that are not negative and not all 0"
    else:
        valid, remedy = ~np.isnan(forecast[:, 0]), "a value"
    if target == "Ventricles_ICV" and np.median(forecast[:, 0]) > 1:
        valid, remedy = forecast[:, 0] <= 1, "fractions of ICV, or leave the target empty"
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
