"""The report's time and size, and how often its checks fail.

python benchmarks/report.py cost DATA OUT    # also writes each report to OUT
python benchmarks/report.py look OUT         # audits those reports in Chromium
python benchmarks/report.py checks
python benchmarks/report.py figures docs/figures
"""

import subprocess
import sys
from pathlib import Path
from time import perf_counter

import cohorts
import pandas as pd
from scipy.special import expit

import decursus as dc
from decursus.cli.output import write_fit
from decursus.course.demo import demo_cohort

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from simulated import (
    cohort_table,
    read,
    two_steps,
    with_dropout,
    with_improvers,
    with_outliers,
    with_practice,
    with_turns,
)

CASES = ("paquid", "pbcseq", "smocc_200", "500x4", "500x8", "250x60", "100000x4")
REPLICATIONS = 30
UNITS = {
    "pbcseq": {"bili": "mg/dL", "albumin": "g/dL", "protime": "s", "platelet": "10⁹/L"},
    "smocc_200": {"hgt": "cm"},
}


def cohort_of(data: Path, case: str) -> dc.Cohort:
    """A public cohort, or a simulated one of subjects × markers."""
    if case in cohorts.COHORTS:
        options = cohorts.COHORTS[case] | {"time_unit": "years", "units": UNITS.get(case)}
        return dc.read_cohort(data / f"{case}.csv", **options)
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


def look(out: str) -> None:
    """Overlapping or cut labels, empty panels and requests in each report under a folder."""
    from browser import visit

    paths = sorted(Path(out).glob("*/report.html"))
    for path, found in zip(paths, visit(*paths), strict=True):
        print(f"{path.parent.name:10}", {k: found[k] for k in ("panels", "faults", "requests")})


def checks(replications: str = str(REPLICATIONS)) -> None:
    """Each replication is a new cohort of 300 subjects, with its own fit of the published model."""
    from decursus.report import pattern_check, predictive_check, residual_check

    tables = {
        "as the model says": lambda seed: cohort_table(seed, 300),
        "the ill drop out": lambda seed: with_dropout(cohort_table(seed, 300), seed),
        "two-step curves": lambda seed: cohort_table(seed, 300, curve=two_steps),
        "heavy tails": lambda seed: with_outliers(cohort_table(seed, 300), seed),
        "a practice effect": lambda seed: with_practice(cohort_table(seed, 300), 0.05),
        "a fifth improve": lambda seed: with_improvers(cohort_table(seed, 300)),
        "half turn midway": lambda seed: with_turns(cohort_table(seed, 300)),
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
                "pattern": pattern_check(model, cohort, seed=seed),
            }
            passed.append({kind: check.passed for kind, check in found.items()})
        print(f"{name:18} failures:", (~pd.DataFrame(passed)).sum().to_dict(), flush=True)


def figures(out: str) -> None:
    """The manual's figures."""
    from decursus.report import plot_check, plot_forecast, predictive_check

    cohort = demo_cohort()
    chart = plot_forecast(
        dc.fit(cohort),
        cohort,
        "sim-007",
        ahead=12,
        markers=["MMSE", "hippocampus"],
        thresholds={"MMSE": 20},
    )
    chart.savefig(Path(out, "forecast.png"), dpi=150)
    for name, curve in (("passes", expit), ("fails", two_steps)):
        cohort = read(cohort_table(0, 300, curve=curve), time_unit="years")
        model = dc.fit(cohort, preset="dcm", sources=1, rescale=False)
        plot_check(predictive_check(model, cohort)).savefig(Path(out, f"check-{name}.png"), dpi=90)


if __name__ == "__main__":
    {job.__name__: job for job in (cost, once, look, checks, figures)}[sys.argv[1]](*sys.argv[2:])
