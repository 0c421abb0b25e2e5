"""The nonlinear mixed model. Quick tests share one design, and so one compiled program."""

import numpy as np
import pytest
from bands import assert_rate
from numpy.testing import assert_allclose, assert_array_equal
from pyriemann.geometry.base import invsqrtm, logm, sqrtm
from pyriemann.geometry.mean import mean_riemann
from tensors import UNEQUAL, expm, paradox, symmetric, tensor_study

from decursus import InputError
from decursus.manifold import SPD, ConvergenceWarning, Euclidean, Sphere, fit_nonlinear_mixed

slow = pytest.mark.slow
VISITS = [3] * 80 + [2] * 10 + [1] * 10


def fit_to(study, y=None, **options):
    y = study.y if y is None else y
    return fit_nonlinear_mixed(y.astype(np.float32), study.subject, study.time, **options)


@pytest.fixture(scope="module")
def study():
    return tensor_study(0, visits=VISITS, voxels=128, noise=0.01)


@pytest.fixture(scope="module")
def fit(study):
    return fit_to(study)


def test_the_trend_and_the_subjects_effects_are_recovered(study, fit):
    assert fit.changing.all() and fit.converged.all()
    assert_allclose(fit.speed.mean(), 0.04, rtol=0.01)
    assert_allclose(fit.noise_sd.mean(), 0.01, rtol=0.03)
    assert np.corrcoef(fit.velocity.ravel(), study.velocity.ravel())[0, 1] > 0.99
    assert np.corrcoef(fit.shift.ravel(), study.shift.ravel())[0, 1] > 0.99
    # Onset is when a subject passes the mean of all scans, which is not the simulation's origin.
    stage = study.pace[study.subject] * (study.time[:, None] - study.onset[study.subject])
    onset = study.onset + stage.mean(axis=0) / study.pace
    pace = study.pace / study.pace.mean(axis=0)
    assert abs(np.mean(abs(fit.pace - pace) < 1.96 * fit.pace_se) - 0.95) < 0.02
    given = ~np.isnan(fit.onset)
    assert given.mean() > 0.98
    assert abs(np.mean((abs(fit.onset - onset) < 1.96 * fit.onset_se)[given]) - 0.95) < 0.03


def test_results_do_not_depend_on_coordinates_or_the_time_origin(study, fit):
    g = 1e-4 * (np.eye(3) + 0.4 * np.random.default_rng(1).normal(size=(3, 3)))
    other = fit_to(study._replace(time=study.time + 1e6), g @ study.y @ g.T)
    for name, origin in {"r2": 0, "pace": 0, "onset": 1e6}.items():
        print(name, np.nanmax(abs(getattr(other, name) - origin - getattr(fit, name))))
    assert_allclose(other.r2, fit.r2, atol=1e-5)
    assert_allclose(other.pace, fit.pace, atol=2e-3)
    assert np.nanmax(abs(other.onset - 1e6 - fit.onset) / fit.onset_se) < 0.02


@pytest.mark.filterwarnings("error")
def test_chunks_and_bad_voxels_change_no_other_voxel(study, fit):
    y = study.y[:, 40:100].copy()
    y[:, 0], y[5, 1], y[7, 2], y[:, 3] = np.nan, -np.eye(3), np.inf, np.eye(3)
    y[9, 4] = np.diag([1e3, 1, 1e-3])
    part = fit_to(study, y.reshape(-1, 6, 10, 3, 3), invalid="omit")
    assert_array_equal(part.pace.reshape(100, 60)[:, 5:], fit.pace[:, 45:100])
    assert_array_equal(part.r2.ravel()[5:], fit.r2[45:100])
    assert np.isnan(part.r2[0, [0, 3]]).all() and not part.changing[0, [0, 3]].any()
    assert np.isfinite(part.pace[:, 0, 1:3]).all()


