"""A composition of small kernel diffeomorphisms, (id + f_L) ∘ … ∘ (id + f_1)."""

from dataclasses import dataclass, field

import jax
import numpy as np
from jax import lax
from jax.tree_util import register_dataclass

from decursus.base.arrays import Tensor, namespace
from decursus.geometry.algebra import matmul
from decursus.geometry.kernels import Kernel

POINTS = 512  # at a time in NumPy, so that their kernel values stay in the cache
ITERATIONS, SETTLED = 1000, 1e-13  # enough for a contraction of 0.97 to come down to rounding


@register_dataclass
@dataclass(frozen=True)
class Layers:
    """`centres` is (control points, d) and `weights` is (layers, control points, d).

    A layer whose weights are all zero costs nothing, so one compiled program serves a map that is
    still growing.
    """

    centres: Tensor
    weights: Tensor
    kernel: Kernel = field(metadata={"static": True})

    def __call__(self, x: Tensor) -> Tensor:
        """The map, of points whose coordinates lie on the leading axis."""
        flat = x.reshape(len(x), -1)
        if namespace(x, self.weights) is np:
            pieces = np.array_split(flat, 1 + flat.shape[1] // POINTS, axis=1)
            return np.hstack([self._through_all(piece) for piece in pieces]).reshape(x.shape)

        @jax.checkpoint  # kernel values are cheaper to recompute than to store
        def step(x: Tensor, weights: Tensor) -> tuple[Tensor, None]:
            return lax.cond(weights.any(), lambda: x + self._field(weights, x), lambda: x), None

        return lax.scan(step, flat, self.weights)[0].reshape(x.shape)

    def inverse(self, y: np.ndarray) -> np.ndarray:
        """Each field is a contraction, so x ← y − f(x) converges."""
        x = y.reshape(len(y), -1)
        for weights in self.weights[::-1]:
            target = x
            for _ in range(ITERATIONS):
                x, previous = target - self._field(weights, x), x
                if not np.abs(x - previous).max() > SETTLED:
                    break
        return x.reshape(y.shape)

    def _through_all(self, x: np.ndarray) -> np.ndarray:
        for weights in self.weights:
            x = x + self._field(weights, x) if weights.any() else x
        return x

    def _field(self, weights: Tensor, x: Tensor) -> Tensor:
        return matmul(weights.T.astype(x.dtype), self.kernel(self.centres.astype(x.dtype), x))
