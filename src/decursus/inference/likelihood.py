"""The marginal log-likelihood, by importance sampling on randomly shifted lattices."""

from copy import deepcopy
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from decursus.base.arrays import apply, total
from decursus.base.runtime import compiled
from decursus.inference.blocks import in_parallel, join
from decursus.inference.density import Block, Density, Packed, Parameters, on_lanes, pack
from decursus.inference.mcmc import CHAINS, lanes_last
from decursus.inference.scores import Sampler
from decursus.inference.truncation import selection

POINTS = 256  # in one lattice
SCALE, STRETCH = 0.65, 0.3  # proposals are SCALE sinh(STRETCH × logistic) / STRETCH posterior SDs
FEW_LATTICES = 6  # at most, where a pass over the data is too dear for the usual number of chains
TOLERANCE = 0.25  # Monte Carlo error for up to a thousand subjects; it grows as √n from there


class Likelihood(NamedTuple):
    """Each subject's marginal log-likelihood, and the Monte Carlo error of their sum."""

    by_subject: np.ndarray
    error: float


def marginal_likelihood(
    model: Density, theta: Parameters, samplers: list[Sampler], *, most: int = 48
) -> Likelihood:
    """Integrate out the effects, spending up to `most` lattices on the blocks that need them."""
    model, packed = jax.device_put(model), pack(theta)
    dear = samplers[0].chains.size < CHAINS
    least, most = (2, min(most, FEW_LATTICES)) if dear else (min(3, most), most)
    subjects = sum(len(sampler.batch.members) for sampler in samplers)
    allowance = TOLERANCE**2 / min(len(samplers), len(samplers) * 1000 / subjects)

    def integrate(sampler: Sampler) -> tuple[np.ndarray, float]:
        _, mean, factor = sampler.chains
        frame = jax.device_put((lanes_last(mean), lanes_last(SCALE * factor)))
        volume = np.linalg.slogdet(SCALE * factor).logabsdet - np.log(POINTS)
        rounds = []
        while True:
            shift = sampler.rng.random(frame[0].shape, np.float32)
            weights = np.asarray(_log_weights(model, packed, sampler.batch.block, *frame, shift))
            weights = np.fmax(weights, -1e30)  # NaN is overflow, far out in the tails
            top = weights.max(axis=0)
            estimate = volume + top + np.log(np.exp(weights - top).sum(axis=0))
            rounds.append(estimate[: len(sampler.batch.members)])
            if len(rounds) < least:
                continue
            log_mean = np.logaddexp.reduce(rounds) - np.log(len(rounds))
            variance = np.exp(rounds - log_mean).var(axis=0, ddof=1) / len(rounds)
            if variance.sum() < allowance or len(rounds) == most:
                log_mean += variance / 2  # the log of a mean is biased low
                return log_mean - selection(model, packed, sampler.batch)[0], variance.sum()

    values, variances = zip(*in_parallel(integrate, samplers), strict=True)
    return Likelihood(
        join([sampler.batch for sampler in samplers], values), float(np.sqrt(sum(variances)))
    )


def rough_likelihood(model: Density, theta: Parameters, samplers: list[Sampler]) -> float:
    """Always from the same random numbers, so that differences are far better than it is."""
    copies = [sampler._replace(rng=deepcopy(sampler.rng)) for sampler in samplers]
    return float(marginal_likelihood(model, theta, copies, most=2).by_subject.sum())


@compiled
def _log_weights(
    model: Density, packed: Packed, block: Block, mean: Array, factor: Array, shift: Array
) -> Array:
    """Heavy tails send the weights to 0 at the faces of the unit cube, which makes them
    periodic, and on periodic functions a lattice far outdoes random points."""

    def log_weights(points: Array) -> Array:
        uniform = jnp.clip((points + shift) % 1.0, 1e-7, 1 - 1e-7)
        low, high = jnp.log(uniform), jnp.log(1 - uniform)
        rise, fall = jnp.exp(STRETCH * (low - high)), jnp.exp(STRETCH * (high - low))
        z = mean + apply(factor[:, :, None], (rise - fall) / (2 * STRETCH))
        proposal = total(low + high - jnp.log((rise + fall) / 2))
        return model.log_density(on_lanes(packed.theta), z, block) - proposal

    points = _lattice(len(mean)).reshape(-1, CHAINS, len(mean), 1).swapaxes(1, 2)
    return lax.map(log_weights, points).reshape(POINTS, -1)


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
