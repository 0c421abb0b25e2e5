"""How to read the public cohorts. docs/benchmarks.md lists their sources."""

from pathlib import Path

import pandas as pd

import decursus as dc

VOICE = (
    "Jitter(%) Jitter(Abs) Jitter:RAP Jitter:PPQ5 Jitter:DDP Shimmer Shimmer(dB) Shimmer:APQ3 "
    "Shimmer:APQ5 Shimmer:APQ11 Shimmer:DDA NHR HNR RPDE DFA PPE"
)
COHORTS = {
    "paquid": {
        "subject": "ID",
        "time": "age",
        "markers": ["MMSE", "BVRT", "IST", "HIER"],
        "bounds": {"MMSE": (0, 30), "BVRT": (0, 15), "IST": (0, 40), "HIER": (0, 3)},
    },
    "pbcseq": {
        "subject": "id",
        "time": "age",
        "elapsed": "day",
        "elapsed_unit": "days",
        "markers": ["bili", "albumin", "protime", "platelet"],
    },
    "uwhvf_global": {"subject": ["PatID", "Eye"], "time": "Age", "markers": ["MTD", "PSD"]},
    "smocc_200": {"subject": "id", "time": "age", "markers": ["hgt"]},
    "cow": {"subject": "cow", "time": "time", "time_unit": "days", "markers": ["weight"]},
    "chicks": {"subject": "Chick", "time": "Time", "time_unit": "days", "markers": ["weight"]},
    "spruce": {"subject": "Tree", "time": "days", "time_unit": "days", "markers": ["logSize"]},
    "aids": {"subject": "patient", "time": "obstime", "time_unit": "months", "markers": ["CD4"]},
    "prothro": {"subject": "id", "time": "time", "markers": ["pro"]},
    "epilepsy": {
        "subject": "id",
        "time": "time",
        "time_unit": "days",
        "markers": ["anxiety", "depress", "aep"],
    },
    "heart_valve": {"subject": "num", "time": "time", "markers": ["log.grad", "log.lvmi", "ef"]},
    "parkinsons_telemonitoring": {
        "subject": "subject#",
        "time": "test_time",
        "time_unit": "days",
        "markers": ["motor_UPDRS", "total_UPDRS", *VOICE.split()],
    },
    "orange": {"subject": "Tree", "time": "age", "time_unit": "days", "markers": ["circumference"]},
    "sleepstudy": {
        "subject": "Subject",
        "time": "Days",
        "time_unit": "days",
        "markers": ["Reaction"],
    },
}


def read(folder: Path, name: str) -> dc.Cohort:
    """A cohort as it is published."""
    return dc.read_cohort(pd.read_csv(folder / f"{name}.csv"), **COHORTS[name])