def test_a_missing_scan_is_the_same_as_one_never_taken(study):
    y, kept = study.y.copy(), np.arange(len(study.y)) != 4
    y[4] = np.nan
    with_gap = fit_to(study, y)
    # The same number of scans keeps the compiled program: a subject's third is added as missing.
    moved = study._replace(
        subject=np.append(study.subject[kept], 85), time=np.append(study.time[kept], 0)
    )
    other = fit_to(moved, np.concatenate([y[kept], y[4:5]]))
    assert_allclose(other.pace, with_gap.pace, atol=2e-3)
    assert_allclose(other.r2, with_gap.r2, atol=1e-5)


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        (np.diag([1, -1, -1]), "not positive definite"),
        (np.zeros((3, 3)), "not positive definite"),
        (np.eye(3) + np.eye(3, k=1) / 9, "not symmetric"),
        (np.inf, "infinite"),
    ],
)
def test_bad_matrices_are_named_by_scan_and_voxel(study, value, fault):
    y = np.tile(study.y, (1, 2, 1, 1)).reshape(-1, 16, 16, 3, 3)
    y[17, 12, 5] = value
    with pytest.raises(InputError, match=rf"Scan 17 at voxel \(12, 5\) is {fault}"):
        fit_to(study, y)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s._replace(time=s.time[1:]), "time has 269 entries, but there are 270 scans"),
        (lambda s: s._replace(subject=s.subject[2:]), "subject has 268 entries"),
        (lambda s: s._replace(time=np.where(s.subject == 1, np.nan, 1)), "missing .* at scan 3"),
        (lambda s: s._replace(subject=[None, *s.subject[1:]]), "subject is missing .* scan 0"),
        (lambda s: s._replace(time=s.subject), "No subject has scans at two times"),
        (lambda s: s._replace(y=s.y[..., 0]), "pass space="),
    ],
)
def test_arguments_that_do_not_match_are_refused(study, change, message):
    with pytest.raises(InputError, match=message):
        fit_to(change(study))


def test_voxels_without_change_are_flagged_at_the_stated_rate():
    null = fit_to(tensor_study(1, visits=VISITS, voxels=2000, speed=0, shift_sd=0.2))
    print(f"no change rejected at {null.changing.mean():.4f}")
    assert_rate(null.changing, 0.05)
    assert np.isnan(null.pace[:, ~null.changing]).all()
    assert np.isnan(null.onset[:, ~null.changing]).all()


def test_the_slope_is_that_within_subjects(study):
    values = paradox(0, study.subject, study.time, 32)
    fit = fit_to(study, np.exp(values)[..., None, None] * np.eye(3))
    assert_allclose((fit.velocity[:, 0, 0] / fit.base[:, 0, 0]).mean(), -0.02, rtol=0.05)


def test_few_subjects_and_pairs_of_scans_give_sane_paces(study):
    y, visit = study.y.copy(), np.arange(270) - np.searchsorted(study.subject, study.subject)
    y[study.subject >= 4, :32], y[visit == 2, 32:64], y[visit > 0, 64] = np.nan, np.nan, np.nan
    y[study.subject > 0, 65] = np.nan  # one subject has no variance to estimate
    with pytest.warns(ConvergenceWarning, match=r"1 of 128 voxels, first at \(65,\)"):
        fit = fit_to(study, y)
    assert not fit.changing[64:66].any() and np.isnan(fit.speed[64])
    assert np.nanstd(fit.pace[:, :32] - (study.pace / study.pace[:4].mean(axis=0))[:, :32]) < 0.2
    assert np.std((fit.pace - study.pace)[:, 32:64]) < 0.17


@slow
def test_a_common_schedule_does_not_upset_new_subjects_with_fewer_visits():
    rng, subject = np.random.default_rng(8), np.repeat(np.arange(30), 4)
    time = np.tile(np.arange(4.0), 30) + 0.002 * rng.normal(size=120)
    y = time[:, None] + 0.3 * rng.normal(size=(30, 50))[subject] + 0.2 * rng.normal(size=(120, 50))
    fit = fit_nonlinear_mixed(y, subject, time, space=Euclidean())
    new = fit.personalize(np.where(time[:, None] < 1.5, y, np.nan), subject, time)
    assert np.std(new.predict(time, subject)[3::4] - y[3::4]) < 0.35


@slow
@pytest.mark.parametrize(("noise", "most"), [(0.05, 0.5), (0.002, 1.0)])
def test_shrinkage_lowers_the_error_of_pace(noise, most):
    study = tensor_study(2, voxels=512, noise=noise)
    errors = [
        np.nanmean((fit_to(study, shrinkage=s).pace - study.pace) ** 2) for s in (True, False)
    ]
    print(f"noise {noise}: squared error {errors[0]:.5f} against {errors[1]:.5f}")
    assert errors[0] <= most * errors[1]


@slow
def test_the_published_estimator_matches_its_steps_in_pyriemann():
    study = tensor_study(3, visits=[4] * 12, voxels=1, shift_sd=0.3)
    y, time = study.y[:, 0], study.time.reshape(12, 4)
    fit = fit_nonlinear_mixed(y, study.subject, study.time, shrinkage=False, ridge=0.25)
    base = mean_riemann(y, tol=1e-12)
    white = (invsqrtm(base) @ y @ invsqrtm(base)).reshape(12, 4, 3, 3)
    means, lag = mean_riemann(white, tol=1e-12)[:, None], time - time.mean(axis=1, keepdims=True)
    trend = np.einsum("ij,ijab->ab", lag, logm(invsqrtm(means) @ white @ invsqrtm(means)))
    trend /= np.linalg.norm(trend)
    shift = (logm(means) - trend * (logm(means) * trend).sum(axis=(2, 3), keepdims=True)) / 1.25
    z = (logm(expm(-shift / 2) @ white @ expm(-shift / 2)) * trend).sum(axis=(2, 3))
    rate, level = np.array([np.polyfit(t, row, 1) for t, row in zip(time, z, strict=True)]).T
    assert_allclose(fit.pace, rate / ((lag * z).sum() / (lag**2).sum()), atol=1e-6)
    assert_allclose(fit.onset, -level / rate, atol=1e-5)
    assert_allclose(fit.shift, sqrtm(base) @ shift[:, 0] @ sqrtm(base), atol=1e-6)
    misfit = SPD(3).distance(y, fit.predict(study.time, study.subject))
    assert_allclose(fit.r2, 1 - (misfit**2).sum() / (SPD(3).distance(y, base) ** 2).sum())


