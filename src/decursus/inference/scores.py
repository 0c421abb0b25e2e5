"""Each subject's score, the gradient of their marginal log-likelihood, with little noise.

Fisher's identity makes it the posterior mean of s = ∇_θ log p(y, z). Where the data pin a subject
down, s varies far more within a posterior than between subjects. But g = ∇_z log p(y, z) has
posterior mean 0, so the regression of s on g can be taken off for free, and with it nearly all
that noise. The same regression tells how a posterior moves when θ does.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from decursus.base.arrays import total
from decursus.inference.blocks import Part, in_parallel, split
from decursus.inference.density import Density, Parameters, Subjects
from decursus.inference.lanes import apply, cholesky, cross_moment
from decursus.inference.sampler import Chains, draw_noise, gradients, locate, sweep


class Regression(NamedTuple):
    """Running covariances within each posterior: of g with s, and of g with itself."""

    cross: Any
    square: Any


class Walk(NamedTuple):
    """The state of one block's chains. Its own random stream makes threads reproducible."""

    part: Part
    rng: np.random.Generator
    chains: Chains
    regression: Regression
    scores: np.ndarray
    acceptance: np.ndarray


def begin(model: Density, theta: Parameters, part: Part, rng: np.random.Generator) -> Walk:
    """Locate the posteriors of one block."""
    chains = locate(model, theta, part.block, rng)
    s, g = gradients(model, theta, part.block, chains.z)
    lanes = (1, g.shape[-1])
    empty = Regression(*(np.zeros((len(g), len(x), *lanes), np.float32) for x in (s, g)))
    regression, _ = _regress(empty, s, g, 1.0)
    return Walk(part, rng, chains, regression, np.empty(0), np.empty(0))


def begin_all(
    model: Density, theta: Parameters, subjects: Subjects, rng: np.random.Generator
) -> list[Walk]:
    """Locate everyone's posterior."""
    parts, theta = split(subjects), single(theta)
    return in_parallel(lambda *x: begin(model, theta, *x), parts, rng.spawn(len(parts)))


def advance_all(
    model: Density, theta: Parameters, walks: list[Walk], step: np.ndarray, rate: float
) -> list[Walk]:
    """One sweep and fresh scores, at parameters that have just moved by `step`."""
    model, theta, step = jax.device_put((model, single(theta), step.astype(np.float32)))

    def advance(walk: Walk) -> Walk:
        block, filled = walk.part.block, len(walk.part.index)
        noise = draw_noise(walk.rng, walk.chains)
        chains = _follow(walk.chains, walk.regression, step)
        chains, acceptance = sweep(model, theta, block, chains, noise, rate)
        regression, scores = _regress(
            walk.regression, *gradients(model, theta, block, chains.z), rate
        )
        return walk._replace(
            chains=chains,
            regression=regression,
            scores=np.asarray(scores)[:, 0, :filled],
            acceptance=np.asarray(acceptance)[:filled],
        )

    return in_parallel(advance, walks)


def all_scores(walks: list[Walk]) -> np.ndarray:
    """The latest scores, (parameters, subjects), in the order of the blocks."""
    return np.concatenate([walk.scores for walk in walks], axis=1, dtype=np.float64)


def single(theta: Parameters) -> Parameters:
    """Parameters in the engine's precision."""
    return {name: np.asarray(value, np.float32) for name, value in theta.items()}


def _solve(matrix: Array, vector: Array) -> Array:
    _, whitener = cholesky(matrix)
    return apply(jnp.swapaxes(whitener, 0, 1), apply(whitener, vector))


@jax.jit
def _regress(past: Regression, s: Array, g: Array, rate: float) -> tuple[Regression, Array]:
    """Update the regression, and correct the mean score by its earlier, independent, value."""
    mean_s, mean_g = s.mean(axis=-2, keepdims=True), g.mean(axis=-2, keepdims=True)
    scores = mean_s - total(past.cross * _solve(past.square, mean_g)[:, None])
    now = Regression(cross_moment(g - mean_g, s), cross_moment(g - mean_g, g - mean_g))
    return jax.tree.map(lambda old, new: old + rate * (new - old), past, now), scores


@jax.jit
def _follow(chains: Chains, regression: Regression, step: Array) -> Chains:
    """Carry the chains along with their posterior, to first order in the parameters' step."""
    shift = -_solve(regression.square, apply(regression.cross, step[:, None, None]))
    return Chains(chains.z + shift, chains.mean + shift, chains.covariance)
