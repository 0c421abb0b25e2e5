"""Draws from each subject's posterior that do not depend on who else is there.

Everyone gets the same points, moved to their own posterior and weighed by it. That is also several
times cheaper than Markov chains, and it weighs several modes, which they cannot.
"""

from collections.abc import Callable

import jax
import numpy as np
from scipy.special import chdtri, ndtr

from decursus.base.draws import stratified
from decursus.inference.blocks import Batch, in_parallel, split
from decursus.inference.clouds import TAILS, Cloud, Mode, log_density, refit, resample, weighed
from decursus.inference.density import Block, Density, Packed, Parameters, Subjects, pack
from decursus.inference.mcmc import CHAINS, Chains, approach, chains_for
from decursus.inference.scores import measure_response

ROUNDS = (128, 256)  # points. The first only move the mode


def over_repeatable[T](
    summarise: Callable[[Batch, np.ndarray, np.ndarray | None, np.random.Generator], T],
    model: Density,
    theta: Parameters,
    subjects: Subjects,
    *,
    draws: int,
    seed: int,
    respond: bool = False,
) -> list[T]:
    """As `over_posteriors`. A mode is looked for from each of the prior's."""
    batches, count = split(subjects, model.arrange), chains_for(subjects)
    on_device, packed = jax.device_put(model), pack(theta)

    def sample(batch: Batch, rng: np.random.Generator) -> T:
        filled, block = len(batch.members), batch.block
        starts = [
            (x.T[..., None] for x in each[1:]) for each in model.guesses(theta, block.by_subject)
        ]
        found = [_located(on_device, packed, block, count, seed, *start) for start in starts]
        modes, effects = (
            [Mode(x.mean[:filled], x.factor[:filled]) for x in found],
            found[0].mean.shape[1],
        )

        def cloud(points: int) -> Cloud:
            u = _points(effects, points, seed)
            z = np.concatenate([x.mean + x.factor @ u for x in modes], -1, dtype=np.float32)
            return weighed(modes, z, log_density(on_device, packed, block, z)[None].astype(float))

        for points in ROUNDS[:-1]:
            modes = refit(modes, cloud(points))
        z, (weights,), _ = cloud(ROUNDS[-1])
        z, response = resample(z, weights, draws, 0.5 / draws), None
        if respond:
            few = z[..., :CHAINS].swapaxes(0, 1).take(range(block.counts.size), 0, mode="clip")
            sets = np.split(few, CHAINS // count, axis=-1)
            response = measure_response(on_device, packed, batch, sets)[:filled]
        return summarise(batch, z, response, rng)

    return in_parallel(sample, batches, np.random.default_rng(seed).spawn(len(batches)))


def _located(
    model: Density,
    packed: Packed,
    block: Block,
    count: int,
    seed: int,
    centre: np.ndarray,
    spread: np.ndarray,
) -> Mode:
    """Each subject stops where they first arrive, however long the others take."""
    near = Chains(np.zeros(0), centre, 0.5 * spread * np.eye(centre.shape[1]))
    steps = approach(model, packed, block, np.random.default_rng(seed), count, near)
    mean, factor, done = next(steps)
    for *later, arrived in steps:
        mean, factor = (
            np.where(done[:, None, None], *x) for x in zip((mean, factor), later, strict=True)
        )
        if (done := done | arrived).all():
            break
    return Mode(mean, factor)


def _points(effects: int, count: int, seed: int) -> np.ndarray:
    """Student-t ones, in opposite pairs, since an error in their mean would be everyone's."""
    radial, *normal = stratified(1 + effects, count, seed=seed)[..., 0]
    return np.array(normal) / np.sqrt(chdtri(TAILS, 2 * ndtr(-np.abs(radial))) / TAILS)
