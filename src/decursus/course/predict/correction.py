"""The second stage at work: it moves and stretches the model's draws, and keeps their order."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from decursus.cohort import Cohort
from decursus.course.core.ensemble import Correction, Learner
from decursus.course.core.features import Features, features
from decursus.course.core.fitted import Fitted
from decursus.course.predict.exposure import exposure_at, unexposed

ONE_SD = 0.1587  # of the draws lie beyond it, on either side
# Predictive SDs of disagreement. Beyond that the learner is probably following a gross error, or
# has met a history unlike any other, so it loses its pull.
CREDIBLE = 3.0
FADED = 1.5  # times the longest horizon that was learned from, where no correction is left


class Outlook(NamedTuple):
    """What the second stage knows of some forecasts of a marker, before the model's draws.

    `target` is the learner's forecast in the model's units, or NaN. `begun` rises from 0 at the
    last visit, and `left` falls to 0 beyond the horizons that were learned from. `remoteness` runs
    from 0 to 1 over those. `trend` and `mean` are of the history.
    """

    target: np.ndarray
    begun: np.ndarray
    left: np.ndarray
    remoteness: np.ndarray
    trend: np.ndarray
    mean: np.ndarray

    def take(self, rows: np.ndarray) -> Outlook:
        return Outlook(*(x[rows] for x in self))

    def plus(self, added: np.ndarray) -> Outlook:
        """With what the learner does not know to add."""
        return self._replace(target=self.target + added)

    def pull(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The draws' median, the credible way to the target, and the widths' covariates."""
        ranks = (np.array([ONE_SD, 0.5, 1 - ONE_SD]) * draws.shape[-1]).astype(int)
        low, median, high = np.sort(draws)[:, ranks].T
        gap, sd = np.nan_to_num(self.target - median), (high - low) / 2 + 1e-9
        way = self.begun * self.left * gap / np.hypot(1, (gap / (CREDIBLE * sd)) ** 2)
        return median, way, np.column_stack([way / sd, self.remoteness, self.trend, self.mean])


def corrected(correction: Correction, outlook: Outlook, draws: np.ndarray) -> np.ndarray:
    """(rows, draws). Widths fade too: far past a floor, a wider interval would turn back."""
    median, way, covariates = outlook.pull(draws)
    factors = 1 + outlook.begun * outlook.left * (correction.widths.at(covariates) - 1)
    below, above, centre = np.array([*factors, median + correction.weight * way], draws.dtype)
    off = draws - median[:, None]
    return centre[:, None] + off * np.where(off < 0, below[:, None], above[:, None])


def second_stage(
    fitted: Fitted, history: Cohort, who: np.ndarray, time: np.ndarray
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """What corrects the (markers, rows, draws) of some rows, each of a `who` at a table's time."""
    ensemble, frame = fitted.ensemble, fitted.frame
    if ensemble is None or not len(history.time):
        return lambda draws, _: draws
    (time, added), history = exposure_at(fitted, history, who, time), unexposed(fitted, history)
    seen, owner = np.unique(who, return_inverse=True)
    known = features(frame, history, np.searchsorted(history.subject, seen, side="right") - 1)
    horizon = np.where(np.isin(who, history.subject), time - history.last_visit[who], 0)
    own = {frame.markers.index(name): x for name, x in ensemble.markers.items()}
    at = ensemble.horizons, owner, horizon
    outlooks = {k: outlook(x.learner, known, k, *at).plus(added[k]) for k, x in own.items()}

    def correct(draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
        each = enumerate(draws)
        return np.array(
            [corrected(own[k], outlooks[k].take(rows), x) if k in own else x for k, x in each]
        )

    return correct


def outlook(
    learner: Learner,
    known: Features,
    marker: int,
    knots: Sequence[float],
    owner: np.ndarray,
    horizon: np.ndarray,
) -> Outlook:
    """For each `owner` among the histories, so far ahead."""
    at_knots = np.array([learner.forecast(known, marker, knot) for knot in knots])
    target, first, last = _spline(knots, at_knots, owner, horizon), knots[0], knots[-1]
    return Outlook(
        target,
        begun=_ease(horizon / first) * ~np.isnan(target),
        left=_ease((FADED - horizon / last) / (FADED - 1)),
        remoteness=_ease((horizon - first) / (last - first)),
        trend=known.trend[owner],
        mean=known.mean[owner, marker],
    )


def _spline(
    knots: Sequence[float], values: np.ndarray, column: np.ndarray, x: np.ndarray
) -> np.ndarray:
    """Cubic Hermite interpolation of a column for each x, which goes on straight at the ends."""
    position = np.interp(x, knots, range(len(knots)))
    left = position.astype(int).clip(max=len(knots) - 2)
    u, gap, ends = position - left, np.diff(knots)[left], (np.array([left, left + 1]), column)
    (start, end), (first, second) = values[ends], np.gradient(values, knots, axis=0)[ends]
    inside = start + _ease(u) * (end - start) + gap * u * (1 - u) * ((1 - u) * first - u * second)
    beyond = x - x.clip(knots[0], knots[-1])
    return inside + beyond * np.where(beyond > 0, second, first)


def _ease(u: np.ndarray) -> np.ndarray:
    """From 0 at 0 to 1 at 1, and level at both."""
    u = u.clip(0, 1)
    return u**2 * (3 - 2 * u)
