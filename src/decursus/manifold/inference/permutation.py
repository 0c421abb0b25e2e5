"""Relabellings that all voxels share, and p-values corrected for having many voxels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy  # loads `stats`, which is slow to import, only when it is used
from numpy.typing import ArrayLike

from decursus.base.arrays import Tensor, namespace
from decursus.base.errors import InputError
from decursus.manifold.core.inputs import read_labels
from decursus.manifold.core.voxels import Output

TIE = 1e-4  # scores this close differ by rounding, as for a labelling and its mirror image
MOST_PERMUTATIONS = 1_000_000  # all labellings are held in memory at once


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTest:
    """A test at each voxel. Where there is nothing to test, its results are NaN.

    `z` is the statistic on a scale that voxels share: about standard normal under the null, and
    large where groups differ. `maxima` holds its greatest value over the voxels for each labelling,
    the observed one first. `difference` is the second of `groups` less the first, where it applies.
    """

    statistic: np.ndarray
    p: np.ndarray
    z: np.ndarray
    maxima: np.ndarray
    groups: np.ndarray
    seed: int
    difference: np.ndarray | None = None

    @property
    def p_fwe(self) -> np.ndarray:
        """p-values that control the chance of any false positive among these voxels."""
        return family_wise(self.z, self.maxima)

    @property
    def p_fdr(self) -> np.ndarray:
        """p-values that control the false discovery rate among these voxels."""
        return fdr(self.p)


def family_wise(z: ArrayLike, maxima: ArrayLike) -> np.ndarray:
    """The share of labellings whose greatest z reaches each voxel's."""
    z, ordered = np.asarray(z), np.sort(np.nan_to_num(maxima, nan=-np.inf))
    below = np.searchsorted(ordered, z - TIE)
    return np.where(np.isnan(z), np.nan, (len(ordered) - below) / len(ordered))


def fdr(p: ArrayLike) -> np.ndarray:
    """Benjamini and Hochberg's adjusted p-values. NaNs stay, and do not count as tests."""
    adjusted = np.array(p, float)
    tested = ~np.isnan(adjusted)
    adjusted[tested] = scipy.stats.false_discovery_control(adjusted[tested])
    return adjusted


def merge_tests(tests: Sequence[PermutationTest]) -> PermutationTest:
    """One test from those of chunks of voxels, joined along the first voxel axis."""
    first = tests[0]
    if any(test.seed != first.seed or len(test.maxima) != len(first.maxima) for test in tests):
        raise InputError("Tests can be merged only if they have the same seed and permutations.")
    names = [k for k in ("statistic", "p", "z", "difference") if getattr(first, k) is not None]
    join: Any = np.concatenate if first.p.ndim else np.stack
    joined: Any = {name: join([getattr(test, name) for test in tests]) for name in names}
    maxima = np.fmax.reduce([test.maxima for test in tests])
    return PermutationTest(maxima=maxima, groups=first.groups, seed=first.seed, **joined)


def read_groups(group: Any, count: int, unit: str) -> tuple[np.ndarray, np.ndarray]:
    """The two labels, and who has the second."""
    labels, index = read_labels("group", group, count, unit)
    if len(labels) != 2:
        listed = ", ".join(map(str, labels[:6]))
        raise InputError(f"group must have two labels, not {len(labels)} ({listed}).")
    return labels, index


def relabel(members: np.ndarray, permutations: int, seed: int) -> np.ndarray:
    """(1 + permutations, subjects): who is in the second group, as observed and then at random."""
    check_draws(permutations, seed)
    shuffled = np.tile(members.astype(np.int8), (1 + permutations, 1))
    shuffled[1:] = np.random.default_rng(seed).permuted(shuffled[1:], axis=1)
    return shuffled


def check_draws(permutations: int, seed: int) -> None:
    if not isinstance(permutations, int | np.integer) or permutations < 1:
        raise InputError(f"permutations must be a positive whole number, not {permutations!r}.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r}.")
    if permutations > MOST_PERMUTATIONS:
        raise InputError(f"Ask for at most {MOST_PERMUTATIONS:,} permutations.")


def normal_score(chi_square: Tensor, freedom: Tensor) -> Tensor:
    """Wilson and Hilferty's cube root, which is near standard normal."""
    xp, variance = namespace(chi_square), 2 / (9 * freedom)
    root = xp.exp(xp.log(xp.maximum(chi_square / freedom, 0)) / 3)
    return (root - 1 + variance) / xp.sqrt(variance)


def tally(z: Tensor, extras: dict[str, Tensor]) -> Output:
    """Count scores (labellings, voxels). A labelling that has no score counts against a finding."""
    reached = jnp.where(jnp.isnan(z[0]), jnp.nan, (~(z < z[0] - TIE)).sum(axis=0).astype(z.dtype))
    maxima = jnp.where(jnp.isnan(z) | jnp.isnan(z[0]), -jnp.inf, z).max(axis=1)
    return Output({"z": z[0], "reached": reached, **extras}, {}, maxima=maxima)


def conclude(found: dict[str, Any], groups: np.ndarray, seed: int) -> PermutationTest:
    """The test, from the tallies of all voxels."""
    p = np.asarray(found.pop("reached").astype(float) / len(found["maxima"]))
    return PermutationTest(p=p, groups=groups, seed=seed, **found)
