"""Which values a marker can take: steps, levels, a floor and a ceiling."""

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeFloat

from decursus.cohort.scales import Bounds

FEW_LEVELS = 10  # up to this many, a marker is ordinal and its extremes are its limits
MOST_STEPS = 100  # a finer lattice is continuous, unless it is a score in whole or half points


class Support(BaseModel):
    """The default is the whole real line.

    A discrete marker has either `levels`, or the lattice `origin` + `step` × integers.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    step: NonNegativeFloat = 0.0
    origin: float = 0.0
    levels: tuple[float, ...] = ()
    floor: float | None = None
    ceiling: float | None = None

    @property
    def discrete(self) -> bool:
        """Whether only separate values are possible."""
        return bool(self.step or self.levels)

    def cells(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The range of an underlying continuous value that would be recorded as each of these."""
        lower, upper = values - self.step / 2, values + self.step / 2
        if self.levels:
            cuts = np.r_[-np.inf, self._cuts(), np.inf]
            place = np.searchsorted(self._cuts(), values)
            lower, upper = cuts[place], cuts[place + 1]
        if self.floor is not None:
            lower = np.where(values <= self.floor, -np.inf, lower)
        if self.ceiling is not None:
            upper = np.where(values >= self.ceiling, np.inf, upper)
        return lower, upper

    def record(self, values: np.ndarray) -> np.ndarray:
        """Underlying values as they would be recorded."""
        if self.levels:
            return np.array(self.levels)[np.searchsorted(self._cuts(), values)]
        if self.step:
            values = self.origin + self.step * np.round((values - self.origin) / self.step)
            values = np.round(values, 9 - int(np.log10(self.step))) + 0.0
        return np.clip(values, self.floor, self.ceiling)

    def _cuts(self) -> np.ndarray:
        return np.convolve(self.levels, [0.5, 0.5], mode="valid")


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
    # A gap between two common values, as in CDR's 0, 0.5, 1, 2, 3, is no accident of sampling.
    gapped = np.any((np.diff(steps) > 1.5) & (np.minimum(counts[1:], counts[:-1]) >= 10))
    if ordinal and (gapped or not on_lattice):
        return Support(levels=tuple(levels), floor=floor, ceiling=ceiling)
    is_score = step in (0.5, 1) and (None not in bounds or (repeated and steps[-1] <= 250))
    if on_lattice and (is_score or (repeated and steps[-1] <= MOST_STEPS + 0.5)):
        return Support(step=step, origin=levels[0], floor=floor, ceiling=ceiling)
    return Support(floor=floor, ceiling=ceiling)


def _is_pile(counts: np.ndarray, end: int) -> bool:
    """Whether the extreme value is too common to be the tip of a tail."""
    beside = counts[1 if end == 0 else -2]
    return bool(counts[end] >= max(5, 0.02 * counts.sum(), beside / 2))
