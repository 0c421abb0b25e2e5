"""Likelihood and speed beside Leaspy, in one run.

    python benchmarks/tables.py DATA PEER_PYTHON

DATA is the folder of cohorts, and PEER_PYTHON the interpreter of an environment with Leaspy.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd
import reference

import decursus as dc

SETTINGS = {"preset": "dcm", "sources": 2, "rescale": False}


def timed(work, *args, **options):
    """The result, and the seconds it took."""
    start = perf_counter()
    return work(*args, **options), perf_counter() - start


def run_leaspy(peer: str, path: Path, scratch: Path) -> tuple[reference.Published, dict]:
    """Leaspy's model and times, on one thread."""
    script, model, times = (
        Path(__file__).with_name("leaspy_peer.py"),
        scratch / "m.json",
        scratch / "t",
    )
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run(
        [peer, script, path, model, times], env=environment, check=True, capture_output=True
    )
    return reference.of_leaspy(model), json.loads(times.read_text())


def cold_process(path: Path, scratch: Path, *options: str) -> float:
    """`decursus fit` from start to end, with an empty compilation cache."""
    command = [Path(sys.executable).with_name("decursus"), "fit", path, "-o", scratch / "out"]
    command += options
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(scratch / "cache")}
    return timed(subprocess.run, command, env=environment, check=True, capture_output=True)[1]


def compare(path: Path, peer: str, scratch: Path) -> dict:
    """All figures for one table."""
    table, cohort = pd.read_csv(path), dc.read_cohort(path)
    theirs, their_times = run_leaspy(peer, path, scratch)
    cold = cold_process(path, scratch / "dcm", "--preset", "dcm", "--sources", "2", "--no-rescale")
    cold_auto = cold_process(path, scratch / "auto")
    dc.fit(cohort, **SETTINGS)  # compiles
    models, seconds = zip(
        *(timed(dc.fit, cohort, seed=s, **SETTINGS) for s in range(5)), strict=True
    )
    placing = timed(models[0].subjects, models[0].simulate(subjects=1000))[1] / 1000
    (default, first), (_, auto) = (timed(dc.fit, cohort) for _ in range(2))
    batch = default.simulate(subjects=1000)
    _, forecasting = (timed(default.forecast, batch, ahead=2)[1] for _ in range(2))
    ours = np.array([reference.log_likelihood(reference.of_decursus(m), table) for m in models])
    return {
        "Leaspy log-likelihood": reference.log_likelihood(theirs, table),
        "ours, worst of 5 seeds": ours.min(),
        "largest error of the reported one": np.abs(
            ours - [m.log_likelihood for m in models]
        ).max(),
        "Leaspy fit, s": their_times["fit"],
        "our fit, compiled, s": np.median(seconds),
        "  times faster": their_times["fit"] / np.median(seconds),
        "our process, cold, s": cold,
        "  times faster, cold": their_times["fit"] / cold,
        "auto, first fit, s": first,
        "auto, compiled, s": auto,
        "  times faster, auto": their_times["fit"] / auto,
        "auto, process, cold, s": cold_auto,
        "  times faster, auto, cold": their_times["fit"] / cold_auto,
        "auto's forecast, ms a subject": forecasting,
        "Leaspy a subject, ms": 1000 * their_times["subject"],
        "ours a subject, ms": 1000 * placing,
        "  times faster a subject": their_times["subject"] / placing,
    }


if __name__ == "__main__":
    results = {}
    for name in ("paquid", "pbcseq", "simulated"):
        with TemporaryDirectory() as scratch:
            results[name] = compare(
                Path(sys.argv[1], "scaled", f"{name}.csv"), sys.argv[2], Path(scratch)
            )
    print(pd.DataFrame(results).round(2))
