"""What a course model has to beat. Each predicts `truth`, (rows, markers), from its `history`."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.base.extras import require
from decursus.base.ragged import ranks
from decursus.cohort import Cohort
from decursus.cohort.markers.running import pairs, running
from decursus.cohort.markers.scales import Scale, learn_scale

MOST_PAIRS = 200_000  # of an earlier and a later visit, to train the trees on
# Shallow trees with large leaves, since the pairs of one subject are much alike.
TREES = {"max_iter": 200, "max_depth": 4, "learning_rate": 0.05, "min_samples_leaf": 40}


def unit_scale(cohort: Cohort, marker: str) -> Scale:
    """The paper's map of a marker onto 0 to 1."""
    values = cohort.values[:, cohort.markers.index(marker)]
    bounds = cohort.layout.bounds.get(marker, (None, None))
    return learn_scale(values, bounds, rising=True, clip=True)


def last_value(train: Cohort, history: Cohort, truth: Cohort) -> np.ndarray:
    """The latest earlier value, else the next one, else the training median."""
    values = np.vstack([history.values, np.full_like(truth.values, np.nan)])
    subject, time = np.r_[history.subject, truth.subject], np.r_[history.time, truth.time]
    table = pd.DataFrame(values).iloc[np.lexsort((time, subject))]
    who = subject[table.index]
    filled = table.groupby(who).ffill().groupby(who).bfill().sort_index()[len(history.time) :]
    return np.where(filled.isna(), np.nanmedian(train.values, axis=0), filled)


def linear_mixed(train: Cohort, history: Cohort, truth: Cohort) -> np.ndarray:
    """A random intercept and slope for each marker, on the paper's scale."""
    require("statsmodels", "baselines")
    from statsmodels.regression.mixed_linear_model import MixedLM

    def design(cohort: Cohort) -> np.ndarray:
        return np.vander((cohort.time - train.time.mean()) / train.time.std(), 2)

    columns = []
    for k, name in enumerate(train.markers):
        scale = unit_scale(train, name)
        y, past = (scale.forward(each.values[:, k]).clip(0, 1) for each in (train, history))
        seen, x = ~np.isnan(y), design(train)
        with warnings.catch_warnings(action="ignore"):  # of variances on their boundary
            fit = MixedLM(y[seen], x[seen], train.subject[seen], exog_re=x[seen]).fit()
        x = design(history) * ~np.isnan(past)[:, None]
        gram, moment = np.zeros((len(history.ids), 2, 2)), np.zeros((len(history.ids), 2))
        np.add.at(gram, history.subject, x[:, :, None] * x[:, None])
        np.add.at(moment, history.subject, x * np.nan_to_num(past - x @ fit.fe_params)[:, None])
        own = fit.cov_re @ np.linalg.solve(
            gram @ fit.cov_re + fit.scale * np.eye(2), moment[..., None]
        )
        lines = (fit.fe_params + own[..., 0])[truth.subject]
        columns.append(scale.inverse(np.sum(design(truth) * lines, axis=1).clip(0, 1)))
    return np.transpose(columns)


def boosted_trees(train: Cohort, history: Cohort, truth: Cohort) -> np.ndarray:
    """The change from the last value, learned on every split of the training subjects' visits."""
    require("sklearn", "baselines")
    from sklearn.ensemble import HistGradientBoostingRegressor

    latest = np.searchsorted(history.subject, truth.subject, side="right") - 1
    if (truth.time < history.time[latest]).any():
        raise InputError("Trees only forecast. Leave them out of the experiment 'impute'.")
    earlier, later = pairs(np.bincount(train.subject), MOST_PAIRS, np.random.default_rng(0))
    medians = np.nanmedian(train.values, axis=0)
    x, last = _features(train, earlier, train.time[later], medians)
    new_x, forecast = _features(history, latest, truth.time, medians)
    for k, change in enumerate((train.values[later] - last).T):
        if (seen := ~np.isnan(change)).any():
            usable = ~np.isnan(x[seen]).all(axis=0)
            trees = HistGradientBoostingRegressor(loss="absolute_error", random_state=0, **TREES)
            forecast[:, k] += trees.fit(x[seen][:, usable], change[seen]).predict(new_x[:, usable])
    return forecast


def _features(
    cohort: Cohort, rows: np.ndarray, time: np.ndarray, medians: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of the visits up to each of `rows`, for a forecast at `time`. Also the last values."""
    who, entry = cohort.subject, cohort.entry[cohort.subject]
    summaries = [x[rows] for x in running(who, cohort.time - entry, cohort.values)]
    timing = [time, time - cohort.time[rows], 1 + ranks(np.bincount(who))[rows], entry[rows]]
    last = np.where(np.isnan(summaries[0]), medians, summaries[0])
    return np.column_stack([*timing, *summaries]), last


BASELINES: dict[str, Callable[[Cohort, Cohort, Cohort], np.ndarray]] = {
    "last-value": last_value,
    "linear-mixed": linear_mixed,
    "trees": boosted_trees,
}
