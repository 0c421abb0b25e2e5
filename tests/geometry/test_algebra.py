"""Tiny matrices on the leading axes, against LAPACK."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from decursus.geometry.algebra import inverse, product


@pytest.mark.parametrize("n", [1, 2, 3, 12])
def test_products_and_inverses_of_numpy_arrays_stay_in_numpy(n):
    a = np.random.default_rng(0).normal(size=(n, n + 2, 4, 5))
    square = product(a, a.swapaxes(0, 1))
    assert_allclose(square, np.einsum("ik...,jk...->ij...", a, a))
    assert type(inverse(square)) is np.ndarray
    assert_allclose(inverse(square).T, np.linalg.inv(square.T))


@pytest.mark.filterwarnings("error")
def test_a_column_that_earlier_ones_explain_gets_zeros():
    found = inverse(np.full((2, 2), 4, np.float32))
    assert found.dtype == np.float32
    assert_allclose(found, [[0.25, 0], [0, 0]])
