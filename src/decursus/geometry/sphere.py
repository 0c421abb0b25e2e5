"""The unit sphere."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from decursus.base.arrays import Tensor
from decursus.geometry.algebra import dot, length
from decursus.geometry.space import TOLERANCE, Space


@dataclass(frozen=True)
class Sphere(Space):
    """Unit vectors of n numbers, so `Sphere(3)` is the globe. The origin is the first axis."""

    n: int
    curvature = 1.0

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n,)

    @property
    def dim(self) -> int:
        return self.n - 1

    @property
    def origin(self) -> np.ndarray:
        return np.eye(self.n)[0]

    def point(self, coordinates: Tensor) -> Tensor:
        angle = length(coordinates)
        return _join(jnp.cos(angle), _sinc(angle) * coordinates)

    def chart(self, point: Tensor) -> Tensor:
        height, rest = point[0], point[1:]
        width = length(rest)
        polar = width == 0
        scale = jnp.where(polar, 1, jnp.arctan2(width, height) / jnp.where(polar, 1, width))
        # Every direction leads to the antipode: take the first.
        return (scale * rest).at[0].add(jnp.pi * (polar & (height < 0)).astype(rest.dtype))

    def slide(self, along: Tensor, point: Tensor) -> Tensor:
        """A rotation in the plane of the origin and `along`."""
        angle, height, rest = length(along), point[0], point[1:]
        ahead = dot(along, rest)
        turn = _sinc(angle) * height - _sinc(angle / 2) ** 2 / 2 * ahead
        return _join(jnp.cos(angle) * height - _sinc(angle) * ahead, rest + turn * along)

    def vector(self, at: Tensor, coordinates: Tensor) -> Tensor:
        return self.slide(at, _join(jnp.zeros_like(coordinates[0]), coordinates))

    def coordinates(self, at: Tensor, vector: Tensor) -> Tensor:
        return self.slide(-at, vector)[1:]

    def faults(self, entries: Tensor) -> dict[str, Tensor]:
        return {"not of unit length": jnp.abs(length(entries) - 1) > TOLERANCE}


def _join(height: Tensor, rest: Tensor) -> Tensor:
    return jnp.concatenate([height[None], rest])


def _sinc(angle: Tensor) -> Tensor:
    return jnp.sinc(angle / jnp.pi)
