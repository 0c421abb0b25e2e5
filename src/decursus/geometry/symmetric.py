"""Functions of packed symmetric matrices: the diagonal, then the upper triangle by rows.

Up to 3 × 3 the work is done entry by entry, and beyond that by LAPACK and matrix products.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from decursus.base.arrays import Tensor, namespace
from decursus.geometry import small
from decursus.geometry.algebra import dot, gram, matmul, pick
from decursus.geometry.small import entries, identity, places, positions, size

type Function = Callable[[Tensor], Tensor]


def pack(matrices: Tensor) -> Tensor:
    """From (..., n, n) to (entries, ...), of the symmetric part. NumPy arrays stay in NumPy."""
    leading = namespace(matrices).moveaxis(matrices, (-2, -1), (0, 1))
    return (upper(leading) + upper(leading.swapaxes(0, 1))) / 2


def unpack(packed: Tensor) -> Tensor:
    """The inverse of `pack`."""
    return namespace(packed).moveaxis(pick(packed, places(size(packed))), (0, 1), (-2, -1))


@jax.jit
def sandwich(outer: Tensor, inner: Tensor) -> Tensor:
    """S Y S."""
    if not _is_small(outer):
        return pack(matmul(unpack(outer), matmul(unpack(inner), unpack(outer))))
    s, y = entries(outer), entries(inner)
    pairs = zip(*positions(len(s)), strict=True)
    return jnp.stack([dot([dot(s[i], row) for row in y], s[j]) for i, j in pairs])


def is_definite(packed: Tensor) -> Tensor:
    """Whether every pivot of Gaussian elimination is positive."""
    if not _is_small(packed):
        return (jnp.diagonal(jnp.linalg.cholesky(unpack(packed)), 0, -2, -1) > 0).all(axis=-1)
    a, definite = entries(packed), True
    while a:
        definite &= a[0][0] > 0
        a = [[row[j] - row[0] / a[0][0] * a[0][j] for j in range(1, len(a))] for row in a[1:]]
    return definite


def _is_small(packed: Tensor) -> bool:
    return size(packed) <= 3


def _eigen(packed: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues (n, ...), and eigenvectors in the columns of (n, n, ...)."""
    if _is_small(packed):
        return small.eigen(packed)
    values, vectors = jnp.linalg.eigh(unpack(packed), symmetrize_input=False)
    return jnp.moveaxis(values, -1, 0), jnp.moveaxis(vectors, (-2, -1), (0, 1))


def _times(a: Tensor, b: Tensor) -> Tensor:
    """A Bᵀ, with the matrices' axes first."""
    if len(a) <= 3:
        return gram(a.swapaxes(0, 1), b.swapaxes(0, 1))
    return jnp.einsum("ik...,jk...->ij...", a, b, precision="highest")


def upper(matrix: Tensor) -> Tensor:
    """From (n, n, ...) to (entries, ...), of the upper triangle."""
    rows, columns = positions(len(matrix))
    return pick(matrix.reshape(-1, *matrix.shape[2:]), len(matrix) * rows + columns)


def _by_eigenvalues(function: Function, packed: Tensor) -> Tensor:
    values, vectors = _eigen(packed)
    return upper(_times(vectors * function(values), vectors))


def _large_expm(packed: Tensor) -> Tensor:
    """The overall size is kept out of the eigendecomposition, where it would cost digits."""
    mean = packed[: size(packed)].mean(axis=0)
    return _by_eigenvalues(jnp.exp, packed - mean * identity(packed)) * jnp.exp(mean)


def _large_logm(packed: Tensor) -> Tensor:
    mean = packed[: size(packed)].mean(axis=0)
    return _by_eigenvalues(jnp.log, packed / mean) + jnp.log(mean) * identity(packed)


def _small_logm(packed: Tensor) -> Tensor:
    near, volume = small.log_series(packed)
    # The choice is made for each matrix, so that no result depends on its neighbours.
    return lax.cond(
        volume.min() >= small.ROUND,
        lambda: near,
        lambda: jnp.where(volume >= small.ROUND, near, _by_eigenvalues(jnp.log, packed)),
    )


def _spectral(
    function: Function, on_small: Function, on_large: Function, slope: Callable[..., Tensor]
) -> Function:
    """A function of matrices, from that of numbers and its divided difference."""

    @jax.custom_jvp
    @jax.jit
    def apply(packed: Tensor) -> Tensor:
        return on_small(packed) if _is_small(packed) else on_large(packed)

    @apply.defjvp
    def derivative(primals: tuple[Tensor], tangents: tuple[Tensor]) -> tuple[Tensor, Tensor]:
        # Daleckii and Krein's formula. Differentiating the eigenvectors would divide by gaps.
        values, vectors = _eigen(*primals)
        change, back = pick(tangents[0], places(len(values))), vectors.swapaxes(0, 1)
        turned = _times(_times(back, change), back) * slope(values[:, None], values[None])
        return apply(*primals), upper(_times(_times(vectors, turned), vectors))

    return lambda packed: function(packed) if len(packed) == 1 else apply(packed)


def _exp_slope(a: Tensor, b: Tensor) -> Tensor:
    gap = jnp.abs(a - b)
    return jnp.exp(jnp.maximum(a, b)) * jnp.where(gap == 0, 1, -jnp.expm1(-gap) / gap)


def _log_slope(a: Tensor, b: Tensor) -> Tensor:
    return 1 / _exp_slope(jnp.log(a), jnp.log(b))


expm = _spectral(jnp.exp, small.expm, _large_expm, _exp_slope)
logm = _spectral(jnp.log, _small_logm, _large_logm, _log_slope)
