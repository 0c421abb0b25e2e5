"""The Gaussian mixed model behind both Riemannian ones, with its variances by REML.

    y_ij = β₀ + β_b x̄_i + β_w (x_ij − x̄_i) + a_i + b_i t_ij + ε_ij,    (a_i, b_i) ~ N(0, Λ Λᵀ)

t is the first covariate, and b_i is optional. Differences between subjects have their own
coefficient, so they cannot leak into the slope β_w. All coordinates of y share Λ and the noise
variance, so results do not depend on the basis.

A subject enters through one or two *rows*: their mean and their slope, each scaled to have the
noise of one scan. What those leave over informs only β_w and the noise.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from decursus.base.arrays import Tensor, total
from decursus.manifold.algebra import (
    cholesky,
    diagonal,
    gram,
    identity,
    inverse,
    pooled,
    product,
    ratio,
    whitener,
)
from decursus.manifold.lines import Times

ITERATIONS = 100
PENALTY = 0.25  # on log det: Chung et al. (2015) keep variances off zero in this way


class Rows(NamedTuple):
    """Arrays (rows, columns, subjects, voxels), and which rows exist."""

    random: Tensor
    fixed: Tensor
    values: Tensor
    used: Tensor


class Leftover(NamedTuple):
    """The regression on what the rows leave over. `scores` are each subject's Xᵀ residuals."""

    grams: Tensor
    estimate: Tensor
    scores: Tensor
    squares: Tensor
    freedom: Tensor


class Model(NamedTuple):
    """β as (columns, dim, voxels), Λ, and the noise variance."""

    coefficients: Tensor
    root: Tensor
    noise: Tensor


def reduce(times: Times, x: Tensor, y: Tensor, slopes: bool) -> tuple[Rows, Leftover]:
    """The sufficient statistics of x and y, each (columns, visits, subjects, voxels)."""
    x_mean, y_mean, one = times.level(x), times.level(y), jnp.ones_like(times.count)[None]
    dx, dy = (x - x_mean[:, None]) * times.present, (y - y_mean[:, None]) * times.present
    dx = dx * (total(dx.swapaxes(0, 1) ** 2) > (8 * jnp.finfo(x.dtype).eps * x_mean) ** 2)[:, None]
    weights = [times.count]
    random, fixed, values = [one], [jnp.concatenate([one, x_mean, 0 * x_mean])], [y_mean]
    if slopes:
        x_slope, y_slope = times.slope(dx), times.slope(dy)
        dx = (dx - x_slope[:, None] * times.deviation).at[0].set(0)
        dy = dy - y_slope[:, None] * times.deviation
        weights.append(times.spread)
        random = [jnp.concatenate([one, times.mean[None]]), jnp.concatenate([0 * one, one])]
        fixed.append(jnp.concatenate([0 * one, 0 * x_mean, x_slope]))
        values.append(y_slope)
    scale = jnp.sqrt(jnp.stack(weights))[:, None]
    used = (scale[:, 0] > 0).astype(y.dtype)
    rows = Rows(*(scale * jnp.stack(each) for each in (random, fixed, values)), used)
    dx, dy = dx.swapaxes(0, 1), dy.swapaxes(0, 1)
    grams = gram(dx, dx)
    estimate = product(inverse(pooled(grams)), pooled(gram(dx, dy)))
    residuals = dy - product(dx, estimate[:, :, None])
    squares, freedom = pooled(total(total(residuals**2))), pooled(times.count - total(used))
    return rows, Leftover(grams, estimate, gram(dx, residuals), squares, freedom * len(y))


class _Whitened(NamedTuple):
    """Rows with unit covariance. `random` multiplies effects of unit variance."""

    random: Tensor
    fixed: Tensor
    values: Tensor
    noise: Tensor

    def residuals(self, coefficients: Tensor) -> Tensor:
        return self.values - product(self.fixed, coefficients[:, :, None])


def _whiten(rows: Rows, root: Tensor, noise: Tensor) -> _Whitened:
    random = product(rows.random, root[:, :, None])
    turn = whitener(product(random, random.swapaxes(0, 1)) + noise * identity(random), noise)
    parts = (product(turn, each) for each in (random, rows.fixed, rows.values))
    return _Whitened(*parts, turn * rows.used * jnp.sqrt(noise))


def _embed(within: Tensor, axes: int) -> Tensor:
    """Pad the leading axes from the columns of β_w to those of β."""
    return jnp.pad(within, [(len(within) + 1, 0)] * axes + [(0, 0)] * (within.ndim - axes))


