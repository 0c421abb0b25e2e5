"""The default on simulated cohorts whose subjects differ in more than timing.

python benchmarks/differences.py [levels | practice | improvers | plain ...]
"""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from simulated import cohort_table, read, with_improvers, with_levels, with_practice

import decursus as dc

WITHOUT = dict.fromkeys(("levels", "slopes", "practice", "ensemble"), False)
SEEDS = range(3)


def later_half(model, table):
    """Each later value's absolute error, and whether its 90% interval held it."""
    visits = table.groupby("ID").TIME
    given = visits.cumcount() < np.maximum(2, visits.transform("size") // 2)
    found = model.forecast(table[given], at=table.loc[~given, ["ID", "TIME"]])
    y = table.loc[~given, list(model.markers)].to_numpy().ravel()
    found = found.assign(
        error=abs(found["median"] - y), held=(found.lower <= y) & (y <= found.upper)
    )
    return found.dropna()


def levels(seed):
    """How well stages at subjects' mean times rank the true ones."""

    def ranking(table, **options):
        found = dc.fit(read(table), **options).subjects(table)
        true = table.groupby("ID")[["TIME", "onset", "pace"]].mean().reset_index()
        stages = [x.pace * (true.TIME - x.onset) for x in (found, true)]
        return spearmanr(*stages).statistic

    table = cohort_table(seed, 300)
    return {
        "without the marker": ranking(table),
        "with it": ranking(with_levels(table, seed)),
        "and without the new parts": ranking(with_levels(table, seed), **WITHOUT),
    }


def practice(seed):
    """The size of a trial of subjects with two visits, beside that of a cohort without practice."""

    def size(table, **options):
        model, candidates = dc.fit(read(table), **options), table.groupby("ID").head(2)
        return dc.trial(model, candidates, endpoint="y0", length=2).designs.randomised.iloc[0]

    table = cohort_table(seed, 500)
    return {
        "no practice effect": size(table, preset="dcm", sources=1, rescale=False),
        "with one": size(with_practice(table)),
        "and without the new parts": size(with_practice(table), **WITHOUT),
    }


def improvers(seed):
    """The share of the improvers' later values that 90% intervals hold."""
    train, new = (with_improvers(cohort_table(s, n)) for s, n in ((seed, 500), (100 + seed, 1000)))
    found = {}
    for name, options in {"default": {}, "without the new parts": WITHOUT}.items():
        rows = later_half(dc.fit(read(train), **options), new)
        found[name] = rows.held[rows.subject % 5 == 0].mean()
        found[f"{name}, everyone"] = rows.held.mean()
    return found


def plain(seed):
    """The error on the published model's data, over that without the new parts."""
    cohort, new = read(cohort_table(seed, 300)), cohort_table(100 + seed, 1000)
    default, alone, without = (
        later_half(dc.fit(cohort, **options), new).error.mean()
        for options in ({}, {"ensemble": False}, WITHOUT)
    )
    return {"default": default / without, "ensemble=False": alone / without}


if __name__ == "__main__":
    experiments = {each.__name__: each for each in (levels, practice, improvers, plain)}
    for name in sys.argv[1:] or experiments:
        for seed in SEEDS:
            found = experiments[name](seed)
            print(name, seed, ", ".join(f"{k} {x:.4g}" for k, x in found.items()), flush=True)
