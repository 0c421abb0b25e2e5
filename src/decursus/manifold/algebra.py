"""Tiny matrices on the leading axes, written out: batched LAPACK calls would cost far more."""

import jax.numpy as jnp
import numpy as np

from decursus.base.arrays import Tensor
from decursus.geometry.space import add_up, dot


def product(a: Tensor, b: Tensor) -> Tensor:
    """A B."""
    if len(b) > 8:
        return gram(a.swapaxes(0, 1), b)
    return dot([a[:, k, None] for k in range(len(b))], b)


def gram(a: Tensor, b: Tensor) -> Tensor:
    """Aᵀ B."""
    return dot(a[:, :, None], b[:, None])


def outer(a: Tensor) -> Tensor:
    """A Aᵀ."""
    columns = [a[:, k] for k in range(a.shape[1])]
    return dot([column[:, None] for column in columns], columns)


def pooled(values: Tensor) -> Tensor:
    """The sum over subjects, whose axis comes just before that of the voxels."""
    return add_up(values, -2)


def ratio(top: Tensor, bottom: Tensor) -> Tensor:
    """A quotient that is 0 where there is nothing to divide by."""
    return top * jnp.where(bottom > 0, 1 / bottom, 0)


def identity(like: Tensor) -> np.ndarray:
    """The unit matrix, shaped to broadcast against these."""
    return np.eye(len(like), dtype=like.dtype).reshape(like.shape[:2] + (1,) * (like.ndim - 2))


def diagonal(matrix: Tensor) -> Tensor:
    """The diagonal."""
    return jnp.stack([row[k] for k, row in enumerate(matrix)])


def inverse(matrix: Tensor) -> Tensor:
    """The inverse of a Gram matrix, by sweeping. A column that earlier ones explain gets zeros."""
    floor = 64 * jnp.finfo(matrix.dtype).eps * diagonal(matrix)
    for k, unit in enumerate(identity(matrix)):
        pivot, column = matrix[k, k], matrix[k] * (1 - unit) - unit
        kept = matrix * ((1 - unit) * (1 - unit[:, None]))
        matrix = kept - column * column[:, None] * jnp.where(pivot > floor[k], 1 / pivot, 0)
    return -matrix


def cholesky(matrix: Tensor, floor: Tensor) -> Tensor:
    """The lower factor of a 1 × 1 or 2 × 2 matrix whose pivots are known to reach `floor`."""
    first = jnp.sqrt(matrix[0, 0])
    if len(matrix) == 1:
        return first[None, None]
    below = matrix[1, 0] / first
    return lower(first, below, jnp.sqrt(jnp.maximum(matrix[1, 1] - below**2, floor)))


def whitener(matrix: Tensor, floor: Tensor) -> Tensor:
    """The inverse of `cholesky`'s factor."""
    root = cholesky(matrix, floor)
    if len(root) == 1:
        return 1 / root
    return lower(1 / root[0, 0], -root[1, 0] / (root[0, 0] * root[1, 1]), 1 / root[1, 1])


def lower(first: Tensor, below: Tensor, last: Tensor) -> Tensor:
    """A lower triangular 2 × 2 matrix."""
    row, column = np.indices((2, 2)).reshape(2, 2, 2, *[1] * first.ndim)
    return jnp.where(
        row == 0, jnp.where(column == 0, first, 0), jnp.where(column == 0, below, last)
    )
