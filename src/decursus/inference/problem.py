"""What is maximised: a model, its data, and a Gaussian prior on its parameters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from decursus.inference.density import Density, Parameters, Subjects

SPARE = 20  # subjects beyond the parameters, without which their scores hardly span them
PINNED = 1e3  # a curvature for each subject, far above any that their data give


class Problem(NamedTuple):
    """`centre` and `precision` are those of the flattened parameters.

    `invariances(theta)` has a row for each direction in which the likelihood is constant by
    construction. `scale` is a wide range for each parameter, which limits the steps. The prior on
    each group of parameters in `shrunk` is a ridge, whose strength the fit sets unless it is
    `tuned` already.
    """

    model: Density
    subjects: Subjects
    centre: np.ndarray
    precision: np.ndarray
    invariances: Callable[[Parameters], np.ndarray]
    scale: np.ndarray
    shrunk: tuple[np.ndarray, ...] = ()
    tuned: bool = False

    @property
    def size(self) -> int:
        """The number of subjects."""
        return len(self.subjects.counts)

    @property
    def free(self) -> int:
        """The number of parameters that no ridge holds."""
        return len(self.centre) - sum(map(len, self.shrunk))

    @property
    def is_scarce(self) -> bool:
        """Whether subjects are too few for their scores to outline the information."""
        return self.size < self.free + SPARE

    def null_space(self, theta: Parameters) -> np.ndarray:
        """Orthonormal columns that span the invariances."""
        return np.linalg.qr(self.invariances(theta).T)[0]

    def penalty(self, null: np.ndarray) -> np.ndarray:
        """The prior's curvature, made so large along the invariances that nothing moves there."""
        return self.precision + PINNED * self.size * null @ null.T


def without(null: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Moves less their part along the invariances, which turn as a fit goes."""
    return moves - null @ (null.T @ moves)
