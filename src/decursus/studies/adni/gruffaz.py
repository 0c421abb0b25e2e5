"""The two experiments of Gruffaz et al. (2021) on ADNI, with the paper's settings."""

from typing import Any

import pandas as pd

from decursus.cohort import Cohort
from decursus.studies.evaluation import scoring
from decursus.studies.evaluation.baselines import unit_scale
from decursus.studies.evaluation.crossvalidation import evaluate_each

type Keywords = dict[str, Any]

TABLE_COHORT: Keywords = {
    "select": "alzheimer",
    "markers": ("MMSE", "Hippocampus", "Ventricles", "ABETA"),
}
TABLE_METHODS: dict[str, Keywords] = {
    "bending": {"preset": "bending", "layers": 6, "width": 0.24, "sources": 2},
    "dcm": {"preset": "dcm", "sources": 2},
}
TABLE_ROWS = [(experiment, n) for experiment in ("last-visit", "impute") for n in (1, 2)]
TADPOLE_COHORT: Keywords = {
    "select": "amyloid",
    "markers": ("ADAS13", "MMSE", "Hippocampus", "Ventricles", "PTAU"),  # so no diagnosis
}
TADPOLE_METHODS: dict[str, Keywords] = {
    "bending": {"preset": "bending", "layers": 4, "width": 0.24, "sources": 2},
    "dcm": {"preset": "dcm", "sources": 3},
}


def table_1(cohort: Cohort, *, folds: int = 5, seed: int = 0) -> tuple[pd.DataFrame, list[str]]:
    """The mean absolute errors of both methods with Wilcoxon's p, and the doubts about any fit.

    As in the paper, errors are on a scale of 0 to 1. Columns that end in `_units` have the
    markers' own.
    """
    results = evaluate_each(cohort, TABLE_METHODS, TABLE_ROWS, folds=folds, seed=seed)
    parts = {}
    for row, result in zip(TABLE_ROWS, results, strict=True):
        scaled = _on_unit_scale(result.predictions, cohort)
        errors, tests = scoring.score(scaled, list(TABLE_METHODS), seed)
        columns = {name: errors.mae[name] for name in TABLE_METHODS} | {"p": tests.p["dcm"]}
        columns |= {f"{name}_units": result.errors.mae[name] for name in TABLE_METHODS}
        table = pd.DataFrame(columns | {"values": errors["values"]["dcm"]})
        parts[row] = table.loc[[name for name in cohort.markers if name in table.index]]
    return pd.concat(parts, names=["experiment", "n", "marker"]), list(results[0].notes)


def _on_unit_scale(predictions: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    """One scale for all folds and methods. It only measures errors, and no fit sees it."""
    scaled = predictions.copy()
    for name in cohort.markers:
        cells = scaled.marker == name, ["median", "lower", "upper", "observed"]
        values = unit_scale(cohort, name).forward(scaled.loc[cells].to_numpy())
        scaled.loc[cells] = values.clip(0, 1)
    return scaled
