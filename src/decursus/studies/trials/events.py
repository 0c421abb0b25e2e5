"""Events in a trial: as its endpoint, and as a reason why subjects do not finish it."""

import numpy as np
import pandas as pd

from decursus.cohort import Cohort
from decursus.course.core.fitted import Fitted
from decursus.course.predict.risks import incidence

PERIODS = 12  # of a trial, in each of which the log-rank test's hazards count as constant


def cause_of(fitted: Fitted, endpoint: str) -> int | None:
    """Which cause an endpoint names, unless it is a marker."""
    if endpoint in fitted.markers or not fitted.frame.events:
        return None
    return next((k for k, names in enumerate(fitted.causes.items()) if endpoint in names), None)


def incidences(
    fitted: Fitted, history: Cohort, start: np.ndarray, length: float, slowing: float, seed: int
) -> np.ndarray:
    """Untreated and treated, by the end of each period: (2, 3, causes, candidates, periods).

    The second axis has the risk and the ends of its interval.
    """
    who = np.arange(len(start)).repeat(PERIODS)
    time = np.add.outer(start, length * np.arange(1, PERIODS + 1) / PERIODS).ravel()
    arms = [
        incidence(fitted, history, start, who, time, seed=seed, slowing=x) for x in (0, slowing)
    ]
    return np.reshape(arms, (2, 3, -1, len(start), PERIODS))


def finishing(fitted: Fitted, risks: np.ndarray) -> np.ndarray:
    """Each candidate's chance of no terminal event, on average over the arms."""
    terminal = np.isin(fitted.frame.causes.labels, fitted.frame.causes.terminal)
    return 1 - risks[:, 0, terminal, :, -1].sum(axis=1).mean(axis=0)


def candidates(ids: np.ndarray, risks: np.ndarray, cause: int) -> pd.DataFrame:
    """Each one's risk by the end if untreated, and what the treatment takes off it."""
    (risk, lower, upper), (treated, *_) = risks[:, :, cause, :, -1]
    columns = {"risk": risk, "risk_lower": lower, "risk_upper": upper, "benefit": risk - treated}
    return pd.DataFrame({"subject": ids} | columns)


def log_rank_effect(risks: np.ndarray, cause: int) -> float:
    """The effect size of a t-test with the power of the log-rank test, among these candidates."""
    curves = np.pad(risks[:, 0].mean(axis=2), ((0, 0), (0, 0), (1, 0)))
    events, free = np.diff(curves[:, cause]), 1 - curves.sum(axis=1)
    at_risk = (free[:, 1:] + free[:, :-1]) / 2
    share, both = at_risk[0] / at_risk.sum(axis=0).clip(1e-12), events.sum(axis=0)
    variance = np.sum(both * share * (1 - share))
    return float(np.sum(events[0] - both * share) * np.sqrt(2 / variance)) if variance else 0.0
