"""Whether hazard ratios cover, and the course is unbiased, if death depends on the unseen stage.

python benchmarks/events.py COHORTS [dcm|auto] [FIRST_SEED]
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import decursus as dc

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import simulated_events as truth

TRUE = {
    "onset_mean": truth.ONSET,
    "onset_sd": truth.ONSET_SD,
    "log_pace_sd": truth.PACE_SD,
    "rate[y0]": truth.SPEED[0] / 4,
    "onset[x]": 0,
    "link_course[death]": np.exp(truth.BY_STAGE),
    "link_pace[death]": np.exp(truth.BY_PACE),
    "link[death, y0]": 1,
    "link_course[other]": 1,
    "hazard[death, x]": np.exp(truth.BY_X["death"]),
    "hazard[other, x]": np.exp(truth.BY_X["other"]),
}


def fitted(table: pd.DataFrame, preset: str, **events) -> pd.DataFrame:
    options = truth.PLAIN if preset == "dcm" else {"ensemble": False}
    start = time.time()
    model = dc.fit(
        dc.read_cohort(table, **truth.READING, **events), onset_at={"y0": 0.5}, **options
    )
    found = model.parameters.reindex(TRUE).assign(truth=pd.Series(TRUE)).dropna(subset="estimate")
    covered = found.truth.between(found.lower, found.upper)
    return found.assign(covered=covered, seconds=time.time() - start, converged=model.converged)


if __name__ == "__main__":
    count, preset = int(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "dcm"
    rows = []
    for seed in range(count):
        table = truth.event_table(seed + sum(map(int, sys.argv[3:])))
        rows.append(fitted(table, preset, **truth.EVENTS).assign(model="with events"))
        rows.append(fitted(table, preset).assign(model="without"))
        if (seed + 1) % 5 == 0 or seed + 1 == count:
            groups = pd.concat(rows).groupby(["model", "parameter"], sort=False)
            means = groups[["truth", "estimate", "se", "covered", "converged"]].mean()
            means = means.assign(sd=groups.estimate.std(), seconds=groups.seconds.median())
            print(f"\n{seed + 1} cohorts\n{means.round(3).to_string()}", flush=True)
