"""What parts are handed, and what they hand back.

Arrays of the model end in two axes, such as (chains, subjects), over which formulas broadcast.
Markers, sources or regressors lie on the axis before those.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from decursus.base.arrays import Arrays, Tensor, namespace

LOG_ROOT_2PI = 0.5 * float(np.log(2 * np.pi))
FEW_MARKERS = 8  # up to this many, each has its own curve and noise law, and none is pooled
VAGUE = 3.0  # a prior SD that matters only where the data say nothing, since θ is of order one


class Moments(NamedTuple):
    """Rough estimates from the data, for a fit to start from. They also give each part its sizes.

    `spacing` is the usual time between visits, and `reach` the size of the course's coordinates.
    `own` is the SD of the differences between subjects that no other marker shares.
    """

    level: np.ndarray
    velocity: np.ndarray
    mixing: np.ndarray
    onset_by: np.ndarray
    onset_sd: float
    noise: np.ndarray
    spacing: float = 1.0
    reach: float = 1.0
    own: Tensor = 0.0

    @property
    def many(self) -> bool:
        """Whether there are markers enough to show how alike they are, and so to pool them."""
        return np.size(self.noise) > FEW_MARKERS


class Parameter(NamedTuple):
    """Where an array of parameters starts, and its Gaussian prior, by default about that start.

    With a `ridge`, each row of the array has that precision, at a strength that the fit learns.
    A row is a marker's, unless the array is `shared`. Many markers draw their `pooled` rows towards
    their mean, as far as they turn out to be alike.
    """

    start: Tensor
    sd: float = VAGUE
    mean: Tensor = None
    ridge: np.ndarray | None = None
    logged: bool = True  # a logarithm or the like, so that a large value means a damaged file
    shared: bool = False
    pooled: bool = False


class Effects(NamedTuple):
    """A subject's place on the course: untreated, their stage at time t is `stage + pace * t`."""

    stage: Tensor
    pace: Tensor
    sources: Tensor
    regressors: Tensor
    traits: Arrays | None = None
    membership: Tensor = None  # each class's chance given the effects, if the model has classes

    def take(self, subjects: np.ndarray) -> Effects:
        """Of some subjects, where arrays end in (subjects, draws)."""
        return of_some(self, subjects)

    def single(self) -> Effects:
        """In single precision."""
        return jax.tree.map(lambda x: np.asarray(x, np.float32), self)

    def time_at(self, stage: Tensor) -> Tensor:
        """When the subject passes a stage."""
        return (stage - self.stage) / self.pace


def of_some[T](arrays: T, subjects: np.ndarray) -> T:
    """Arrays that end in (subjects, draws), of some subjects. What all have in common stays."""
    return jax.tree.map(
        lambda x: x[..., subjects, :] if np.ndim(x) > 1 and x.shape[-2] > 1 else x, arrays
    )


# Of the typical subject, whose stage is their time.
TYPICAL = Effects(np.zeros(()), np.ones(()), np.zeros((1, 1, 1)), np.zeros((1, 1, 1)))


class Means(NamedTuple):
    """What a subject's sources and regressors add to the mean of their onset and log pace."""

    onset: Tensor = 0.0
    log_pace: Tensor = 0.0


class Subject(NamedTuple):
    """All that a term of the density may know of a subject.

    z is their effects in the sampler's coordinates. `expected(time)` gives their noise-free
    markers.
    """

    z: Tensor
    traits: Arrays
    means: Means
    effects: Effects
    expected: Callable[[Tensor], Tensor]


class Situation(NamedTuple):
    """What a hazard may know of a subject at some time."""

    effects: Effects
    stage: Tensor
    markers: Tensor


class Predictive(NamedTuple):
    """Where a measurement is expected given the earlier ones, and the log of its scale.

    An innovation moves each state of the filter by its `gain`. `lasting` is the share of the
    variance that is not noise but ignorance of the lasting states, if the model has any.
    """

    centre: Tensor
    log_scale: Tensor
    gain: tuple[Tensor, ...] = ()
    lasting: Tensor = None

    def residuals(self, *values: Tensor) -> list[Tensor]:
        """The values, standardised."""
        sharpness = namespace(self.log_scale).exp(-self.log_scale)
        return [(value - self.centre) * sharpness for value in values]


class Innovation(NamedTuple):
    """What a visit says of its standardised noise: the mean, and the share of variance resolved."""

    mean: Tensor
    reliability: Tensor = np.float32(1)

    def discounted(self, predictive: Predictive, told: Callable[[], Tensor]) -> Innovation:
        """If it `told` only that share. Drift forgets undue certainty. Lasting states do not."""
        if predictive.lasting is None:
            return self
        return Innovation(self.mean, self.reliability * (1 - predictive.lasting * (1 - told())))
