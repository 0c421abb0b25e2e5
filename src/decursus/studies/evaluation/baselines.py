"""What a course model has to beat. Each gives (rows, markers) predictions of a task's truth."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.base.extras import require
from decursus.cohort import Cohort
from decursus.cohort.markers.scales import learn_scale
from decursus.studies.evaluation.experiments import Task

MOST_PAIRS = 200_000  # of an earlier and a later visit, to train the trees on


def last_value(train: Cohort, task: Task) -> np.ndarray:
    """The latest earlier value, else the next one, else the training median."""
    history, truth = task
    values = np.vstack([history.values, np.full_like(truth.values, np.nan)])
    subject, time = np.r_[history.subject, truth.subject], np.r_[history.time, truth.time]
    table = pd.DataFrame(values).iloc[np.lexsort((time, subject))]
    who = subject[table.index]
    filled = table.groupby(who).ffill().groupby(who).bfill().sort_index()[len(history.time) :]
    return np.where(filled.isna(), np.nanmedian(train.values, axis=0), filled)


def linear_mixed(train: Cohort, task: Task) -> np.ndarray:
    """A random intercept and slope for each marker, on the paper's scale."""
    require("statsmodels", "baselines")
    from statsmodels.regression.mixed_linear_model import MixedLM

    history, truth = task

    def design(cohort: Cohort) -> np.ndarray:
        return np.vander((cohort.time - train.time.mean()) / train.time.std(), 2)

    columns = []
    for k, name in enumerate(train.markers):
        bounds = train.layout.bounds.get(name, (None, None))
        scale = learn_scale(train.values[:, k], bounds, rising=True, clip=True)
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


def boosted_trees(train: Cohort, task: Task) -> np.ndarray:
    """The change from the last value, learned on every split of the training subjects' visits."""
    require("sklearn", "baselines")
    from sklearn.ensemble import HistGradientBoostingRegressor

    history, truth = task
    latest = np.searchsorted(history.subject, truth.subject, side="right") - 1
    if (truth.time < history.time[latest]).any():
        raise InputError("Trees only forecast. Leave them out of the experiment 'impute'.")
    earlier, later = _pairs(train)
    (x, last), (new_x, new_last) = (
        _features(cohort, rows, time, np.nanmedian(train.values, axis=0))
        for cohort, rows, time in (
            (train, earlier, train.time[later]),
            (history, latest, truth.time),
        )
    )
    changes = []
    for change in (train.values[later] - last).T:
        seen = ~np.isnan(change)
        trees = HistGradientBoostingRegressor(
            loss="absolute_error",
            max_iter=200,
            max_depth=4,
            learning_rate=0.05,
            min_samples_leaf=40,
            random_state=0,
        )
        usable = ~np.isnan(x[seen]).all(axis=0)
        predicted = (
            trees.fit(x[seen][:, usable], change[seen]).predict(new_x[:, usable])
            if seen.any()
            else 0
        )
        changes.append(np.broadcast_to(predicted, len(new_x)))
    return new_last + np.transpose(changes)


def _pairs(cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
    rows = np.arange(len(cohort.time))
    after = np.searchsorted(cohort.subject, cohort.subject, side="right") - rows - 1
    ends = np.cumsum(after)
    chosen = np.random.default_rng(0).choice(ends[-1], min(ends[-1], MOST_PAIRS), replace=False)
    chosen.sort()
    earlier = np.searchsorted(ends, chosen, side="right")
    return earlier, earlier + ends[earlier] - chosen


def _features(
    cohort: Cohort, rows: np.ndarray, time: np.ndarray, usual: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of the visits up to each of `rows`, for a forecast at `time`. Also the last values."""

    def running(values: np.ndarray, how: str) -> np.ndarray:
        so_far = pd.DataFrame(values).groupby(cohort.subject).transform(how)
        return so_far.groupby(cohort.subject).ffill().to_numpy()[rows]

    y, since = cohort.values, cohort.time - cohort.entry[cohort.subject]
    t = since[:, None] + 0 * y
    count = running(1 + 0 * y, "cumsum")
    mean, mean_t, cross, square = (running(x, "cumsum") / count for x in (y, t, t * y, t * t))
    variance = square - mean_t**2
    slope = (cross - mean * mean_t) / np.where(variance > 1e-12, variance, np.nan)
    last, visits = running(y, "ffill"), running(np.ones(len(y)), "cumsum")
    timing = [time, time - cohort.time[rows], visits, cohort.entry[cohort.subject[rows]]]
    summaries = [last, mean, running(y, "cummin"), running(y, "cummax"), slope]
    return np.column_stack([*timing, *summaries]), np.where(np.isnan(last), usual, last)


BASELINES: dict[str, Callable[[Cohort, Task], np.ndarray]] = {
    "last-value": last_value,
    "linear-mixed": linear_mixed,
    "trees": boosted_trees,
}
