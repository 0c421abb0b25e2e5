"""A GPU rounds the factors of a matrix product to 10 bits, unless the program forbids it.

A CPU never does, so these tests read the programs as they are traced. None is compiled.
"""

import jax
import numpy as np
import pytest
from jax.extend.core import subjaxprs
from simulated import read
from tensors import tensor_study
from unfitted import unfitted

from decursus import manifold
from decursus.course.spd import model as spd
from decursus.inference.density import Block, on_lanes
from decursus.manifold.core import voxels

HIGHEST = (jax.lax.Precision.HIGHEST,) * 2


class Traced(Exception):
    """Carries a program out of the fit that was about to compile it."""


def precisions(jaxpr):
    own = {eqn.params["precision"] for eqn in jaxpr.eqns if eqn.primitive.name == "dot_general"}
    return own.union(*map(precisions, subjaxprs(jaxpr)))


def gradient_program(course, theta, subjects):
    two = subjects.take(np.array([0, 0]))
    visits = {
        name: np.moveaxis(x.reshape(*x.shape[:-1], 1, 2, -1), -1, 0)
        for name, x in two.visits.items()
    }
    block = Block(two.counts, {name: x[..., None, :] for name, x in two.traits.items()}, visits)
    z = np.zeros((len(course.guess(theta, two.traits)[0]), 1, 2), np.float32)
    gradient = jax.grad(lambda c, t, z, b: c.log_density(t, z, b).sum(), (1, 2))
    theta = on_lanes({name: np.asarray(x, np.float32) for name, x in theta.items()})
    return jax.make_jaxpr(gradient)(course, theta, z, block).jaxpr


@pytest.mark.parametrize("preset", ["auto", "bending"])
def test_the_course_model(table, preset):
    layers = 2 if preset == "bending" else 0
    entries = {"control_points": np.ones((4, 3)), "layers": np.ones((2, 4, 3))}
    course, theta, subjects = unfitted(
        read(table), preset, entries, sources=1, joint=not layers, layers=layers
    )
    subjects = course.arrange(subjects)
    found = precisions(gradient_program(course, theta, subjects))
    assert found == {HIGHEST} if layers else found <= {HIGHEST}


def test_the_course_of_matrices(monkeypatch):
    def trace(problem, theta, *_, **__):
        raise Traced(gradient_program(problem.model, theta, problem.subjects))

    monkeypatch.setattr(spd, "maximise", trace)
    study = tensor_study(0, visits=[3] * 8, voxels=1)
    with pytest.raises(Traced) as traced:
        spd.fit_spd_course(study.y[:, 0], study.subject, study.time)
    assert precisions(traced.value.args[0]) <= {HIGHEST}


MODELS = {
    "mglm": lambda y, subject, time: manifold.fit_mglm(y, time),
    "linear": manifold.fit_linear_mixed,
    "nonlinear": manifold.fit_nonlinear_mixed,
    "groups": lambda y, subject, time: manifold.compare_groups(y, subject, time, subject % 2),
    "cramer": lambda y, subject, time: manifold.cramer_test(y, subject % 2, subject),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_models_of_voxels(monkeypatch, name):
    def trace(*arguments, block=voxels._block):
        raise Traced(block.trace(*arguments).jaxpr.jaxpr)

    monkeypatch.setattr(voxels, "_block", trace)
    study = tensor_study(0, visits=[3] * 8, voxels=2)
    with pytest.raises(Traced) as traced:
        MODELS[name](study.y.astype(np.float32), study.subject, study.time)
    found = precisions(traced.value.args[0])
    assert found == {HIGHEST} if name in {"groups", "cramer"} else found <= {HIGHEST}
