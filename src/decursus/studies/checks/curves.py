"""The numbers behind figures of the typical course. `since` is the time since onset."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from decursus.course.core.density import Process
from decursus.course.core.fitted import Fitted
from decursus.course.parts.records import TYPICAL
from decursus.course.predict.posterior import in_order, quantiles
from decursus.course.results.parameters import Z_95
from decursus.inference.delta import perturbed, standard_error
from decursus.studies.checks.logistic import logistic_regression

DRAWS, FEW = 500, 80  # for a range of measurements, and for how it moves with the parameters
SHARES = {"early": 0.75, "abnormal": 0.9, "clear": 0.975}
NEAR = 0.07  # in rank


def stage_at(fitted: Fitted, since: np.ndarray) -> np.ndarray:
    """The typical subject's stage, (times, 1)."""
    return fitted.onset_stage() + since[:, None] / fitted.clock.unit


def shown(fitted: Fitted, scaled: np.ndarray, extremes: np.ndarray | None = None) -> np.ndarray:
    """In the table's units and between floor and ceiling, but not on a score's steps."""
    return fitted.recorded(scaled, extremes, stepped=False)


def confidence_band(fitted: Fitted, since: np.ndarray) -> np.ndarray:
    """The typical course and its pointwise 95% band, (3, markers, times), by the delta method."""
    curves = _perturbed(fitted, since)
    reach = Z_95 * np.nan_to_num(standard_error(curves))
    ends = curves[..., :1] + reach[..., None] * np.array([0, -1, 1])
    return in_order(shown(fitted, ends).transpose(2, 0, 1))


def measurement_band(fitted: Fitted, since: np.ndarray) -> np.ndarray:
    """Median and 90% range of the measurements of subjects at one stage, (3, markers, times)."""
    draws = _measurements(fitted, fitted.process, stage_at(fitted, since), _strata(fitted, DRAWS))
    return in_order(shown(fitted, quantiles(draws, 0.9)).swapaxes(0, 1))


def _strata(fitted: Fitted, draws: int) -> np.ndarray:
    """Normal scores of the sources and of the markers' noise, (both, 1, draws)."""
    count = fitted.course.population.sources + len(fitted.markers)
    strata = np.tile(ndtri((np.arange(draws) + 0.5) / draws), (count, 1, 1))
    return np.random.default_rng(0).permuted(strata, axis=-1)


def _measurements(
    fitted: Fitted, process: Process, stage: np.ndarray, normal: np.ndarray
) -> np.ndarray:
    sources, noise = np.split(normal, [fitted.course.population.sources])
    expected = process.expected(TYPICAL._replace(sources=sources), stage)
    predictive = process.filter.unseen(expected, fitted.usual_follow_up)
    return process.filter.laws.quantile(predictive, noise)


def order_of_change(fitted: Fitted, since: np.ndarray) -> pd.DataFrame:
    """When the typical course has passed some `SHARES` of the measurements at its earliest stage.

    That rests on ranks alone, so no change of a marker's scale can alter it. `se` is the error of
    the middle time relative to the markers' mean, since an error that they share cannot change
    their order. The earliest marker comes first. One that is not `abnormal` by the end is left out.
    """
    first, curves = stage_at(fitted, since[:1]), _perturbed(fitted, since)
    early = _measurements(fitted, fitted.process, first, _strata(fitted, 8 * DRAWS))
    moved = _measurements(fitted, _uncertain(fitted), first, _strata(fitted, FEW).mT)
    limits = np.quantile(early, list(SHARES.values()), axis=-1)
    # A quantile moves with the parameters as the draws about it do.
    ranks = moved[..., :1].argsort(axis=1).argsort(axis=1) / FEW
    near = np.abs(ranks - SHARES["abnormal"]) < NEAR
    change = np.sum(near * (moved - moved[..., :1]), axis=1) / near.sum(axis=1)
    parts = (curves[:, 1:] - (limits + change)[:, :, None]) / np.diff(curves, axis=1).clip(1e-12)
    times = dict(zip(SHARES, since[-1] - np.diff(since) @ parts.clip(0, 1), strict=True))
    reached = curves[:, -1, 0] > limits[1, :, 0]
    middle = times["abnormal"][reached]
    se = np.nan_to_num(standard_error(middle - middle.sum(axis=0) / max(len(middle), 1)))
    columns = {name: x[reached, 0] for name, x in times.items()} | {"se": se}
    names = pd.Index(fitted.frame.markers, name="marker")[reached]
    return pd.DataFrame(columns, names).sort_values("abnormal", kind="stable")


def closest_logistic(fitted: Fitted, since: np.ndarray) -> np.ndarray:
    """The published model's shape, fitted to the typical course: (markers, times)."""
    stage = stage_at(fitted, since)
    design = np.column_stack([np.ones(len(since)), (since - since.mean()) / since.std()])
    curves = fitted.typical(stage)[..., 0].clip(0, 1)
    lines = np.array([logistic_regression(design, curve, 1e-6)[0] for curve in curves])
    return shown(fitted, expit(lines @ design.T))


def _perturbed(fitted: Fitted, since: np.ndarray) -> np.ndarray:
    """The typical course at `perturbed` parameters, which lie on the last axis.

    The stages stay fixed. The curve is far better known than the point on it that is called onset.
    """
    return _uncertain(fitted).expected(TYPICAL, stage_at(fitted, since))


def _uncertain(fitted: Fitted) -> Process:
    return replace(fitted.process, theta=perturbed(fitted.theta, fitted.root))
