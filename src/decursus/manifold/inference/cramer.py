"""Cramér's two-sample test (Baringhaus and Franz, 2004), with geodesic distances."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from decursus.base.arrays import Tensor
from decursus.base.ragged import owners, ranks
from decursus.geometry.algebra import add_up, length, ratio
from decursus.geometry.columns import Columns
from decursus.geometry.space import Space
from decursus.manifold.core.inputs import Invalid, by_subject, read_images, read_visits
from decursus.manifold.core.voxels import Output, Scans, on_cpu, over_voxels
from decursus.manifold.inference import permutation
from decursus.manifold.inference.permutation import PermutationTest

PAIRS = 2**13  # distances taken at once, to stay in cache
BAND = 64  # columns in one matrix product


def cramer_test(
    y: Tensor,
    group: Any,
    subject: Any = None,
    permutations: int = 9999,
    seed: int = 0,
    *,
    space: Space | None = None,
    invalid: Invalid = "raise",
) -> PermutationTest:
    """Test at each voxel whether the scans of two groups have one distribution.

        T = mn/(m + n) · [mean d(x, y) − ½ mean d(x, x′) − ½ mean d(y, y′)]

    `group` and `subject` have a label for each scan. Give `subject` whenever scans repeat: whole
    subjects are then permuted. If they differ in their numbers of scans, each labelling's T is
    ranked after standardising it for who is in which group.
    """
    images = read_images(y, space, invalid)
    scans = len(images.values)
    visits = read_visits(subject, scans)
    groups, members = permutation.read_groups(group, scans, "scan")
    labellings = permutation.relabel(by_subject("group", members, visits), permutations, seed)
    # A CPU takes a block's voxels in turn, and a GPU holds all their distances at once.
    load = 16 * scans * images.space.dim if on_cpu() else scans * (scans + len(labellings))
    # With the most scanned subjects first, those who have a j-th scan are the first few.
    rank = ranks(visits.counts)
    rows = visits.order[np.lexsort((-visits.counts[owners(visits.counts)], rank))]
    sizes = tuple(np.bincount(rank).tolist())
    ordered = labellings[:, visits.owner[rows[: sizes[0]]]]
    found = over_voxels(_test, images, sizes, columns=Columns(rows), load=load, labellings=ordered)
    return permutation.conclude(found, groups, seed)


def _test(scans: Scans, sizes: tuple[int, ...], labellings: Tensor) -> Output:
    where, single = _places(len(scans.present)), labellings.astype(np.float32)
    bands = [
        (single[:, : k + BAND], single[:, k : k + BAND]) for k in range(0, single.shape[1], BAND)
    ]

    def at_voxel(points: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        distances = _distances(scans.space, points, present, where)
        counts = _by_subject(present, sizes)
        sums = _by_subject(_by_subject(distances, sizes).T, sizes)
        n = labellings[0] @ counts
        m = counts.sum() - n
        weights = labellings[0] / n - (1 - labellings[0]) / m
        statistic = -m * n / (2 * (m + n)) * (weights @ (sums @ weights))
        # Ranking the labellings takes few digits.
        sums, counts = sums.astype(np.float32), counts.astype(np.float32)
        return _scores(_centred(sums, counts), counts, single, bands), statistic

    voxels = jnp.moveaxis(scans.points, -1, 0), scans.present.T
    # One voxel fills a CPU's cache, but would leave a GPU idle.
    z, statistic = lax.map(lambda v: at_voxel(*v), voxels, batch_size=None if on_cpu() else 0)
    return permutation.tally(z.T, {"statistic": statistic})


def _by_subject(values: Tensor, sizes: tuple[int, ...]) -> Tensor:
    """Sums over each subject's scans, where `sizes` counts the first scans, the second, …"""
    first, *later = jnp.split(values, np.cumsum(sizes)[:-1])
    rest = [(0, 0)] * (values.ndim - 1)
    return sum((jnp.pad(each, [(0, len(first) - len(each)), *rest]) for each in later), first)


