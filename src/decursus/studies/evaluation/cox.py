"""The landmark Cox model: a proportional hazard of each cause, in each marker's last value."""

import numpy as np

from decursus.cohort import Cohort
from decursus.cohort.formulas import additive, estimable, learn_covariates, with_known_levels
from decursus.cohort.markers.running import so_far
from decursus.cohort.markers.scales import learn_scale

RIDGE = 0.1  # on coefficients of standardised columns, so that few events cannot send them off
STEPS = 25


def predictors(train: Cohort, test: Cohort) -> tuple[np.ndarray, np.ndarray]:
    """Standardised last values on the markers' own scales, covariates, and the time of entry."""
    formula = estimable(additive(train.layout.covariates), train.covariates)
    coding = learn_covariates(formula, train.covariates)

    def columns(cohort: Cohort) -> np.ndarray:
        last = so_far(cohort.subject, cohort.values)[np.cumsum(np.bincount(cohort.subject)) - 1]
        for k, name in enumerate(train.markers):
            if np.unique(train.values[:, k], equal_nan=True).size > 2:
                bounds = train.layout.bounds.get(name, (None, None))
                scale = learn_scale(train.values[:, k], bounds, rising=True, clip=True)
                last[:, k] = scale.forward(last[:, k])
        known = with_known_levels(cohort.covariates, train.covariates, formula)
        return np.column_stack([last, cohort.entry, coding.design(known, len(cohort.ids)).T])

    own, new = columns(train), columns(test)
    seen = np.ma.masked_invalid(own)
    mean, sd = seen.mean(axis=0).filled(0), seen.std(axis=0).filled(0)
    return tuple(np.nan_to_num((x - mean) / np.where(sd > 1e-9, sd, np.inf)) for x in (own, new))


def coefficients(x: np.ndarray, time: np.ndarray, event: np.ndarray) -> np.ndarray:
    """By Newton steps on Breslow's partial likelihood."""
    order = np.argsort(-time, kind="stable")
    x, time, event, beta = x[order], time[order], event[order], np.zeros(x.shape[1])
    last = np.searchsorted(-time, -time[event], side="right") - 1  # of each event's risk set
    for _ in range(STEPS):
        weights = np.exp(x @ beta)
        sums = np.cumsum(weights)[last]
        means = np.cumsum(weights[:, None] * x, axis=0)[last] / sums[:, None]
        expected = weights * np.cumsum(np.bincount(last, 1 / sums, len(x))[::-1])[::-1]
        information = x.T * expected @ x - means.T @ means + RIDGE * np.eye(len(beta))
        step = np.linalg.solve(information, (event - expected) @ x - RIDGE * beta)
        beta += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-8:
            break
    return beta


def incidence(
    x: np.ndarray, time: np.ndarray, events: np.ndarray, new: np.ndarray, horizon: float
) -> np.ndarray:
    """Of each cause by a horizon, (causes, new subjects). `events` is (causes, subjects)."""
    moments = np.unique(time[events.any(axis=0) & (time <= horizon)])
    order, hazards = np.argsort(time), []
    first = np.searchsorted(time[order], moments)
    for event in events:
        beta = coefficients(x, time, event)
        at_risk = np.cumsum(np.exp(x @ beta)[order][::-1])[::-1][first]
        counts = np.bincount(
            np.searchsorted(moments, time[event & (time <= horizon)]), minlength=len(moments)
        )
        hazards.append(np.outer(np.exp(new @ beta), counts / at_risk))
    overall = np.sum(hazards, axis=0)
    chance = -np.exp(overall - np.cumsum(overall, axis=1)) * np.expm1(-overall)
    return np.sum(chance * np.array(hazards) / overall, axis=-1)
