"""Cross-validation by subject, with everything learned inside the fold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, unknown
from decursus.base.progress import progress
from decursus.cohort import Cohort
from decursus.course import forecast
from decursus.course.fitting import fit
from decursus.course.options import PRESETS, resolve
from decursus.studies import scoring
from decursus.studies.baselines import BASELINES
from decursus.studies.experiments import Task, folds_of, split_visits

Methods = str | Sequence[str] | Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Held-out `predictions`, their `errors` by method and marker, and `comparisons` of each
    method with the first. `notes` name the folds whose fit did not converge."""

    predictions: pd.DataFrame
    errors: pd.DataFrame
    comparisons: pd.DataFrame
    notes: tuple[str, ...]

    def summary(self) -> str:
        """The tables, with how to read them."""
        parts = [
            "Mean absolute error with its 95% bootstrap interval over subjects, and the coverage "
            "and mean\nwidth of the forecast intervals:",
            self.errors.to_string(float_format="{:.4g}".format, na_rep="–"),
        ]
        if len(self.comparisons):
            parts += [
                f"The error of {self.errors.index[0][0]} over that of each other method (below 1 "
                "is better), and the p-value\nof Wilcoxon's paired test on subjects' mean errors:",
                self.comparisons.to_string(float_format="{:.3g}".format),
            ]
        return "\n\n".join([*parts, *self.notes])

    __repr__ = summary


def evaluate(
    cohort: Cohort,
    *,
    methods: Methods = ("auto", "dcm", "last-value"),
    experiment: str = "later-half",
    n: int = 1,
    folds: int = 5,
    level: float = 0.9,
    seed: int = 0,
    **options: Any,
) -> Evaluation:
    """Compare methods on subjects whom they have not seen.

    Args:
        methods: Presets and the baselines "last-value", "linear-mixed" and "trees". A mapping
            gives each name its own options of `fit`, as in `{"plain": {"preset": "dcm"}}`.
        experiment: "later-half" forecasts the later half of each subject's visits, "last-visit"
            the last from the first `n`, and "impute" `n` visits removed at random.
        options: Further options of every `fit`.
    """
    settings = _settings(methods, options | {"seed": seed}, cohort)
    given, hidden = split_visits(cohort, experiment, n, seed)
    fold_of_row, tables, notes = folds_of(cohort, folds), [], []
    tested = np.unique(fold_of_row[hidden])
    if len(np.unique(fold_of_row)) < 2:
        raise InputError("All subjects fall in one fold. Cross-validation needs more subjects.")
    with progress("Cross-validating", total=len(tested) * len(settings)) as advance:
        for fold in tested:
            test = fold_of_row == fold
            train, task = (
                cohort.take(~test),
                Task(cohort.take(test & given), cohort.take(test & hidden)),
            )
            # Baselines go first: they are quick, and may have a reason to refuse.
            for name in sorted(settings, key=lambda name: name not in BASELINES):
                if name in BASELINES:
                    found = np.full((3, *task.truth.values.T.shape), np.nan)
                    found[0] = BASELINES[name](train, task).T
                else:
                    model = fit(train, **settings[name])
                    at = (task.truth.subject, task.truth.time)
                    found = forecast.predict(
                        model.fitted, task.history, *at, level=level, seed=seed
                    )
                    notes += [f"{name}, fold {fold}: {d.reason}" for d in model.doubts]
                tables.append(_rows(task.truth, found).assign(method=name, fold=fold))
                advance()
    predictions = scoring.round_if_better(pd.concat(tables, ignore_index=True), BASELINES)
    errors, comparisons = scoring.score(predictions, list(settings), seed)
    return Evaluation(predictions, errors, comparisons, tuple(notes))


def _settings(
    methods: Methods, shared: dict[str, Any], cohort: Cohort
) -> dict[str, dict[str, Any]]:
    names = [methods] if isinstance(methods, str) else list(methods)
    if not names:
        raise InputError("Name at least one method, such as 'auto'.")
    settings = {}
    for name in names:
        own = dict(methods[name]) if isinstance(methods, Mapping) else {}
        if name not in BASELINES:
            preset = own.pop("preset", name)
            if preset not in PRESETS:
                raise unknown("method", preset, [*PRESETS, *BASELINES])
            resolve(preset, shared | own, cohort.layout)  # fail before the first fit
            own = shared | own | {"preset": preset}
        settings[name] = own
    return settings


def _rows(truth: Cohort, found: np.ndarray) -> pd.DataFrame:
    """A censored value has no error to measure."""
    rows = pd.DataFrame({"subject": truth.ids[truth.subject], "time": truth.time})
    observed = np.where(truth.censored == 0, truth.values, np.nan).ravel()
    return (
        forecast.as_table(rows, truth.markers, found)
        .assign(observed=observed)
        .dropna(subset="observed")
    )
