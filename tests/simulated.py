"""Cohorts from the published model, written without the package so that they can judge it."""

import numpy as np
import pandas as pd
from scipy.special import expit

ONSET, ONSET_SD, LOG_PACE_SD, NOISE = 70.0, 5.0, 0.4, 0.05


def markers_of(table):
    return [name for name in table if name.startswith("y")]


def cohort_table(seed, subjects=200, markers=3, sources=1, curve=expit, noise=NOISE, missing=0.1):
    """Visits with ID, TIME and y0, y1, …, and each visit's true onset and pace.

    The population depends only on its sizes, so seeds give replications of one truth.
    """
    fixed, rng = np.random.default_rng([markers, sources]), np.random.default_rng(seed)
    p, v = fixed.uniform(-0.7, 0.7, markers), fixed.uniform(0.12, 0.3, markers)
    mixing = fixed.normal(0, 0.5, (markers, sources))
    mixing -= np.outer(v, v @ mixing) / (v @ v)
    onset, pace = rng.normal(ONSET, ONSET_SD, subjects), rng.lognormal(0, LOG_PACE_SD, subjects)
    shift = rng.standard_normal((subjects, sources)) @ mixing.T
    counts = rng.integers(3, 9, subjects)
    who = np.repeat(np.arange(subjects), counts)
    visit = np.arange(len(who)) - np.repeat(np.cumsum(counts) - counts, counts)
    time = rng.normal(67, 5, subjects)[who] + 1.2 * visit + rng.uniform(0, 0.3, len(who))
    y = curve(p + np.outer(pace[who] * (time - onset[who]), v) + shift[who])
    y = y + rng.normal(0, noise, y.shape)
    y[:, 1:][rng.random((len(y), markers - 1)) < missing] = np.nan
    columns = {f"y{k}": y[:, k] for k in range(markers)}
    truth = {"onset": onset[who], "pace": pace[who]}
    table = pd.DataFrame({"ID": who, "TIME": time} | columns | truth)
    table.attrs = {"p": p.tolist(), "v": v.tolist()}
    return table


def two_steps(x):
    """A curve with a plateau half way, which no logistic curve can follow."""
    return (expit(6 * x + 6) + expit(6 * x - 6)) / 2


def with_dropout(table, seed):
    """After each visit, the worse its first marker the likelier the subject is to leave."""
    leaves = np.random.default_rng([seed, 1]).random(len(table)) < expit(10 * table.y0 - 7)
    return table[leaves.groupby(table.ID).cumsum() - leaves == 0]


def with_outliers(table, seed):
    """Heavy-tailed noise on the first marker."""
    noise = 0.05 * np.random.default_rng([seed, 1]).standard_t(2, len(table))
    return table.assign(y0=table.y0 + noise)


def with_levels(table, seed):
    """One more marker, whose level varies between people by three times its total change."""
    rng = np.random.default_rng([seed, 2])
    change = expit(0.2 * table.pace * (table.TIME - table.onset))
    level = rng.normal(0, 3, table.ID.max() + 1)[table.ID]
    return table.assign(y9=20 + level + change + rng.normal(0, NOISE, len(table)))


def with_practice(table, size=0.1):
    """Every first visit is worse than the subject's curve."""
    first = ~table.ID.duplicated()
    return table.assign(**{name: table[name] + size * first for name in markers_of(table)})


def with_improvers(table):
    """Every fifth subject goes through their visits' values backwards."""
    rows = table.index.to_series()
    backwards = rows.groupby(table.ID).transform(lambda x: x.to_numpy()[::-1])
    moved = table.loc[backwards.where(table.ID % 5 == 0, rows), markers_of(table)]
    return table.assign(**{name: moved[name].to_numpy() for name in moved})


def with_turns(table):
    """Every other subject gets worse much faster from the middle of their visits on."""
    since = (table.TIME - table.groupby("ID").TIME.transform("mean")).clip(0) * (table.ID % 2)
    return table.assign(**{name: table[name] + 0.1 * since for name in markers_of(table)})


def read(table, **options):
    import decursus as dc

    return dc.read_cohort(table, markers=markers_of(table), **options)
