"""A subject with many scans spills into further columns, and nothing else changes."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tensors import tensor_study

from decursus import manifold
from decursus.manifold.core.inputs import read_visits

slow = partial(pytest.param, marks=pytest.mark.slow)
VISITS = [3, 1, 2, 14, 3, 3, 2, 7, 3, 3]


@pytest.mark.parametrize("seed", range(20))
def test_folding_keeps_each_scan_with_its_subject_and_leaves_few_gaps(seed):
    rng = np.random.default_rng(seed)
    owner = rng.permutation(np.repeat(np.arange(30), 1 + rng.pareto(1.0, 30).astype(int)))
    columns = read_visits(owner, len(owner)).columns
    folded = columns.members
    whose = np.asarray(columns.by_column(np.arange(30)[:, None]))[:, 0]
    assert sorted(folded[folded >= 0]) == list(range(len(owner)))
    assert ((owner[folded] == whose) | (folded < 0)).all()
    assert folded.size < 2.5 * len(owner)


def effects_of_directions(y, subject, time):
    """A sphere is curved too, and compiles sooner than matrices do."""
    directions = y[..., [0, 0, 1], [0, 1, 1]]
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    return manifold.subject_effects(directions, subject, time, space=manifold.Sphere(3))


@pytest.mark.parametrize(
    "fit",
    [
        manifold.subject_effects,
        slow(effects_of_directions),
        slow(manifold.fit_nonlinear_mixed),
        slow(partial(manifold.fit_nonlinear_mixed, shrinkage=False)),
        slow(partial(manifold.fit_linear_mixed, random_slopes=True)),
        slow(partial(manifold.fit_linear_mixed, r=0.5)),
    ],
)
def test_results_are_those_of_one_column_a_subject(fit, monkeypatch):
    study = tensor_study(3, visits=VISITS, voxels=3, n=2)
    study.y[[7, 18], 1] = np.nan
    assert read_visits(study.subject, len(study.y)).columns.spill is not None
    folded = vars(fit(study.y, study.subject, study.time))
    monkeypatch.setattr("decursus.geometry.columns.WORTHWHILE", 0)
    for name, plain in vars(fit(study.y, study.subject, study.time)).items():
        if isinstance(plain, np.ndarray):
            assert_allclose(folded[name], plain, rtol=1e-6, atol=1e-9, err_msg=name)
