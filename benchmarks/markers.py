"""The default on tables with many markers.

python benchmarks/markers.py DATA [tracts] [retest] [SUBJECTSxMARKERS ...]
"""

import resource
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.stats import ttest_1samp
from tables import timed

import decursus as dc

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from simulated import cohort_table, read


def fitted(name: str, cohort: dc.Cohort) -> None:
    """One line for a first fit, compilation included."""
    model, seconds = timed(dc.fit, cohort)
    with TemporaryDirectory() as scratch:
        model.save(path := Path(scratch, "model.json"))
        size = path.stat().st_size / 1e6
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{name}: {seconds:.0f} s, {model.record.iterations} iterations, peak {peak:.2f} GB, "
        f"{model.options['sources']} sources, a file of {size:.1f} MB.",
        *[doubt.reason for doubt in model.doubts] or ["Converged."],
        flush=True,
    )


def tracts(folder: Path) -> None:
    """Held-out forecasts of 148 values along two tracts."""
    table = pd.read_csv(folder / "ms_dti.csv")
    markers = [name for name in table if name.startswith(("cca", "rcst"))]
    reading = {"subject": "ID", "time": "visit.time", "time_unit": "days", "markers": markers}
    fitted("tracts", cohort := dc.read_cohort(table, **reading))
    result = dc.evaluate(cohort, methods=["auto", "last-value"])
    errors, rows = result.errors.mae.unstack("method"), result.predictions.query("method == 'auto'")
    ratio = np.exp(np.log(errors["auto"] / errors["last-value"]).mean())
    held = rows.observed.between(rows.lower, rows.upper).mean()
    print(f"{ratio:.3f} times the last value's error, coverage {held:.1%}", *result.notes, sep="\n")


def retest(folder: Path) -> None:
    """Visual fields within months, and a paired test of each eye's last against its first."""
    table, markers = pd.read_csv(folder / "vf_retest.csv"), [f"l{k}" for k in range(1, 55)]
    reading = {"subject": "id", "time": "date", "time_unit": "days", "markers": markers}
    fitted("retest", dc.read_cohort(table, **reading))
    eyes = table.sort_values("date").groupby("id")[markers]
    change = eyes.last() - eyes.first()
    print(
        f"Mean change {change.mean(axis=None):.2f} dB, p = "
        f"{ttest_1samp(change.mean(axis=1), 0).pvalue:.2g}; the least p of a location is "
        f"{np.nanmin(ttest_1samp(change, 0).pvalue):.2g}"
    )


if __name__ == "__main__":
    for name in sys.argv[2:] or ("tracts", "retest", "1000x125", "1000x250", "1000x500"):
        if real := {"tracts": tracts, "retest": retest}.get(name):
            real(Path(sys.argv[1]))
        else:
            fitted(name, read(cohort_table(0, *map(int, name.split("x")), sources=4)))
