"""Natural cubic splines of a covariate, for formulas."""

import numpy as np
import pandas as pd

from decursus.base.errors import InputError

USUAL_COLUMNS = 3
OUTERMOST = 0.05  # of the values lie beyond each outer knot, where the spline is straight


def place_knots(values: pd.Series, columns: int) -> tuple[float, ...]:
    """At quantiles, rounded so that they are nobody's values."""
    knots = np.quantile(values.astype(float), np.linspace(OUTERMOST, 1 - OUTERMOST, columns + 1))
    knots = knots.round(1 - int(np.floor(np.log10(np.ptp(knots) or 1))))
    if len(set(knots)) <= columns:
        raise InputError(
            f"Covariate {values.name!r} has too few distinct values for a spline of {columns} "
            f"columns. Ask for fewer, as in spline({values.name}, 2), or use C({values.name})."
        )
    return tuple(knots.tolist())


def basis(values: np.ndarray, knots: tuple[float, ...]) -> dict[str, np.ndarray]:
    """Each column is 1 at its knot and 0 at the others, so its effect is against the first knot."""
    from scipy.interpolate import CubicSpline  # slow to import

    spline = CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")
    inside = values.clip(knots[0], knots[-1])
    columns = spline(inside) + spline(inside, 1) * (values - inside)[:, None]
    return {f"{knot:g}": x for knot, x in zip(knots[1:], columns.T, strict=True)}
