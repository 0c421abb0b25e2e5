"""Cramér's test, the group tests, and their corrections."""

import jax
import numpy as np
import pytest
from bands import assert_rate
from numpy.testing import assert_allclose, assert_array_equal
from pyriemann.geometry.distance import pairwise_distance
from scipy.stats import ttest_ind
from statsmodels.api import OLS, add_constant
from statsmodels.stats.multitest import multipletests
from tensors import UNEQUAL, expm, schedule, symmetric, tensor_study

from decursus import InputError
from decursus.manifold import (
    Euclidean,
    compare_groups,
    cramer_test,
    family_wise,
    fdr,
    group_test,
    merge_tests,
)
from decursus.manifold.inference.permutation import TIE, relabel

slow = pytest.mark.slow
DESIGNS = {"equal": [3] * 100, "unequal": UNEQUAL, "reversed": [2] * 25 + [5] * 75}


def cramer_statistic(distances, second):
    m, n = np.sum(~second), np.sum(second)
    weights = np.where(second, -1 / n, 1 / m)
    return -m * n / (2 * (m + n)) * weights @ distances @ weights


def test_cramers_test_is_its_definition_on_pyriemanns_distances():
    study = tensor_study(0, visits=[2] * 15, voxels=6)
    y, members = study.y.astype(np.float32), np.arange(15) < 6
    y[3, 4], y[:, 5] = np.nan, np.nan
    test = cramer_test(y, members[study.subject], study.subject, 199, seed=3)
    labellings = relabel(members, 199, 3)[:, study.subject] > 0
    for voxel in range(5):
        kept = ~np.isnan(y[:, voxel, 0, 0])
        distances = pairwise_distance(study.y[kept, voxel], metric="riemann")
        statistics = np.array([cramer_statistic(distances, row[kept]) for row in labellings])
        assert_allclose(test.statistic[voxel], statistics[0], rtol=1e-4)
        if kept.all():
            assert test.p[voxel] == np.mean(statistics >= statistics[0] - 1e-9)
    assert np.isnan([test.p[5], test.p_fwe[5], test.p_fdr[5]]).all()
    parts = [
        cramer_test(part, members[study.subject], study.subject, 199, 3)
        for part in np.split(y, [2], 1)
    ]
    for name in ["statistic", "p", "p_fwe", "maxima"]:
        assert_array_equal(getattr(merge_tests(parts), name), getattr(test, name))


@slow
def test_a_gpus_blocks_give_the_same_test(monkeypatch):
    study = tensor_study(0, visits=[1] * 21, voxels=300)
    plain = cramer_test(study.y, study.subject < 9, permutations=99)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    wide = cramer_test(study.y, study.subject < 9, permutations=99)
    assert_allclose(wide.z, plain.z, atol=TIE)  # rounding must stay below what counts as a tie
    assert_allclose(wide.maxima, plain.maxima, atol=TIE)


def test_labels_that_cannot_be_permuted_are_refused():
    y, subject = np.tile(np.eye(3), (6, 1, 1)), list("aabbcc")
    with pytest.raises(InputError, match="group changes within subject b, at scan 3"):
        cramer_test(y, [0, 0, 0, 1, 1, 1], subject)
    with pytest.raises(InputError, match="two labels, not 3"):
        cramer_test(y, subject)
    with pytest.raises(InputError, match="group has 2 entries, but there are 6 scans"):
        cramer_test(y, [0, 1])
    with pytest.raises(InputError, match="covariates determine"):
        group_test(np.arange(6), [0, 0, 0, 1, 1, 1], [2, 2, 2, 5, 5, 5])


def test_the_group_statistic_is_welchs():
    rng, group = np.random.default_rng(1), np.arange(30) < 9
    values = rng.normal(size=(30, 5)) * np.where(group, 3, 1)[:, None]
    values[[0, 20, 21], 1], values[:, 4] = np.nan, 7
    test = group_test(values, group, permutations=99)
    peer = ttest_ind(values[group, :4], values[~group, :4], equal_var=False, nan_policy="omit")
    assert_allclose(test.statistic[:4], peer.statistic**2)
    assert np.isnan(test.p[4])


def test_a_confounder_and_unequal_variances_leave_the_level_alone():
    rng, group = np.random.default_rng(2), np.arange(100) < 25
    age = rng.normal(size=100) + group
    values = 3 * age[:, None] + rng.normal(size=(100, 4000)) * np.where(group, 3, 1)[:, None]
    values[rng.uniform(size=values.shape) < 0.1 + 0.1 * group[:, None]] = np.nan
    test = group_test(values, group, age, permutations=999)
    assert_rate(test.p <= 0.05, 0.05)
    peer = OLS(values[:, 0], add_constant(np.column_stack([group, age])), missing="drop").fit()
    assert_allclose(test.difference[0], peer.params[1])
    values[group, :50] += 5
    found = group_test(values, group, age, permutations=999).p_fwe <= 0.05
    assert found[:50].mean() > 0.7


