"""Whether the answers to a paper's questions are right, and how long they take.

python benchmarks/questions.py DATA [compare] [probabilities] [rates] [times]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from forecasts import prepared
from tables import timed

import decursus as dc
from decursus.cohort.markers.trends import subject_means
from decursus.studies.evaluation.experiments import folds_of, split_visits

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from simulated import cohort_table, read, with_outliers

NULLS, LEAST_VISITS = {"dcm": 100, "auto": 40}, 6


def compare(_: Path) -> None:
    """A covariate that does nothing, in small cohorts."""
    for preset, count in NULLS.items():
        _compare(preset, count)


def _compare(preset: str, count: int) -> None:
    found = []
    for seed in range(count):
        table = cohort_table(seed, 128, 2).assign(group=lambda x: x.ID % 2)
        cohort = read(table, covariates="group")
        a, b = (dc.fit(cohort, preset=preset, formula=x, ensemble=False) for x in ("", "group"))
        result = dc.compare(a, b, cohort)
        found.append((result.p < 0.05, result.chi2, result.df, result.mc_error))
        print(preset, seed, *found[-1], result.converged, flush=True)
    print(pd.DataFrame(found, columns=["rejected", "chi2", "df", "mc_error"]).mean().round(3))


def probabilities(folder: Path) -> None:
    """Each half of the subjects is forecast by the default's fit to the other."""
    drawn = read(with_outliers(cohort_table(0, 1200, 2), 0))
    for cohort, marker, limit, sign in [
        (drawn, "y0", 0.6, 1),
        (prepared(folder, "paquid"), "MMSE", 24, -1),
    ]:
        (given, hidden), fold, tables = (
            split_visits(cohort, "later-half", 1, 0),
            folds_of(cohort, 2),
            [],
        )
        for test in (fold == 0, fold == 1):
            truth = cohort.take(test & hidden).to_frame().dropna(subset=marker)
            model = dc.fit(cohort.take(~test))
            found = model.probability(cohort.take(test & given), {marker: limit}, at=truth)
            tables.append(found.assign(past=sign * truth[marker].to_numpy() >= sign * limit))
        rows = pd.concat(tables, ignore_index=True)
        fifths = pd.qcut(rows.probability.rank(method="first"), 5, labels=False)
        print(marker, rows.groupby(fifths).apply(_calibration).round(3), sep="\n", flush=True)


def _calibration(rows: pd.DataFrame) -> pd.Series:
    by_subject = (rows.past - rows.past.mean()).groupby(rows.subject).sum()
    found = {"stated": rows.probability.mean(), "observed": rows.past.mean()}
    return pd.Series(found | {"se": np.linalg.norm(by_subject) / len(rows)})


def rates(folder: Path) -> None:
    """The slope over the later half of held-out subjects' visits, from the earlier half."""
    cohort = prepared(folder, "uwhvf_global")
    given, hidden = split_visits(cohort, "later-half", 1, 0)
    test = (folds_of(cohort, 2) == 0) & (
        np.bincount(cohort.subject)[cohort.subject] >= LEAST_VISITS
    )
    early, later = cohort.take(test & given), _slopes(cohort.take(test & hidden))
    found = dc.fit(cohort.take(folds_of(cohort, 2) == 1), ensemble=False).subjects(early)
    for k, marker in enumerate(cohort.markers):
        rivals = pd.DataFrame({"rate": found[f"rate_{marker}"], "own slope": _slopes(early)[:, k]})
        truth = pd.Series(later[:, k])
        scores = {"MAE": rivals.sub(truth, axis=0).abs().mean()}
        scores["Spearman"] = rivals.corrwith(truth, method="spearman")
        print(
            f"{marker}, {len(truth)} subjects", pd.DataFrame(scores).round(3), sep="\n", flush=True
        )


def _slopes(cohort: dc.Cohort) -> np.ndarray:
    who, time = cohort.subject, cohort.time[:, None]
    time = time - subject_means(who, time)[who]
    return subject_means(who, time * cohort.values) / subject_means(who, time**2)


def times(folder: Path) -> None:
    """On PAQUID's 500 subjects, once compiled."""
    table = pd.read_csv(folder / "paquid.csv")
    markers, limit = ["MMSE", "BVRT", "IST", "HIER"], {"MMSE": 24}
    cohort = dc.read_cohort(
        table, time="age", markers=markers, bounds={"MMSE": (0, 30)}, covariates="CEP"
    )
    model = dc.fit(cohort)
    calls = {
        "curves": lambda: model.curves({"CEP": [0, 1]}),
        "average curves": lambda: model.curves({"CEP": [0, 1]}, average=True),
        "contrast": lambda: model.contrast({"CEP": 1}, {"CEP": 0}, thresholds=limit),
        "effects": lambda: model.effects,
        "joint_tests": lambda: model.joint_tests,
        "summary": model.summary,
        "subjects": lambda: model.subjects(cohort),
        "probability": lambda: model.probability(cohort, limit, ahead=3),
        "draws": lambda: model.draws(cohort, ahead=[1, 2]),
        "residuals": lambda: model.residuals(cohort),
    }
    for name, call in calls.items():
        print(f"{name:16}{min(timed(call)[1] for _ in range(2)):6.2f} s", flush=True)


if __name__ == "__main__":
    for each in (compare, probabilities, rates, times):
        if each.__name__ in sys.argv[2:] or not sys.argv[2:]:
            each(Path(sys.argv[1]))
