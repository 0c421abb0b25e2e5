import numpy as np
import pytest
from scipy import stats

from decursus.cohort.markers.scales import learn_scale
from decursus.cohort.markers.supports import learn_support
from decursus.cohort.markers.trends import find_rising, within_subjects

RNG = np.random.default_rng(0)
SKEWED = RNG.lognormal(0, 0.8, 1500)
SAMPLES = {
    "positive": SKEWED,
    "negative": -SKEWED,
    "both signs": SKEWED - 1,
    "zeros": SKEWED.round(),
}


@pytest.mark.parametrize("rising", [True, False])
@pytest.mark.parametrize("name", SAMPLES)
def test_scales_are_monotone_and_invert_far_beyond_their_data(name, rising):
    scale = learn_scale(SAMPLES[name], (None, None), rising=rising, clip=False)
    y = np.linspace(-100, 100, 4001) + 0.013
    assert (np.diff(scale.forward(y)) > 0).all() == rising
    assert scale.inverse(scale.forward(y)) == pytest.approx(y, abs=1e-6)
    numeric = (scale.forward(y + 1e-6) - scale.forward(y - 1e-6)) / 2e-6
    assert scale.slope(y) == pytest.approx(numeric, rel=1e-3)


def test_powers_are_scipys():
    box_cox, yeo_johnson = (
        learn_scale(SAMPLES[name], (None, None), rising=True, clip=False)
        for name in ("positive", "both signs")
    )
    assert box_cox.power == pytest.approx(stats.boxcox_normmax(SKEWED, method="mle"), abs=0.05)
    standard = (SKEWED - np.median(SKEWED)) / SKEWED.std()
    assert yeo_johnson.power == pytest.approx(stats.yeojohnson_normmax(standard), abs=0.1)


@pytest.mark.parametrize("factor", [1000, -1, -0.001])
@pytest.mark.parametrize("name", SAMPLES)
def test_a_markers_unit_and_sign_change_nothing(name, factor):
    values = SAMPLES[name]
    scale = learn_scale(values, (None, None), rising=True, clip=False)
    other = learn_scale(factor * values, (None, None), rising=factor > 0, clip=False)
    assert other.power == scale.power
    assert other.forward(factor * values) == pytest.approx(scale.forward(values), abs=1e-9)


def test_direction_is_that_within_subjects_when_older_subjects_are_higher():
    subject = np.repeat(np.arange(50), 3)
    time = subject + np.tile([0.0, 1, 2], 50)
    falling = 3 * subject - time + RNG.normal(0, 0.3, 150)
    baseline_only = np.where(time == subject, 2 * subject, np.nan)
    values = np.column_stack([falling, baseline_only])
    assert within_subjects(subject, time, values).slope == pytest.approx([-1, 0], abs=0.1)
    assert find_rising(subject, time, values).tolist() == [False, False]


def test_heaped_values_off_any_lattice_stand_for_intervals():
    doses = np.repeat(
        [0.67, 1, 1.33, 1.5, 1.83, 2, 2.5, 2.67, 3, 3.33, 4, 5.21],
        [3, 20, 20, 20, 2, 90, 20, 30, 20, 9, 9, 1],
    )
    support = learn_support(doses, (None, None))
    assert np.ravel(support.cells(np.array([2.0]))).tolist() == [1.75, 2.25]
    assert support.nearest(np.array([2.1])).item() == 2.1
    assert learn_support(doses + np.linspace(0, 0.01, len(doses)), (None, None)).grain == 0
