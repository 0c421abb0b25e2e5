"""Whether another seed would give the estimates that a paper reports."""

import numpy as np

from decursus.cohort import Layout
from decursus.course.core.fitted import Fitted
from decursus.course.results.parameters import headline_errors
from decursus.course.setting.frame import Setting
from decursus.inference.information import rough_root
from decursus.inference.saem import Solution

PRECISE = 0.3  # of a standard error: so much Monte Carlo error would widen an interval by 4%
DIGITS = 5
EXCUSED = 40  # one in so many of the markers' shifts may have more, as chance would make it


def as_fitted(setting: Setting, layout: Layout, solution: Solution, root: np.ndarray) -> Fitted:
    """The model at a solution, where `root` is that of its covariance."""
    return Fitted(
        layout,
        solution.theta,
        _short(root),
        monte_carlo=_short(solution.monte_carlo),
        options=setting.options,
        frame=setting.frame,
        span=setting.span,
        entries=setting.entries,
    )


def _short(root: np.ndarray) -> np.ndarray:
    """To so many digits of each row's length, which halves a model file."""
    lengths = np.linalg.norm(root, axis=1, keepdims=True).clip(1e-12)
    units = 10 ** (DIGITS - np.ceil(np.log10(lengths)))
    return np.round(root * units) / units


def imprecise(setting: Setting, layout: Layout, solution: Solution) -> list[str]:
    """The population's spreads and the effects that have too much Monte Carlo error."""
    fitted = as_fitted(setting, layout, solution, rough_root(solution))
    if not np.isfinite(fitted.onset_stage()).all():
        fitted = fitted.but(onset_at=None)
    ratios = headline_errors(fitted)
    shifts = ratios[ratios.index.str.startswith("shift[")]
    ratios = ratios.drop(shifts.nlargest(len(shifts) // EXCUSED).index)
    return list(ratios.index[ratios > PRECISE])
