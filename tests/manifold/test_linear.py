"""The MGLM and the linear mixed model."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pyriemann.geometry.distance import distance_riemann
from scipy.optimize import minimize
from tensors import expm, paradox, schedule, symmetric, tensor_study

from decursus import InputError
from decursus.manifold import SPD, Euclidean, fit_linear_mixed, fit_mglm

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def table():
    """Levels and slopes that vary, a second covariate in time, and one that is constant."""
    rng = np.random.default_rng(0)
    subject, time = schedule(rng, [5] * 30 + [3] * 20 + [1] * 10)
    x = np.column_stack([time, rng.normal(size=len(time)), subject % 2])
    level, slope = rng.normal(size=(2, 60))[:, subject]
    y = x @ [-0.5, 0.3, 1] + 2 * level + 0.3 * slope * (time - 70) + 0.5 * rng.normal(size=len(x))
    return y, subject, x


def subject_means(subject, x):
    return np.array([x[subject == each].mean(axis=0) for each in subject])


@pytest.mark.parametrize("slopes", [True, pytest.param(False, marks=slow)])
def test_the_mixed_model_agrees_with_statsmodels(table, slopes):
    y, subject, x = table
    fit = fit_linear_mixed(y, subject, x, random_slopes=slopes, space=Euclidean())
    means, centred = subject_means(subject, x), sm.add_constant(x[:, 0] - x[:, 0].mean())
    design = np.column_stack(
        [(x - means)[:, :2], means[:, ::-1] - means.mean(0)[::-1], x[:, 0] ** 0]
    )
    model = sm.MixedLM(y, design, subject, exog_re=centred[:, : 1 + slopes])
    peer = model.fit(method="bfgs", gtol=1e-5)
    assert_allclose(fit.slope, peer.fe_params[:3], atol=1e-4)
    assert_allclose(fit.noise_sd**2, peer.scale, rtol=1e-3)
    sds = [fit.level_sd, fit.slope_sd][: 1 + slopes]
    assert_allclose(np.square(sds), np.diag(peer.cov_re), rtol=1e-3)
    assert_allclose(fit.predict(x, subject), peer.fittedvalues, atol=1e-3)
    assert_allclose(fit.r2, 1 - peer.resid.var() / y.var(), atol=1e-4)
    if slopes:  # the model is right, so its standard errors and the sandwich are alike
        assert_allclose(fit.slope_se, peer.bse_fe[:3], rtol=0.15)


def test_the_mglm_is_least_squares_in_flat_space(table):
    y, _, x = table
    values = np.column_stack([y, np.where(np.arange(len(y)) < 20, np.nan, y), np.nan * y])
    fit = fit_mglm(values, x, space=Euclidean())
    for voxel in range(2):
        peer = sm.OLS(values[:, voxel], sm.add_constant(x), missing="drop").fit()
        assert_allclose(fit.slope[:, voxel], peer.params[1:])
        assert_allclose(fit.r2[voxel], peer.rsquared)
        assert_allclose(fit.predict(x)[:, voxel], peer.predict(sm.add_constant(x)))
    assert np.isnan(fit.slope[:, 2]).all()


def test_only_the_mixed_model_finds_that_each_subject_falls(table):
    _, subject, x = table
    y = paradox(0, subject, x[:, 0], 3)
    assert (fit_mglm(y, x, space=Euclidean()).slope[0] > 0.03).all()
    fit = fit_linear_mixed(y[:, 0], subject, x, random_slopes=True, space=Euclidean())
    assert abs(fit.slope[0] + 0.02) < 3 * fit.slope_se[0] < 0.003


def test_covariates_that_cannot_be_told_apart_are_refused(table):
    y, subject, x = table
    with pytest.raises(InputError, match="Column 0 of x is constant"):
        fit_mglm(y, sm.add_constant(x), space=Euclidean())
    since_entry = x[:, 0] - subject_means(subject, x[:, 0])
    with pytest.raises(InputError, match="changes within subjects just as the others do"):
        fit_linear_mixed(y, subject, np.column_stack([x, since_entry]), space=Euclidean())


@slow
@pytest.mark.parametrize("r", [0, 0.6, 1])
def test_the_published_estimator_mixes_the_pooled_and_the_within_regression(table, r):
    y, subject, x = table
    fit = fit_linear_mixed(y, subject, x[:, :2], r=r, space=Euclidean())
    rest = [v - r * subject_means(subject, v) - (1 - r) * v.mean(axis=0) for v in (y, x[:, :2])]
    peer = sm.OLS(*rest).fit(cov_type="cluster", cov_kwds={"groups": subject})
    assert_allclose(fit.slope, peer.params)
    assert_allclose(fit.slope_se, peer.bse, rtol=0.01)
    assert_allclose(y - fit.predict(x[:, :2], subject), peer.resid, atol=1e-9)
    again = fit.personalize(y, subject, x[:, :2])
    assert_allclose(again.shift, fit.shift)


@slow
def test_the_mglm_reaches_the_least_sum_of_squares_on_curved_data():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(30, 2))
    x -= x.mean(axis=0)
    y = expm(np.tensordot(x, 0.5 * symmetric(rng, 2, n=2), 1) + 0.4 * symmetric(rng, 30, n=2))

    def squares(vector):
        level, *slopes = vector.reshape(3, 3)[:, [[0, 2], [2, 1]]]
        root = expm(level / 2)
        return (distance_riemann(y, root @ expm(np.tensordot(x, slopes, 1)) @ root) ** 2).sum()

    fit = fit_mglm(y, x)
    assert fit.converged
    assert_allclose(
        (distance_riemann(y, fit.predict(x)) ** 2).sum(), minimize(squares, np.zeros(9)).fun
    )


@slow
@pytest.mark.parametrize("mixed", [True, False])
def test_tensor_fits_do_not_depend_on_coordinates_or_the_time_origin(mixed):
    study = tensor_study(2, visits=[3] * 30, voxels=16, pace_sd=0)
    g = np.eye(3) + 0.4 * np.random.default_rng(2).normal(size=(3, 3))
    level = np.exp(paradox(0, study.subject, study.time, 16))[..., None, None] * np.eye(3)

    def fit(y, time):
        return fit_linear_mixed(y, study.subject, time) if mixed else fit_mglm(y, time)

    plain, other = fit(study.y, study.time), fit(g @ study.y @ g.T, study.time + 1000)
    assert plain.converged.all()
    assert_allclose(other.r2, plain.r2, atol=1e-7)
    assert_allclose(other.slope, g @ plain.slope @ g.T, atol=1e-6)
    assert np.corrcoef(plain.slope.ravel(), study.velocity.ravel())[0, 1] > 0.97
    fitted = plain.predict(study.time, study.subject) if mixed else plain.predict(study.time)
    if mixed:
        spread = (SPD(3).distance(study.y, plain.base) ** 2).sum(axis=0)
        assert_allclose(plain.r2, 1 - (SPD(3).distance(study.y, fitted) ** 2).sum(axis=0) / spread)
    assert (np.sign(fit(level, study.time).slope[0, :, 0, 0]) == (-1 if mixed else 1)).all()


@slow
def test_intervals_cover_and_new_subjects_get_their_own_level(table):
    _, subject, x = table
    rng, time = np.random.default_rng(3), x[:, 0]
    level, slope = rng.normal(size=(2, 60, 2000))[:, subject]
    y = level + (1 + 0.1 * slope) * (time[:, None] - 70) + 0.2 * rng.normal(size=level.shape)
    y[:, 1000:] -= 0.1 * slope[:, 1000:] * (time[:, None] - 70)  # slopes on the boundary
    fit = fit_linear_mixed(
        y.astype(np.float32), subject, time, random_slopes=True, space=Euclidean()
    )
    assert fit.converged.all()
    assert abs(np.mean(abs(fit.slope - 1) < 2 * fit.slope_se) - 0.95) < 0.02
    again = fit.personalize(y.astype(np.float32), subject + 100, time)
    assert_allclose(again.predict(time, subject + 100), fit.predict(time, subject), atol=1e-3)
