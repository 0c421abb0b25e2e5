"""Symmetric positive definite matrices with the affine-invariant metric."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from decursus.base.arrays import Tensor, total
from decursus.geometry import symmetric
from decursus.geometry.algebra import constants
from decursus.geometry.space import TOLERANCE, Space


@dataclass(frozen=True)
class SPD(Space):
    """n × n matrices, with d(P, Q) = ‖log(P^−½ Q P^−½)‖. The origin is the identity."""

    n: int
    curvature = 0.5
    pack = staticmethod(jax.jit(symmetric.pack))
    unpack = staticmethod(jax.jit(symmetric.unpack))

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n, self.n)

    @property
    def dim(self) -> int:
        return self.n * (self.n + 1) // 2

    @property
    def origin(self) -> np.ndarray:
        return 1.0 * (np.arange(self.dim) < self.n)

    def point(self, coordinates: Tensor) -> Tensor:
        return symmetric.expm(self._weigh(coordinates, 0.5**0.5))

    def chart(self, point: Tensor) -> Tensor:
        return self._weigh(symmetric.logm(point), 2**0.5)

    def slide(self, along: Tensor, point: Tensor) -> Tensor:
        return symmetric.sandwich(self.point(along / 2), point)

    def vector(self, at: Tensor, coordinates: Tensor) -> Tensor:
        return self.slide(at, self._weigh(coordinates, 0.5**0.5))

    def coordinates(self, at: Tensor, vector: Tensor) -> Tensor:
        return self._weigh(self.slide(-at, vector), 2**0.5)

    def faults(self, entries: Tensor) -> dict[str, Tensor]:
        upper, lower = symmetric.upper(entries), symmetric.upper(entries.swapaxes(0, 1))
        skew = total(jnp.abs(upper[self.n :] - lower[self.n :]))
        return {
            "not positive definite": ~symmetric.is_definite(upper),
            "not symmetric": skew > TOLERANCE * total(jnp.abs(upper[: self.n])),
        }

    def _weigh(self, packed: Tensor, factor: float) -> Tensor:
        """An entry off the diagonal stands for two."""
        return packed * constants(np.where(self.origin, 1, factor), packed)
