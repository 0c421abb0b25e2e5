"""The time of each command and function on tables, at one size and at ten times that.

python benchmarks/commands.py [commands|functions]
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from tables import timed

import decursus as dc

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from simulated import cohort_table, markers_of
from simulated_adni import as_tadpole, study
from simulated_trials import write_true_model

SIZES = (170, 1700)
ADNI = "--markers ADAS13,Ventricles,DX"
LINES = (
    "fit visits.csv -o fit",
    "fit visits.csv --preset dcm -o plain",
    "forecast fit/model.json visits.csv --ahead 1,2,5 -o all.csv",
    "simulate fit/model.json --like visits.csv -o simulated.csv",
    "trial fit/model.json visits.csv --endpoint y0 --length 2 -o trial",
    "evaluate visits.csv -o errors",
    f"adni fit adni.csv {ADNI} -o adni",
    f"tadpole adni.csv --truth truth.csv {ADNI} -o tadpole",
)
ONE = "forecast fit/model.json one.csv --ahead 1,2,5 -o forecast.csv"


def visits(subjects: int) -> pd.DataFrame:
    """Five markers and two sources."""
    return cohort_table(7, subjects, 5, 2).drop(columns=["onset", "pace"])


def process(folder: Path, line: str, cache: str = "cache") -> float:
    """The seconds of a whole process."""
    command = [Path(sys.executable).with_name("decursus"), *line.split()]
    if line.startswith("import "):
        command = [sys.executable, "-c", line]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / cache)}
    options = {"cwd": folder, "env": environment, "check": True, "capture_output": True}
    return timed(subprocess.run, command, **options)[1]


def commands(folder: Path) -> None:
    """The first run of a line compiles whatever the lines before it have not."""
    found = {}
    for column, size in (("first run", SIZES[0]), *zip(SIZES, SIZES, strict=True)):
        table, (adni, truth) = visits(size), study(7, size)
        table.to_csv(folder / "visits.csv", index=False)
        table[table.ID == 0].to_csv(folder / "one.csv", index=False)
        as_tadpole(adni).to_csv(folder / "adni.csv", index=False)
        truth.to_csv(folder / "truth.csv", index=False)
        found[column] = {line: process(folder, line) for line in LINES}
    print(pd.DataFrame(found).round(1).to_string())
    write_true_model(folder / "leaspy.json")
    for line in ("--help", "import jax, pandas", ONE, "import-leaspy leaspy.json -o imported"):
        print(f"{line}: {np.median([process(folder, line) for _ in range(5)]):.2f} s")
    print(f"{ONE}, with an empty cache: {process(folder, ONE, 'empty'):.2f} s", flush=True)


def with_long_subject(table: pd.DataFrame) -> pd.DataFrame:
    """The first subject is seen 500 times."""
    own, rng = table[table.ID == 0], np.random.default_rng(0)
    time = np.linspace(own.TIME.min(), own.TIME.max(), 500)
    values = {
        name: rng.normal(np.interp(time, *own[["TIME", name]].dropna().T.to_numpy()), 0.05)
        for name in markers_of(table)
    }
    return pd.concat([pd.DataFrame({"ID": 0, "TIME": time} | values), table[table.ID != 0]])


def on_separate_days(table: pd.DataFrame) -> pd.DataFrame:
    """Each marker is measured a day after the one before."""
    return pd.concat(
        table[["ID", name]].assign(TIME=table.TIME + k / 365).dropna()
        for k, name in enumerate(markers_of(table))
    )


def calls(table: pd.DataFrame, path: Path) -> dict[str, float]:
    """The seconds of each function."""
    cohort, reading = timed(dc.read_cohort, table)
    model, fitting = timed(dc.fit, cohort)
    jobs = {
        "summary": model.summary,
        "subjects": lambda: model.subjects(cohort),
        "forecast": lambda: model.forecast(cohort, ahead=[1, 2, 5]),
        "time_to": lambda: model.time_to(cohort, {"y0": 0.6}),
        "simulate": lambda: model.simulate(like=cohort),
        "trial": lambda: dc.trial(model, cohort, endpoint="y0", length=2),
        "save": lambda: model.save(path),
        "load": lambda: dc.load(path),
    }
    return {"read_cohort": reading, "fit": fitting} | {k: timed(job)[1] for k, job in jobs.items()}


def functions(folder: Path) -> None:
    """In one process. The odd shapes run twice, so that their own compilation is left out."""
    small, found = visits(SIZES[0]), {}
    tables = [("first call", small), *((size, visits(size)) for size in SIZES)]
    tables += 2 * [("one long", with_long_subject(small)), ("apart", on_separate_days(small))]
    for name, table in tables:
        found[name] = calls(table, folder / "model.json")
    print(pd.DataFrame(found).round(2).to_string())


if __name__ == "__main__":
    for job in (commands, functions):
        if job.__name__ in (sys.argv[1:] or [job.__name__]):
            with TemporaryDirectory() as scratch:
                job(Path(scratch))