def _regress(white: _Whitened, left: Leftover, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Generalised least squares: β and its covariance."""
    weight = pooled(left.grams) / noise
    covariance = inverse(pooled(gram(white.fixed, white.fixed)) + _embed(weight, 2))
    cross = pooled(gram(white.fixed, white.values)) + _embed(product(weight, left.estimate), 1)
    return product(covariance, cross), covariance


def _scoring(rows: Rows, left: Leftover, model: Model, penalty: Tensor) -> tuple[Model, Tensor]:
    """One step of Fisher scoring, and twice the log-likelihood that it is expected to gain.

    The step is relative, to Λ (I + Δ) Λᵀ and noise × (1 + δ), which keeps it well conditioned.
    """
    white = _whiten(rows, model.root, model.noise)
    coefficients, covariance = _regress(white, left, model.noise)
    q, dim = white.values.shape[:2]
    residuals, fixed = white.residuals(coefficients).swapaxes(0, 1), white.fixed.swapaxes(0, 1)
    leverage = gram(fixed, product(covariance[:, :, None], fixed))
    excess = gram(residuals, residuals) + dim * (leverage - identity(leverage))

    # What each parameter adds to the rows' covariance: an orthonormal basis for Δ, then the noise.
    basis = _basis(q).astype(excess.dtype)
    outer = white.random[:, None, :, None] * white.random[None, :, None, :]
    outer = outer.reshape(q * q, q * q, *outer.shape[-2:])
    own = product(white.noise, white.noise.swapaxes(0, 1)).reshape(q * q, 1, *outer.shape[-2:])
    effects = jnp.concatenate([product(outer, basis[..., None, None]), own], axis=1)
    score = pooled(total(effects * excess.reshape(own.shape))) / 2
    information = pooled(gram(effects, effects)) * (dim / 2)

    k, last = len(left.estimate), identity(information)[-1]
    gap, weight = coefficients[-k:] - left.estimate, pooled(left.grams) / model.noise
    squares = left.squares / model.noise + total(total(gap * product(weight, gap)))
    squares += dim * total(total(weight * covariance[-k:, -k:]))
    diagonals = np.append(basis[:: q + 1].sum(axis=0), 1).astype(excess.dtype)[:, None]
    score += last * (squares - left.freedom) / 2 + penalty * diagonals
    information += last * last[:, None] * left.freedom / 2 + penalty * identity(information)

    step = total(inverse(information) * score[:, None])
    change = total(basis.T[..., None] * step[:-1, None]).reshape(q, q, -1)
    middle = total(diagonal(change)) / q
    radius = jnp.sqrt(total(total((change - middle * identity(change)) ** 2)) / 2)
    fall, rise = jnp.maximum(radius - middle, -step[-1]), jnp.maximum(radius + middle, step[-1])
    gain = 1 / jnp.maximum(1, jnp.maximum(fall / 0.8, rise / 20))
    root = product(model.root, cholesky(identity(change) + gain * change, 0.1))
    return Model(coefficients, root, model.noise * (1 + gain * step[-1])), total(step * score)


def _basis(q: int) -> np.ndarray:
    """Columns that are symmetric matrices, flattened."""
    half = 0.5**0.5
    return np.array([[1.0]] if q == 1 else [[1, 0, 0], [0, half, 0], [0, half, 0], [0, 0, 1]])


def _start(rows: Rows, left: Leftover) -> tuple[Model, Tensor]:
    """A rough model from ordinary least squares, and the least noise that rounding allows."""
    q, dim = rows.values.shape[:2]
    white = _Whitened(rows.random, rows.fixed, rows.values, None)
    coefficients, _ = _regress(white, left, 1.0)
    squares = pooled(total(white.residuals(coefficients).swapaxes(0, 1) ** 2)) / dim
    size = ratio(pooled(total(total(rows.values**2))), dim * pooled(rows.used[0]))
    floor = (16 * jnp.finfo(size.dtype).eps) ** 2 * size + 1e-30
    rough = ratio(squares[-1], 2 * pooled(rows.used[-1]))
    noise = jnp.where(left.freedom > 0, ratio(left.squares, left.freedom), rough)
    noise = jnp.maximum(noise, floor)
    weights = diagonal(pooled(rows.random**2))
    excess = jnp.maximum(squares - noise * pooled(rows.used), noise * pooled(rows.used) / 5)
    root = jnp.sqrt(ratio(excess, weights)) * identity(pooled(rows.random))
    return Model(coefficients, root, noise), floor


def estimate(rows: Rows, left: Leftover, *, penalised: bool) -> tuple[Model, Tensor]:
    """The model, and whether it converged.

    Without the penalty this is plain REML: the penalty then fades, as an interior-point method.
    """
    model, floor = _start(rows, left)
    least = PENALTY if penalised else 1e-5

    def step(state: tuple[Any, Model, Tensor]) -> tuple[Any, Model, Tensor]:
        count, old, done = state
        penalty = jnp.maximum(PENALTY * 0.5**count, least).astype(floor.dtype)
        new, gain = _scoring(rows, left, old, penalty)
        # Data without noise has no optimum, and is fitted once the noise is down to rounding.
        settled = (~(gain > 1e-4) & (penalty <= least)) | (new.noise <= floor)
        new = jax.tree.map(lambda a, b: jnp.where(done, a, b), old, new)
        return count + 1, new, done | settled

    _, model, done = lax.while_loop(
        lambda state: (state[0] < ITERATIONS) & ~state[2].all(),
        step,
        (0, model, pooled(rows.used[0]) == 0),
    )
    return model, done


def predict(rows: Rows, model: Model) -> tuple[Tensor, Tensor]:
    """The posterior mean (effects, dim, subjects, voxels) and covariance of (a_i, b_i)."""
    white, root = _whiten(rows, model.root, model.noise), model.root[:, :, None]
    mean = product(root, gram(white.random, white.residuals(model.coefficients)))
    unexplained = identity(root) - gram(white.random, white.random)
    return mean, product(product(root, unexplained), root.swapaxes(0, 1))


def influence(rows: Rows, left: Leftover, model: Model) -> tuple[Tensor, Tensor]:
    """What each subject adds to the error of β, and which of its columns could be estimated."""
    white = _whiten(rows, model.root, model.noise)
    coefficients, covariance = _regress(white, left, model.noise)
    gap = (coefficients[-len(left.estimate) :] - left.estimate)[:, :, None]
    scores = _embed(left.scores - product(left.grams, gap), 1) / model.noise
    scores += gram(white.fixed, white.residuals(coefficients))
    return product(covariance[:, :, None], scores), diagonal(covariance) > 0


def unit(times: Times, y: Tensor) -> Tensor:
    """A size to divide y by first, so that no power of a variance overflows."""
    size = (jnp.abs(y) * times.present).max(axis=(0, 1, 2))
    return jnp.where(size > 0, size, 1)
