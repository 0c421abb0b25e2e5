"""Convergence on every cohort, and time and memory on large ones.

python benchmarks/scaling.py DATA [PRESET]
"""

import resource
import sys
from pathlib import Path

import cohorts
from tables import timed

import decursus as dc

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from simulated import cohort_table, read


def report(name: str, cohort: dc.Cohort, preset: str) -> None:
    """One line for one fit."""
    model, seconds = timed(dc.fit, cohort, preset=preset)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    verdict = " ".join(doubt.reason for doubt in model.record.doubts) or "converged"
    print(
        f"{name:28}{seconds:7.1f} s{model.record.iterations:5} iterations, "
        f"peak so far {peak:.2f} GB: {verdict}",
        flush=True,
    )


if __name__ == "__main__":
    preset = sys.argv[2] if len(sys.argv) > 2 else "auto"
    for subjects in (500, 10_000, 100_000):  # the first one compiles
        report(f"{subjects} x 8 markers", read(cohort_table(0, subjects, 8, 3)), preset)
    report("250 x 60 markers", read(cohort_table(0, 250, 60, 4)), preset)
    for name in cohorts.COHORTS:
        report(name, cohorts.read(Path(sys.argv[1]), name), preset)
