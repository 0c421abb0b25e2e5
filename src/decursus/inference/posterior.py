"""Draws from each subject's posterior, at fixed parameters."""

from collections.abc import Callable

import jax
import numpy as np

from decursus.base.progress import progress
from decursus.inference.blocks import Batch, in_parallel, split
from decursus.inference.density import Density, Parameters, Subjects, pack
from decursus.inference.mcmc import SAMPLING, adapt, chains_for, sweep, warm_up
from decursus.inference.scores import measure_response

RESPONDING = 32  # draws, which show how a posterior moves with the parameters


def over_posteriors[T](
    summarise: Callable[[Batch, np.ndarray, np.ndarray | None, np.random.Generator], T],
    model: Density,
    theta: Parameters,
    subjects: Subjects,
    *,
    draws: int,
    seed: int,
    respond: bool = False,
) -> list[T]:
    """`summarise(batch, z, response, rng)` for each block, with z as (effects, subjects, draws).

    Draws are reduced block by block, so memory does not grow with the cohort. With `respond`,
    `response` is (subjects, effects, parameters): how the draws move with the parameters.
    """
    batches, count = split(subjects, model.arrange), chains_for(subjects)
    model, packed = jax.device_put(model), pack(theta)

    def sample(batch: Batch, rng: np.random.Generator) -> T:
        chains, kept = warm_up(model, packed, batch.block, rng, count), []
        for step in range(draws // count):
            chains, _ = sweep(model, packed, batch.block, chains, rng)
            kept.append(chains.z)
            if step % 4 == 2:
                chains = adapt(chains, SAMPLING)
        z = np.concatenate(kept, axis=-1, dtype=np.float32)
        z = z[: len(batch.members)].swapaxes(0, 1)
        response = (
            measure_response(model, packed, batch, kept[:: max(1, len(kept) * count // RESPONDING)])
            if respond
            else None
        )
        summary = summarise(batch, z, response, rng)
        advance()
        return summary

    with progress("Placing subjects", total=len(batches)) as advance:
        return in_parallel(sample, batches, np.random.default_rng(seed).spawn(len(batches)))
