"""The treatment effect: its bias, coverage and power, and its error rate when the model is wrong.

python benchmarks/treatment.py simulated PRESET MARKERS SUBJECTS RATIO SEEDS
python benchmarks/treatment.py shuffled DATA aids|prothro SEEDS

SEEDS is a number of them, or a range such as 100:200. To save a quarter of the time, the other
parameters' errors are not measured. That of the treatment does not depend on them.
"""

import sys
import warnings
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import cohorts
import numpy as np
import pandas as pd
from statsmodels.formula.api import mixedlm

import decursus as dc
from decursus.course.fit.blinding import score_test
from decursus.course.fit.estimation import blind_fit
from decursus.course.results.parameters import Z_95
from decursus.inference.information import Uncertainty, rough_root
from decursus.inference.saem import Solution

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from simulated import markers_of, read
from simulated_treatment import trial_table

ARMS = {"aids": "drug", "prothro": "treat"}


def unmeasured(solution: Solution) -> Uncertainty:
    return Uncertainty(rough_root(solution), 0.0, solution.samplers, saddle=False)


def linear_mixed(table: pd.DataFrame, marker: str) -> float:
    """The normal score of a slower slope, from a common baseline."""
    since = table.age - table.groupby("ID").age.transform("min")
    table = table.assign(since=since, treated=since * table.start.notna())
    model = mixedlm(f"{marker} ~ since + treated", table, groups="ID", re_formula="~since")
    with warnings.catch_warnings(action="ignore"):
        return -model.fit(method="bfgs").tvalues["treated"]


def simulated(preset: str, markers: int, subjects: int, ratio: float, seeds: range) -> None:
    """Subjects have their own slopes and drift, which only the default knows of."""
    rows = []
    for seed in seeds:
        table = trial_table([seed, round(100 * ratio)], subjects, markers, ratio, rough=1)
        model = dc.fit(read(table, time="age", treatment="start"), preset=preset, ensemble=False)
        found = model.effects.loc["treatment"]
        peers = {name: linear_mixed(table, name) for name in markers_of(table) if ratio != 1}
        rows.append(
            {"estimate": found.estimate, "se": found.se, "converged": model.converged}
            | {"covers": found.lower < ratio < found.upper, "rejects": found.p < 0.05}
            | {"z": (1 - found.estimate) / found.se}
            | {f"z of {name}": z for name, z in peers.items()}
            | {f"{name} rejects": z > Z_95 for name, z in peers.items()}
        )
        print(seed, *rows[-1].values(), flush=True)
    print(pd.DataFrame(rows).agg(["mean", "std"]).round(3).T)


def shuffled(folder: Path, name: str, seeds: range) -> None:
    """The blind stages of a fit are the same for every shuffle, so they are run once.

    No effect is significant unless its score test is, so only those fits are finished.
    """
    table, reading, arm = pd.read_csv(folder / f"{name}.csv"), cohorts.COHORTS[name], ARMS[name]
    arms, first, scores, rejected = table.groupby(reading["subject"])[arm].first(), [], [], 0

    def remembered(asked, layout, subjects):
        first[:] = first or [blind_fit(asked, layout, subjects)]
        setting, solution, rng = first[0]
        return replace(setting, frame=asked.frame), solution, deepcopy(rng)

    def screened(*arguments):
        scores.append(score_test(*arguments))
        if abs(scores[-1].item()) < Z_95:
            raise StopIteration
        return scores[-1]

    for seed in seeds:
        drawn = pd.Series(np.random.default_rng(seed).permutation(arms), arms.index)
        labels = {arm: table[reading["subject"]].map(drawn)}
        cohort = dc.read_cohort(table.assign(**labels), arm=arm, control_arm=min(arms), **reading)
        with (
            patch("decursus.course.fit.estimation.blind_fit", remembered),
            patch("decursus.course.fit.blinding.score_test", screened),
            suppress(StopIteration),
        ):
            model = dc.fit(cohort, ensemble=False)
            found = model.effects.loc["treatment"]
            rejected += found.p < 0.05
            print(seed, scores[-1], found.estimate, found.p, model.converged, flush=True)
    beyond = np.sum(np.abs(scores) > Z_95)
    print(f"{name}: {rejected} of {len(seeds)} rejected at 0.05, and {beyond} by the score alone")
    print(f"The scores have mean {np.mean(scores):.2f} and SD {np.std(scores):.2f}")


if __name__ == "__main__":
    kind, first, second, *rest = sys.argv[1:]
    seeds = range(*map(int, rest[-1].split(":")))
    with patch("decursus.course.fitting.uncertainty", unmeasured):
        if kind == "shuffled":
            shuffled(Path(first), second, seeds)
        else:
            simulated(first, int(second), int(rest[0]), float(rest[1]), seeds)
