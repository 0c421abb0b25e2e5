"""Matrices in blocks, against the plain matrices that they stand for."""

import numpy as np
import pytest

from decursus.inference.matrices import Blocked


def example(seed, blocks):
    """Blocks of unequal sizes whose parameters are interleaved, and axes of either sign."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.r_[np.arange(blocks), rng.integers(blocks, size=17)])
    blocked, plain = Blocked.zero(groups), np.zeros((len(groups), len(groups)))
    for label in range(blocks):
        own = np.flatnonzero(groups == label)
        root = rng.normal(size=(len(own), len(own)))
        blocked = blocked.plus_at(own[None], root @ root.T)
        plain[np.ix_(own, own)] = root @ root.T
    diagonal, axes = rng.uniform(2, 3, len(groups)), rng.normal(size=(len(groups), 3))
    weights = np.array([5, 0, -1 / (axes[:, 2] @ axes[:, 2])])
    blocked = blocked.plus_diagonal(diagonal).plus(axes, weights)
    return blocked, plain + np.diag(diagonal) + axes * weights @ axes.T, rng


@pytest.mark.parametrize("blocks", [1, 2, 6])
@pytest.mark.parametrize("seed", range(4))
def test_products_and_solutions_are_those_of_the_plain_matrix(seed, blocks):
    blocked, plain, rng = example(seed, blocks)
    for x in (rng.normal(size=len(plain)), rng.normal(size=(len(plain), 3))):
        np.testing.assert_allclose(blocked @ x, plain @ x, atol=1e-10)
        np.testing.assert_allclose(blocked.solve(x), np.linalg.solve(plain, x), atol=1e-10)


@pytest.mark.parametrize("blocks", [1, 6])
def test_freeing_adds_to_the_inverse(blocks):
    blocked, plain, rng = example(0, blocks)
    root = rng.normal(size=(len(plain), 4))
    inverse = np.linalg.inv(plain) + root @ root.T
    np.testing.assert_allclose(np.linalg.inv(blocked.freed(root).dense), inverse, atol=1e-9)
