"""How far the default's estimates depend on the seed, and whether their intervals cover.

python benchmarks/seeds.py DATA [COHORT ...]
python benchmarks/seeds.py DATA coverage [COHORTS]
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from forecasts import prepared

import decursus as dc

SEEDS = 8
JUDGED = r"_sd|^(?:onset|pace|shift)\["  # spreads, and effects of covariates and of entry


def case(folder: Path, name: str) -> tuple[pd.DataFrame, dict, dict]:
    """A table, how to read it, and how to fit it. PAQUID has covariates and only one bound."""
    if name == "paquid":
        reading = {"subject": "ID", "time": "age", "markers": ["MMSE", "BVRT", "IST", "HIER"]}
        reading |= {"bounds": {"MMSE": (0, 30)}, "covariates": ["CEP", "male"]}
        return pd.read_csv(folder / "paquid.csv"), reading, {"onset_at": {"MMSE": 24}}
    cohort = prepared(folder, name)
    reading = {"subject": cohort.layout.subject[0], "time": cohort.layout.time}
    return cohort.to_frame(), reading | {"markers": cohort.markers}, {}


def relabelled(table: pd.DataFrame, subject: str, seed: int) -> pd.DataFrame:
    codes, labels = pd.factorize(table[subject])
    return table.assign(**{subject: np.random.default_rng(seed).permutation(len(labels))[codes]})


def ranges(folder: Path, name: str) -> None:
    """Each seed also has its own labels. The last fit is the first one, run five times as long."""
    table, reading, options = case(folder, name)
    cohorts = [
        dc.read_cohort(relabelled(table, reading["subject"], seed), **reading)
        for seed in range(SEEDS)
    ]
    models = [dc.fit(x, seed=k, ensemble=False, **options) for k, x in enumerate(cohorts)]
    rows = pd.concat(x.parameters.filter(regex=JUDGED, axis=0) for x in models).groupby(level=0)
    found = pd.DataFrame(
        {
            "range / SE": (rows.estimate.max() - rows.estimate.min()) / rows.se.median(),
            "SD / mc_error": rows.estimate.std() / rows.mc_error.median(),
        }
    )
    longer = models[0].options | {"iterations": 5 * models[0].record.iterations}
    with patch("decursus.inference.saem._tolerance", return_value=0):
        gain = dc.fit(cohorts[0], **longer).log_likelihood - models[0].log_likelihood
    print(f"\n{name}: a run five times as long gains {gain:.1f}")
    for x in models:
        choices = {key: x.options[key] for key in ("sources", "joint")}
        print(f"{x.log_likelihood:.1f}, {x.record.iterations} iterations, {choices}, {x.converged}")
    print(found.sort_values("range / SE").tail().round(2), found.median().round(2), sep="\n")


def coverage(folder: Path, cohorts: int = 100) -> None:
    """On cohorts drawn from the default's fit to PAQUID, with its visits and covariates."""
    table, reading, options = case(folder, "paquid")
    truth = dc.fit(dc.read_cohort(table, **reading), ensemble=False, **options)
    true, scores = truth.parameters.filter(regex=JUDGED, axis=0).estimate, []
    for seed in range(cohorts):
        drawn = dc.read_cohort(truth.simulate(like=table, seed=seed), **reading)
        model = dc.fit(drawn, ensemble=False, **options)
        found = model.parameters.reindex(true.index)
        held = true.between(found.lower, found.upper)
        scores.append(pd.DataFrame({"held": held, "z": (found.estimate - true) / found.se}))
        print(seed, model.converged, model.options["sources"], *true.index[~held], flush=True)
    rows = pd.concat(scores).groupby(level=0, sort=False)
    print(rows.agg(held=("held", "mean"), bias=("z", "mean"), sd=("z", "std")).round(2))


if __name__ == "__main__":
    if sys.argv[2:3] == ["coverage"]:
        coverage(Path(sys.argv[1]), *map(int, sys.argv[3:]))
    else:
        for name in sys.argv[2:] or ("paquid", "pbcseq", "uwhvf_global"):
            ranges(Path(sys.argv[1]), name)
