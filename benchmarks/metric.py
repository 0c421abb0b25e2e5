"""The experiments of Gruffaz et al., and the time that learning a metric takes.

python benchmarks/metric.py convergence | stability | coupled | speed
python benchmarks/metric.py table DATA
"""

import sys
from pathlib import Path

import forecasts
import pandas as pd
from tables import timed

import decursus as dc
from decursus.studies.evaluation.crossvalidation import evaluate_each

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from simulated import cohort_table, read
from synthetic import EXPERIMENTS, experiment

SHOWN = ["noise[y0]", "noise[y1]", "onset_sd", "log_pace_sd"]


def synthetic(name: str) -> None:
    """Parameters from 500 subjects, and the error on the later visits of 1,000 others."""
    published = {"preset": "bending", **EXPERIMENTS[name][-1]}
    methods = {"dcm": {"preset": "dcm", "curve": published["curve"]}, "auto": {}}
    if name == "coupled":
        methods["auto, per marker"] = {"joint": False}
    else:
        depths = (1, 3, 6) if name == "stability" else (6,)
        methods |= {f"bending, {n} layers": published | {"layers": n} for n in depths}
    cohort, new = dc.read_cohort(experiment(name, 0)), experiment(name, 1, 1000).sort_values("TIME")
    history = new.groupby("ID").head(2)
    later = new.drop(history.index)
    for label, options in methods.items():
        model = dc.fit(cohort, rescale=False, **options)
        found = model.forecast(history, at=later)["median"]
        error = (found - later[["y0", "y1"]].to_numpy().ravel()).abs().mean()
        estimates = model.parameters.estimate[SHOWN].round(4).to_dict()
        print(
            f"{label:20} error {error:.5f} joint {model.options['joint']} {estimates}", flush=True
        )


def speed() -> None:
    """500 subjects. The first fit of each kind also compiles."""
    for preset, markers in (("auto", 4), ("bending", 4), ("auto", 20)):
        cohort = read(cohort_table(0, 500, markers, 2))
        first, second = (timed(dc.fit, cohort, preset=preset)[1] for _ in range(2))
        print(f"{preset}, {markers} markers: {second:.1f} s ({first:.1f} s at first)", flush=True)


def table(folder: Path) -> None:
    """The protocol of the paper's Table 1: Geodesics Bending against Disease Course Mapping."""
    for name in ("paquid", "pbcseq"):
        plan = [(kind, n) for kind in ("last-visit", "impute") for n in (1, 2)]
        results = evaluate_each(forecasts.prepared(folder, name), ["bending", "dcm"], plan)
        rows = {
            f"{kind}, n={n}": pd.concat([x.errors.mae, x.comparisons.p.rename({"dcm": "p"})])
            for (kind, n), x in zip(plan, results, strict=True)
        }
        print(name, pd.DataFrame(rows).swaplevel().sort_index().round(4), sep="\n", flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "table":
        table(Path(sys.argv[2]))
    elif sys.argv[1] == "speed":
        speed()
    else:
        synthetic(sys.argv[1])
