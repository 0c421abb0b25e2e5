"""A studentised permutation test of two groups' means, with nuisance covariates."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from decursus.base.arrays import Tensor, total
from decursus.geometry.algebra import pooled, ratio, rounding, square
from decursus.geometry.euclidean import Euclidean
from decursus.manifold.core.inputs import Scale, check_rank, read_covariates, read_images
from decursus.manifold.core.trend import effective_dimension
from decursus.manifold.core.voxels import Output, Scans, over_voxels
from decursus.manifold.inference import permutation
from decursus.manifold.inference.permutation import PermutationTest


def group_test(
    values: Tensor,
    group: Any,
    covariates: ArrayLike | None = None,
    *,
    vectors: bool = False,
    permutations: int = 9999,
    seed: int = 0,
) -> PermutationTest:
    """Test at each voxel whether two groups of subjects have one mean, given the covariates.

    `values` is (subjects, *voxels), with one more axis if they are `vectors`, and NaN where a
    subject has none. `group` and `covariates` have a row for each subject. The statistic is
    Welch's t², summed over coordinates above and below, so the groups' variances may differ.
    """
    images = read_images(values, Euclidean(np.shape(values)[-1] if vectors else None), "raise")
    count = len(images.values)
    groups, members = permutation.read_groups(group, count, "subject")
    x = read_covariates(covariates, count, "subject")
    check_rank("covariates", x, "is constant, or follows from the others. Leave it out.")
    why = "is the group, which the covariates determine, so its effect cannot be tested."
    check_rank("covariates and group", np.column_stack([x, members]), why)
    labellings = permutation.relabel(members, permutations, seed)
    design = np.vstack([np.ones(count), Scale.of(x).apply(x).T])[..., None]
    # The work is matrix products, which gain more from wide blocks than from the cache.
    load = permutations // 8 + count
    found = over_voxels(_test, images, labellings=labellings, design=design, load=load)
    return permutation.conclude(found, groups, seed)


def _orthonormal(columns: Tensor) -> Tensor:
    """Gram and Schmidt at each voxel. A column that the earlier ones explain becomes 0."""
    basis: list[Tensor] = []
    for column in columns:
        size = pooled(column**2)
        for unit in basis:
            column = column - unit * pooled(unit * column)
        left = pooled(column**2)
        basis.append(ratio(column, jnp.sqrt(left) * (left > 1e-8 * size)))
    return jnp.stack(basis)


def _test(scans: Scans, labellings: Tensor, design: Tensor) -> Output:
    """With x̃ a labelling less its regression on the covariates, the difference is x̃ᵀe / x̃ᵀx̃.

    Its variance is Σ_g σ_g² Σ_{i in g} x̃_i² / (x̃ᵀx̃)². Each voxel has its own subjects, and so
    its own x̃. But every sum needed runs over the second group: a product with the labellings.
    """
    present, basis = scans.present, _orthonormal(design * scans.present)
    size = jnp.abs(scans.points).max(axis=(0, 1))
    residuals = ratio((scans.points - scans.typical) * present, size)
    for unit in basis:
        residuals -= unit * pooled(unit * residuals)[:, None]
    squares, spare = square(residuals), present - square(basis)

    count, fitted = labellings @ present, labellings @ basis
    explained = square(fitted)
    weight = count - explained
    second = count - 2 * explained
    for k, unit in enumerate(basis):
        cross = labellings @ (unit * basis[: k + 1]) * fitted[: k + 1]
        second += fitted[k] * (2 * total(cross) - cross[k])
    difference = labellings @ residuals / weight
    gap = square(difference)

    sums, spares, parts, uncertainty = labellings @ squares, labellings @ spare, 0.0, 0.0
    for share, own, room in [
        (second, sums, spares),
        (weight - second, pooled(squares) - sums, pooled(spare) - spares),
    ]:
        freedom = room - share / weight
        part = share * jnp.maximum(own - gap * share, 1e-6 * own) / freedom
        parts, uncertainty = parts + part, uncertainty + part**2 / freedom
    statistic = gap * weight**2 / parts
    # Bartlett's likelihood ratio turns F into χ², so that labellings and voxels are comparable.
    top = effective_dimension(residuals, pooled(present))
    bottom = top * jnp.maximum(parts**2 / uncertainty, 1)
    z = permutation.normal_score((bottom + top / 2 - 1) * jnp.log1p(top * statistic / bottom), top)

    varies = pooled(squares) > pooled(present) * (2 * rounding(z)) ** 2
    testable = (count >= 2) & (pooled(present) - count >= 2) & (weight > 1e-4 * count) & varies
    extras = {
        "statistic": jnp.where(testable[0], statistic[0], jnp.nan),
        "difference": scans.space.unpack(jnp.where(testable[0], difference[:, 0] * size, jnp.nan)),
    }
    return permutation.tally(jnp.where(testable, z, jnp.nan), extras)
