"""Held-out forecasts of real cohorts: the later half of each subject's visits from the first.

python benchmarks/forecasts.py DATA [METHOD,METHOD,...] [COHORT ...]
"""

import sys
from pathlib import Path

import cohorts
import numpy as np
import pandas as pd

import decursus as dc


def prepared(folder: Path, name: str) -> dc.Cohort:
    """One row for each subject and time, and one adult eye for each patient."""
    table, reading = pd.read_csv(folder / f"{name}.csv"), dict(cohorts.COHORTS[name])
    if name == "pbcseq":
        table["age"] += table[reading.pop("elapsed")] / 365.25
        del reading["elapsed_unit"]
    if name == "uwhvf_global":
        table = table[table.Eye == table.groupby("PatID").Eye.transform("first")]
        table, reading["subject"] = (
            table[table.groupby("PatID").Age.transform("min") >= 18],
            "PatID",
        )
    table = table.round({reading["time"]: 4}).dropna(subset=reading["markers"], how="all")
    return dc.read_cohort(table.drop_duplicates([reading["subject"], reading["time"]]), **reading)


if __name__ == "__main__":
    methods = sys.argv[2] if len(sys.argv) > 2 else "auto,dcm,trees,linear-mixed,last-value"
    for name in sys.argv[3:] or ("paquid", "pbcseq", "uwhvf_global", "cow", "smocc_200"):
        result = dc.evaluate(prepared(Path(sys.argv[1]), name), methods=methods.split(","))
        print(f"\n{name}\n\n{result.summary()}\n\nGeometric mean of the ratios:")
        print(
            np.exp(np.log(result.comparisons.ratio).groupby("method").mean()).round(3), flush=True
        )
