"""Posteriors with several modes, by importance sampling.

Chains settle in whichever mode they meet first, and cannot weigh it against another. Here short
runs under other parameters and data find the modes, and the density itself weighs them.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import jax
import numpy as np
from numpy.random import Generator

from decursus.inference.blocks import Batch, in_parallel, split
from decursus.inference.clouds import TAILS, Cloud, Mode, log_density, refit, resample, weighed
from decursus.inference.density import Density, Parameters, Subjects, pack
from decursus.inference.mcmc import chains_for, warm_up

ROUNDS = (256, 256, 256, 1024)  # points about each mode. All but the last only move the modes
SHARE = 32  # subjects in a block, so that even few of them keep several cores busy


class Rivals(NamedTuple):
    """Several readings of the same visits, and the parameters under which to look for modes.

    The effects must mean the same under all of those. `log_ratio(members, z)` replaces their prior.
    """

    readings: Sequence[Subjects]
    scouts: Sequence[Parameters]
    log_ratio: Callable[[np.ndarray, np.ndarray], np.ndarray]


def over_rivals[T](
    summarise: Callable[[Batch, list[np.ndarray], Generator], T],
    model: Density,
    theta: Parameters,
    rivals: Rivals,
    *,
    draws: int,
    seed: int,
) -> list[T]:
    """`summarise(batch, z, rng)` for each block, with z as in `over_posteriors`, by reading."""
    # As they stand, since a model might arrange each reading for another compiled program.
    versions = [split(subjects, lambda same: same, SHARE) for subjects in rivals.readings]
    model, packed, scouts = jax.device_put(model), pack(theta), list(map(pack, rivals.scouts))
    chains = chains_for(rivals.readings[0])

    def weigh(modes: list[Mode], batches: Sequence[Batch], count: int, rng: Generator) -> Cloud:
        z = np.concatenate([_points(mode, count, rng) for mode in modes], axis=-1)
        targets = np.array([log_density(model, packed, batch.block, z) for batch in batches], float)
        with np.errstate(all="ignore"):
            targets += rivals.log_ratio(batches[0].members, z.swapaxes(0, 1))
        return weighed(modes, z, targets)

    def sample(rng: Generator, *batches: Batch) -> T:
        runs = (warm_up(model, x, each.block, rng, chains) for x, each in product(scouts, batches))
        filled = len(batches[0].members)
        modes = [Mode(run.mean[:filled], run.factor[:filled]) for run in runs]
        for count in ROUNDS[:-1]:
            modes = refit(modes, weigh(modes, batches, count, rng))
        z, weights, _ = weigh(modes, batches, ROUNDS[-1], rng)
        return summarise(
            batches[0], [resample(z, x, draws, rng.random((filled, 1))) for x in weights], rng
        )

    return in_parallel(sample, np.random.default_rng([seed, 1]).spawn(len(versions[0])), *versions)


def _points(mode: Mode, count: int, rng: Generator) -> np.ndarray:
    """Student-t points about each subject's mode, (subjects, effects, count)."""
    u = rng.standard_normal((mode.mean.shape[1], count))
    u /= np.sqrt(rng.chisquare(TAILS, count) / TAILS)
    return (mode.mean + mode.factor @ u).astype(np.float32)
