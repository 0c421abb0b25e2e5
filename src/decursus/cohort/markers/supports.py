"""Which values a marker can take: steps, levels, a floor and a ceiling."""

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeFloat

from decursus.base.arrays import Tensor
from decursus.cohort.markers.scales import Bounds

FEW_LEVELS = 10  # up to this many, a marker is ordinal and its extremes are its limits
MOST_STEPS = 100  # a finer lattice is continuous, unless it is a score in whole or half points
MOST_POINTS = 250  # steps of such a score, beyond which it must have stated bounds
FEW_GRADES = 5  # up to this many, the grades of a scale end near those that were seen
CDR = (0, 0.5, 1, 2, 3)
COMMON = 10  # values at a level: enough to tell that the levels beside it are not merely unseen
HEAP = 0.1  # of the values at one number, which a density could only explain by noise of zero


class Support(BaseModel):
    """The default is the whole real line.

    A discrete marker has either `levels`, or the lattice `origin` + `step` × integers. Beyond its
    levels it goes on in strides like the last, as far as the floor and the ceiling. Other values
    may be known only to within a `grain`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    step: NonNegativeFloat = 0.0
    origin: float = 0.0
    grain: NonNegativeFloat = 0.0
    levels: tuple[float, ...] = ()
    floor: float | None = None
    ceiling: float | None = None

    @property
    def discrete(self) -> bool:
        """Whether only separate values are possible."""
        return bool(self.step or self.levels)

    def cells(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The range of an underlying continuous value that would be recorded as each of these."""
        reach = (self.step or self.grain) / 2
        lower, upper = values - reach, values + reach
        if self.levels:
            rank = self._rank(values).round()
            lower, upper = self._level(rank - 0.5), self._level(rank + 0.5)
        floor, ceiling = self.limits(values, values)
        return np.where(values <= floor, -np.inf, lower), np.where(values >= ceiling, np.inf, upper)

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """The steps or levels that underlying values round to."""
        if self.levels:
            return self._level(self._rank(values).round())
        if not self.step:
            return values
        values = self.origin + self.step * np.round((values - self.origin) / self.step)
        return np.round(values, 9 - int(np.log10(self.step))) + 0.0

    def limits(self, least: Tensor = np.nan, greatest: Tensor = np.nan) -> tuple[Tensor, Tensor]:
        """The floor and ceiling for someone who has had these values, which may disprove them.

        A scale of a few grades then ends at their value. Another has no known end, except zero.
        """
        floor = -np.inf if self.floor is None else self.floor
        ceiling = np.inf if self.ceiling is None else self.ceiling
        if self.levels or ceiling - floor < FEW_GRADES * self.step:
            return np.fmin(floor, least), np.fmax(ceiling, greatest)
        below = np.where(least < floor, np.where(least >= 0, 0, -np.inf), floor)
        return below, np.where(greatest > ceiling, np.where(greatest <= 0, 0, np.inf), ceiling)

    def _strides(self) -> np.ndarray:
        """Below and above the levels. A score in points goes on in points."""
        gaps = np.diff(self.levels)
        return gaps[[0, -1]].clip(max=1 if gaps.min() <= 1 else None)

    def _rank(self, values: np.ndarray) -> np.ndarray:
        beyond = values - values.clip(self.levels[0], self.levels[-1])
        inside = np.interp(values, self.levels, range(len(self.levels)))
        return inside + beyond / np.where(beyond < 0, *self._strides())

    def _level(self, rank: np.ndarray) -> np.ndarray:
        beyond = rank - rank.clip(0, len(self.levels) - 1)
        inside = np.interp(rank, range(len(self.levels)), self.levels)
        return inside + beyond * np.where(beyond < 0, *self._strides())


def learn_support(values: np.ndarray, bounds: Bounds) -> Support:
    """From a marker's uncensored values. Stated bounds are limits, and so is a pile at an end."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(levels) < 2:
        return Support(floor=bounds[0], ceiling=bounds[1])
    repeated = counts.sum() >= 2 * len(levels)
    ordinal = len(levels) <= FEW_LEVELS and counts.sum() >= 5 * len(levels)
    floor, ceiling = (
        bound if bound is not None else levels[end] if ordinal or _is_pile(counts, end) else None
        for bound, end in zip(bounds, (0, -1), strict=True)
    )
    steps = (levels - levels[0]) / np.diff(levels).min()
    step = float(f"{(levels[-1] - levels[0]) / steps[-1].round():.12g}")
    on_lattice = np.abs(steps - steps.round()).max() < 0.01
    if ordinal and _is_rating(levels, bounds):
        return Support(levels=CDR, floor=floor, ceiling=ceiling)
    if ordinal and (_is_gapped(steps, counts) or not on_lattice):
        return Support(levels=tuple(levels), floor=floor, ceiling=ceiling)
    is_score = step in (0.5, 1) and (None not in bounds or (repeated and steps[-1] <= MOST_POINTS))
    if on_lattice and (is_score or (repeated and steps[-1] <= MOST_STEPS + 0.5)):
        return Support(step=step, origin=levels[0], floor=floor, ceiling=ceiling)
    inside = (levels != floor) & (levels != ceiling)
    return Support(grain=_grain(levels, counts, inside), floor=floor, ceiling=ceiling)


def _grain(levels: np.ndarray, counts: np.ndarray, inside: np.ndarray) -> float:
    """If values are heaped, as doses are, how far the greatest heap is from its neighbours."""
    heap = np.argmax(counts * inside)
    if not inside[heap] or counts[heap] < max(HEAP * counts.sum(), COMMON):
        return 0.0
    distances = np.repeat(np.abs(levels - levels[heap]), counts)
    return float(f"{np.quantile(distances[distances > 0], HEAP):.6g}")


def _is_rating(levels: np.ndarray, bounds: Bounds) -> bool:
    """Whether a marker is graded as the CDR is, which a mild cohort is too short to show."""
    graded = 0.5 in levels and set(levels) <= set(CDR)
    return graded and bounds[1] in (None, 3) and max(levels[-1], bounds[1] or 0) > 1


def _is_gapped(steps: np.ndarray, counts: np.ndarray) -> bool:
    """Whether a gap lies between two common values, and so is no accident of sampling."""
    return bool(np.any((np.diff(steps) > 1.5) & (np.minimum(counts[1:], counts[:-1]) >= COMMON)))


def _is_pile(counts: np.ndarray, end: int) -> bool:
    """Whether the extreme value is too common to be the tip of a tail."""
    beside = counts[1 if end == 0 else -2]
    return bool(counts[end] >= max(5, 0.02 * counts.sum(), beside / 2))
