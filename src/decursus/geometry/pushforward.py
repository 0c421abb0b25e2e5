"""The Euclidean metric, pushed forward by a diffeomorphism."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

STEP = 1e-6  # near the cube root of ε, where a central difference errs least


@dataclass(frozen=True)
class Pushforward:
    """Φ and Φ⁻¹ of arrays (..., d). Geodesics are the images under Φ of straight lines."""

    forward: Callable[[np.ndarray], np.ndarray]
    inverse: Callable[[np.ndarray], np.ndarray]

    def jacobian(self, x: np.ndarray) -> np.ndarray:
        """dΦ at points of the flat space, (..., d, d), by central differences."""
        x = np.asarray(x, float)[..., None, :]
        steps = STEP * np.eye(x.shape[-1])
        return (self.forward(x + steps) - self.forward(x - steps)).mT / (2 * STEP)

    def metric(self, y: np.ndarray) -> np.ndarray:
        """The metric tensor dΦ⁻ᵀ dΦ⁻¹ at points of the image, (..., d, d)."""
        back = np.linalg.inv(self.jacobian(self.inverse(y)))
        return back.mT @ back
