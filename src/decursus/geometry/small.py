"""Packed symmetric matrices up to 3 × 3, worked entry by entry.

A traceless X of this size has X³ = p X + q I, with p = tr X²/2 and q = tr X³/3. Any function of X
is therefore a I + b X + c X², where a, b and c depend on p and q alone. They are smooth, so
repeated eigenvalues need no care, and they cost a tenth of an eigendecomposition.

XLA compiles a loop for every array that is used twice. Each step below is therefore one expression
for a whole packed array, with tables of constants in place of separate formulas for its entries.
"""

from functools import cache, reduce
from itertools import combinations
from math import factorial, isqrt

import jax.numpy as jnp
import numpy as np
from jax import lax

from decursus.base.arrays import Tensor, total
from decursus.geometry.algebra import constants, dot, pick, stored

ROUND = 0.1  # det(I + X) from which on no eigenvalue lies outside the range of `_gauss`


def size(packed: Tensor) -> int:
    """n, for n × n matrices."""
    return isqrt(2 * len(packed))


def positions(n: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of each packed entry: the diagonal, then the upper triangle by rows."""
    rows, columns = np.array([(i, i) for i in range(n)] + list(combinations(range(n), 2))).T
    return rows, columns


def places(n: int) -> np.ndarray:
    """Where each entry of the matrix is packed."""
    rows, columns = positions(n)
    table = np.zeros((n, n), int)
    table[rows, columns] = table[columns, rows] = np.arange(len(rows))
    return table


def expm(packed: Tensor) -> Tensor:
    """The exponential by Taylor's series, squared as often as each matrix needs."""
    mean, p, q = _invariants(packed)
    # Eigenvalues of X are at most √(4p/3), and the series is good up to 2.
    power: Tensor = 1 + sum(jnp.where(p > 3 * 4**k, p.dtype.type(2**k), 0) for k in range(7))
    scale = 1 / power
    p_scaled, q_scaled, growth = stored(p * scale**2), stored(q * scale**3), jnp.exp(mean * scale)
    one, first, second = (
        stored(_horner([_horner(row, p_scaled) for row in table], q_scaled) * growth)
        for table in _taylor(14 if packed.dtype == np.float32 else 23)
    )
    root = _combine((packed - mean * identity(packed)) * scale, one, first, second)

    def double(state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        return 2 * state[0], jnp.where(state[0] < power, _square(state[1]), state[1])

    most = power.max()
    return lax.while_loop(lambda state: state[0] < most, double, (p.dtype.type(1), root))[1]


def log_series(packed: Tensor) -> tuple[Tensor, Tensor]:
    """The logarithm, and det(I + X), which must be at least `ROUND` for it to be accurate.

    With A = s (I + X), log(I + X) = ∫ X (I + u X)⁻¹ du is summed by Gauss's rule. The inverse is
    ((1 − p u²) I − u X + u² X²) / (1 − p u² + q u³), and the trace comes from the determinant.
    """
    n = size(packed)
    mean = total(list(packed)[:n]) / n
    x = packed * (1 / mean) - identity(packed)
    _, p, q = _invariants([entry * (1 / mean) for entry in packed])
    p, q = stored(p), stored(q)

    def integral(power: int) -> Tensor:
        rule = _gauss(12 if packed.dtype == np.float32 else 21)
        scaled = [(u, (-u) ** -power / weight) for u, weight in rule]
        return stored(_reciprocals([k - k * u**2 * p + k * u**3 * q for u, k in scaled]))

    first, second, volume = integral(0), integral(1), 1 - p + q
    one = stored((jnp.log(volume) - 2 * p * second) / n + jnp.log(mean))
    return _combine(x, one, first, second), volume


def eigen(packed: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues (n, ...), and eigenvectors in the columns of (n, n, ...), by Jacobi's method."""
    n, count = size(packed), len(packed)
    own, other, keep, sign, turned = _rotation(n)
    scale = jnp.abs(packed).max(axis=0) + 1e-30  # so that no square underflows

    def rotate(_: Tensor, state: Tensor) -> Tensor:
        gap, off = (state[1] - state[0]) / 2, state[n]
        tan = jnp.where(gap < 0, -off, off) / (jnp.abs(gap) + jnp.sqrt(gap**2 + off**2) + 1e-18)
        mixed = constants(keep, state) * pick(state, own)
        mixed += constants(sign, state) * tan * pick(state, other)
        return mixed * jnp.where(constants(turned, state) > 0, 1 / jnp.sqrt(1 + tan**2), 1)

    unit = jnp.broadcast_to(constants(np.eye(n), packed), (n * n, *scale.shape))
    rotations = 1 if n == 2 else 12 if packed.dtype == np.float32 else 15
    state = lax.fori_loop(0, rotations, rotate, jnp.concatenate([packed / scale, unit]))
    return state[:n] * scale, state[count:].reshape(n, n, *scale.shape)


@cache
def _rotation(n: int) -> np.ndarray:
    """How a rotation that clears entry (0, 1) makes each number of the matrix and its vectors.

    It is keep × own + sign × tan × other, times the cosine if turned. The axes are then renumbered,
    so that one loop body serves every pair.
    """
    at, rules = places(n), []
    for row, column in zip(*positions(n), strict=True):
        i, j = sorted([(row + 1) % n, (column + 1) % n])
        if i > 1 or (i, j) == (0, 1):
            rules.append((at[i, j], 0, i > 1, 0, 0))
        else:
            rules.append((at[i, j], at[0, 1] if i == j else at[1 - i, j], 1, 2 * i - 1, i != j))
    for row, column in np.ndindex(n, n):
        first, j = len(positions(n)[0]) + n * row, (column + 1) % n
        rules.append((first + j, first + (j == 0), 1, (2 * j - 1) * (j < 2), j < 2))
    return np.array(rules).T


@cache
def _taylor(degree: int) -> list[list[list[float]]]:
    """For each of the a, b and c of Σ Xᵏ/k!, `[j][i]` is what multiplies qʲ pⁱ."""
    power, series = np.zeros((2, degree + 1, degree + 1, 3))
    power[0, 0, 0] = 1
    for k in range(degree + 1):
        series += power / factorial(k)
        a, b, c = np.moveaxis(power, -1, 0)
        power = np.stack([np.roll(c, 1, axis=0), a + np.roll(c, 1, axis=1), b], axis=-1)
    tables = np.moveaxis(series, -1, 0)
    return [[np.trim_zeros(row, "b").tolist() for row in t if row.any()] for t in tables]


def _reciprocals(terms: list[Tensor]) -> Tensor:
    """Σ 1/term, three at a time over a common denominator, since divisions are slow."""
    triples = zip(terms[::3], terms[1::3], terms[2::3], strict=True)
    return total([(a * b + (a + b) * c) / (a * b * c) for a, b, c in triples])


def _horner(coefficients: list[Tensor], x: Tensor) -> Tensor:
    return reduce(lambda above, coefficient: above * x + coefficient, coefficients[::-1])


def _gauss(count: int) -> list[tuple[float, float]]:
    """Nodes and weights on (0, 1), placed for eigenvalues of I + X between 0.046 and 3."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    t, centre = (nodes + 1) / 2, 0.37
    stretch = centre * (1 - t) + t
    return list(
        zip((t / stretch).tolist(), (weights / 2 * centre / stretch**2).tolist(), strict=True)
    )


def _invariants(packed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean eigenvalue, and p and q of what is left without it."""
    a = entries(packed)
    if len(a) == 2:
        p = (a[0][0] - a[1][1]) ** 2 / 4 + a[0][1] ** 2
        return (a[0][0] + a[1][1]) / 2, p, jnp.zeros_like(p)
    mean = (a[0][0] + a[1][1] + a[2][2]) * (1 / 3)
    (x, y, z), u, v, w = (a[k][k] - mean for k in range(3)), a[0][1], a[0][2], a[1][2]
    p = (x * x + y * y + z * z) / 2 + u * u + v * v + w * w
    return mean, p, x * (y * z - w * w) - u * (u * z - 2 * v * w) - v * v * y


def _combine(x: Tensor, one: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return one * identity(x) + first * x + second * _square(x)


def _square(x: Tensor) -> Tensor:
    left, right = (places(size(x))[side].T for side in positions(size(x)))
    return dot([pick(x, k) for k in left], [pick(x, k) for k in right])


def identity(like: Tensor) -> np.ndarray:
    """The packed unit matrix."""
    return constants(np.arange(len(like)) < size(like), like)


def entries(packed: Tensor) -> list[list[Tensor]]:
    """The matrix as a list of rows."""
    each = list(packed)
    return [[each[k] for k in row] for row in places(size(packed))]
