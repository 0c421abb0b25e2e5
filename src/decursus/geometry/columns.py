"""Groups of unequal size in one rectangle, where a large group spills into further columns."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from decursus.base.arrays import Tensor
from decursus.base.ragged import owners, ranks

WORTHWHILE = 0.8  # of the work: a smaller saving would go on adding columns up


class Columns(NamedTuple):
    """Each group has its own column. `spill` names the group of each further one, if there are any.

    `members` is (height, columns), with −1 for nobody. In arrays of values, groups and columns lie
    on the last axis but one.
    """

    members: Tensor = None
    spill: Tensor = None

    def by_group(self, sums: Tensor) -> Tensor:
        """Add up each group's columns."""
        if self.spill is None:
            return sums
        own, further = jnp.split(sums, [sums.shape[-2] - len(self.spill)], axis=-2)
        return own.at[..., self.spill, :].add(further, mode="promise_in_bounds")

    def by_column(self, values: Tensor) -> Tensor:
        """Repeat a group's values for each of its columns."""
        if self.spill is None:
            return values
        return jnp.concatenate([values, values[..., self.spill, :]], axis=-2)


UNFOLDED = Columns()


def fold(counts: np.ndarray, order: np.ndarray) -> Columns:
    """Cut ragged groups, whose members are listed in `order`, to the cheapest height."""
    heights = 1 + np.arange(counts.max())
    # A column costs about one member more than its height.
    work = (heights + 1) * np.ceil(counts / heights[:, None]).sum(axis=1)
    height = heights[work.argmin() if work.min() <= WORTHWHILE * work[-1] else -1]
    piece, row = np.divmod(ranks(counts), height)
    used, column = np.unique(piece * len(counts) + owners(counts), return_inverse=True)
    members = np.full((height, len(used)), -1, np.int32)
    members[row, column] = order
    spill = (used[len(counts) :] % len(counts)).astype(np.int32)
    return Columns(members, spill if len(spill) else None)
