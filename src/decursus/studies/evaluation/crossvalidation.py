"""Cross-validation by subject, with everything learned inside the fold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, unknown, within
from decursus.base.progress import progress
from decursus.cohort import Cohort
from decursus.cohort.formulas import estimable, learn_covariates, with_known_levels
from decursus.course.fit.presets import PRESETS, resolve
from decursus.course.fitting import fit
from decursus.course.model import Model
from decursus.course.predict import forecast
from decursus.course.setting.options import FORMULAS
from decursus.studies.evaluation import landmarks as scheduled
from decursus.studies.evaluation import scoring
from decursus.studies.evaluation.baselines import BASELINES
from decursus.studies.evaluation.experiments import folds_of, split_visits

type Methods = str | Sequence[str] | Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Held-out `predictions`, their `errors` by method and marker, and `comparisons` of each
    method with the first. `notes` name the folds whose fit did not converge, or lacked a level.

    With events there are also held-out `risks`, and their `risk_scores` at each landmark.
    """

    predictions: pd.DataFrame
    errors: pd.DataFrame
    comparisons: pd.DataFrame
    notes: tuple[str, ...]
    risks: pd.DataFrame = field(default_factory=pd.DataFrame)
    risk_scores: pd.DataFrame = field(default_factory=pd.DataFrame)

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
        if len(self.risks):
            parts += [
                f"Risks within {self.risks.horizon[0]:g} of each landmark after entry. A "
                "higher AUC and a lower Brier score are\nbetter. Calibrated risks have predicted "
                "near observed, and a slope near 1:",
                self.risk_scores.to_string(float_format="{:.4g}".format, na_rep=""),
            ]
        return "\n\n".join([*parts, *self.notes])

    __repr__ = summary


def evaluate(
    cohort: Cohort,
    *,
    methods: Methods = ("auto", "dcm", "last-value"),
    experiment: str = "later-half",
    n: int = 1,
    landmarks: float | Sequence[float] | None = None,
    horizon: float | None = None,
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
        landmarks: With events, the times since entry at which risks are scored, against a landmark
            Cox model's. By default they lie among the earlier events.
        horizon: Of those risks; by default the median time to an event.
        options: Further options of every `fit`.
    """
    plan, asked = [(experiment, n)], scheduled.plan(cohort, landmarks, horizon)
    return evaluate_each(
        cohort, methods, plan, asked, folds=folds, level=level, seed=seed, **options
    )[0]


def evaluate_each(
    cohort: Cohort,
    methods: Methods,
    experiments: Sequence[tuple[str, int]],
    landmarks: scheduled.Landmarks | None = None,
    *,
    folds: int = 5,
    level: float = 0.9,
    seed: int = 0,
    **options: Any,
) -> list[Evaluation]:
    """`evaluate` for several (experiment, n), which share each fold's fits."""
    settings = _settings(methods, options | {"seed": seed}, cohort)
    splits = [split_visits(cohort, experiment, n, seed) for experiment, n in experiments]
    fold_of_row, notes = folds_of(cohort, folds), []
    if len(np.unique(fold_of_row)) < 2:
        raise InputError("All subjects fall in one fold. Cross-validation needs more subjects.")
    models = {name: own for name, own in settings.items() if name not in BASELINES}
    in_full = {name: estimable(own["formula"], cohort.covariates) for name, own in models.items()}
    tables: list[list[pd.DataFrame]] = [[] for _ in splits]
    risks: list[pd.DataFrame] = []

    def add_risks(name: str, model: Model | None, train: Cohort, test: Cohort, fold: int) -> None:
        if landmarks and landmarks.times:
            found = scheduled.predictions(model, train, test, landmarks, seed)
            risks.extend(x.assign(horizon=landmarks.horizon, method=name, fold=fold) for x in found)

    for fold in np.unique(fold_of_row) if landmarks and landmarks.times else ():
        test = fold_of_row == fold
        add_risks(scheduled.COX, None, cohort.take(~test), cohort.take(test), fold)
    # Baselines go first: they are quick, and may have a reason to refuse.
    runs = list(product(sorted(settings, key=lambda name: name in models), np.unique(fold_of_row)))
    with progress("Cross-validating", total=len(runs)) as advance:
        for name, fold in runs:
            test = fold_of_row == fold
            train = cohort.take(~test)
            model, held = None, cohort
            if name in models:
                with within(f"fold {fold}"):
                    model, held, remarks = _fit_fold(cohort, train, models[name], in_full[name])
                notes += [f"{name}, fold {fold}: {remark}" for remark in remarks]
                add_risks(name, model, train, held.take(test), fold)
            for (given, hidden), rows in zip(splits, tables, strict=True):
                if not (test & hidden).any():
                    continue
                history, truth = held.take(test & given), cohort.take(test & hidden)
                if model:
                    at = (truth.subject, truth.time)
                    found, _ = forecast.predict(model.fitted, history, *at, level=level, seed=seed)
                else:
                    found = np.full((3, *truth.values.T.shape), np.nan)
                    found[0] = BASELINES[name](train, history, truth).T
                rows.append(_rows(truth, found).assign(method=name, fold=fold))
            advance()
    pooled = (scoring.round_if_better(pd.concat(x, ignore_index=True), BASELINES) for x in tables)
    scored = []
    if landmarks and risks:
        scored = [held_out := pd.concat(risks, ignore_index=True)]
        scored.append(scheduled.score(held_out, landmarks.horizon))
    names = list(settings)
    return [Evaluation(x, *scoring.score(x, names, seed), tuple(notes), *scored) for x in pooled]


def _fit_fold(
    cohort: Cohort, train: Cohort, settings: dict[str, Any], in_full: str
) -> tuple[Model, Cohort, list[str]]:
    """A fold's model, the cohort in the levels that it knows, and notes on both.

    `in_full` is the part of the formula that the whole cohort could estimate.
    """
    formula = estimable(settings["formula"], train.covariates)
    own = {k: estimable(x, train.covariates) for k in FORMULAS if (x := settings.get(k))}
    model = fit(train, **settings | own | {"formula": formula})
    known = with_known_levels(cohort.covariates, train.covariates, formula)
    notes = [doubt.reason for doubt in model.doubts]
    if formula != in_full:
        notes.append(f"Too few subjects for some effects, so the formula is {formula or 'empty'}.")
    if not known.equals(cohort.covariates):
        notes.append("A level that only held-out subjects have counts as the commonest one.")
    return model, replace(cohort, covariates=known), notes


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
            options = resolve(preset, shared | own, cohort)  # fail before the first fit
            learn_covariates(options.formula, cohort.covariates)
            own = shared | own | options.formulas | {"preset": preset, "formula": options.formula}
        settings[name] = own
    return settings


def _rows(truth: Cohort, found: np.ndarray) -> pd.DataFrame:
    """A censored value has no error to measure."""
    rows = pd.DataFrame({"subject": truth.ids[truth.subject], "time": truth.time})
    if truth.clusters is not None:
        rows.insert(1, "cluster", truth.clusters[truth.subject])
    observed = np.where(truth.censored == 0, truth.values, np.nan).ravel()
    return (
        forecast.as_table(rows, truth.markers, found)
        .assign(observed=observed)
        .dropna(subset="observed")
    )
