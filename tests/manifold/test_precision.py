"""Whole blocks of single-precision tensors, which the compiler treats unlike any other input."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pyriemann.geometry.distance import distance_riemann
from pyriemann.geometry.mean import mean_riemann
from tensors import tensor_study

from decursus import manifold

STUDY = tensor_study(7, visits=[4] * 36, voxels=130, speed=0.02)
GROUP = STUDY.subject % 2
RESULTS = {
    "mglm": lambda y: manifold.fit_mglm(y, STUDY.time).slope,
    "linear": lambda y: manifold.fit_linear_mixed(y, STUDY.subject, STUDY.time).shift,
    "nonlinear": lambda y: manifold.fit_nonlinear_mixed(y, STUDY.subject, STUDY.time).shift,
    "groups": lambda y: [x.z for x in manifold.compare_groups(y, STUDY.subject, STUDY.time, GROUP)],
    "cramer": lambda y: manifold.cramer_test(y, GROUP, STUDY.subject).z,
}


def test_the_mglm_converges_to_a_fit_that_the_true_trend_cannot_beat():
    fit = manifold.fit_mglm(STUDY.y.astype(np.float32), STUDY.time)
    assert fit.converged.all()
    y, base = STUDY.y[:, -1], mean_riemann(STUDY.y[:, -1])
    true = manifold.SPD(3).exp(base, np.multiply.outer(STUDY.time - fit.x_mean, STUDY.velocity[-1]))
    ours, theirs, none = (
        np.sum(distance_riemann(y, np.broadcast_to(x, y.shape).astype(float)) ** 2)
        for x in (fit.predict(STUDY.time)[:, -1], true, base)
    )
    assert ours < theirs
    assert fit.r2[-1] == pytest.approx(1 - ours / none, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", RESULTS)
def test_single_precision_agrees_with_double(name):
    single, double = (RESULTS[name](STUDY.y.astype(kind)) for kind in (np.float32, np.float64))
    assert_allclose(single, double, atol=1e-3 * np.abs(double).max(), equal_nan=False)
