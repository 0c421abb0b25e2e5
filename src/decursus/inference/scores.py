"""Each subject's score, the gradient of their marginal log-likelihood, with little noise.

Fisher's identity makes it the posterior mean of s = ∇_θ log p(y, z). Where the data pin a subject
down, s varies far more within a posterior than between subjects. But g = ∇_z log p(y, z) has
posterior mean 0, so the regression of s on g can be taken off for free, and with it nearly all
that noise. The same regression tells how a posterior moves when θ does.
"""

from typing import NamedTuple

import jax
import numpy as np

from decursus.inference.blocks import Part, in_parallel, split
from decursus.inference.density import Density, Parameters, Subjects, flatten
from decursus.inference.sampler import Chains, adapt, gradients, locate, sweep


class Walk(NamedTuple):
    """The state of one block's chains. Its own random stream makes threads reproducible.

    When the parameters move by a step, a subject's posterior moves by `response @ step`.
    `roughness` is the running covariance of g.
    """

    part: Part
    rng: np.random.Generator
    chains: Chains
    response: np.ndarray
    roughness: np.ndarray
    scores: np.ndarray = np.empty(0)
    acceptance: np.ndarray = np.empty(0)


def begin(
    model: Density, theta: Parameters, subjects: Subjects, rng: np.random.Generator
) -> list[Walk]:
    """Locate everyone's posterior."""
    parts, theta = split(subjects), single(theta)

    def one(part: Part, rng: np.random.Generator) -> Walk:
        chains = locate(model, theta, part.block, rng)
        s, g = gradients(model, theta, part.block, chains.z)
        nothing = np.zeros((*g.shape[:2], s.shape[1]), np.float32)
        return _regress(Walk(part, rng, chains, nothing, np.zeros(())), s, g, 1.0)

    return in_parallel(one, parts, rng.spawn(len(parts)))


def advance(
    model: Density,
    theta: Parameters,
    walks: list[Walk],
    rate: float,
    step: np.ndarray | None = None,
) -> list[Walk]:
    """One sweep and fresh scores, at parameters that have just moved by `step`."""
    moved = (np.zeros(len(flatten(theta))) if step is None else step).astype(np.float32)[:, None]
    model, theta = jax.device_put((model, single(theta)))

    def one(walk: Walk) -> Walk:
        block, filled = walk.part.block, len(walk.part.members)
        chains = walk.chains._replace(mean=walk.chains.mean + walk.response @ moved)
        chains, acceptance = sweep(model, theta, block, chains, walk.rng)
        s, g = gradients(model, theta, block, chains.z)
        # The regression is the earlier one, so that it is independent of these draws.
        scores = chain_mean(s) + walk.response.mT @ chain_mean(g)
        walk = walk._replace(
            chains=adapt(chains, rate), scores=scores[:filled, :, 0], acceptance=acceptance[:filled]
        )
        return _regress(walk, s, g, rate)

    return in_parallel(one, walks)


def all_scores(walks: list[Walk]) -> np.ndarray:
    """The latest scores, (subjects, parameters), in the order of the blocks."""
    return np.concatenate([walk.scores for walk in walks], dtype=np.float64)


def single(theta: Parameters) -> Parameters:
    """Parameters in the engine's precision."""
    return {name: np.asarray(value, np.float32) for name, value in theta.items()}


def chain_mean(x: np.ndarray) -> np.ndarray:
    """The mean over the last axis. On so short an axis a product is much faster than a sum."""
    return x @ np.full((x.shape[-1], 1), 1 / x.shape[-1], x.dtype)


def _regress(walk: Walk, s: np.ndarray, g: np.ndarray, rate: float) -> Walk:
    """Recursive least squares of −s on g, which forgets at `rate`."""
    g = g - chain_mean(g)
    roughness = (1 - rate) * walk.roughness + rate * (g.astype(np.float64) @ g.mT)
    ridge = np.eye(g.shape[1]) * (1e-9 * roughness + 1e-12)
    gain = (rate * np.linalg.inv(roughness + ridge) @ g).astype(np.float32)
    residual = s + walk.response.mT @ g
    response = walk.response - gain @ (residual - chain_mean(residual)).mT
    return walk._replace(response=response, roughness=roughness)
