import itertools

import jax
import numpy as np
import pytest
from scipy.optimize import minimize

from decursus.geometry.kernels import Kernel, fit_field, grid_near, subsample
from decursus.geometry.layers import Layers
from decursus.geometry.pushforward import Pushforward
from decursus.geometry.warps import shear, unwarp, warp

KERNELS = [Kernel("gaussian", 0.3), Kernel("sobolev", 0.3)]


@pytest.mark.parametrize("seed", range(5))
def test_warps_and_shears_invert_whatever_their_weights(seed):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(-1, 2, (3, 1, 200)))
    rises, weights = rng.lognormal(0, 2, (16, 3, 1, 1)), rng.normal(0, 1, (3, 2, 6, 1, 1))
    assert (np.diff(warp(x, rises)) > 0).all()
    assert warp(np.array([0.0, 1.0]), rises)[:, 0] == pytest.approx(np.array([[0, 1]] * 3))
    assert unwarp(warp(x, rises), rises) == pytest.approx(x, abs=1e-8)
    assert shear(shear(x, weights), weights, back=True) == pytest.approx(x, abs=1e-8)


def test_the_warps_own_derivative_matches_differences():
    rng = np.random.default_rng(0)
    point = (rng.uniform(-0.5, 1.5, (2, 1, 50)), rng.lognormal(0, 1, (16, 2, 1, 1)))
    move = tuple(rng.normal(size=x.shape) for x in point)
    up, down = (
        warp(*(x + h * dx for x, dx in zip(point, move, strict=True))) for h in (1e-6, -1e-6)
    )
    _, change = jax.jit(jax.jvp, static_argnums=0)(warp, point, move)
    assert np.array(change) == pytest.approx((up - down) / 2e-6, abs=1e-3)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("norm", [0.05, 50])
def test_the_constrained_fit_agrees_with_a_general_solver(kernel, norm):
    rng = np.random.default_rng(1)
    centres, points = rng.random((6, 2)), rng.random((2, 40))
    residuals, importance = rng.normal(0, 0.2, (2, 40)), rng.integers(0, 3, (2, 40))
    gram, design = kernel(centres, centres.T), kernel(centres, points)

    def loss(w):
        return np.sum(importance * (residuals - w.reshape(6, 2).T @ design) ** 2)

    def room(w):
        return norm**2 - np.trace(w.reshape(6, 2).T @ gram @ w.reshape(6, 2))

    constraint = {"type": "ineq", "fun": room}
    best = minimize(loss, np.zeros(12), method="SLSQP", constraints=constraint, tol=1e-12)
    ours = fit_field(kernel, centres, points, residuals, importance, norm).weights
    assert room(ours) > -1e-9
    assert loss(ours) == pytest.approx(best.fun, rel=1e-5)


@pytest.mark.parametrize("kernel", KERNELS)
def test_layers_pushed_to_their_limit_stay_invertible(kernel):
    rng = np.random.default_rng(2)
    centres, points = rng.random((20, 2)), rng.random((2, 100))
    collapse = 50 * (0.5 - points)
    field = fit_field(
        kernel, centres, points, collapse, np.ones((2, 100)), 0.95 * kernel.safe_norm(2)
    )
    layers = Layers(centres, np.array([field.weights] * 3), kernel)
    geometry = Pushforward(lambda x: layers(x.T).T, lambda y: layers.inverse(y.T).T)
    x = rng.uniform(-0.5, 1.5, (300, 2))
    assert (np.linalg.det(geometry.jacobian(x)) > 0).all()
    assert geometry.inverse(geometry.forward(x)) == pytest.approx(x, abs=1e-7)
    assert np.array(jax.jit(Layers.__call__)(layers, x.T)) == pytest.approx(layers(x.T), abs=1e-5)


def test_control_points_are_the_grid_nodes_near_the_data_and_never_the_data():
    points = np.random.default_rng(3).random((15, 3))
    grid = 0.25 * np.array(list(itertools.product(range(-1, 6), repeat=3)))
    near = np.linalg.norm(grid[:, None] - points, axis=-1).min(axis=1) <= 0.25
    assert grid_near(points, 0.25, 1000) == pytest.approx(grid[near])
    assert grid_near(points, 0.25, 10) is None
    distances = np.linalg.norm(subsample(points, 0.25, 8)[:, None] - points, axis=-1).min(axis=1)
    assert len(distances) == 8 and (distances > 0).all() and (distances < 0.25).all()
