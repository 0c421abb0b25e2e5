"""The Hessian of the marginal log-likelihood, by Louis' identity."""

from itertools import product

import jax
import numpy as np

from decursus.inference.blocks import in_parallel
from decursus.inference.density import Density, Parameters, flatten, pack, unflatten
from decursus.inference.mcmc import gradients
from decursus.inference.scores import Sampler, chain_mean, thinned
from decursus.inference.truncation import selection

ENOUGH_BLOCKS = 40  # a larger cohort's Hessian is taken from an even sample of its blocks
MOST_AXES = 160  # each costs up to a pass over the data
SHARE = 12  # passes in one task, so that few blocks still fill every core
STEP = 0.1  # the step of the finite differences, in standard errors
FEWEST_DRAWS = 1000  # over all subjects, for one axis


def abreast(samplers: list[Sampler]) -> int:
    """How many axes one pass measures, each on some of the chains."""
    draws = sum(len(each.batch.members) * each.chains.size for each in samplers)
    return max(x for x in (1, 2, 4) if x == 1 or draws >= x * FEWEST_DRAWS)


def observed_information(
    model: Density, theta: Parameters, samplers: list[Sampler], axes: np.ndarray
) -> np.ndarray:
    """The observed information −E[∂s/∂θ] − Cov(s) along `axes`, columns about one SE long.

    Both terms can dwarf their difference. They are small if the effects follow the parameters,
    z = z₀ + response (θ − θ₀), a change of variables that leaves the likelihood as it is.
    """
    samplers, weight = thinned(samplers, ENOUGH_BLOCKS)
    together, count, chains = abreast(samplers), axes.shape[1], samplers[0].chains.size
    padded = np.pad(STEP * axes, ((0, 0), (0, -count % together))).astype(np.float32)
    steps = padded.reshape(len(axes), -1, together).repeat(chains // together, -1).swapaxes(0, 1)
    model, single = jax.device_put(model), axes.astype(np.float32)

    def rows(sampler: Sampler, some: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        filled, z, block = len(sampler.batch.members), sampler.chains.z, sampler.batch.block
        following = (sampler.response[:filled] @ single).astype(float)

        def scores(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            s, g, _ = gradients(model, pack(theta, step), block, z + sampler.response @ step)
            return s[:filled], following.mT @ g[:filled]

        s, through = scores(np.zeros_like(steps[0]))
        here = single.T @ s + through
        slopes = np.zeros((len(steps), count, chains))
        for j in some:
            moved, moved_through = scores(steps[j])
            slopes[j] = axes.T @ (moved - s).sum(axis=0) + (moved_through - through).sum(axis=0)
        spread = (here - chain_mean(here)).swapaxes(1, 2).reshape(-1, count)
        return slopes, spread.T @ spread / (chains - 1) / len(shares)

    shares = np.array_split(np.arange(len(steps)), max(1, len(steps) // SHARE))
    found = in_parallel(rows, *zip(*product(samplers, shares), strict=True))
    slopes, covariance = (np.sum(x, axis=0) for x in zip(*found, strict=True))
    slopes = slopes.reshape(len(steps), count, together, -1).mean(axis=-1)
    information = -slopes.mT.reshape(-1, count)[:count] / STEP - covariance
    if model.truncated:
        information += _of_selection(model, theta, samplers, axes)
    return (information + information.T) / 2 * weight


def _of_selection(
    model: Density, theta: Parameters, samplers: list[Sampler], axes: np.ndarray
) -> np.ndarray:
    """The Hessian of the log of subjects' chances of being seen."""

    def slopes(step: np.ndarray) -> np.ndarray:
        packed = pack(unflatten(flatten(theta) + step, theta))
        found = np.vstack([selection(model, packed, each.batch)[1] for each in samplers])
        return found.sum(axis=0, dtype=float)

    here, *moved = in_parallel(slopes, [0 * axes[:, 0], *STEP * axes.T])
    return (np.array(moved) - here) @ axes / STEP
