"""What must hold on every manifold."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tensors import expm, symmetric

from decursus import InputError
from decursus.manifold import SPD, Euclidean, Sphere, frechet_mean, pole_ladder, schilds_ladder

COUNT = 40
LESS_USED = [Euclidean(), SPD(1), SPD(2), SPD(4), SPD(12)]
SLOW = [pytest.param(space, marks=pytest.mark.slow) for space in LESS_USED]


@pytest.fixture(params=[Euclidean(2), Sphere(3), SPD(3), *SLOW], ids=str)
def space(request):
    return request.param


def draw(space, seed):
    """Points, and tangent vectors at them."""
    rng = np.random.default_rng(seed)
    if isinstance(space, SPD):
        root = expm(symmetric(rng, COUNT, n=space.n) / space.n)
        return root @ root, root @ symmetric(rng, COUNT, n=space.n) @ root / space.n
    point, vector = rng.normal(size=(2, COUNT, *space.shape))
    if isinstance(space, Sphere):
        point /= np.linalg.norm(point, axis=-1, keepdims=True)
        vector = 0.3 * (vector - point * (point * vector).sum(axis=-1, keepdims=True))
    return point, vector


def test_exp_and_log_invert_each_other(space):
    (p, v), (q, _) = draw(space, 0), draw(space, 1)
    assert_allclose(space.log(p, space.exp(p, v)), v, atol=1e-9)
    assert_allclose(space.exp(p, space.log(p, q)), q, atol=1e-9)
    assert_allclose(space.distance(p, space.exp(p, v)) ** 2, space.inner(p, v, v))


def test_transport_keeps_inner_products_and_follows_the_geodesic(space):
    (p, v), (q, _) = draw(space, 0), draw(space, 1)
    u = space.log(p, q)
    moved, ahead = space.transport(p, q, v), space.transport(p, q, u)
    assert_allclose(ahead, -space.log(q, p), atol=1e-9)
    assert_allclose(space.inner(q, moved, ahead), space.inner(p, v, u), atol=1e-9)
    assert_allclose(space.inner(q, moved, moved), space.inner(p, v, v))


def test_ladders_give_parallel_transport(space):
    (p, v), (q, _) = draw(space, 0), draw(space, 1)
    exact = space.transport(p, q, v)
    assert_allclose(pole_ladder(space, p, q, v), exact, atol=1e-8)
    assert_allclose(pole_ladder(space, p, q, v, rungs=2), exact, atol=1e-8)
    coarse, fine = (abs(schilds_ladder(space, p, q, v, rungs=k) - exact).max() for k in (4, 16))
    assert fine < coarse / 10 + 1e-9  # in flat space both are rounding, which the rungs magnify


def test_logs_at_the_mean_cancel(space):
    points, weights = draw(space, 0)[0], np.random.default_rng(0).uniform(size=COUNT)
    if isinstance(space, Sphere):
        points[:, 2] = abs(points[:, 2])  # on a hemisphere the mean is unique
    mean = np.broadcast_to(frechet_mean(space, points, weights), points.shape)
    assert_allclose(np.tensordot(weights, space.log(mean, points), 1), 0, atol=1e-9)


def test_the_sphere_follows_great_circles_through_its_poles():
    points, _ = draw(Sphere(3), 0)
    points[:2] = [[1, 0, 0], [-1, 0, 0]]
    others = np.roll(points, 5, axis=0)
    angles = np.arccos((points * others).sum(axis=-1))
    assert_allclose(Sphere(3).distance(points, others), angles)


def test_a_point_of_the_wrong_shape_is_refused():
    with pytest.raises(InputError, match=r"must end in the axes \(3, 3\)"):
        SPD(3).log(np.eye(2), np.eye(2))


def test_a_mean_that_does_not_converge_is_reported():
    with pytest.warns(RuntimeWarning, match="1 of 1 Fréchet means did not converge"):
        frechet_mean(Sphere(3), np.full((COUNT, 3), np.nan))
