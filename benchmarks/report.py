"""The report's time and size, and how often its checks fail.

python benchmarks/report.py cost DATA OUT    # also writes each report to OUT
python benchmarks/report.py checks
"""

import subprocess
import sys
from pathlib import Path
from time import perf_counter

import cohorts
import numpy as np
import pandas as pd
from scipy.special import expit

import decursus as dc
from decursus.cli.output import write_fit

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from simulated import cohort_table, read

CASES = ("paquid", "pbcseq", "smocc_200", "500x4", "500x8", "250x60", "100000x4")
REPLICATIONS = 100


def cohort_of(data: Path, case: str) -> dc.Cohort:
    """A public cohort, or a simulated one of subjects × markers."""
    if case in cohorts.COHORTS:
        return cohorts.read(data, case)
    subjects, markers = map(int, case.split("x"))
    return read(cohort_table(0, subjects, markers, min(markers // 2, 4)))


def cost(data: str, out: str) -> None:
    """Each timing is in a new process, so that it includes Matplotlib's import."""
    for case in CASES:
        folder = Path(out, case)
        folder.mkdir(parents=True, exist_ok=True)
        dc.fit(cohort_of(Path(data), case.replace("100000", "500"))).save(folder / "model.json")
        subprocess.run([sys.executable, __file__, "once", data, out, case], check=True)


def once(data: str, out: str, case: str) -> None:
    """What `decursus fit` spends after the last of its other files is written."""
    folder, cohort = Path(out, case), cohort_of(Path(data), case)
    model, start = dc.load(folder / "model.json"), perf_counter()
    write_fit(folder, model, cohort, title=case)
    page, before = (folder / "report.html").stat(), (folder / "subjects.csv").stat()
    print(
        f"{case:10} report {page.st_mtime - before.st_mtime:5.2f} s of "
        f"{perf_counter() - start:6.2f} s for all files, {page.st_size / 1e6:.2f} MB",
        flush=True,
    )


def with_dropout(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    """After each visit, the worse its first marker the likelier the subject is to leave."""
    leaves = np.random.default_rng([seed, 1]).random(len(table)) < expit(10 * table.y0 - 7)
    return table[leaves.groupby(table.ID).cumsum() - leaves == 0]


def with_outliers(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Heavy-tailed noise on the first marker."""
    noise = 0.05 * np.random.default_rng([seed, 1]).standard_t(2, len(table))
    return table.assign(y0=table.y0 + noise)


def checks(replications: str = str(REPLICATIONS)) -> None:
    """Each replication is a new cohort of 300 subjects, with its own fit of the published model."""
    from decursus.report import predictive_check, residual_check

    tables = {
        "as the model says": lambda seed: cohort_table(seed, 300),
        "the ill drop out": lambda seed: with_dropout(cohort_table(seed, 300), seed),
        "two-step curves": lambda seed: cohort_table(
            seed, 300, curve=lambda x: (expit(6 * x + 6) + expit(6 * x - 6)) / 2
        ),
        "heavy tails": lambda seed: with_outliers(cohort_table(seed, 300), seed),
    }
    for name, table in tables.items():
        passed = []
        for seed in range(int(replications)):
            cohort = read(table(seed))
            model = dc.fit(cohort, preset="dcm", sources=1, rescale=False)
            found = {
                "predictive": predictive_check(model, cohort, seed=seed),
                "without dropout": predictive_check(model, cohort, dropout=False, seed=seed),
                "residual": residual_check(model, cohort, seed=seed),
            }
            passed.append({kind: check.passed for kind, check in found.items()})
        print(f"{name:18} failures:", (~pd.DataFrame(passed)).sum().to_dict(), flush=True)


if __name__ == "__main__":
    {"cost": cost, "once": once, "checks": checks}[sys.argv[1]](*sys.argv[2:])
