"""Whether a model could have made a table: a visual predictive check, and calibrated residuals."""

from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtri_exp

from decursus.base.errors import InputError
from decursus.base.ragged import starts
from decursus.cohort import Cohort
from decursus.course.core.fitted import Fitted
from decursus.course.model import History, Model
from decursus.course.parts.records import Effects
from decursus.course.predict.residuals import residuals
from decursus.course.predict.simulation import draw_effects, observe
from decursus.course.predict.subjects import place
from decursus.inference.blocks import in_parallel
from decursus.inference.density import Subjects
from decursus.studies.checks.dropout import with_dropout

PERCENTILES = (10, 50, 90)
COPIES = 119  # with the table itself 120, of which 2.5% and 5% are whole numbers
LEVEL = 0.05
SLIGHT = 0.1  # of the points: ties in a whole-number score make even so few outside look rare
MOST_BINS, FEWEST_IN_BIN = 8, 30  # a smaller bin has under three values beyond a percentile
MOST_SUBJECTS, MOST_VALUES = 2000, 100_000  # which bound the time and memory of the copies
MOST_DECIMALS = 4  # values with more count as not rounded


class Bands(NamedTuple):
    """A marker's percentiles in each bin, (3, bins), and the range of 95% of the copies' own."""

    x: np.ndarray
    observed: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    shares: np.ndarray  # of the points that lie outside: for the table, and then for each copy

    @property
    def outside(self) -> np.ndarray:
        """Which observed percentiles leave their band."""
        return (self.observed < self.lower) | (self.observed > self.upper)


@dataclass(frozen=True, eq=False)
class Check:
    """Percentiles of `values`, (visits, markers), along `x`, against those of simulated copies.

    `cohort` has the subjects who were checked. `dropout` is the odds ratio of leaving for one SD of
    illness that the copies were given, which is 1 if they were given none.
    """

    kind: str
    cohort: Cohort = field(repr=False)
    x: np.ndarray = field(repr=False)
    values: np.ndarray = field(repr=False)
    bands: dict[str, Bands] = field(repr=False)
    dropout: float = 1.0

    @property
    def table(self) -> pd.DataFrame:
        """Each marker's `points`, how many are `outside`, `p` and whether it `passed`.

        p is the share of the copies whose worst marker has as large a part of its points outside.
        So it allows for the number of markers, and for points that share subjects. A marker fails
        if p is at most 0.05 and more than a tenth of its points are outside.
        """
        worst = np.max([each.shares for each in self.bands.values()], axis=0)
        rows = [
            (each.outside.size, each.outside.sum(), np.mean(worst >= each.shares[0]))
            for each in self.bands.values()
        ]
        names = pd.Index(list(self.bands), name="marker")
        table = pd.DataFrame(rows, names, ["points", "outside", "p"])
        return table.assign(passed=(table.p > LEVEL) | (table.outside <= SLIGHT * table.points))

    @property
    def passed(self) -> bool:
        """Whether every marker passed. A table that the model made fails 5% of the time at most."""
        return bool(self.table.passed.all())


def predictive_check(
    model: Model, history: History, *, dropout: bool = True, seed: int = 0
) -> Check:
    """Compare the measurements over time with those of new subjects seen at the same visits.

    With `dropout`, if the ill clearly leave sooner or later than others, so do the new subjects.
    """
    return predictive(model.fitted, model.read(history), dropout=dropout, seed=seed)


