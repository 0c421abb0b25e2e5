"""The marginal log-likelihood, by importance sampling on randomly shifted lattices."""

from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from decursus.base.arrays import total
from decursus.inference.blocks import in_parallel, join
from decursus.inference.density import Block, Density, Parameters, on_lanes
from decursus.inference.lanes import apply, cholesky
from decursus.inference.sampler import CHAINS, Chains
from decursus.inference.scores import Walk, single

POINTS = 256  # in one lattice
SCALE = 0.7  # of the logistic proposal, whose SD is then 1.27 times the posterior's
TOLERANCE = 0.25  # Monte Carlo error for up to a thousand subjects; it grows as √n from there
MOST_ROUNDS = 48


class Likelihood(NamedTuple):
    """Each subject's marginal log-likelihood, and the Monte Carlo error of their sum."""

    by_subject: np.ndarray
    error: float


def marginal_likelihood(model: Density, theta: Parameters, walks: list[Walk]) -> Likelihood:
    """Integrate out the effects, spending more lattices on the blocks that need them."""
    model, theta = jax.device_put((model, single(theta)))
    subjects = sum(len(walk.part.index) for walk in walks)
    allowance = TOLERANCE**2 / min(len(walks), len(walks) * 1000 / subjects)

    def integrate(walk: Walk) -> tuple[np.ndarray, float]:
        effects, _, width = walk.chains.z.shape
        rounds = []
        while True:
            shift = walk.rng.random((effects, 1, width), np.float32)
            estimate = _one_lattice(model, theta, walk.part.block, walk.chains, shift)
            rounds.append(np.asarray(estimate, np.float64)[: len(walk.part.index)])
            if len(rounds) < 3:
                continue
            log_mean = np.logaddexp.reduce(rounds) - np.log(len(rounds))
            variance = np.exp(rounds - log_mean).var(axis=0, ddof=1) / len(rounds)
            if variance.sum() < allowance or len(rounds) == MOST_ROUNDS:
                return log_mean + variance / 2, variance.sum()  # the log of a mean is biased low

    values, variances = zip(*in_parallel(integrate, walks), strict=True)
    return Likelihood(join([walk.part for walk in walks], values), float(np.sqrt(sum(variances))))


@jax.jit
def _one_lattice(
    model: Density, theta: Parameters, block: Block, chains: Chains, shift: Array
) -> Array:
    """log of the mean weight. Logistic tails send the weights to 0 at the faces of the unit cube,
    which makes them periodic, and on periodic functions a lattice far outdoes random points."""
    factor, _ = cholesky(chains.covariance)
    effects = len(factor)

    def log_weights(points: Array) -> Array:
        uniform = jnp.clip((points + shift) % 1.0, 1e-7, 1 - 1e-7)
        low, high = jnp.log(uniform), jnp.log(1 - uniform)
        z = chains.mean + apply(factor, SCALE * (low - high))
        return model.log_density(on_lanes(theta), z, block) - total(low + high)

    points = _lattice(effects).reshape(-1, CHAINS, effects, 1).swapaxes(1, 2)
    weights = lax.map(log_weights, points).reshape(POINTS, -1)
    volume = total(jnp.log(SCALE * factor[np.arange(effects), np.arange(effects), 0]))
    return jax.nn.logsumexp(jnp.where(jnp.isnan(weights), -jnp.inf, weights), 0) + (
        volume - np.log(POINTS)
    )


@cache
def _lattice(dimensions: int) -> np.ndarray:
    """A rank-one lattice, built coordinate by coordinate to minimise the worst-case error P₂."""
    candidates = np.outer(np.arange(1, POINTS // 2, 2), np.arange(POINTS)) % POINTS / POINTS
    kernels = 1 + 10 * (candidates**2 - candidates + 1 / 6)
    product, chosen = np.ones(POINTS), []
    for _ in range(dimensions):
        chosen.append(np.argmin(kernels @ product))
        product = product * kernels[chosen[-1]]
    return candidates[chosen].T.astype(np.float32)
