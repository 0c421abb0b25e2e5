"""The Gaussian mixed model behind both Riemannian ones, with its variances by REML.

    y_ij = β₀ + β_b x̄_i + β_w (x_ij − x̄_i) + a_i + b_i t_ij + ε_ij,    (a_i, b_i) ~ N(0, σ² Λ Λᵀ)

t is the first covariate, and b_i is optional. Differences between subjects have their own
coefficient, so they cannot leak into the slope β_w. All coordinates of y share Λ and the noise
variance, so results do not depend on the basis.
"""

from typing import NamedTuple

import jax.numpy as jnp

from decursus.base.arrays import Tensor, total
from decursus.geometry import algebra
from decursus.geometry.algebra import diagonal, dot, eye, gram, pooled, product, ratio, square
from decursus.geometry.small import places, positions
from decursus.geometry.symmetric import upper
from decursus.manifold.core.voxels import Population, iterate
from decursus.manifold.models.rows import Rows

ITERATIONS = 150  # leaves 100 for the shortest steps of `_estimate`
PENALTY = 0.25  # on log det: Chung et al. (2015) keep variances off zero in this way
FADED = 1e-5  # a penalty that no longer moves the estimates, but still keeps Λ invertible
FALL, RISE = 0.8, 20  # bounds on a step's relative change, which keep a variance positive


class Model(NamedTuple):
    """β as (columns, dim, voxels), Λ, and the noise variance."""

    coefficients: Tensor
    root: Tensor
    noise: Tensor


class Fit(NamedTuple):
    """In the unit of y. `levels` is the fixed part of each subject's level.

    `effects` (effects, dim, subjects, voxels) and `covariance` are the posterior of (a_i, b_i), and
    `sds` their spread in the population.
    """

    coefficients: Tensor
    levels: Tensor
    effects: Tensor
    covariance: Tensor
    sds: Tensor
    noise_sd: Tensor
    converged: Tensor
    population: Population


def fit(rows: Rows, known: Population, *, penalised: bool) -> Fit:
    """Estimate the model unless it is `known`, and predict each subject's effects."""
    model, converged = (known["model"], True) if known else _estimate(rows, penalised)
    white, root, unit = _whiten(rows, model.root), model.root[:, :, None], rows.unit
    unexplained = (eye(root) - gram(white.random, white.random)) * model.noise
    coefficients = model.coefficients * unit
    return Fit(
        coefficients,
        levels=dot(coefficients[:, :, None], rows.design[:, None]),
        effects=product(root, gram(white.random, white.residuals(model.coefficients))) * unit,
        covariance=product(product(root, unexplained), root.swapaxes(0, 1)) * unit**2,
        sds=jnp.sqrt(square(model.root.swapaxes(0, 1)) * model.noise) * unit,
        noise_sd=jnp.sqrt(model.noise) * unit,
        converged=converged,
        population={"unit": unit, "span": rows.span, "model": model},
    )


def influence(rows: Rows, model: Model) -> tuple[Tensor, Tensor]:
    """What each subject adds to the error of β, and which of its columns could be estimated."""
    white, left = _whiten(rows, model.root), rows.left
    coefficients, covariance = _regress(white)
    gap = (coefficients[-len(left.estimate) :] - left.estimate)[:, :, None]
    scores = _embed(left.scores - product(left.grams, gap), 1)
    scores += gram(white.fixed, white.residuals(coefficients))
    return product(covariance[:, :, None], scores) * rows.unit, diagonal(covariance) > 0


def _whiten(rows: Rows, root: Tensor) -> Rows:
    """Rows that have the noise of one scan, independently. `random` multiplies Λ⁻¹ (a_i, b_i)."""
    random = product(rows.random, root[:, :, None])
    turn = algebra.whitener(product(random, random.swapaxes(0, 1)) + eye(random), 1)
    random, fixed, values = (product(turn, each) for each in (random, rows.fixed, rows.values))
    return rows._replace(random=random, fixed=fixed, values=values)


def _embed(within: Tensor, axes: int) -> Tensor:
    """Pad the leading axes from the columns of β_w to those of β."""
    return jnp.pad(within, [(len(within) + 1, 0)] * axes + [(0, 0)] * (within.ndim - axes))


def _regress(rows: Rows) -> tuple[Tensor, Tensor]:
    """Least squares: β, and its covariance in units of the noise."""
    left = rows.left
    covariance = algebra.inverse(pooled(gram(rows.fixed, rows.fixed)) + _embed(left.gram, 2))
    cross = pooled(gram(rows.fixed, rows.values)) + _embed(product(left.gram, left.estimate), 1)
    return product(covariance, cross), covariance


