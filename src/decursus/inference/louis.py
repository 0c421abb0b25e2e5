"""The Hessian of the marginal log-likelihood, by Louis' identity."""

from itertools import product

import jax
import numpy as np

from decursus.inference.blocks import in_parallel
from decursus.inference.density import Density, Parameters, flatten, pack, unflatten
from decursus.inference.mcmc import CHAINS, gradients
from decursus.inference.scores import Sampler, chain_mean, thinned

ENOUGH_BLOCKS = 40  # a larger cohort's Hessian is taken from an even sample of its blocks
MOST_AXES = 160  # each costs a pass over the data
SHARE = 24  # axes in one task, so that few blocks still fill every core
STEP = 0.1  # the step of the finite differences, in standard errors


def observed_information(
    model: Density, theta: Parameters, samplers: list[Sampler], axes: np.ndarray
) -> np.ndarray:
    """The observed information −E[∂s/∂θ] − Cov(s) along `axes`, columns about one SE long.

    Both terms can dwarf their difference. They are small if the effects follow the parameters,
    z = z₀ + response (θ − θ₀), a change of variables that leaves the likelihood as it is.
    """
    samplers, weight = thinned(samplers, ENOUGH_BLOCKS)
    steps = np.vstack([np.zeros(len(axes)), STEP * axes.T])
    moved_to = [pack(unflatten(flatten(theta) + step, theta)) for step in steps]
    model = jax.device_put(model)

    def rows(sampler: Sampler, some: np.ndarray) -> np.ndarray:
        filled, z = len(sampler.batch.members), sampler.chains.z

        def scores(j: int) -> np.ndarray:
            moved = z + sampler.response @ steps[j, :, None]
            s, g, _ = gradients(model, moved_to[j], sampler.batch.block, moved)
            return (s + sampler.response.mT @ g)[:filled]

        here = scores(0)
        slopes = [chain_mean(scores(1 + j) - here).sum(axis=(0, 2)) for j in some]
        spread = (here - chain_mean(here)).swapaxes(1, 2).reshape(-1, len(axes)) @ axes
        return -np.array(slopes) @ axes / STEP - spread.T[some] @ spread / (CHAINS - 1)

    count = axes.shape[1]
    shares = np.array_split(np.arange(count), max(1, count // SHARE))
    found = in_parallel(rows, *zip(*product(samplers, shares), strict=True))
    information = np.vstack(found).reshape(-1, count, count).sum(axis=0)
    return (information + information.T) / 2 * weight
