"""Functions of packed symmetric matrices: the diagonal, then the upper triangle by rows.

Up to 3 × 3 the work is done entry by entry, and beyond that by LAPACK and matrix products.
"""

from collections.abc import Callable
from functools import partial
from math import isqrt
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from decursus.base.arrays import Tensor
from decursus.geometry import small


def positions(n: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of each packed entry."""
    rows, columns = np.array(small.pairs(n)).T
    return rows, columns


def pack(matrices: Tensor) -> Tensor:
    """From (..., n, n) to (entries, ...), of the symmetric part."""
    rows, columns = positions(matrices.shape[-1])
    entries = jnp.moveaxis(matrices, (-2, -1), (0, 1))
    return (entries[rows, columns] + entries[columns, rows]) / 2


def unpack(packed: Tensor) -> Tensor:
    """The inverse of `pack`."""
    return jnp.moveaxis(packed[np.array(_square(np.arange(len(packed))))], (0, 1), (-2, -1))


def sandwich(outer: Tensor, inner: Tensor) -> Tensor:
    """S Y S."""
    if _is_small(outer):
        return jnp.stack(small.sandwich(_square(outer), _square(inner)))
    root = unpack(outer)
    return pack(_product(root, unpack(inner), root))


def is_definite(packed: Tensor) -> Tensor:
    """Whether a Cholesky factorisation goes through."""
    if _is_small(packed):
        return small.is_definite(_square(packed))
    return (jnp.diagonal(jnp.linalg.cholesky(unpack(packed)), 0, -2, -1) > 0).all(axis=-1)


def _size(packed: Tensor) -> int:
    return isqrt(2 * len(packed))


def _is_small(packed: Tensor) -> bool:
    return _size(packed) <= 3


def _square(packed: Tensor) -> small.Matrix:
    return small.square(list(packed), _size(packed))


def _product(*matrices: Tensor) -> Tensor:
    first, *rest = matrices
    return jnp.matmul(first, _product(*rest), precision="highest") if rest else first


def _eigen(packed: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues (n, ...), and eigenvectors in the columns of (n, n, ...)."""
    if _is_small(packed):
        return small.eigen(_square(packed))
    values, vectors = jnp.linalg.eigh(unpack(packed), symmetrize_input=False)
    return jnp.moveaxis(values, -1, 0), jnp.moveaxis(vectors, (-2, -1), (0, 1))


def _turn(vectors: Tensor, middle: Tensor) -> Tensor:
    """Q M Qᵀ, with the matrices' axes first."""
    if len(vectors) <= 3:
        half = sum(vectors[:, k, None] * middle[k] for k in range(len(vectors)))
        return sum(half[:, k, None] * vectors[:, k] for k in range(len(vectors)))
    vectors, middle = (jnp.moveaxis(x, (0, 1), (-2, -1)) for x in (vectors, middle))
    return jnp.moveaxis(_product(vectors, middle, vectors.mT), (-2, -1), (0, 1))


def _by_eigenvalues(function: Callable[[Tensor], Tensor], packed: Tensor) -> Tensor:
    values, vectors = _eigen(packed)
    n = len(values)
    unit = np.eye(n, dtype=bool).reshape(n, n, *[1] * (packed.ndim - 1))
    return _turn(vectors, jnp.where(unit, function(values), 0))[positions(n)]


def _spectral(function: Callable[..., Any], series: Callable[..., Any], slope: Any) -> Any:
    """A function of matrices, from that of numbers and its divided difference."""

    @jax.custom_jvp
    @jax.jit
    def apply(packed: Tensor) -> Tensor:
        exact = partial(_by_eigenvalues, function, packed)
        if not _is_small(packed):
            return exact()
        entries, far = series(_square(packed))
        near = jnp.stack(entries)
        # The choice is made for each matrix, so that no result depends on its neighbours.
        return lax.cond(far.any(), lambda: jnp.where(far, exact(), near), lambda: near)

    @apply.defjvp
    def derivative(primals: Any, tangents: Any) -> tuple[Tensor, Tensor]:
        # Daleckii and Krein's formula. Differentiating the eigenvectors would divide by gaps.
        values, vectors = _eigen(*primals)
        change = tangents[0][np.array(_square(np.arange(len(tangents[0]))))]
        turned = _turn(vectors.swapaxes(0, 1), change) * slope(values[:, None], values[None])
        return apply(*primals), _turn(vectors, turned)[positions(len(values))]

    return lambda packed: function(packed) if len(packed) == 1 else apply(packed)


def _exp_slope(a: Tensor, b: Tensor) -> Tensor:
    gap = jnp.abs(a - b)
    return jnp.exp(jnp.maximum(a, b)) * jnp.where(gap == 0, 1, -jnp.expm1(-gap) / gap)


def _log_slope(a: Tensor, b: Tensor) -> Tensor:
    return 1 / _exp_slope(jnp.log(a), jnp.log(b))


expm = _spectral(jnp.exp, small.exp_series, _exp_slope)
logm = _spectral(jnp.log, small.log_series, _log_slope)