def predictive(fitted: Fitted, cohort: Cohort, *, dropout: bool = True, seed: int = 0) -> Check:
    """`predictive_check`, of a cohort that the model has read."""
    cohort = cohort.take(_subsample(cohort, seed))
    subjects = fitted.encode(cohort)

    def simulate(copies: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        effects = draw_effects(fitted, subjects, rng, len(copies))
        return observe(fitted, subjects, effects.single(), rng)

    batches, rng = np.array_split(np.arange(COPIES), 4), np.random.default_rng([seed, 2])
    copies = np.concatenate(in_parallel(simulate, batches, rng.spawn(len(batches))), axis=-1)
    copies, odds = with_dropout(fitted, cohort, copies, rng) if dropout else (copies, 1.0)
    bands = {}
    for name, values, side, own in zip(
        cohort.markers, cohort.values.T, cohort.censored.T, copies, strict=True
    ):
        if not np.isnan(values).all():
            low = np.nanmin(values) if (side < 0).any() else -np.inf  # a limit of detection
            high = np.nanmax(values) if (side > 0).any() else np.inf
            bands[name] = compare(cohort.time, values, rounded_like(values, own).clip(low, high))
    return Check("predictive", cohort, cohort.time, cohort.values, bands, odds)


def residual_check(model: Model, history: History, *, seed: int = 0) -> Check:
    """Compare the residuals over the time since onset with independent standard normal numbers.

    Residuals about a subject's best curve are too small. About one draw from their posterior they
    have exactly the law of the noise, even if those with bad scores leave the study.
    """
    fitted, cohort = model.fitted, model.read(history)
    cohort = cohort.take(_subsample(cohort, seed))
    return residual(fitted, cohort, place(fitted, cohort, seed=seed).draw, seed)


def residual(fitted: Fitted, cohort: Cohort, draw: np.ndarray, seed: int = 0) -> Check:
    """`residual_check`, of a cohort that the model has read, with its `Placement.draw`."""
    rows = _subsample(cohort, seed)
    cohort, drawn = cohort.take(rows), draw[:, np.unique(cohort.subject[rows]), None]
    subjects, rng = fitted.encode(cohort), np.random.default_rng([seed, 3])
    traits = subjects.by_draw
    effects = Effects(drawn[0], drawn[1], drawn[2:], traits["regressors"], traits)
    scores = _normal_scores(fitted, subjects, effects, rng)
    effects = effects.take(subjects.owner)
    values = scores[[fitted.axis(name) for name in cohort.markers]].T
    stage = fitted.process.stage(effects, subjects.visits["time"][:, None])
    since = (stage - fitted.onset_stage())[:, 0] * fitted.clock.unit
    bands = {
        name: compare(since, own, rng.standard_normal((len(own), COPIES)))
        for name, own in zip(cohort.markers, values.T, strict=True)
        if not np.isnan(own).all()
    }
    return Check("residual", cohort, since, values, bands)


def compare(x: np.ndarray, values: np.ndarray, copies: np.ndarray) -> Bands:
    """The table takes its place among the copies, (visits, copies), which makes the test exact."""
    seen = ~np.isnan(values)
    x, together = x[seen], np.column_stack([values, copies])[seen].T
    count = np.clip(len(x) // FEWEST_IN_BIN, 1, MOST_BINS)
    position = np.searchsorted(np.quantile(x, np.arange(1, count) / count), x)
    bins = [position == each for each in np.unique(position)]
    middles = np.array([np.median(x[rows]) for rows in bins])
    return bands_of(middles, [together[:, rows] for rows in bins])


def bands_of(x: np.ndarray, bins: list[np.ndarray]) -> Bands:
    """Each bin has the table's values in its first row, and a copy's in each other one."""
    found = np.stack(list(map(_percentiles, bins)), axis=-1)
    beyond = int(LEVEL / 2 * len(found))
    lower, upper = np.sort(found, axis=0)[[beyond, -1 - beyond]]
    shares = np.mean((found < lower) | (found > upper), axis=(1, 2))
    return Bands(x, found[0], lower, upper, shares)


def rounded_like(values: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """To the values' decimals. A percentile of 0.5 says nothing against a band from 0.51 up."""
    seen = values[~np.isnan(values)]
    for decimals in range(MOST_DECIMALS + 1):
        if np.array_equal(seen, seen.round(decimals)):
            return copies.round(decimals)
    return copies


def _percentiles(values: np.ndarray) -> np.ndarray:
    """Sorting is several times faster than `np.percentile`."""
    return np.sort(values)[:, np.array(PERCENTILES) * values.shape[1] // 100]


def some_subjects(cohort: Cohort, most: int, most_visits: float, seed: int = 0) -> np.ndarray:
    """The rows of subjects drawn at random, up to either limit."""
    counts = np.bincount(cohort.subject, minlength=len(cohort.ids))
    order = np.random.default_rng([seed, 4]).permutation(np.flatnonzero(counts))[:most]
    return np.isin(cohort.subject, order[starts(counts[order]) < most_visits])


def measured(cohort: Cohort) -> list[str]:
    """The markers that have a value."""
    return list(compress(cohort.markers, ~np.isnan(cohort.values).all(axis=0)))


def _subsample(cohort: Cohort, seed: int) -> np.ndarray:
    if not len(cohort.time):
        raise InputError("The table has no measurement to check the model against. Add visits.")
    return some_subjects(cohort, MOST_SUBJECTS, MOST_VALUES / len(cohort.markers), seed)


def _normal_scores(
    fitted: Fitted, subjects: Subjects, effects: Effects, rng: np.random.Generator
) -> np.ndarray:
    """Of each value given the earlier ones, (markers, visits)."""
    lower, upper, *_ = residuals(fitted.process, subjects, effects)
    return np.where(subjects.visits["seen"], normal_between(lower, upper, rng)[..., 0], np.nan)


def normal_between(lower: np.ndarray, upper: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A standard normal number within each interval, such as a whole-number score stands for."""
    side = np.where(lower + upper > 0, -1, 1)  # mirrored to the left, where logs are precise
    share = rng.random(lower.shape)
    ends = log_ndtr(side * lower) + np.log1p(-share), log_ndtr(side * upper) + np.log(share)
    return side * ndtri_exp(np.logaddexp(*ends))
