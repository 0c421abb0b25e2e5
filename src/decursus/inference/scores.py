"""Each subject's score, the gradient of their marginal log-likelihood, with little noise.

Fisher's identity makes it the posterior mean of s = ∇_θ log p(y, z). Where the data pin a subject
down, s varies far more within a posterior than between subjects. But g = ∇_z log p(y, z) has
posterior mean 0, so the regression of s on g can be taken off for free, and with it nearly all
that noise. The same regression tells how a posterior moves when θ does. Stein's identity
gives quadratic terms with mean 0 too, which take off two thirds of what is left.
"""

from copy import deepcopy
from math import comb
from typing import NamedTuple

import jax
import numpy as np

from decursus.inference.blocks import MANY, Batch, in_parallel, split
from decursus.inference.density import Density, Packed, Parameters, Subjects, flatten, pack
from decursus.inference.mcmc import (
    CHAINS,
    FEW_CHAINS,
    Chains,
    adapt,
    chains_for,
    gradients,
    locate,
    slowed,
    sweep,
    white_cloud,
)
from decursus.inference.truncation import selection

# A rate of acceptance. Under it, narrow posteriors have moved faster than few chains can learn.
LEFT_BEHIND = 0.4
MOST_QUADRATIC = 30_000_000  # coefficients in all, beyond which a fit does with the linear ones


class Regression(NamedTuple):
    """For each subject, the coefficients of −s on some terms, and the terms' running covariance."""

    coefficients: np.ndarray
    covariance: np.ndarray


class Sampler(NamedTuple):
    """The state of one block's chains. Its own random stream makes threads reproducible.

    `lost` is the share of gradients that overflowed.
    """

    batch: Batch
    rng: np.random.Generator
    chains: Chains
    linear: Regression
    quadratic: Regression | None = None
    scores: np.ndarray = np.empty(0)
    acceptance: np.ndarray = np.empty(0)
    lost: np.ndarray = np.empty(0)

    @property
    def response(self) -> np.ndarray:
        """When the parameters move by a step, a subject's posterior moves by `response @ step`."""
        return self.linear.coefficients

    def following(self, step: np.ndarray) -> Chains:
        """The chains, moved as their posteriors are by a step of the parameters."""
        moved = self.response @ step.astype(np.float32)[:, None]
        return self.chains._replace(mean=self.chains.mean + moved)


def begin(
    model: Density, theta: Parameters, subjects: Subjects, rng: np.random.Generator
) -> list[Sampler]:
    """Locate everyone's posterior."""
    batches, packed = split(subjects, model.arrange), pack(theta)
    count = FEW_CHAINS if len(subjects.counts) >= MANY else chains_for(subjects)

    def one(batch: Batch, rng: np.random.Generator) -> Sampler:
        return _fresh(model, packed, batch, rng, locate(model, packed, batch.block, rng, count))

    return in_parallel(one, batches, rng.spawn(len(batches)))


def resume(
    model: Density, theta: Parameters, subjects: Subjects, samplers: list[Sampler]
) -> list[Sampler]:
    """Carry chains over to another model of the same effects. The old samplers stay as they are."""
    packed = pack(theta)

    def one(batch: Batch, sampler: Sampler) -> Sampler:
        return _fresh(model, packed, batch, deepcopy(sampler.rng), sampler.chains)

    return in_parallel(one, split(subjects, model.arrange), samplers)


def measure_response(
    model: Density, packed: Packed, batch: Batch, draws: list[np.ndarray]
) -> np.ndarray:
    """How each posterior moves with the parameters, from some sets of draws."""
    return _first_regression(model, packed, batch, draws).coefficients


def _first_regression(
    model: Density, packed: Packed, batch: Batch, draws: list[np.ndarray]
) -> Regression:
    s, g, _ = zip(*(gradients(model, packed, batch.block, z) for z in draws), strict=True)
    return _regress(None, np.dstack(s), np.dstack(g), 1.0)