def _distances(space: Space, points: Tensor, present: Tensor, where: Tensor) -> Tensor:
    """Between each two scans, or 0 if one is missing."""
    at, count = space.chart(points)[:, None], len(present)
    # Pair each scan with those up to halfway round a circle, so that no distance is taken twice.
    half = count // 2
    batches = -(-half * count // PAIRS)
    lags = 1 + jnp.arange(batches * -(-half // batches)).reshape(batches, -1)
    twice = jnp.tile(points, 3)

    def measure(lags: Tensor) -> Tensor:
        others = lax.map(lambda lag: lax.dynamic_slice_in_dim(twice, lag, count, 1), lags)
        return length(space.seen_from(at, others.swapaxes(0, 1)))

    distances = lax.map(measure, lags).ravel().at[where].get(mode="promise_in_bounds")
    return distances * present * present[:, None] * (1 - jnp.eye(count, dtype=present.dtype))


def _places(count: int) -> Tensor:
    """Where the distance of each pair of scans lies among those by (lag − 1, first scan)."""
    first, second = jnp.indices((count, count))
    lag = (second - first) % count
    forward = (lag - 1) * count + first
    return jnp.maximum(jnp.where(2 * lag <= count, forward, forward.T), 0).astype(np.uint32)


def _centred(sums: Tensor, counts: Tensor) -> Tensor:
    """A kernel K whose rows add up to 0, in units of the mean distance.

    T is then a multiple of gᵀ K g, where g marks the second group.
    """
    margin = sums.sum(axis=1) / counts.sum()
    scale = margin.sum() / counts.sum()
    margin -= counts * scale / 2
    return (margin * counts[:, None] + counts * margin[:, None] - sums) * (1 / scale)


def _scores(kernel: Tensor, counts: Tensor, labellings: Tensor, bands: list[Tensor]) -> Tensor:
    """z for every labelling."""
    scans, seen, form = counts.sum(), jnp.minimum(counts, 1), 0.0
    folded = jnp.triu(kernel) + jnp.triu(kernel, 1)  # so that blocks below the diagonal are 0
    for before, band in bands:
        stop = before.shape[1]
        form += add_up((before @ folded[:stop, stop - band.shape[1] : stop]) * band, 1)

    # Under the null, a subject's share in the form's mean and variance goes by their scan count.
    own = jnp.diagonal(kernel)
    squares = kernel**2 @ ratio(1, counts**2) - ratio(own, counts) ** 2
    others = ratio(jnp.maximum(squares, 0), counts**2) / (seen.sum() - 1)
    mean = _by_count(ratio(own, counts**2), counts) * counts**2
    spread = _by_count(others, counts) / jnp.sqrt(others.sum() / seen.sum()) * counts**2
    columns = jnp.stack([counts, mean, spread, spread**2])
    second = (labellings @ columns.T).T
    first = columns.sum(axis=1, keepdims=True) - second
    m, n = first[0], second[0]

    def weighted(row: int, power: int) -> Tensor:
        return first[row] * (n / scans) ** power + second[row] * (m / scans) ** power

    expected = weighted(1, 2)
    freedom = jnp.maximum(expected**2 / (weighted(2, 2) ** 2 - weighted(3, 4)), 1)
    z = permutation.normal_score(freedom * form / expected, freedom)
    return jnp.where(m * n > 0, z, jnp.nan)


def _by_count(values: Tensor, counts: Tensor) -> Tensor:
    """The least-squares line in 1/count, which is how a subject's mean sheds its noise."""
    seen = jnp.minimum(counts, 1)
    mean, x = (values * seen).sum() / seen.sum(), ratio(1, counts)
    x = (x - x.sum() / seen.sum()) * seen
    slope = (x * (values - mean)).sum() / ((x**2).sum() + 1e-6)
    return jnp.maximum(mean + slope * x, mean / 20)
