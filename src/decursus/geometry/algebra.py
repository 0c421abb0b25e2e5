"""Tiny vectors and matrices on the leading axes, written out: batched LAPACK would cost far more.

`dot`, `product` and `inverse` keep NumPy arrays in NumPy. The trailing axes must broadcast.
"""

import jax
import jax.numpy as jnp
import numpy as np

from decursus.base.arrays import SHORT, Tensor, namespace, total


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Σ_k a[k] b[k]. Short sums are written out, so that XLA makes one loop of them."""
    return total(a * b if len(a) > SHORT else [u * v for u, v in zip(a, b, strict=True)])


def square(a: Tensor) -> Tensor:
    """Σ_k a[k]²."""
    return dot(a, a)


def length(a: Tensor) -> Tensor:
    """The Euclidean norm, with a gradient of zero at zero."""
    squared = square(a)
    return jnp.where(squared == 0, 0, jnp.sqrt(jnp.where(squared == 0, 1, squared)))


def add_up(values: Tensor, axis: int) -> Tensor:
    """A long sum. The selection changes nothing, but stops XLA from fusing into a slower kernel."""
    xp = namespace(values)
    return xp.where(xp.isnan(values), np.nan, values).sum(axis=axis)


def pooled(values: Tensor) -> Tensor:
    """The sum over subjects, whose axis comes just before that of the voxels."""
    return add_up(values, -2)


def ratio(top: Tensor, bottom: Tensor) -> Tensor:
    """A quotient that is 0 where there is nothing to divide by."""
    return top * jnp.where(bottom > 0, 1 / bottom, 0)


def rounding(like: Tensor) -> Tensor:
    """The relative error that a few operations on such an array may leave."""
    return 8 * np.finfo(like.dtype).eps


def product(a: Tensor, b: Tensor) -> Tensor:
    """A B."""
    if len(b) > SHORT:
        return gram(a.swapaxes(0, 1), b)
    return dot([a[:, k, None] for k in range(len(b))], b)


def gram(a: Tensor, b: Tensor) -> Tensor:
    """Aᵀ B."""
    return dot(a[:, :, None], b[:, None])


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, for large matrices on the last axes. A GPU would round the factors to 10 bits."""
    return a @ b if namespace(a, b) is np else jnp.matmul(a, b, precision="highest")


def eye(like: Tensor) -> np.ndarray:
    """The unit matrix, shaped to broadcast against these."""
    return np.eye(len(like), dtype=like.dtype).reshape(like.shape[:2] + (1,) * (like.ndim - 2))


def diagonal(matrix: Tensor) -> Tensor:
    """The diagonal."""
    return namespace(matrix).stack([row[k] for k, row in enumerate(matrix)])


@np.errstate(divide="ignore")
def inverse(matrix: Tensor) -> Tensor:
    """Of a Gram or covariance matrix, by sweeping. A column that earlier ones explain gets 0."""
    xp = namespace(matrix)
    floor = 8 * rounding(matrix) * diagonal(matrix)
    for k, unit in enumerate(eye(matrix)):
        pivot, column = matrix[k, k], matrix[k] * (1 - unit) - unit
        kept = matrix * ((1 - unit) * (1 - unit[:, None]))
        matrix = kept - column * column[:, None] * xp.where(pivot > floor[k], 1 / pivot, 0)
    return -matrix


def cholesky(matrix: Tensor, floor: Tensor) -> Tensor:
    """The lower factor of a 1 × 1 or 2 × 2 matrix whose pivots are known to reach `floor`."""
    first = jnp.sqrt(matrix[0, 0])
    if len(matrix) == 1:
        return first[None, None]
    below = matrix[1, 0] / first
    return _lower(first, below, jnp.sqrt(jnp.maximum(matrix[1, 1] - below**2, floor)))


def whitener(matrix: Tensor, floor: Tensor) -> Tensor:
    """The inverse of `cholesky`'s factor."""
    root = cholesky(matrix, floor)
    if len(root) == 1:
        return 1 / root
    return _lower(1 / root[0, 0], -root[1, 0] / (root[0, 0] * root[1, 1]), 1 / root[1, 1])


def _lower(first: Tensor, below: Tensor, last: Tensor) -> Tensor:
    row, column = np.indices((2, 2)).reshape(2, 2, 2, *[1] * first.ndim)
    return jnp.where(
        row == 0, jnp.where(column == 0, first, 0), jnp.where(column == 0, below, last)
    )


def pick(array: Tensor, index: np.ndarray) -> Tensor:
    """`array[index]`, without the checks that would be compiled for it."""
    if isinstance(array, np.ndarray):
        return array[index]
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def constants(values: Tensor, like: Tensor) -> np.ndarray:
    """Constants for the leading axis of an array like this one."""
    return np.asarray(values, like.dtype).reshape(-1, *[1] * (like.ndim - 1))


@jax.custom_jvp
def stored(value: Tensor) -> Tensor:
    """The value, computed once. XLA would repeat a sum for each entry, but not a division."""
    return value / (1 + 0 * value)


stored.defjvp(lambda primals, tangents: (stored(*primals), *tangents))
