"""Subjects who are only seen if they pass a selection, whose chance divides their likelihood.

That chance depends on the parameters and on a subject's traits, but not on their effects. So it
is worked out once for a subject, and not for each of their chains.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from decursus.base.runtime import compiled
from decursus.inference.blocks import Batch
from decursus.inference.density import Density, Packed, on_lanes


def selection(model: Density, packed: Packed, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """The log of each subject's chance, and its gradient, (subjects, parameters)."""
    if not model.truncated:
        return np.zeros(1, np.float32), np.zeros((1, 1), np.float32)
    value, slope = _selection(model, packed, batch.block.traits)
    return np.asarray(value)[: len(batch.members)], np.asarray(slope)[: len(batch.members)]


@compiled
def _selection(model: Density, packed: Packed, traits: dict[str, Array]) -> tuple[Array, Array]:
    width = next(iter(traits.values())).shape[-1]
    copies = {name: x.repeat(width, axis=-1) for name, x in on_lanes(packed.theta).items()}
    value, pull_back = jax.vjp(lambda theta: model.log_selection(theta, traits), copies)
    (slopes,) = pull_back(jnp.ones_like(value))
    return value, jnp.concatenate([slopes[name].reshape(-1, width) for name in sorted(slopes)]).T
