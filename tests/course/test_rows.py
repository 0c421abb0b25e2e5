"""Markers that are measured on different days share rows, and nothing else changes."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from simulated import cohort_table, markers_of, read
from unfitted import unfitted

from decursus.course.core.density import Course
from decursus.course.parts.joint import JointLayers
from decursus.course.predict import forecast
from decursus.course.predict.posterior import Posterior
from decursus.inference.blocks import join, split
from decursus.inference.density import on_lanes, pack


@pytest.fixture(scope="module")
def sparse():
    """Each visit has one marker, chosen at random, and one subject has no visit."""
    rng, table = np.random.default_rng(0), cohort_table(0, subjects=40, missing=0)
    names = markers_of(table)
    table[names] = table[names].where(np.eye(3, dtype=bool)[rng.integers(3, size=len(table))])
    cohort = read(table)
    cohort = replace(cohort, ids=np.append(cohort.ids, 40))
    return unfitted(cohort, "auto", sources=1, joint=False)


def test_the_density_is_that_of_the_separate_visits(sparse):
    course, theta, subjects = sparse
    z = np.random.default_rng(1).normal(0, 0.3, (3, 2, 64)).astype(np.float32)

    def density(arrange):
        (part,) = split(subjects, arrange)
        found = jax.jit(Course.log_density)(course, on_lanes(pack(theta).theta), z, part.block)
        return join([part], [found])

    assert course.arrange(subjects).counts.sum() < 0.6 * subjects.counts.sum()
    assert density(course.arrange) == pytest.approx(density(lambda same: same), abs=1e-3)


def test_forecasts_and_imputations_lean_on_the_same_visits(sparse, monkeypatch):
    course, theta, subjects = sparse
    rng, owner = np.random.default_rng(2), np.repeat(np.arange(41), 5)
    time = subjects.traits["mean_time"][owner, None] + rng.normal(0, 0.6, (len(owner), 1))
    z = rng.normal(0, 0.3, (3, 41, 2))
    posterior = Posterior(np.arange(41), subjects, course.given(theta), z, rng)
    given = (posterior, owner, {"time": time}, np.ones(1))
    shared = forecast._measure(*given)
    monkeypatch.setattr("decursus.course.core.rows.WORTHWHILE", 0)
    assert shared == pytest.approx(forecast._measure(*given), abs=1e-6)


def test_markers_that_bend_one_another_keep_their_rows(sparse):
    course, _, subjects = sparse
    assert Course((*course.parts, JointLayers(None))).arrange(subjects) is subjects
