"""The numbers behind figures of the typical course. `since` is the time since onset."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from decursus.course.core.fitted import Fitted
from decursus.course.parts.records import TYPICAL
from decursus.course.predict.posterior import in_order, quantiles
from decursus.course.results.parameters import Z_95
from decursus.inference.delta import perturbed, standard_error
from decursus.studies.checks.logistic import logistic_regression

DRAWS = 500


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
    sources, noise = fitted.course.population.sources, fitted.process.filter
    strata = np.tile(ndtri((np.arange(DRAWS) + 0.5) / DRAWS), (sources + len(fitted.markers), 1, 1))
    normal = np.random.default_rng(0).permuted(strata, axis=-1)
    effects = TYPICAL._replace(sources=normal[:sources])
    expected = fitted.process.expected(effects, stage_at(fitted, since))
    usual = np.array(fitted.frame.design.usual_follow_up / fitted.clock.unit)
    predictive = noise.predictive(noise.predict(noise.prior, usual), expected)
    draws = noise.laws.quantile(predictive, normal[sources:])
    return in_order(shown(fitted, quantiles(draws, 0.9)).swapaxes(0, 1))


def order_of_change(fitted: Fitted, since: np.ndarray) -> pd.DataFrame:
    """When each marker has made a quarter, half and three quarters of its change over `since`.

    `se` is the error of the half-way time relative to the markers' mean, since an error that they
    share cannot change their order. The earliest marker comes first. One that is flat is left out.
    """
    moved = np.abs(np.diff(shown(fitted, _perturbed(fitted, since)), axis=1))
    changing = (moved.sum(axis=1) > 0).all(axis=-1)
    moved = moved[changing]
    made = np.cumsum(moved, axis=1)
    whole, steps = made[:, -1:], np.maximum(moved, 1e-300)

    def passing(share: float) -> np.ndarray:
        parts = (made - share * whole) / steps
        return since[-1] - np.diff(since) @ parts.clip(0, 1)

    half = passing(0.5)
    columns = {
        "quarter": passing(0.25)[:, 0],
        "half": half[:, 0],
        "three_quarters": passing(0.75)[:, 0],
        "se": np.nan_to_num(standard_error(half - half.sum(axis=0) / max(len(half), 1))),
    }
    names = pd.Index(fitted.markers, name="marker")[changing]
    return pd.DataFrame(columns, names).sort_values("half", kind="stable")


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
    process = replace(fitted.process, theta=perturbed(fitted.theta, fitted.root))
    return process.expected(TYPICAL, stage_at(fitted, since))
