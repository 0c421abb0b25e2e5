"""Flat space."""

from dataclasses import dataclass

import numpy as np

from decursus.base.arrays import Tensor
from decursus.geometry.space import Space


@dataclass(frozen=True)
class Euclidean(Space):
    """Vectors of n numbers. `Euclidean()` is plain numbers, with no axis of their own."""

    n: int | None = None
    curvature = 0.0

    @property
    def shape(self) -> tuple[int, ...]:
        return () if self.n is None else (self.n,)

    @property
    def dim(self) -> int:
        return self.n or 1

    @property
    def origin(self) -> np.ndarray:
        return np.zeros(self.dim)

    def point(self, coordinates: Tensor) -> Tensor:
        return coordinates

    def chart(self, point: Tensor) -> Tensor:
        return point

    def slide(self, along: Tensor, point: Tensor) -> Tensor:
        return point + along

    def slide_vector(self, along: Tensor, vector: Tensor) -> Tensor:
        return vector + 0 * along  # for the shape

    def vector(self, at: Tensor, coordinates: Tensor) -> Tensor:
        return self.slide_vector(at, coordinates)

    def coordinates(self, at: Tensor, vector: Tensor) -> Tensor:
        return self.slide_vector(-at, vector)
