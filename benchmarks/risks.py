"""Held-out risks on real cohorts at fixed landmarks, beside a landmark Cox model.

python benchmarks/risks.py DATA [COHORT ...]

The cohorts "renal" and "epilepsy_dose" have no peers' figures.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import cohorts
import numpy as np
import pandas as pd

import decursus as dc
from decursus.course.stacking.recalibration import recalibrated
from decursus.studies.evaluation import landmarks
from decursus.studies.evaluation.experiments import folds_of

# The columns of the event, the landmarks, the horizon, and the best peer's AUC and Brier score.
PROTOCOLS = {
    "aids": ("death", "Time", (2, 6, 12), 5, 0.695, 0.1225),
    "prothro": ("death", "Time", (0.5, 1, 2, 3, 4), 2, 0.648, 0.1690),
    "pbcseq": ("status", "futime", (1, 2, 3, 4, 5, 6), 3, 0.873, 0.1156),
    "paquid": ("dem", "agedem", (2, 5, 8, 11), 5, 0.796, 0.1143),
    "epilepsy_dose": ("with.status2", "with.time", (90, 180, 365), 365, np.nan, np.nan),
    "renal": ("failure", "fuyears", (2, 4, 6, 8), 5, np.nan, np.nan),
}
OTHERS = {
    "epilepsy_dose": {"subject": "id", "time": "time", "time_unit": "days", "markers": ["dose"]},
    "renal": {"subject": "id", "time": "years", "markers": ["gfr", "haematocrit", "proteinuria"]},
}


def prepared(folder: Path, name: str) -> dc.Cohort:
    """Subjects who are at risk after their first visit, and their visits until then."""
    table, (event, when, *_) = pd.read_csv(folder / f"{name}.csv"), PROTOCOLS[name]
    reading = (cohorts.COHORTS | OTHERS)[name]
    table = table.dropna(subset=reading["markers"], how="all")
    if name == "pbcseq":
        table["status"] = table.status.clip(upper=1)
    clock = reading.get("elapsed", reading["time"])
    entry = table.groupby(reading["subject"])[clock].transform("min")
    table = table[(table[when] > entry) & (table[clock] <= table[when])]
    return dc.read_cohort(table, **reading, event=event, event_time=when)


def held_out(cohort: dc.Cohort, asked: landmarks.Landmarks, **options) -> pd.DataFrame:
    """The risks of `evaluate`, without its forecasts of markers or their second stage."""
    folds, tables = folds_of(cohort, 5), []
    for fold in range(5):
        train, test, start = cohort.take(folds != fold), cohort.take(folds == fold), time.time()
        model = dc.fit(train, ensemble=False, **options)
        model = replace(model, fitted=recalibrated(model.fitted, train))
        print(
            f"fold {fold}: {time.time() - start:.0f} s, {model.record.iterations} iterations",
            *model.doubts,
            flush=True,
        )
        for method, own in (("auto", model), (landmarks.COX, None)):
            tables += [
                x.assign(method=method) for x in landmarks.predictions(own, train, test, asked, 0)
            ]
    return pd.concat(tables)


if __name__ == "__main__":
    against = {}
    for name in sys.argv[2:] or list(PROTOCOLS)[:4]:
        *_, times, horizon, auc, brier = PROTOCOLS[name]
        risks = held_out(prepared(Path(sys.argv[1]), name), landmarks.Landmarks(times, horizon))
        scores = landmarks.score(risks, horizon)
        print(f"\n{name}\n{scores.round(4).to_string()}\n", flush=True)
        own = scores.xs(("auto", "mean"), level=("method", "landmark")).mean()
        against[name] = {
            "AUC less the best peer's": own.auc - auc,
            "Brier over it": own.brier / brier,
        }
    print(pd.DataFrame(against).T.round(3).to_string())
