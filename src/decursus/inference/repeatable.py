"""Draws from each subject's posterior that do not depend on who else is there.

Everyone gets the same points, moved to their own posterior and weighed by it. That is also several
times cheaper than Markov chains, for a posterior with one mode.
"""

from collections.abc import Callable

import jax
import numpy as np
from scipy.special import chdtri, ndtr

from decursus.base.draws import stratified
from decursus.inference.blocks import Batch, in_parallel, split
from decursus.inference.clouds import TAILS, Cloud, Mode, log_density, refit, resample, weighed
from decursus.inference.density import Density, Packed, Parameters, Subjects, pack
from decursus.inference.mcmc import CHAINS, approach, chains_for, white_cloud
from decursus.inference.scores import measure_response

ROUNDS = (128, 256)  # points. The first only move the mode


def over_repeatable[T](
    summarise: Callable[[Batch, np.ndarray, np.ndarray | None], T],
    model: Density,
    theta: Parameters,
    subjects: Subjects,
    *,
    draws: int,
    seed: int,
    respond: bool = False,
) -> list[T]:
    """`summarise(batch, z, response)` for each block, as in `over_posteriors`."""
    batches, count = split(subjects, model.arrange), chains_for(subjects)
    model, packed = jax.device_put(model), pack(theta)

    def sample(batch: Batch) -> T:
        rng, filled = np.random.default_rng(seed), len(batch.members)
        found = _located(model, packed, batch, count, seed)
        mode = Mode(*(x[:filled] for x in found))

        def cloud(points: int) -> Cloud:
            z = (mode.mean + mode.factor @ _points(mode.mean.shape[1], points, seed)).astype("f")
            return weighed(
                [mode], z, log_density(model, packed, batch.block, z)[None].astype(float)
            )

        for points in ROUNDS[:-1]:
            (mode,) = refit([mode], cloud(points))
        z, (weights,), _ = cloud(ROUNDS[-1])
        response = None
        if respond:
            near = found.mean + found.factor @ white_cloud(rng, found.mean.shape[1])
            sets = np.split(near, CHAINS // count, axis=-1)
            response = measure_response(model, packed, batch, sets)[:filled]
        return summarise(batch, resample(z, weights, draws, 0.5 / draws), response)

    return in_parallel(sample, batches)


def _located(model: Density, packed: Packed, batch: Batch, count: int, seed: int) -> Mode:
    """Each subject stops where they first arrive, however long the others take."""
    steps = approach(model, packed, batch.block, np.random.default_rng(seed), count)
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
