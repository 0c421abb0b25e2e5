"""The parts' rows as tables, in the user's units, with standard errors by the delta method."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr, ndtri

from decursus.base.arrays import Arrays
from decursus.course.core.density import Process
from decursus.course.core.fitted import Fitted
from decursus.course.parts.kinds import Part
from decursus.course.parts.records import TYPICAL
from decursus.course.parts.rows import Estimates, Quantity
from decursus.inference.delta import gradient, moved, perturbed, standard_error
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
        tabulate(_rows(fitted, parts, perturbed(fitted.theta, root), derived=False)).se
        for root in (fitted.monte_carlo, fitted.root)
    )
    return (error / se).drop("onset_mean")  # the reference point is a convention


def effect_table(fitted: Fitted) -> pd.DataFrame:
    """The effects' rows of that table, with Wald tests. No effect on a ratio is a ratio of 1."""
    parts = [part for part in fitted.course.parts if part.tested]
    rows = _rows(fitted, parts, perturbed(fitted.theta, fitted.root))
    table = tabulate(rows)
    pairs = zip(rows, table.estimate, strict=True)
    distance = np.array([x * np.log(x) if row.positive else x - row.null for row, x in pairs])
    return table.assign(p=2 * ndtr(-np.abs(distance / table.se.astype(float))))


def joint_tests(fitted: Fitted) -> pd.DataFrame:
    """Of each term on each thing that it acts on, and on all of them."""
    fit = _estimates(fitted, perturbed(fitted.theta, fitted.root))
    terms: defaultdict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for part in fitted.course.parts:
        for term, on, values in part.hypotheses(fit):
            terms[term][on] = np.reshape(values, (len(values), -1))
    rows = []
    for term, own in terms.items():
        everything = {"all": np.vstack(list(own.values()))} if len(own) > 1 else {}
        rows += [(term, on, *_wald(fitted, x)) for on, x in (own | everything).items()]
    return pd.DataFrame(rows, columns=["term", "on", "chi2", "df", "p"]).set_index(["term", "on"])


def _wald(fitted: Fitted, values: np.ndarray) -> tuple[float, int, float]:
    """A root in blocks does not know how markers' errors go together, so it tests few at once."""
    slopes, (parameters, columns) = gradient(values), fitted.root.shape
    if not columns or (columns < parameters and len(values) >= len(fitted.markers) - 1):
        return np.nan, len(values), np.nan
    statistic = np.sum(np.linalg.lstsq(slopes, values[:, 0])[0] ** 2)
    return statistic, len(values), chdtrc(len(values), statistic)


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
    if quantity.may_vanish:  # near zero it is the variance whose error is Gaussian
        lower = np.sqrt(np.maximum(estimate * (estimate + 2 * reach[0]), 0))
    return estimate, se, lower, upper, quantity.unit


def _rows(
    fitted: Fitted, parts: Iterable[Part], theta: Arrays, *, derived: bool = True
) -> list[Quantity]:
    fit = _estimates(fitted, theta)
    return [row for x in parts for row in (*x.rows(fit), *(x.consequences(fit) if derived else ()))]


def _estimates(fitted: Fitted, theta: Arrays) -> Estimates:
    process = Process(fitted.course, theta)
    return Estimates(
        layout=fitted.layout,
        frame=fitted.frame,
        theta=theta,
        velocity=process.velocity,
        stage=fitted.onset_stage(process),
        axes=principal_sources(fitted),
        means=process.means,
        expected=process.expected,
        drawn=process.drawn,
        classes=process.classes,
        noise_sd=lambda x: process.filter.noise_sd(x),
        log_baseline=lambda time, traits: process.hazards(TYPICAL, traits).log_baseline(time),
    )


def principal_sources(fitted: Fitted) -> np.ndarray:
    """Unit sources, (number, sources, 1, 1), in the rotation that makes their shifts orthogonal.

    Only A Aᵀ is identified. The largest shift comes first, and its largest entry is positive.
    """
    each = np.eye(fitted.course.population.sources)[:, None]
    shifts = fitted.process.shift(TYPICAL._replace(sources=each))[:, 0]
    left, _, right = np.linalg.svd(shifts, full_matrices=False)
    signs = np.sign(left[np.abs(left).argmax(axis=0), np.arange(len(right))])
    return (signs[:, None] * right)[..., None, None]