def _scoring(rows: Rows, root: Tensor, penalty: Tensor, relax: Tensor) -> tuple[Model, Tensor]:
    """β and the noise given Λ, Λ after a step of Fisher scoring, and twice the expected gain.

    The step is relative, to Λ (I + Δ) Λᵀ, which keeps it well conditioned.
    """
    white, left = _whiten(rows, root), rows.left
    coefficients, covariance = _regress(white)
    q, dim = white.values.shape[:2]
    residuals, gap = white.residuals(coefficients), coefficients[-len(left.gram) :] - left.estimate
    squares = pooled(square(residuals.reshape(q * dim, *residuals.shape[2:])))
    squares += left.squares + total(dot(gap, product(left.gram, gap)))
    count = rows.freedom + dim * pooled(total(rows.used))
    freedom = count - dim * jnp.sign(diagonal(covariance)).sum(axis=0) - 2 * penalty * (q + 1)
    noise = jnp.maximum(squares / jnp.maximum(freedom, 0.5), rows.floor)

    # The score is what the estimated effects and their leverage show, less what is expected.
    effects, fixed = gram(residuals, white.random), gram(white.fixed, white.random)
    seen = gram(effects, effects) / (dim * noise)
    seen += gram(fixed, product(covariance[:, :, None], fixed))
    known = upper(gram(white.random, white.random))
    (a, b), expected = positions(q), pooled(known)
    twice = algebra.constants(2 - (a == b), expected)  # an entry off the diagonal stands for two
    score = twice * ((pooled(upper(seen)) - expected) * (dim / 2) + penalty * (2 - twice))
    moments, at = pooled(known[:, None] * known), places(q)
    straight = moments[at[a[:, None], a], at[b[:, None], b]]
    crossed = moments[at[a[:, None], b], at[b[:, None], a]]
    information = (straight + crossed) / 2 - expected * expected[:, None] * (dim / count)
    information = twice * (twice[:, None] * information * (dim / 2) + penalty * eye(moments))
    step = dot(algebra.inverse(information), score)

    change = algebra.pick(step, at)
    middle = (change[0, 0] + change[-1, -1]) / 2
    radius = jnp.sqrt((change[0, 0] - middle) ** 2 + (q - 1) * change[0, -1] ** 2)
    excess = jnp.maximum((radius - middle) / FALL, (radius + middle) / RISE)
    gain = 1 / jnp.maximum(1 / relax, excess)
    root = product(root, algebra.cholesky(eye(change) + gain * change, 0.1))
    return Model(coefficients, root, noise), dot(step, score)


def _start(rows: Rows) -> Model:
    """A rough model from ordinary least squares."""
    coefficients, dim = _regress(rows)[0], rows.values.shape[1]
    squares = pooled(square(rows.residuals(coefficients).swapaxes(0, 1))) / dim
    count, weights, saturated = pooled(rows.used), pooled(rows.random**2), rows.freedom == 0
    noise = ratio(
        rows.left.squares + squares[-1] * saturated, rows.freedom + 2 * count[-1] * saturated
    )
    noise = jnp.maximum(noise, rows.floor)
    excess = jnp.maximum(squares / noise - count, count / 5)
    return Model(coefficients, jnp.sqrt(ratio(excess, weights)) * eye(weights), noise)


def _estimate(rows: Rows, penalised: bool) -> tuple[Model, Tensor]:
    """The model, and whether it converged.

    Without the penalty this is plain REML: the penalty then fades, as an interior-point method.
    """
    least, enough = (PENALTY, 1e-3) if penalised else (FADED, 1e-6)

    def step(count: Tensor, old: Model) -> tuple[Model, Tensor]:
        penalty = jnp.maximum(PENALTY * 0.5**count, least).astype(old.noise.dtype)
        # Outliers make the expected information too small, and full steps then swing to and fro.
        relax = jnp.where(count < 25, 1, jnp.where(count < 50, 0.5, 0.1)).astype(penalty.dtype)
        new, gain = _scoring(rows, old.root, penalty, relax)
        # Data without noise has no optimum, and is fitted once the noise is down to rounding.
        settled = ((gain <= enough) & (penalty <= least)) | (new.noise <= rows.floor)
        return new._replace(root=jnp.where(settled, old.root, new.root)), settled

    return iterate(step, _start(rows), pooled(rows.used[0]) == 0, ITERATIONS)