def _fresh(
    model: Density, packed: Packed, batch: Batch, rng: np.random.Generator, chains: Chains
) -> Sampler:
    cloud = chains.mean + chains.factor @ white_cloud(rng, chains.u.shape[1])
    draws = np.split(cloud, CHAINS // chains.size, axis=-1)
    return Sampler(batch, rng, chains, _first_regression(model, packed, batch, draws))


def advance(
    model: Density,
    theta: Parameters,
    samplers: list[Sampler],
    rate: float,
    step: np.ndarray | None = None,
) -> list[Sampler]:
    """One sweep and fresh scores, at parameters that have just moved by `step`.

    The list is renewed in place, since samplers take most of a large fit's memory.
    """
    moved = np.zeros(len(flatten(theta))) if step is None else step
    model, packed = jax.device_put(model), pack(theta)

    subjects, effects, parameters = samplers[0].response.shape
    quadratics = len(samplers) * subjects * comb(effects + 1, 2) * parameters
    second_order = samplers[0].chains.size == CHAINS and quadratics <= MOST_QUADRATIC

    def renew(k: int) -> None:
        sampler = samplers[k]
        block, filled = sampler.batch.block, len(sampler.batch.members)
        chains, acceptance = sweep(model, packed, block, sampler.following(moved), sampler.rng)
        if chains.size < CHAINS and np.median(acceptance[:filled]) < LEFT_BEHIND:
            chains = locate(model, packed, block, sampler.rng, chains.size, chains)
            chains, acceptance = sweep(model, packed, block, chains, sampler.rng)
        s, g, lost = gradients(model, packed, block, chains.z)
        # The regressions are the earlier ones, so that they are independent of these draws.
        left, quadratic = s + sampler.response.mT @ g, None
        scores = chain_mean(left)
        if second_order:
            terms = _stein_terms(chains, g)
            past = sampler.quadratic or _untaught(terms, s)
            scores += past.coefficients.mT @ chain_mean(terms)
            quadratic = _regress(past, left, terms, rate)
        regressions = _regress(sampler.linear, s, g, rate), quadratic
        scores = scores[:filled, :, 0] - selection(model, packed, sampler.batch)[1]
        results = scores, acceptance[:filled], lost[:filled]
        samplers[k] = Sampler(
            sampler.batch, sampler.rng, adapt(chains, rate), *regressions, *results
        )

    in_parallel(renew, range(len(samplers)))
    return samplers


def all_scores(samplers: list[Sampler]) -> np.ndarray:
    """The latest scores, (subjects, parameters), in the order of the blocks."""
    return np.concatenate([sampler.scores for sampler in samplers], dtype=np.float64)


def thinned(samplers: list[Sampler], most: int) -> tuple[list[Sampler], float]:
    """An even sample of the blocks, and how many subjects each of its own stands for."""
    sample = samplers[:: 1 + len(samplers) // most]
    everyone, kept = (
        sum(len(sampler.batch.members) for sampler in each) for each in (samplers, sample)
    )
    return sample, everyone / kept


def chain_mean(x: np.ndarray) -> np.ndarray:
    """The mean over the last axis. On so short an axis a product is much faster than a sum."""
    return x @ np.full((x.shape[-1], 1), 1 / x.shape[-1], x.dtype)


def _stein_terms(chains: Chains, g: np.ndarray) -> np.ndarray:
    """∂(u_i u_j p)/p for whitened effects u, (subjects, pairs, chains), with posterior mean 0."""
    u, slope = chains.u.astype(np.float32), (chains.factor.mT @ g).astype(np.float32)
    i, j = np.triu_indices(u.shape[1])
    return slope[:, i] * u[:, j] + slope[:, j] * u[:, i] + np.float32(2) * (i == j)[:, None]


def _untaught(terms: np.ndarray, s: np.ndarray) -> Regression:
    """One sweep has fewer draws than there are terms, so they start from a Gaussian's variance."""
    subjects, count, chains = terms.shape
    return Regression(
        np.zeros((subjects, count, s.shape[1]), np.float32), 4 * chains * np.eye(count)
    )


def _regress(past: Regression | None, s: np.ndarray, g: np.ndarray, rate: float) -> Regression:
    """Recursive least squares of −s on g, forgetting at `rate`."""
    g = g - chain_mean(g)
    rate = slowed(rate, g.shape[-1])
    covariance = rate * (g.astype(np.float64) @ g.mT) + (
        (1 - rate) * past.covariance if past else 0
    )
    ridge = np.eye(g.shape[1]) * (1e-9 * covariance + 1e-12)
    gain = (rate * np.linalg.solve(covariance + ridge, g)).astype(np.float32)
    gain -= chain_mean(gain)  # exactly, since the mean of s can be large
    if past is None:
        return Regression(-gain @ s.mT, covariance)
    return Regression(past.coefficients - gain @ (s.mT + g.mT @ past.coefficients), covariance)