@slow
def test_new_subjects_are_predicted_from_their_first_scans(study, fit):
    again = fit.personalize(study.y.astype(np.float32), study.subject, study.time)
    assert_allclose(again.pace, fit.pace, atol=1e-4)
    early, last = (study.subject < 40) & (np.arange(270) % 3 < 2), np.arange(2, 120, 3)
    y = np.where((study.subject < 40)[:, None, None, None], np.nan, study.y)
    others = fit_to(study, y)
    assert np.isnan(others.pace[:40]).all()
    y = np.where(early[:, None, None, None], study.y, np.nan).astype(np.float32)
    new = others.personalize(y, study.subject, study.time)
    own = SPD(3).distance(new.predict(study.time[last], study.subject[last]), study.y[last])
    average = SPD(3).distance(new.predict(study.time[last]), study.y[last])
    assert np.mean(own**2) < 2 * 6 * 0.01**2 < np.mean(average**2) / 10
    with pytest.raises(InputError, match="personalize"):
        fit.predict([70], "stranger")


@slow
@pytest.mark.parametrize("visits", [UNEQUAL, [2] * 100, [6] * 8], ids=["unequal", "pairs", "few"])
def test_no_change_holds_its_level_with_uneven_noise(visits):
    study, rng = tensor_study(4, visits=visits, voxels=1), np.random.default_rng(4)
    y = rng.normal(size=(len(study.time), 4000, 6)) * [3, 1, 1, 0.5, 0.5, 0.1]
    y += 5 * rng.normal(size=(len(visits), 4000, 6))[study.subject]
    fit = fit_to(study, y, space=Euclidean(6))
    print(f"no change rejected at {fit.changing.mean():.4f}")
    assert fit.converged.all()
    assert_rate(fit.changing, 0.05)


@slow
def test_numbers_and_their_exponentials_give_one_fit():
    study = tensor_study(5, n=1, voxels=8)
    as_matrices = fit_nonlinear_mixed(study.y, study.subject, study.time)
    numbers = 1e-9 * np.log(study.y[..., 0, 0])
    as_numbers = fit_nonlinear_mixed(numbers, study.subject, study.time, space=Euclidean())
    assert_allclose(as_numbers.pace, as_matrices.pace, atol=1e-8)
    assert_allclose(as_numbers.onset, as_matrices.onset, atol=1e-6)
    assert not as_numbers.shift.any()


@slow
def test_data_without_noise_is_fitted_exactly():
    study = tensor_study(6, visits=VISITS, voxels=128, noise=0, shift_sd=0)
    fit = fit_to(study)
    assert fit.converged.all()
    assert_allclose(fit.r2, 1, atol=1e-4)
    assert_allclose((fit.pace * fit.speed)[:90], 0.04 * study.pace[:90], atol=1e-4)


@slow
def test_directions_on_a_sphere_and_a_mean_that_fails():
    study, rng = tensor_study(7, n=1, voxels=2, noise=0.005), np.random.default_rng(7)
    longitude, latitude = (
        np.log(study.y[..., 0, 0]),
        0.05 * rng.normal(size=(100, 2))[study.subject],
    )
    y = np.stack([np.sin(latitude), *np.cos(latitude) * [np.cos(longitude), np.sin(longitude)]], -1)
    fit = fit_nonlinear_mixed(y, study.subject, study.time, space=Sphere(3))
    assert np.corrcoef(fit.pace.ravel(), study.pace.ravel())[0, 1] > 0.95
    # Directions spread evenly over the sphere have no clear mean.
    y[:, 1] = symmetric(rng, 300)[:, 0] * [0.5**0.5, 1, 1]
    y /= np.linalg.norm(y, axis=-1, keepdims=True)
    with pytest.warns(ConvergenceWarning, match=r"1 of 2 voxels, first at \(1,\)"):
        assert_array_equal(
            fit_nonlinear_mixed(y, study.subject, study.time, space=Sphere(3)).converged, [1, 0]
        )
