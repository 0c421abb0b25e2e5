"""Small linear algebra for many subjects at once, with matrices on the leading axes.

Batched LAPACK calls cost more than the sampler itself on matrices this small.
"""

import jax.numpy as jnp
from jax import Array, lax

from decursus.base.arrays import Tensor, total


def apply(matrix: Tensor, vector: Tensor) -> Tensor:
    """Matrix times vector."""
    return total(matrix.swapaxes(0, 1) * vector[:, None])


def cross_moment(x: Array, y: Array) -> Array:
    """The mean of x yᵀ over chains."""
    return (x[:, None] * y[None]).mean(axis=-2, keepdims=True)


def cholesky(matrix: Array) -> tuple[Array, Array]:
    """The lower Cholesky factor and its inverse, by elimination on [matrix, I]."""
    size = len(matrix)
    identity = jnp.broadcast_to(jnp.eye(size)[..., None, None], matrix.shape)
    row_number = jnp.arange(size)[:, None, None]
    floor = 1e-6 * total(matrix * identity) + 1e-20  # round-off must not make a pivot negative

    def eliminate(j: Array, rows: Array) -> Array:
        pivot = rows[j] * lax.rsqrt(jnp.maximum(rows[j, j], floor[j]))
        below = jnp.where(row_number > j, pivot[:size], 0.0)
        return (rows - below[:, None] * pivot).at[j].set(pivot)

    rows = lax.fori_loop(0, size, eliminate, jnp.concatenate([matrix, identity], axis=1))
    return jnp.swapaxes(rows[:, :size], 0, 1), rows[:, size:]
