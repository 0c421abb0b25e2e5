import numpy as np
import pytest
import statsmodels.api as sm
from bands import assert_rate
from manifold.null_designs import KINDS, null_study
from nilearn.mass_univariate import permuted_ols
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats

from decursus import InputError
from decursus.manifold import linear_design, linear_test
from decursus.manifold.core.slopes import subject_slopes
from decursus.manifold.inference import enhancement
from decursus.manifold.inference.regression import fit_design
from decursus.manifold.inference.shuffles import shuffle


@pytest.fixture
def plain():
    rng = np.random.default_rng(0)
    x, others = rng.normal(3, 2, (30, 2)), rng.normal(70, 5, (30, 2))
    x[:, 0] += others[:, 0] / 3
    return rng.normal(size=(30, 40)) + 0.1 * (x[:, :1] + others[:, 1:]), x, others


def test_t_and_f_are_those_of_statsmodels_also_with_subjects_missing(plain):
    y, x, others = plain
    y[:4, 1] = np.nan
    one = linear_test(y, linear_design(x[:, 0], others), permutations=9)
    both = linear_test(y, linear_design(x, others), permutations=9)
    for voxel in range(3):
        fit = sm.OLS(y[:, voxel], np.c_[x[:, 0], others, np.ones(30)], missing="drop").fit()
        z = np.sign(fit.tvalues[0]) * stats.norm.isf(fit.pvalues[0] / 2)
        found = one.difference[0, voxel], one.se[0, voxel], one.statistic[voxel], one.z[voxel]
        assert_allclose(found, (fit.params[0], fit.bse[0], fit.tvalues[0], z), rtol=1e-6)
        fit = sm.OLS(y[:, voxel], np.c_[x, others, np.ones(30)], missing="drop").fit()
        assert_allclose(both.statistic[voxel], fit.f_test(np.eye(5)[:2]).fvalue, rtol=1e-6)
        assert_allclose(both.difference[:, voxel], fit.params[:2], rtol=1e-6)
    assert one.subjects[:3].tolist() == [30, 26, 30]
    assert_allclose(one.score, np.abs(one.z), atol=0.02)
    assert_allclose(both.score, both.z, atol=0.2)


def test_family_wise_p_is_that_of_nilearn(plain):
    y, x, others = plain
    ours = linear_test(y, linear_design(x[:, 0], others), permutations=3999)
    theirs = permuted_ols(x[:, :1], y, others, n_perm=3999, random_state=0, verbose=0)
    assert np.corrcoef(ours.statistic, theirs["t"][0])[0, 1] > 1 - 1e-9
    assert_allclose(ours.p_fwe, 10 ** -theirs["logp_max_t"][0], atol=0.04)


def test_slopes_are_weighted_as_in_weighted_least_squares_and_gain_by_it():
    study = null_study("continuous", np.random.default_rng(0), count=80, noise=2)
    design = study["design"]
    slopes = subject_slopes(study["values"][..., None], study["subject"], study["time"])
    fits, x = fit_design(slopes, design), np.c_[design.tested, design.nuisance]
    theirs = sm.WLS(slopes.values[0, 0], x, fits.weights[0]).fit()
    assert_allclose(fits.statistic[0], theirs.tvalues[0], rtol=1e-4)
    true = 1 / (0.5**2 + 2**2 / slopes.spread[0])
    assert np.corrcoef(np.median(fits.weights, axis=0), true)[0, 1] > 0.99
    best, unweighted = (
        np.linalg.lstsq(x * root, slopes.values[0].T * root)[0][0].std()
        for root in (np.sqrt(true)[:, None], 1)
    )
    assert fits.effect.std() < 1.03 * best < unweighted


@pytest.mark.parametrize("kind", ["groups", "three groups", "families", "tensors"])
def test_negating_the_data_negates_signed_statistics_and_keeps_p(kind):
    study = null_study(kind, np.random.default_rng(0))
    study |= {"permutations": 49, "enhance": np.ones((12, 12), bool)}
    test, negated = linear_test(**study), linear_test(**study | {"values": -study["values"]})
    sign = -1 if kind in ("groups", "families") else 1
    assert_array_equal(negated.difference, -test.difference)
    for name in ("z", "statistic", "tfce"):
        assert_array_equal(getattr(negated, name), sign * getattr(test, name))
    for name in ("p", "p_fwe", "tfce_p_fwe"):
        assert_array_equal(getattr(negated, name), getattr(test, name))


