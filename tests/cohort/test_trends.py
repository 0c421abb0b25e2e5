"""The test for a trend within subjects."""

import numpy as np
from bands import assert_rate
from scipy.stats import norm, ttest_1samp

from decursus.cohort.markers.trends import within_subjects

SUBJECT, TIME = np.repeat(np.arange(30), 4), np.tile(np.arange(4.0), 30)


def test_with_equal_follow_up_it_is_the_t_test_of_subjects_slopes():
    values = np.random.default_rng(0).normal(size=(120, 5)) + 0.1 * TIME[:, None]
    slopes = np.polyfit(TIME[:4], values.reshape(30, 4, 5).swapaxes(0, 1).reshape(4, -1), 1)[0]
    expected = ttest_1samp(slopes.reshape(30, 5), 0).pvalue
    found = 2 * norm.sf(np.abs(within_subjects(SUBJECT, TIME, values).z))
    np.testing.assert_allclose(found, expected)


def test_one_long_follow_up_does_not_make_a_trend():
    """Plain clustered errors find one in 16% of these."""
    time = np.where(SUBJECT == 0, 7, 1) * TIME
    z = within_subjects(SUBJECT, time, np.random.default_rng(1).normal(size=(120, 1000))).z
    assert_rate(np.abs(z) > norm.isf(0.025), 0.05)
