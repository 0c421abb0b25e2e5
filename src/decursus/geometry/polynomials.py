"""Matrix functions for the sampler's inner loop, from products alone.

A fit differentiates millions of matrices, and an eigendecomposition of a 12 × 12 one costs as much
as a hundred products. Arrays are (chains, n, n, subjects), so a chain's matrices stay in cache.
"""

from functools import cache
from math import factorial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.polynomial import Chebyshev, Polynomial

from decursus.base.arrays import Tensor, total
from decursus.geometry.algebra import add_up, dot, matmul, stored

NEAR = (0.47, 2.12)  # eigenvalues for which polynomials stand in for log

type Powers = tuple[Tensor, ...]


def times(a: Tensor, b: Tensor) -> Tensor:
    """A B."""
    return _times(*jnp.broadcast_arrays(a, b))


def _multiply(a: Tensor, b: Tensor) -> Tensor:
    return stored(total([a[:, :, k, None] * b[:, None, k] for k in range(b.shape[1])]))


def _pull_back(factors: tuple[Tensor, Tensor], g: Tensor) -> tuple[Tensor, Tensor]:
    (a, b), g = factors, stored(g)
    return _multiply(g, b.swapaxes(1, 2)), _multiply(a.swapaxes(1, 2), g)


# Left to itself, autodiff would turn each term of the sum into a loop of its own.
_times = jax.custom_vjp(_multiply)
_times.defvjp(lambda a, b: (_multiply(a, b), (a, b)), _pull_back)


def powers(a: Tensor) -> Powers:
    """A to A⁴, after which each product adds 4 to the degree of a polynomial."""
    second = times(a, a)
    return a, second, times(second, a), times(second, second)


def exponential(of: Powers, factor: Tensor) -> Tensor:
    """exp(factor × A), to single precision while its eigenvalues lie between 1/5 and 5."""
    half = jnp.atleast_2d(factor)[:, None, None] / 2
    terms = [1.0, *(stored(half**k / factorial(k)) for k in range(1, 9))]
    root = _polynomial(of, terms)
    return times(root, root)


@jax.custom_vjp
def log_square(s: Tensor) -> Tensor:
    """‖log S‖², the squared distance of an SPD matrix from the identity."""
    return _log_square(s)[0]


def _log_square(s: Tensor) -> tuple[Tensor, Tensor]:
    """The value, and its gradient 2 S⁻¹ log S."""
    low, high = NEAR
    of = powers(stored((2 * s - (low + high) * _identity(s)) / (high - low)))
    log, slope = (_polynomial(of, coefficients) for coefficients in _interpolants())
    series = _norm_square(log), slope
    # Chebyshev's T₄ lies within ±1 on that range, and grows fast outside it.
    near = _norm_square(8 * (of[3] - of[1]) + _identity(s)) <= s.shape[1] + 0.01

    def mend() -> tuple[Tensor, Tensor]:
        values, vectors = jnp.linalg.eigh(jnp.moveaxis(s, -1, 1))
        logs = jnp.log(values)
        exact = matmul(vectors * (2 * logs / values)[..., None, :], vectors.mT)
        mended = jnp.where(near[:, None, None], slope, jnp.moveaxis(exact, 1, -1))
        return jnp.where(near, series[0], (logs**2).sum(axis=-1)), mended

    return lax.cond(near.all(), lambda: series, mend)


log_square.defvjp(_log_square, lambda slope, g: (g[:, None, None] * slope,))


@cache
def _interpolants() -> list[list[float]]:
    functions = (np.log, lambda x: 2 * np.log(x) / x)
    fits = (Chebyshev.interpolate(f, 12, NEAR).convert(NEAR, Polynomial) for f in functions)
    return [fit.coef.tolist() for fit in fits]


def _polynomial(of: Powers, coefficients: list[Tensor]) -> Tensor:
    low = coefficients[0] * _identity(of[0]) + dot(coefficients[1:5], of)
    if len(coefficients) == 5:
        return stored(low)
    return stored(low + times(of[3], _polynomial(of, [0.0, *coefficients[5:]])))


def _norm_square(a: Tensor) -> Tensor:
    return add_up(a.reshape(len(a), -1, a.shape[-1]) ** 2, 1)


def _identity(like: Tensor) -> np.ndarray:
    return np.eye(like.shape[1], dtype=like.dtype)[..., None]
