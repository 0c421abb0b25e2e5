"""The parts' rows as tables, in the user's units, with standard errors by the delta method."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from decursus.base.arrays import Arrays
from decursus.course.core.density import Process
from decursus.course.core.fitted import Fitted
from decursus.course.parts.kinds import Part
from decursus.course.parts.records import TYPICAL
from decursus.course.parts.rows import Estimates, Quantity
from decursus.inference.delta import moved, perturbed, standard_error
from decursus.inference.density import flatten

Z_95 = ndtri(0.975)


def parameter_table(fitted: Fitted) -> pd.DataFrame:
    """Estimate, standard error, 95% interval and unit of each parameter."""
    return tabulate(_rows(fitted, fitted.course.parts, perturbed(fitted.theta, fitted.root)))


def with_monte_carlo(fitted: Fitted) -> pd.DataFrame:
    """That table, and how far each estimate may be from the optimum. Older models do not know."""
    root = fitted.root[:, :0] if fitted.monte_carlo is None else fitted.monte_carlo
    errors = tabulate(_rows(fitted, fitted.course.parts, perturbed(fitted.theta, root))).se
    return parameter_table(fitted).assign(mc_error=errors)


def headline_errors(fitted: Fitted) -> pd.Series:
    """The Monte Carlo error of the population's spreads and of effects, in standard errors."""
    assert fitted.monte_carlo is not None
    parts = [fitted.course.population, *(part for part in fitted.course.parts if part.tested)]
    error, se = (
        tabulate(_rows(fitted, parts, perturbed(fitted.theta, root))).se
        for root in (fitted.monte_carlo, fitted.root)
    )
    # The reference point is a convention, and delays follow from the other effects.
    return (error / se)[~se.index.str.match(r"onset_mean|delay\[")]


def effect_table(fitted: Fitted) -> pd.DataFrame:
    """The covariates' rows of that table, with Wald tests. No effect on a ratio is a ratio of 1."""
    parts = [part for part in fitted.course.parts if part.tested]
    rows = _rows(fitted, parts, perturbed(fitted.theta, fitted.root))
    table = tabulate(rows)
    pairs = zip(rows, table.estimate, strict=True)
    distance = np.array([x * np.log(x) if row.positive else x for row, x in pairs])
    return table.assign(p=2 * ndtr(-np.abs(distance / table.se.astype(float))))


def traces(fitted: Fitted, iterates: np.ndarray) -> dict[str, tuple[float, ...]]:
    """Onset, pace and noise at each of the flattened iterates, for the model's own onset."""
    parts = [part for part in fitted.course.parts if part.traced]
    theta = moved(fitted.theta, (iterates - flatten(fitted.theta)).T)
    rows = _rows(fitted.but(onset_at=None), parts, theta)
    return {row.name: tuple(float(f"{x:.5g}") for x in row.values.ravel()) for row in rows}


def tabulate(quantities: Sequence[Quantity]) -> pd.DataFrame:
    """Of quantities at `perturbed` parameters."""
    names = pd.Index([each.name for each in quantities], dtype=str, name="parameter")
    return pd.DataFrame(map(_row, quantities), names, ["estimate", "se", "lower", "upper", "unit"])


def _row(quantity: Quantity) -> tuple[float, float, float, float, str]:
    values = np.ravel(quantity.values)
    estimate, se = values[0], float(standard_error(values))
    reach = Z_95 * se * np.array([-1, 1])
    lower, upper = estimate * np.exp(reach / estimate) if quantity.positive else estimate + reach
    return estimate, se, lower, upper, quantity.unit


def _rows(fitted: Fitted, parts: Iterable[Part], theta: Arrays) -> list[Quantity]:
    process = Process(fitted.course, theta)
    fit = Estimates(
        layout=fitted.layout,
        frame=fitted.frame,
        theta=theta,
        velocity=process.velocity,
        stage=fitted.onset_stage(process),
        axes=principal_sources(fitted),
        means=process.means,
        expected=process.expected,
        noise_sd=lambda x: process.filter.noise_sd(x),
    )
    return [row for part in parts for row in part.rows(fit)]


def principal_sources(fitted: Fitted) -> np.ndarray:
    """Unit sources, (number, sources, 1, 1), in the rotation that makes their shifts orthogonal.

    Only A Aᵀ is identified. The largest shift comes first, and its largest entry is positive.
    """
    each = np.eye(fitted.course.population.sources)[:, None]
    shifts = fitted.process.shift(TYPICAL._replace(sources=each))[:, 0]
    left, _, right = np.linalg.svd(shifts, full_matrices=False)
    signs = np.sign(left[np.abs(left).argmax(axis=0), np.arange(len(right))])
    return (signs[:, None] * right)[..., None, None]
