"""Held-out risks at landmarks after entry, and their AUC, Brier score and calibration."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.cohort import Cohort
from decursus.cohort.followup import FollowUp, at_landmark, follow_up
from decursus.course.model import Model
from decursus.course.predict import risks
from decursus.course.setting.causes import learn_causes
from decursus.studies.evaluation import cox

COX = "landmark-cox"
USUAL = (0.1, 0.3, 0.5)  # quantiles of the times to events
FEWEST = 5  # events within the horizon of a landmark


class Landmarks(NamedTuple):
    """Times since entry, and how far beyond each a risk is asked for."""

    times: tuple[float, ...]
    horizon: float


def plan(cohort: Cohort, times: float | Sequence[float] | None, horizon: float | None) -> Landmarks:
    """By default, landmarks lie among the earlier events, and the horizon is the median one."""
    causes = learn_causes(cohort)
    if not causes:
        if times is not None or horizon is not None:
            raise InputError("Landmarks need events. Name them in read_cohort, with event=.")
        return Landmarks((), 0)
    time, events = follow_up(cohort, causes.labels)
    had = time[events.any(axis=0)]
    *usual, median = (float(f"{x:.2g}") for x in np.quantile(had[had > 0], [*USUAL, 0.5]))
    chosen = pd.to_numeric(np.atleast_1d(usual if times is None else times), errors="coerce")
    horizon = median if horizon is None else horizon
    if not (len(chosen) and (chosen >= 0).all() and 0 < horizon < np.inf):
        raise InputError("landmarks are times since entry, and horizon is a positive time.")
    enough = {x: np.sum((x < had) & (had <= x + horizon)) >= FEWEST for x in sorted(set(chosen))}
    if times is not None and not all(enough.values()):
        raise InputError(
            f"Fewer than {FEWEST} events come within {horizon:g} {cohort.layout.unit} of the "
            f"landmark {min(enough, key=enough.__getitem__):g}. Choose an earlier landmark, or a "
            "longer horizon."
        )
    return Landmarks(tuple(float(x) for x in enough if enough[x]), horizon)


def predictions(
    model: Model | None, train: Cohort, test: Cohort, asked: Landmarks, seed: int
) -> list[pd.DataFrame]:
    """A model's risks for the test subjects at each landmark, or else the Cox model's."""
    labels = tuple(sorted({*train.events.cause, *test.events.cause} - {""}))
    names, tables = list(train.layout.causes(labels).values()), []
    for landmark in asked.times:
        history, (time, events) = at_landmark(test, landmark, labels)
        if not len(history.ids):
            continue
        if model:
            start = history.events.entry.to_numpy() + landmark
            at = np.arange(len(start)), start + asked.horizon
            own = risks.incidence(model.fitted, history, start, *at, seed=seed)[0]
            found = dict(zip(model.fitted.frame.causes.labels, own, strict=True))
        else:
            past, outcomes = at_landmark(train, landmark, labels)
            x, new = cox.predictors(past, history)
            found = dict(zip(labels, cox.incidence(x, *outcomes, new, asked.horizon), strict=True))
        rows = pd.DataFrame({"subject": history.ids, "landmark": landmark, "followed": time})
        for label, name, event in zip(labels, names, events, strict=True):
            outcome = np.select([event, events.any(axis=0)], ["event", "other"], "censored")
            tables.append(rows.assign(cause=name, risk=found.get(label, 0.0), outcome=outcome))
    return tables


def score(predicted: pd.DataFrame, horizon: float) -> pd.DataFrame:
    """By cause, method and landmark, with the mean over landmarks."""
    scores = predicted.groupby(["cause", "method", "landmark"]).apply(_scores, horizon)
    means = scores.groupby(["cause", "method"]).mean().assign(landmark="mean")
    means[["at_risk", "events"]] = np.nan
    return pd.concat([scores, means.set_index("landmark", append=True)])


def _scores(rows: pd.DataFrame, horizon: float) -> pd.Series:
    """Those whose outcome is known stand in for the censored, by inverse probability weights.

    `observed` over `predicted` is the calibration in the large, and `slope` that of the outcome
    on the risk, which is below 1 if risks are too extreme.
    """
    time, risk, outcome = (rows[x].to_numpy() for x in ("followed", "risk", "outcome"))
    case, censored = (outcome == "event") & (time <= horizon), outcome == "censored"
    losses = FollowUp(time, censored[None])
    followed = 1 - np.where(
        time > horizon, losses.incidence(np.array([horizon]))[0], losses.incidence(time, "left")[0]
    )
    weights = ((time > horizon) | ~censored) / np.maximum(followed, 1e-9)
    order = np.argsort(risk)
    below = np.r_[0, np.cumsum((weights * ~case)[order])]
    beaten = sum(below[np.searchsorted(risk[order], risk, side)] for side in ("left", "right")) / 2
    spread = np.cov([risk, case], aweights=weights)
    with np.errstate(all="ignore"):
        return pd.Series(
            {
                "at_risk": len(rows),
                "events": case.sum(),
                "auc": (weights * case) @ beaten / (weights @ case * below[-1]),
                "brier": np.mean(weights * (case - risk) ** 2),
                "observed": np.mean(weights * case),
                "predicted": risk.mean(),
                "slope": spread[0, 1] / spread[0, 0],
            }
        )
