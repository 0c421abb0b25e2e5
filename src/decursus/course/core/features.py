"""What the second stage sees of a history.

For its trees, features are whole hundredths of a marker's range or of the usual follow-up. So a
threshold is nobody's value, and rounding in a change of unit seldom moves a value across it.
"""

from typing import NamedTuple

import numpy as np

from decursus.base.ragged import ranks
from decursus.cohort import Cohort
from decursus.cohort.markers.running import running, so_far
from decursus.course.setting.frame import Frame

FINENESS = 100
UNSEEN, FARTHEST = -(10**5), 10**4  # in hundredths: below any value, and beyond any threshold
SLOPE_RIDGE = 0.05  # halves the slope of two visits that are under half a follow-up apart
TAME = (-1, 2)  # a range beyond the data on either side, which limits a gross error's leverage
SETTLING = 0.2  # of a follow-up, after which a subject is half as new to the study
FEW_MARKERS = 8  # up to this many, each marker's trees see the others. Beyond, their average
MOST_COVARIATES = 10  # columns: shallow trees could not use more


class Features(NamedTuple):
    """Of the visits up to each of some rows. Times are in usual follow-ups.

    `own` is (rows, features, markers): last, mean, slope, and then some that only trees see.
    """

    time: np.ndarray
    elapsed: np.ndarray
    visits: np.ndarray
    own: np.ndarray
    shared: np.ndarray
    follow_up: float

    @property
    def last(self) -> np.ndarray:
        """(rows, markers), in the model's units, or NaN."""
        return self.own[:, 0]

    @property
    def mean(self) -> np.ndarray:
        """(rows, markers), or 0."""
        return np.nan_to_num(self.own[:, 1])

    @property
    def trend(self) -> np.ndarray:
        """The average of the markers' slopes, which is negative for those who improve."""
        return np.nan_to_num(self.own[:, 2]).mean(axis=1)

    def take(self, rows: np.ndarray, markers: slice = slice(None)) -> Features:
        time, elapsed, visits, own, shared, follow_up = self
        own = own[..., markers][rows]
        return Features(time[rows], elapsed[rows], visits[rows], own, shared[rows], follow_up)

    def terms(self, marker: int, horizon: np.ndarray | float) -> np.ndarray:
        """For a regression that can do what a mixed model does: shrink a short history more."""
        last, mean, slope = np.nan_to_num(self.own[:, :3, marker].T).clip(*TAME)
        few, new = 1 / self.visits, 1 / (1 + self.elapsed / SETTLING)
        off, one = last - mean, np.ones_like(few)
        now = np.array([one, mean, off, slope, few, few * mean, few * off, new])
        return np.vstack([now, now * horizon / (horizon + self.follow_up)]).T

    def matrix(self, marker: int, horizon: np.ndarray | float) -> np.ndarray:
        """For the trees' forecast of a marker, so far ahead in the table's time."""
        ahead = horizon / self.follow_up + np.zeros_like(self.time)
        clocks = [ahead, self.time + ahead, self.elapsed + ahead, self.time - self.elapsed]
        past = [self.elapsed, self.visits / FINENESS, self.own[..., marker], self.shared]
        x = FINENESS * np.column_stack([*clocks, *past])
        return np.nan_to_num(x.clip(-FARTHEST, FARTHEST).round(), nan=UNSEEN).astype(np.int32)


def features(frame: Frame, cohort: Cohort, rows: np.ndarray) -> Features:
    """Of the histories that end at these rows of a cohort."""
    who, follow_up = cohort.subject, frame.design.usual_follow_up
    y = np.transpose(
        [frame.scales[k].forward(cohort.values[:, cohort.markers.index(k)]) for k in frame.markers]
    )
    time = (cohort.time - frame.clock.centre) / follow_up
    elapsed = (cohort.time - cohort.entry[who]) / follow_up
    last, mean, least, greatest, slope = (x[rows] for x in running(who, elapsed, y, SLOPE_RIDGE))
    stale = elapsed[rows, None] - so_far(who, elapsed[:, None] + 0 * y)[rows]
    others = np.stack([last, mean, slope], axis=1)
    if len(frame.markers) > FEW_MARKERS:
        others = np.ma.masked_invalid(others).mean(axis=-1, keepdims=True).filled(np.nan)
    covariates = frame.covariates.design(cohort.covariates, len(cohort.ids))[:MOST_COVARIATES]
    return Features(
        time[rows],
        elapsed[rows],
        1 + ranks(np.bincount(who))[rows],
        np.stack([last, mean, slope, least, greatest, last - mean, stale], axis=1),
        np.hstack([covariates.T[who[rows]], others.reshape(len(rows), 3 * others.shape[-1])]),
        follow_up,
    )


def feature_counts(frame: Frame) -> tuple[int, int]:
    """How many columns `Features.terms` and `Features.matrix` have."""
    others = len(frame.markers) if len(frame.markers) <= FEW_MARKERS else 1
    return 16, 13 + 3 * others + min(len(frame.covariates.columns), MOST_COVARIATES)
