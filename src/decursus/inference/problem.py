"""What is maximised: a model, its data, and a Gaussian prior on its parameters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from decursus.inference.density import Density, Parameters, Subjects


class Problem(NamedTuple):
    """`centre` and `precision` are those of the flattened parameters.

    `gauge(theta)` has a row for each direction in which the likelihood is constant by
    construction. `scale` is a wide range for each parameter, which limits the steps. The prior on
    each group of parameters in `shrunk` is a ridge, whose strength the fit sets unless it is
    `tuned` already.
    """

    model: Density
    subjects: Subjects
    centre: np.ndarray
    precision: np.ndarray
    gauge: Callable[[Parameters], np.ndarray]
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
        return self.size < self.free + 20

    def idle(self, theta: Parameters) -> np.ndarray:
        """Orthonormal columns that span the gauge."""
        return np.linalg.qr(self.gauge(theta).T)[0]

    def stiffness(self, idle: np.ndarray) -> np.ndarray:
        """The prior's curvature, made so large along the gauge that nothing moves there."""
        return self.precision + 1e3 * self.size * idle @ idle.T


def without(idle: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Moves less their part along the gauge, which turns as a fit goes and costs no likelihood."""
    return moves - idle @ (idle.T @ moves)
