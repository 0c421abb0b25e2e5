"""Subjects who are unlike the training cohort: how they are found, and read a second time.

The model's noise has heavy tails and its effects have not, so it would rather disbelieve such a
subject's values than place them far from everyone else.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr

from decursus.course.core.density import Process
from decursus.course.core.fitted import Fitted
from decursus.course.predict.residuals import Residuals, latest, residuals
from decursus.inference.density import Subjects
from decursus.inference.rivals import Rivals

# The p-values under which a subject is read again, and under which they are called unusual. The
# first is loose, so that the two readings agree wherever chance could choose between them.
SUSPECT, UNUSUAL = 0.05, 0.003
JUDGED = 32  # draws, which are enough for a mean

# Outsiders have these times the SDs of onset and log pace. They are rare, but for all that the
# model knows, anyone who enters before or after all of its training times may be one.
WIDER, OUTSIDERS, UNCHARTED = 3.0, 0.02, 0.5
REMOTE = 10  # one outsider in so many has so many times that SD of onset again

# Only a later visit can tell a gross error from a true change. So each reading of a last value
# gets a share of the draws that a 90% interval cannot leave out, and that hardly moves a median.
AS_ERROR, AS_LASTING = 0.12, 0.2
DOUBTED = (2.3, 2.9)  # the normal scores over which a last value comes to be in such doubt
# It is no error if the value before it had left the curve too: by this share of its own distance.
BORNE_OUT = (0.2, 0.45)
# The normal scores that such a run adds, and that a value adds by lying where the curve is a guess:
# beyond the marker's training range, by up to this share of it.
RUN, UNSEEN, BEYOND = 0.3, 1.5, 0.1


class Judgement(NamedTuple):
    """Draws z, the share in which a (marker, subject)'s last value lasts, and who is unusual."""

    z: np.ndarray
    lasting: np.ndarray
    unusual: np.ndarray


def typicality(process: Process, subjects: Subjects, z: np.ndarray) -> np.ndarray:
    """A rough p-value of each subject's values: of all together, or of the oddest one."""
    z, seen = z[..., :: z.shape[-1] // JUDGED], subjects.visits["seen"]
    drawn = process.subject(z, subjects.by_draw)
    distance = process.course.population.squared_distance(process.theta, drawn).mean(axis=-1)
    found, owner = residuals(process, subjects, drawn.effects), subjects.owner
    count, squares = (
        np.bincount(owner, cells.sum(axis=0), len(distance))
        for cells in (seen, seen * found.squares)
    )
    # In a linear Gaussian model, this is exactly the values' Mahalanobis distance.
    together = chdtrc(count.clip(1), (distance + squares - len(z)).clip(0))
    # Last values are judged apart, since they matter most to a forecast.
    tests = np.where(latest(subjects), len(seen), count[owner])
    oddest = np.ones(len(count))
    np.minimum.at(oddest, owner, np.where(seen, 2 * tests * ndtr(-found.worst), 1).min(axis=0))
    return np.where(count > 0, np.minimum(together, oddest), 1)


def beyond_training(ends: np.ndarray, subjects: Subjects) -> np.ndarray:
    """How clearly each (marker, visit) cell is a last value beyond the training range, 0 to 1."""
    low, high = ends[..., None]
    excess = np.maximum(subjects.visits["lower"] - high, low - subjects.visits["upper"])
    return latest(subjects) * np.clip(excess / (BEYOND * (high - low)), 0, 1)


def second_reading(fitted: Fitted, subjects: Subjects, uncharted: np.ndarray) -> Rivals:
    """The subjects as possible outsiders, with and without their last values.

    Their `stage_error` must be zero, which frees the sampler's coordinates from the spreads.
    """
    theta = fitted.theta
    wide = theta | {name: theta[name] + np.log(WIDER) for name in ("onset_spread", "pace_spread")}
    widest = wide | {"onset_spread": wide["onset_spread"] + np.log(REMOTE)}
    # Gaussian noise leaves no choice but to follow the values.
    literal = wide | fitted.process.filter.laws.credulous(theta)
    earlier = subjects.visits | {"seen": subjects.visits["seen"] & ~latest(subjects)}
    share = np.where(uncharted, UNCHARTED, OUTSIDERS)

    def log_ratio(members: np.ndarray, z: np.ndarray) -> np.ndarray:
        traits, outside = subjects.take(members).by_draw, share[members, None]
        near, far, farthest = (
            fitted.course.given(x).log_prior(z, traits) for x in (theta, wide, widest)
        )
        far = np.logaddexp(far + np.log1p(-1 / REMOTE), farthest - np.log(REMOTE))
        return np.logaddexp(np.log1p(-outside), np.log(outside) + far - near)

    return Rivals([subjects, subjects._replace(visits=earlier)], [theta, literal], log_ratio)


def judge_readings(
    process: Process, ends: np.ndarray, subjects: Subjects, whole: np.ndarray, earlier: np.ndarray
) -> Judgement:
    """Pool the two readings, as far as the earlier values did not foretell the last."""
    marker, row = np.nonzero(latest(subjects))
    found = residuals(process, subjects, process.subject(earlier, subjects.by_draw).effects)
    off, seen = found.off.mean(axis=-1), subjects.visits["seen"]
    before = np.maximum.accumulate(seen * np.arange(seen.shape[1]), axis=1)[marker, row - 1]
    foretold = off[marker, before] / np.where(off[marker, row], off[marker, row], np.inf)
    doubt, lasting = np.zeros((2, len(seen), len(subjects.counts)))
    cells = marker, subjects.owner[row]
    borne = np.interp(foretold, BORNE_OUT, (0, 1))
    surprise = found.surprise + UNSEEN * beyond_training(ends, subjects)
    doubt[cells] = np.interp(surprise[marker, row] + RUN * borne, DOUBTED, (0, 1))
    lasting[cells] = doubt[cells] * (AS_LASTING + borne * (1 - AS_ERROR - AS_LASTING))
    most = doubt.max(axis=0)
    z = np.where(_first(AS_ERROR * most, whole.shape[-1]), earlier, whole)
    return Judgement(z, lasting, (most == 1) | (typicality(process, subjects, whole) < UNUSUAL))


class Steps(NamedTuple):
    """What each marker's last value adds to a subject's curve, which then stood at `start`.

    Arrays are (markers, subjects, draws). The size is zero in the draws where it does not last.
    """

    size: np.ndarray
    start: np.ndarray
    since: np.ndarray

    def at(self, owner: np.ndarray, time: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """A step forward lasts until the curve has caught up with it."""
        size, start, since = (x[:, owner] for x in self)
        return (size - np.clip(expected - start, 0, size.clip(0))) * (time >= since)


def lasting_changes(found: Residuals, lasting: np.ndarray, subjects: Subjects) -> Steps:
    """For that share of the draws, and not those that take the last value as an error."""
    marker, row = np.nonzero(latest(subjects))
    cells, draws = (marker, subjects.owner[row]), found.left.shape[-1]
    size, start, since = np.zeros((3, *lasting.shape, draws), np.float32)
    size[cells] = found.left[marker, row]
    start[cells] = found.expected[marker, row]
    since[cells] = subjects.visits["time"][row, None]
    return Steps(size * _first(lasting, draws)[..., ::-1], start, since)


def _first(share: np.ndarray, draws: int) -> np.ndarray:
    """That share of the draws, which are in no order."""
    return np.arange(draws) + 0.5 < share[..., None] * draws
