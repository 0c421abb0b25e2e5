"""Symmetric matrices up to 3 × 3, entry by entry, with each entry an array of any shape.

A traceless X of this size has X³ = p X + q I, with p = tr X²/2 and q = tr X³/3. Any function of X
is therefore a I + b X + c X², where a, b and c depend on p and q alone. They are smooth, so repeated
eigenvalues need no care, and they cost a tenth of an eigendecomposition.
"""

from itertools import combinations
from math import factorial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from decursus.base.arrays import Tensor

Matrix = list[list[Tensor]]


def pairs(n: int) -> list[tuple[int, int]]:
    """The row and column of each packed entry."""
    return [(i, i) for i in range(n)] + list(combinations(range(n), 2))


def square(entries: list[Tensor], n: int) -> Matrix:
    """Packed entries as rows."""
    at = dict(zip(pairs(n), entries, strict=True))
    return [[at[min(i, j), max(i, j)] for j in range(n)] for i in range(n)]


def sandwich(outer: Matrix, inner: Matrix) -> list[Tensor]:
    """The packed entries of S Y S."""
    half = [[_dot(row, column) for column in inner] for row in outer]
    return [_dot(half[i], outer[j]) for i, j in pairs(len(outer))]


def is_definite(a: Matrix) -> Tensor:
    """Whether every pivot of Gaussian elimination is positive."""
    pivot, rest = a[0][0], range(1, len(a))
    if len(a) == 1:
        return pivot > 0
    schur = [[a[i][j] - a[i][0] / pivot * a[0][j] for j in rest] for i in rest]
    return (pivot > 0) & is_definite(schur)


def exp_series(a: Matrix) -> tuple[list[Tensor], Tensor]:
    """The packed exponential by Taylor's series, and where the series is out of its range."""
    mean = _trace(a) / len(a)
    x, xx, p, q = _invariants(a, mean, 1.0)
    terms = 14 if mean.dtype == np.float32 else 23  # for eigenvalues of X up to 2
    one: Any = 1 / factorial(terms - 2)
    first, second = 1 / factorial(terms - 1), 1 / factorial(terms)
    for k in range(terms - 3, -1, -1):
        one, first, second = second * q + 1 / factorial(k), one + second * p, first
    shrink = jnp.exp(-mean)
    return _combine(x, xx, one / shrink, first / shrink, second / shrink), p > 3


def log_series(a: Matrix) -> tuple[list[Tensor], Tensor]:
    """The packed logarithm, and where the matrix is too far from round for this formula.

    With A = s (I + X), log(I + X) = ∫ X (I + u X)⁻¹ du is summed by Gauss's rule, and the inverse is
    ((1 − p u²) I − u X + u² X²) / (1 − p u² + q u³). The trace comes from the determinant.
    """
    n = len(a)
    mean = _trace(a) / n
    x, xx, p, q = _invariants(a, mean, 1 / mean)
    first, second, below = 0.0, 0.0, 1.0
    for u, weight in _rule(11 if mean.dtype == np.float32 else 23):
        # Over a common denominator, since a division costs as much as ten products.
        divisor = 1 - p * u**2 + q * u**3
        first, second = first * divisor + weight * below, second * divisor - weight * u * below
        below = below * divisor
    first, second, volume = first / below, second / below, 1 - p + q
    one = jnp.log(mean) + (jnp.log(volume) - 2 * p * second) / n
    return _combine(x, xx, one, first, second), volume < 0.1


def _rule(count: int) -> list[tuple[float, float]]:
    """Nodes and weights on (0, 1), placed for eigenvalues of I + X between 0.046 and 3."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    t, centre = (nodes + 1) / 2, 0.37
    stretch = centre * (1 - t) + t
    return list(
        zip((t / stretch).tolist(), (weights / 2 * centre / stretch**2).tolist(), strict=True)
    )


def _invariants(a: Matrix, mean: Tensor, scale: Tensor) -> tuple[Matrix, Matrix, Tensor, Tensor]:
    n = len(a)
    x = square([(a[i][j] - mean if i == j else a[i][j]) * scale for i, j in pairs(n)], n)
    xx = square([_dot(x[i], x[j]) for i, j in pairs(n)], n)
    cube = _sum([_dot(row, other) for row, other in zip(x, xx, strict=True)])
    return x, xx, _trace(xx) / 2, cube / 3


def _combine(x: Matrix, xx: Matrix, one: Tensor, first: Tensor, second: Tensor) -> list[Tensor]:
    entries = [first * x[i][j] + second * xx[i][j] for i, j in pairs(len(x))]
    return [entry + one if k < len(x) else entry for k, entry in enumerate(entries)]


def eigen(a: Matrix) -> tuple[Tensor, Tensor]:
    """Eigenvalues (n, ...) and eigenvectors (n, n, ...), by Jacobi's rotations."""
    n, like = len(a), a[0][0]
    size = jnp.abs(jnp.stack([a[i][j] for i, j in pairs(n)])).max(axis=0)
    size = jnp.where(size > 0, size, 1)  # so that no square underflows
    unit = np.eye(n, dtype=like.dtype).reshape(n, n, *[1] * like.ndim)
    state = [a[i][j] / size for i, j in pairs(n)], list(jnp.broadcast_to(unit, (n, n, *like.shape)))
    rotations = 1 if n == 2 else 12 if like.dtype == np.float32 else 15
    entries, columns = lax.fori_loop(0, rotations, lambda _, state: _rotate(*state), state)
    return jnp.stack(entries[:n]) * size, jnp.stack(columns, axis=1)


def _rotate(entries: list[Tensor], columns: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """Clear entry (0, 1), then renumber the axes, so that one loop body serves every pair."""
    n = len(columns)
    a = square(entries, n)
    gap, off = (a[1][1] - a[0][0]) / 2, a[0][1]
    reach = jnp.abs(gap) + jnp.sqrt(gap**2 + off**2) + 1e-18
    tan = jnp.where(gap < 0, -off, off) / reach
    cos = lax.rsqrt(1 + tan**2)

    def turn(u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        return cos * (u - tan * v), cos * (v + tan * u)

    a[0][0], a[1][1] = a[0][0] - tan * off, a[1][1] + tan * off
    a[0][1] = a[1][0] = jnp.zeros_like(off)
    for k in range(2, n):
        a[0][k], a[1][k] = a[k][0], a[k][1] = turn(a[0][k], a[1][k])
    first, second = turn(columns[0], columns[1])
    return [a[(i + 1) % n][(j + 1) % n] for i, j in pairs(n)], [second, *columns[2:], first]


def _sum(terms: list[Tensor]) -> Tensor:
    return sum(terms[1:], terms[0])


def _dot(row: list[Tensor], other: list[Tensor]) -> Tensor:
    return _sum([u * v for u, v in zip(row, other, strict=True)])


def _trace(a: Matrix) -> Tensor:
    return _sum([row[i] for i, row in enumerate(a)])
