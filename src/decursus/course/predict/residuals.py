"""How far each value lies from what a subject's effects and earlier values led one to expect."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from decursus.course.core.density import Process
from decursus.course.parts.records import Effects
from decursus.inference.density import Subjects


class Residuals(NamedTuple):
    """Arrays of (markers, visits, draws), which are meaningless where no value was seen.

    `lower` and `upper` are the normal scores of the ends of what a value stands for. `left` is the
    value less the median of another one, measured straight after it, and `off` is the value less
    the subject's own curve as earlier values showed it, which is `expected` but for lasting states.
    """

    lower: np.ndarray
    upper: np.ndarray
    left: np.ndarray
    off: np.ndarray
    expected: np.ndarray

    @property
    def surprise(self) -> np.ndarray:
        """How many normal scores out each value lies in the mixture of the draws, at least."""
        below, above = ndtr(self.upper).mean(axis=-1), ndtr(-self.lower).mean(axis=-1)
        return -ndtri(np.minimum(below, above).clip(1e-15, 0.5))

    @property
    def worst(self) -> np.ndarray:
        """How many normal scores out each value lies in the worst tenth of the draws, at least."""
        return np.quantile(np.maximum(self.lower, -self.upper), 0.9, axis=-1).clip(0)

    @property
    def squares(self) -> np.ndarray:
        """The mean square of each normal score, near the end of its interval that is nearer 0."""
        near, width = np.maximum(self.lower, -self.upper), self.upper - self.lower
        return np.mean((near + np.minimum(width / 2, 0.5)).clip(0) ** 2, axis=-1)


def residuals(process: Process, subjects: Subjects, effects: Effects) -> Residuals:
    """For effects that end in the axes (subjects, draws)."""
    noise = process.filter
    found = Residuals(*np.empty((5, *subjects.visits["value"].shape, effects.pace.shape[-1])))
    for rows, (visit, expected, offset, before, predictive, state) in noise.run(
        process.trajectory(effects), subjects
    ):
        found.lower[:, rows], found.upper[:, rows] = noise.laws.normal_scores(predictive, visit)
        found.left[:, rows] = visit["value"] - noise.predictive(state, expected, offset).centre
        own = offset + noise.lasting_part(before.mean, before.elapsed)
        found.off[:, rows], found.expected[:, rows] = visit["value"] - expected - own, expected
    return found


def latest(subjects: Subjects) -> np.ndarray:
    """Which (marker, visit) cells hold a last value of a marker, and not its only one."""
    seen, owner = subjects.visits["seen"], subjects.owner
    found = np.zeros_like(seen)
    for own, last in zip(seen, found, strict=True):
        rows = np.flatnonzero(own)
        same = np.diff(owner[rows], prepend=-1, append=-1) == 0
        last[rows] = same[:-1] & ~same[1:]
    return found