def test_corrections_match_their_definitions():
    p = np.random.default_rng(3).uniform(size=50) ** 3
    assert_allclose(fdr(np.append(p, np.nan))[:-1], multipletests(p, method="fdr_bh")[1])
    assert_allclose(family_wise([4, 2.5, 0, np.nan], [4, 3, 2, 1]), [0.25, 0.5, 1, np.nan])


@slow
@pytest.mark.parametrize("design", DESIGNS)
def test_group_comparisons_of_tensors_hold_their_level(design):
    study = tensor_study(4, visits=DESIGNS[design], voxels=4000, shift_sd=0.2)
    nuisance = np.random.default_rng(4).normal(size=100)[study.subject] + (study.subject < 25)
    y = (study.y * np.exp(0.1 * nuisance)[:, None, None, None]).astype(np.float32)
    tests = compare_groups(
        y, study.subject, study.time, study.subject < 25, nuisance, permutations=999
    )
    print(design, [float(np.mean(test.p <= 0.05)) for test in tests])
    for test in tests:
        assert_rate(test.p <= 0.05, 0.05)


@slow
@pytest.mark.parametrize("shift_sd", [0.2, 0.02])
@pytest.mark.parametrize("design", DESIGNS)
def test_cramers_test_holds_its_level(design, shift_sd):
    study = tensor_study(5, visits=DESIGNS[design], voxels=2000, speed=0, shift_sd=shift_sd)
    test = cramer_test(study.y.astype(np.float32), study.subject < 25, study.subject, 999)
    print(design, shift_sd, np.mean(test.p <= 0.05))
    assert_rate(test.p <= 0.05, 0.05)


def test_cramers_statistic_takes_in_every_scan_of_ragged_subjects():
    study = tensor_study(1, visits=[2, 1, 12, 3, 1, 2, 4], voxels=1, n=2)
    group, distances = study.subject % 2 > 0, pairwise_distance(study.y[:, 0], metric="riemann")
    test = cramer_test(study.y[:, 0], group, study.subject, 19)
    assert_allclose(test.statistic, cramer_statistic(distances, group))


@slow
@pytest.mark.parametrize("design", DESIGNS)
def test_family_wise_error_holds_over_replications(design):
    errors = []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        subject, time = schedule(rng, DESIGNS[design])
        sizes = np.exp(rng.normal(size=(32, 3)))  # voxels differ in scale and in shape
        still = sizes * (
            rng.normal(size=(100, 32, 3))[subject] + rng.normal(size=(len(time), 32, 3))
        )
        still = still.astype(np.float32)
        options = {"space": Euclidean(3), "permutations": 199, "seed": seed}
        y = still + (time[:, None, None] - 70).astype(np.float32)
        tests = [*compare_groups(y, subject, time, subject < 25, **options)]
        tests.append(cramer_test(still[:, :8], subject < 25, subject, **options))
        errors.append([(test.p_fwe <= 0.05).any() for test in tests])
    print(design, np.mean(errors, axis=0))
    for column in np.transpose(errors):
        assert_rate(column, 0.05)


@slow
def test_planted_differences_are_found_with_their_sign_and_size():
    rng = np.random.default_rng(6)
    subject, time = schedule(rng, DESIGNS["equal"])
    second = subject < 50
    y = 0.1 * rng.normal(size=(300, 3, 3)) + 0.3 * rng.normal(size=(100, 3, 3))[subject]
    y[..., 0] += (time - time.mean())[:, None]
    y[second, 0, 1] += 0.5
    y[second, 1, 0] += 0.2 * (time[second] - time.mean())
    y[second, 2, 0] -= 1
    tests = compare_groups(y, subject, time, second, space=Euclidean(3), permutations=999)
    assert_array_equal([test.p_fwe <= 0.01 for test in tests], np.eye(3))
    assert_allclose(tests.pace.difference[1], 0.2 / 1.1, atol=0.03)
    assert_allclose(tests.onset.difference[2], 1, atol=0.2)


@slow
def test_tensors_detect_a_change_of_shape_that_the_determinant_cannot():
    rng, group = np.random.default_rng(7), np.arange(60) < 30
    y = expm(0.1 * symmetric(rng, 60, 1000))
    stretch = np.diag(np.exp([0.05, -0.05, 0]))
    y[group] = stretch @ y[group] @ stretch
    tensors = cramer_test(y, group, permutations=999).p <= 0.05
    volumes = cramer_test(np.linalg.det(y)[..., None, None], group, permutations=999).p <= 0.05
    print(f"power: tensors {tensors.mean()}, determinants {volumes.mean()}")
    assert tensors.mean() > 0.9
    assert_rate(volumes, 0.05)


def test_too_many_permutations_are_refused():
    with pytest.raises(InputError, match="at most 1,000,000 permutations"):
        group_test(np.arange(8.0), np.arange(8) % 2, permutations=10**9)
