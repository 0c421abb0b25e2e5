"""What is maximised: a model, its data, and a Gaussian prior on its parameters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from decursus.inference.density import Density, Parameters, Subjects


class Problem(NamedTuple):
    """`centre` and `precision` are those of the flattened parameters.

    `gauge(theta)` has a row for each direction in which the likelihood is constant by
    construction.
    """

    model: Density
    subjects: Subjects
    centre: np.ndarray
    precision: np.ndarray
    gauge: Callable[[Parameters], np.ndarray]

    @property
    def size(self) -> int:
        """The number of subjects."""
        return len(self.subjects.counts)

    def stiffness(self, theta: Parameters) -> np.ndarray:
        """The prior's curvature, made so large along the gauge that nothing moves there."""
        gauge = np.linalg.qr(self.gauge(theta).T)[0]
        return self.precision + 1e3 * self.size * gauge @ gauge.T
