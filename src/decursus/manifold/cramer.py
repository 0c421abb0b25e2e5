"""Cramér's two-sample test (Baringhaus and Franz, 2004), with geodesic distances."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from decursus.base.arrays import Tensor, total
from decursus.geometry.space import Space, length
from decursus.manifold.algebra import ratio
from decursus.manifold.inputs import Invalid, by_subject, read_images, read_visits
from decursus.manifold.permutation import (
    PermutationTest,
    conclude,
    normal_score,
    read_groups,
    relabel,
    tally,
)
from decursus.manifold.voxels import Output, Scans, Task, on_cpu, over_voxels

PAIRS = 2**13  # distances taken at once, to stay in cache


def cramer_test(
    y: Any,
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
    visits, (groups, members) = read_visits(subject, scans), read_groups(group, scans, "scan")
    labellings = relabel(by_subject("group", members, visits), permutations, seed)
    load = (len(labellings) + visits.rows.size) * len(visits.ids)
    return conclude(
        over_voxels(images, Task(_test, visits.rows, labellings, load=load)), groups, seed
    )


def _test(space: Space, scans: Scans, labellings: Tensor, known: Any) -> Output:
    def at_voxel(voxel: Scans) -> tuple[Tensor, Tensor]:
        return _scores(_distances(space, voxel), total(voxel.present), labellings)

    voxels = Scans(*(jnp.moveaxis(each, -1, 0) for each in scans))
    # One voxel fills a CPU's cache, but would leave a GPU idle.
    z, statistic = lax.map(at_voxel, voxels) if on_cpu() else jax.vmap(at_voxel)(voxels)
    return tally(z.T, {"statistic": statistic})


def _distances(space: Space, scans: Scans) -> Tensor:
    """The sum of the distances between the scans of each two subjects."""
    visits, subjects = scans.present.shape
    count, present = visits * subjects, scans.present.ravel()
    points = scans.points.reshape(-1, count)
    at = space.chart(points)[:, None]
    # Pair each scan with those up to halfway round a circle, so that no distance is taken twice.
    half = count // 2
    batches = -(-half * count // PAIRS)
    lags = 1 + jnp.arange(batches * -(-half // batches)).reshape(batches, -1)
    twice = jnp.tile(points, 3)

    def measure(lags: Tensor) -> Tensor:
        others = lax.map(lambda lag: lax.dynamic_slice_in_dim(twice, lag, count, 1), lags)
        return length(space.seen_from(at, others.swapaxes(0, 1)))

    by_lag = lax.map(measure, lags).reshape(-1, count)[:half]
    by_lag *= np.where(2 * np.arange(1, half + 1) == count, 0.5, 1).astype(by_lag.dtype)[:, None]
    # Rows one longer than the circle, read at its length twice over, shear lags into columns.
    rows = jnp.pad(by_lag.T, ((0, 0), (1, 2 * count - half)))
    ahead = rows.ravel()[: 2 * count**2].reshape(count, 2, count).sum(axis=1)
    ahead = (ahead * present * present[:, None]).reshape(visits, subjects, visits, subjects)
    sums = total(total(ahead).swapaxes(0, 1))
    return sums + sums.T


def _scores(sums: Tensor, counts: Tensor, labellings: Tensor) -> tuple[Tensor, Tensor]:
    """z for every labelling, and the observed T."""
    scans, seen = counts.sum(), jnp.minimum(counts, 1)
    scale = sums.sum() / scans**2
    margin = sums.sum(axis=0) / scans - counts * scale / 2
    # Centred, the rows add up to 0 and T is a quadratic form in the second group's indicator.
    kernel = (margin * counts[:, None] + counts * margin[:, None] - sums) / scale
    form = ((labellings @ kernel) * labellings).sum(axis=1)

    # Under the null, a subject's share in the form's mean and variance goes by their scan count.
    own = jnp.diagonal(kernel)
    pairs = ratio(kernel - jnp.diag(own), counts * counts[:, None]) ** 2
    others = pairs.sum(axis=0) / (seen.sum() - 1)
    mean = _by_count(ratio(own, counts**2), counts) * counts**2
    spread = _by_count(others, counts) / jnp.sqrt(others.sum() / seen.sum()) * counts**2
    columns = jnp.stack([counts, mean, spread, spread**2])
    second = columns @ labellings.T
    first = columns.sum(axis=1, keepdims=True) - second
    m, n = first[0], second[0]

    def weighted(row: int, power: int) -> Tensor:
        return first[row] * (n / scans) ** power + second[row] * (m / scans) ** power

    expected = weighted(1, 2)
    freedom = jnp.maximum(expected**2 / (weighted(2, 2) ** 2 - weighted(3, 4)), 1)
    z = jnp.where(m * n > 0, normal_score(freedom * form / expected, freedom), jnp.nan)
    return z, jnp.where(scale > 0, form[0] * scale, 0) * scans / (2 * m[0] * n[0])


def _by_count(values: Tensor, counts: Tensor) -> Tensor:
    """The least-squares line in 1/count, which is how a subject's mean sheds its noise."""
    seen = jnp.minimum(counts, 1)
    mean, x = (values * seen).sum() / seen.sum(), ratio(1, counts)
    x = (x - x.sum() / seen.sum()) * seen
    slope = (x * (values - mean)).sum() / ((x**2).sum() + 1e-6)
    return jnp.maximum(mean + slope * x, mean / 20)
