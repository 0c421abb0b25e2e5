"""Copies and constants among the markers are named and left out."""

import numpy as np
import pytest
from simulated import cohort_table, read

import decursus as dc


@pytest.mark.parametrize(
    "copy",
    [
        lambda y: y,
        lambda y: (100 - 254 * y).round(2),
        lambda y: np.exp(3 * y),
        lambda y: y.where(y.index % 3 > 0),
    ],
)
def test_a_copy_gives_the_clean_cohort_and_a_note(table, copy):
    doubled = table.assign(y7=copy(table.y1))
    found, clean = read(doubled), read(table)
    assert found.markers == clean.markers
    np.testing.assert_array_equal(found.values, clean.values)
    assert any("'y7', which is perfectly correlated with 'y1'" in note for note in found.notes)
    assert "y7" in read(doubled, trust="y7").markers


def test_markers_that_only_agree_well_stay(table):
    noise = np.random.default_rng(0).normal(0, 0.01, len(table))
    signs = {"y5": 1.0 * (table.y0 > 0.9), "y6": 1.0 * (table.y0 > 0.9)}
    assert len(read(table.assign(y7=table.y0 + noise, **signs)).markers) == 6


def test_a_constant_among_many_is_left_out_and_among_few_refused():
    many = cohort_table(0, 30, markers=20).assign(y3=7.0, y4=np.nan)
    cohort = read(many)
    assert len(cohort.markers) == 18 and "Left out y3, y4" in cohort.notes[0]
    with pytest.raises(dc.InputError, match="'y3' is always 7"):
        read(many[["ID", "TIME", "y0", "y3"]])
