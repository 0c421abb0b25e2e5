"""The direction of change at a voxel, and the subjects' places along it and across it."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from decursus.base.arrays import Tensor
from decursus.base.errors import InputError
from decursus.geometry.algebra import dot, length, ratio
from decursus.geometry.space import Space
from decursus.manifold.core.centring import Centred, Development, centre, develop
from decursus.manifold.core.inputs import Visits, read_times, read_visits, varies_within
from decursus.manifold.core.lines import Times, change_statistic
from decursus.manifold.core.voxels import Scans


class Trend(NamedTuple):
    """Steps 1 to 3 of the paper. `direction` is the pooled slope within subjects, made a unit."""

    scans: Centred
    split: Development
    times: Times
    slopes: Tensor
    direction: Tensor

    def along(self, coordinates: Tensor) -> Tensor:
        """The component in the direction of change."""
        return dot(coordinates, self._direction(coordinates))

    def across(self, coordinates: Tensor) -> Tensor:
        """What is left without that component."""
        if len(coordinates) == 1:
            return jnp.zeros_like(coordinates)
        return coordinates - self.along(coordinates) * self._direction(coordinates)

    def change(self) -> Tensor:
        """The statistic of the test for no change."""
        variance = ratio(self.scans.spread, self.scans.count)
        return change_statistic(self.times, self.slopes, variance)

    def _direction(self, like: Tensor) -> Tensor:
        return self.direction.reshape(len(like), *[1] * (like.ndim - 2), -1)


def find_trend(space: Space, scans: Scans, time: Tensor, known: dict[str, Tensor]) -> Trend:
    """The trend of these scans, or their places on a `known` one."""
    centred = centre(space, scans, known.get("base"))
    split = develop(space, centred, scans.columns)
    times = Times.of(time, scans.present, scans.columns)
    slopes = times.slope(split.within)
    slope = times.pooled_slope(slopes)
    slope = ratio(slope, jnp.abs(slope).max(axis=0))
    direction = known.get("direction", ratio(slope, length(slope)))
    return Trend(centred, split, times, slopes, direction)


def read_follow_up(subject: Any, time: Any, scans: int) -> tuple[Visits, np.ndarray]:
    """Subjects and times from which change can be measured."""
    visits, time = read_visits(subject, scans), read_times(time, scans)
    if not varies_within(time, visits)[0]:
        raise InputError("No subject has scans at two times, so there is no change to measure.")
    return visits, time