@pytest.mark.parametrize("kind", ["groups", "tensors"])
def test_a_constant_or_missing_voxel_changes_no_other_voxels_p(kind):
    study = null_study(kind, np.random.default_rng(0)) | {"permutations": 499}
    clean, y = linear_test(**study), study["values"]
    y[:, 0], y[:, 1], y[:9, 2], y[:9, 3] = 5, np.nan, np.nan, 0
    test = linear_test(**study)
    assert np.isnan(test.p[:4]).tolist() == [True, True, False, False]
    assert_array_equal(test.p[4:], clean.p[4:])
    assert np.isfinite(test.maxima).all()


def test_shuffles_keep_to_sites_and_to_families_of_one_size():
    family = np.array(list("aabbcccdddefgghh"))
    site = np.array(list("xxxxxxxxxxxxxyyx"))
    orders = shuffle(16, 300, 0, sites=site, families=family)
    assert orders[0].tolist() == list(range(16))
    assert (np.sort(orders) == np.arange(16)).all()
    assert (site[orders] == site).all()
    together = family[orders][:, :, None] == family[orders][:, None]
    assert (together == together[0]).all()
    reached = [sorted(set(orders[:, k].tolist())) for k in (0, 4, 10, 13)]
    assert reached == [[0, 1, 2, 3], [4, 5, 6, 7, 8, 9], [10, 11], [13, 14]]


@pytest.mark.parametrize("shape", [(20, 17), (9, 10, 11)])
def test_enhancement_is_the_sum_over_heights_of_labelled_clusters(shape):
    rng = np.random.default_rng(0)
    image, mask = ndimage.gaussian_filter(rng.normal(size=shape), 0.8), rng.random(shape) < 0.9
    image, expected = np.where(mask, 2 * image / image.std(), 0), np.zeros(shape)
    for sign in (1, -1):
        for height in np.arange(1, 10 * np.abs(image).max()) / 10:
            labels, _ = ndimage.label(sign * image >= height)
            extent = np.bincount(labels.ravel())[labels] * (labels > 0)
            expected += sign * extent**0.5 * height**2 / 10
    found = enhancement.enhance(image[mask], enhancement.neighbours(mask))
    assert_allclose(found, expected[mask], rtol=1e-9)


def test_enhancement_finds_a_broad_weak_effect_that_voxels_miss():
    rng, group = np.random.default_rng(0), np.arange(40) % 2
    broad = np.pad(np.ones((10, 10, 10), bool), 4)
    y = rng.normal(size=(40, broad.size)) + 0.55 * np.outer(group, broad)
    test = linear_test(y, linear_design(group), enhance=broad | True, permutations=99)
    assert np.mean(test.p_fwe[broad.ravel()] <= 0.05) < 0.02
    assert np.mean(test.tfce_p_fwe[broad.ravel()] <= 0.05) > 0.25


def test_designs_that_cannot_be_tested_say_why():
    group, size = np.repeat([0, 1], 6), np.repeat(np.arange(6), [1, 1, 1, 1, 2, 6])
    for arguments, blocks, message in [
        ((group[5:7],), {}, "There are 2 subjects"),
        ((group, 2 * group + 1), {}, "follows from the covariates"),
        ((group,), {"sites": np.arange(12) // 3}, "does not vary within sites"),
        ((group,), {"families": size}, "cannot be permuted"),
    ]:
        with pytest.raises(InputError, match=message):
            linear_design(*arguments, **blocks)
    assert linear_design(group[4:8]).least_p() == pytest.approx(1 / 3, abs=0.04)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_family_wise_error_is_at_its_level(kind):
    rng = np.random.default_rng(20)
    tests = (linear_test(**null_study(kind, rng), permutations=99, seed=k) for k in range(400))
    hits = [test.p_fwe.min() <= 0.05 for test in tests]
    print(f"{kind}: {sum(hits)} of 400")
    assert_rate(hits, 0.05)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["groups", "three groups"])
def test_family_wise_error_is_at_its_level_after_enhancement(kind):
    rng, options = np.random.default_rng(21), {"permutations": 19, "enhance": np.ones((12, 12))}
    tests = (linear_test(**null_study(kind, rng), **options, seed=k) for k in range(200))
    hits = [test.tfce_p_fwe.min() <= 0.05 for test in tests]
    print(f"{kind}, enhanced: {sum(hits)} of 200")
    assert_rate(hits, 0.05)
