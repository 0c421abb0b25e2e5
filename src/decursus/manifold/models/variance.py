"""The Gaussian mixed model behind both Riemannian ones, with its variances by REML.

    y_ij = β₀ + β_b x̄_i + β_w (x_ij − x̄_i) + a_i + b_i t_ij + ε_ij,    (a_i, b_i) ~ N(0, σ² Λ Λᵀ)

t is the first covariate, and b_i is optional. Differences between subjects have their own
coefficient, so they cannot leak into the slope β_w. All coordinates of y share Λ and the noise
variance, so results do not depend on the basis.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from decursus.base.arrays import Tensor, total
from decursus.geometry.algebra import (
    cholesky,
    constants,
    diagonal,
    dot,
    eye,
    gram,
    inverse,
    outer,
    pick,
    pooled,
    product,
    ratio,
    square,
    whitener,
)
from decursus.geometry.small import places, positions
from decursus.geometry.symmetric import upper
from decursus.manifold.models.rows import Leftover, Rows

ITERATIONS = 150
PENALTY = 0.25  # on log det: Chung et al. (2015) keep variances off zero in this way


class Model(NamedTuple):
    """β as (columns, dim, voxels), Λ, and the noise variance."""

    coefficients: Tensor
    root: Tensor
    noise: Tensor


class _Whitened(NamedTuple):
    """Rows that have the noise of one scan, independently. `random` multiplies Λ⁻¹ (a_i, b_i)."""

    random: Tensor
    fixed: Tensor
    values: Tensor

    def residuals(self, coefficients: Tensor) -> Tensor:
        return self.values - product(self.fixed, coefficients[:, :, None])


def _whiten(rows: Rows, root: Tensor) -> _Whitened:
    random = product(rows.random, root[:, :, None])
    turn = whitener(outer(random) + eye(random), 1)
    return _Whitened(*(product(turn, each) for each in (random, rows.fixed, rows.values)))


def _embed(within: Tensor, axes: int) -> Tensor:
    """Pad the leading axes from the columns of β_w to those of β."""
    return jnp.pad(within, [(len(within) + 1, 0)] * axes + [(0, 0)] * (within.ndim - axes))


def _regress(white: _Whitened, left: Leftover) -> tuple[Tensor, Tensor]:
    """Generalised least squares: β, and its covariance in units of the noise."""
    covariance = inverse(pooled(gram(white.fixed, white.fixed)) + _embed(left.gram, 2))
    cross = pooled(gram(white.fixed, white.values)) + _embed(product(left.gram, left.estimate), 1)
    return product(covariance, cross), covariance


def _scoring(
    rows: Rows, left: Leftover, root: Tensor, penalty: Tensor, relax: Tensor
) -> tuple[Model, Tensor]:
    """β and the noise given Λ, Λ after a step of Fisher scoring, and twice the expected gain.

    The step is relative, to Λ (I + Δ) Λᵀ, which keeps it well conditioned.
    """
    white = _whiten(rows, root)
    coefficients, covariance = _regress(white, left)
    q, dim = white.values.shape[:2]
    residuals, gap = white.residuals(coefficients), coefficients[-len(left.gram) :] - left.estimate
    squares = pooled(square(residuals.reshape(q * dim, *residuals.shape[2:])))
    squares += left.squares + total(dot(gap, product(left.gram, gap)))
    count = left.freedom + dim * pooled(total(rows.used))
    freedom = count - dim * jnp.sign(diagonal(covariance)).sum(axis=0) - 2 * penalty * (q + 1)
    noise = jnp.maximum(squares / jnp.maximum(freedom, 0.5), left.floor)

    # The score is what the estimated effects and their leverage show, less what is expected.
    effects, fixed = gram(residuals, white.random), gram(white.fixed, white.random)
    seen = gram(effects, effects) / (dim * noise)
    seen += gram(fixed, product(covariance[:, :, None], fixed))
    known = upper(gram(white.random, white.random))
    (a, b), expected = positions(q), pooled(known)
    twice = constants(2 - (a == b), expected)  # an entry off the diagonal stands for two
    score = twice * ((pooled(upper(seen)) - expected) * (dim / 2) + penalty * (2 - twice))
    moments, at = pooled(known[:, None] * known), places(q)
    straight = moments[at[a[:, None], a], at[b[:, None], b]]
    crossed = moments[at[a[:, None], b], at[b[:, None], a]]
    information = (straight + crossed) / 2 - expected * expected[:, None] * (dim / count)
    information = twice * (twice[:, None] * information * (dim / 2) + penalty * eye(moments))
    step = dot(inverse(information), score)

    change = pick(step, at)
    middle = (change[0, 0] + change[-1, -1]) / 2
    radius = jnp.sqrt((change[0, 0] - middle) ** 2 + (q - 1) * change[0, -1] ** 2)
    gain = 1 / jnp.maximum(1 / relax, jnp.maximum((radius - middle) / 0.8, (radius + middle) / 20))
    root = product(root, cholesky(eye(change) + gain * change, 0.1))
    return Model(coefficients, root, noise), dot(step, score)


def _start(rows: Rows, left: Leftover) -> Model:
    """A rough model from ordinary least squares."""
    dim, white = rows.values.shape[1], _Whitened(*rows[:3])
    coefficients, _ = _regress(white, left)
    squares = pooled(square(white.residuals(coefficients).swapaxes(0, 1))) / dim
    count, weights = pooled(rows.used), pooled(rows.random**2)
    noise = ratio(
        left.squares + squares[-1] * (left.freedom == 0),
        left.freedom + 2 * count[-1] * (left.freedom == 0),
    )
    noise = jnp.maximum(noise, left.floor)
    excess = jnp.maximum(squares / noise - count, count / 5)
    return Model(coefficients, jnp.sqrt(ratio(excess, weights)) * eye(weights), noise)


def estimate(rows: Rows, left: Leftover, *, penalised: bool) -> tuple[Model, Tensor]:
    """The model, and whether it converged.

    Without the penalty this is plain REML: the penalty then fades, as an interior-point method.
    """
    least, enough = (PENALTY, 1e-3) if penalised else (1e-5, 1e-6)

    def step(state: tuple[Any, Model, Tensor]) -> tuple[Any, Model, Tensor]:
        count, old, done = state
        penalty = jnp.maximum(PENALTY * 0.5**count, least).astype(old.noise.dtype)
        # Outliers make the expected information too small, and full steps then swing to and fro.
        relax = jnp.where(count < 25, 1, jnp.where(count < 50, 0.5, 0.1)).astype(penalty.dtype)
        new, gain = _scoring(rows, left, old.root, penalty, relax)
        # Data without noise has no optimum, and is fitted once the noise is down to rounding.
        settled = ((gain <= enough) & (penalty <= least)) | (new.noise <= left.floor)
        new = new._replace(root=jnp.where(settled, old.root, new.root))
        return count + 1, jax.tree.map(lambda a, b: jnp.where(done, a, b), old, new), done | settled

    _, model, done = lax.while_loop(
        lambda state: (state[0] < ITERATIONS) & ~state[2].all(),
        step,
        (0, _start(rows, left), pooled(rows.used[0]) == 0),
    )
    return model, done


def predict(rows: Rows, model: Model) -> tuple[Tensor, Tensor]:
    """The posterior mean (effects, dim, subjects, voxels) and covariance of (a_i, b_i)."""
    white, root = _whiten(rows, model.root), model.root[:, :, None]
    mean = product(root, gram(white.random, white.residuals(model.coefficients)))
    unexplained = (eye(root) - gram(white.random, white.random)) * model.noise
    return mean, product(product(root, unexplained), root.swapaxes(0, 1))


def influence(rows: Rows, left: Leftover, model: Model) -> tuple[Tensor, Tensor]:
    """What each subject adds to the error of β, and which of its columns could be estimated."""
    white = _whiten(rows, model.root)
    coefficients, covariance = _regress(white, left)
    gap = (coefficients[-len(left.estimate) :] - left.estimate)[:, :, None]
    scores = _embed(left.scores - product(left.grams, gap), 1)
    scores += gram(white.fixed, white.residuals(coefficients))
    return product(covariance[:, :, None], scores), diagonal(covariance) > 0
