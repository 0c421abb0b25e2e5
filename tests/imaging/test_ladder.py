import numpy as np
from numpy.testing import assert_allclose
from scipy.linalg import expm

from decursus.imaging.core.fields import Warp
from decursus.imaging.core.grids import Grid
from decursus.imaging.registration.ladder import exponential, logarithm, pole_ladder

GRID = Grid.around(np.array([[-40.0, -40], [40, 40]]), 1.0)
X = GRID.points()
MIDDLE = np.linalg.norm(X, axis=-1) < 18


def test_linear_fields_are_transported_as_in_their_matrix_group():
    """There the transport of U along exp(tV) is exp(−V/2) U exp(V/2)."""
    space = Grid.around(np.array([[-20.0] * 3, [20] * 3]), 2.0)
    x, (u, v) = space.points(), np.random.default_rng(0).normal(size=(2, 3, 3))
    u, v, middle = 0.03 * u, 0.15 * v, np.linalg.norm(x, axis=-1) < 9
    change, anatomy = (Warp(space, x @ expm(each).T - x) for each in (u, v))
    carried = pole_ladder(change, logarithm(anatomy))
    exact = x @ expm(expm(-v / 2) @ u @ expm(v / 2)).T - x
    assert_allclose(carried.displacement[middle], exact[middle], atol=2e-4)
    assert np.abs(change.displacement - exact)[middle].max() > 0.03


def test_along_a_translation_a_lesion_moves_halfway():
    def lesion(x):
        return -0.05 * x * np.exp(-(x**2).sum(axis=-1, keepdims=True) / 50)

    carried = pole_ladder(Warp(GRID, lesion(X)), np.full(X.shape, (10.0, 0)))
    assert_allclose(carried.displacement[MIDDLE], lesion(np.add(X, (5, 0)))[MIDDLE], atol=1e-6)


def test_along_a_bent_shear_the_transport_is_exact():
    """v = (f(y), 0) flows along straight lines, so a step s up becomes ((f(y) − f(y + s))/2, s)."""

    def f(y):
        return 6 * np.sin(y / 10)

    y = X[..., 1]
    anatomy = Warp(GRID, np.stack([f(y), 0 * y], axis=-1))
    carried = pole_ladder(Warp(GRID, np.full(X.shape, (0, 1.5))), logarithm(anatomy))
    exact = np.stack([(f(y) - f(y + 1.5)) / 2, 0 * y + 1.5], axis=-1)
    assert_allclose(carried.displacement[MIDDLE], exact[MIDDLE], atol=5e-3)


def test_the_logarithm_inverts_the_exponential():
    velocity = 3 * np.sin(X[..., ::-1] / 9) * np.exp(-(X**2).sum(axis=-1, keepdims=True) / 600)
    warp = exponential(GRID, velocity)
    assert np.abs(warp.displacement - velocity).max() > 0.1
    assert_allclose(logarithm(warp)[MIDDLE], velocity[MIDDLE], atol=2e-3)
