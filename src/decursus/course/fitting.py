"""From a cohort to a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np

from decursus.base.errors import InputError
from decursus.cohort import Cohort, check_trainable
from decursus.course.density import Course
from decursus.course.effects import Population
from decursus.course.fitted import Design, Fitted, Record
from decursus.course.frame import Clock, encode, learn_scales, log_jacobian, with_blur
from decursus.course.model import Model
from decursus.course.noise import Noise
from decursus.course.options import resolve
from decursus.course.start import first_guess, natural_unit, weak_prior
from decursus.course.trajectory import Curves, gauge
from decursus.course.verdict import judge
from decursus.inference.density import flatten, starts
from decursus.inference.information import uncertainty
from decursus.inference.likelihood import marginal_likelihood
from decursus.inference.problem import Problem
from decursus.inference.saem import maximise


def fit(cohort: Cohort, *, preset: str = "auto", **given: Any) -> Model:
    """Learn the typical course of a cohort, and how its subjects vary about it.

    `preset` is "auto", "dcm" or "bending". Any option of `Options` overrules the preset, and
    `None` leaves it to the preset. `fit(cohort, **model.options)` repeats a fit.
    """
    if not isinstance(cohort, Cohort):
        raise InputError("fit takes a cohort. Read the table with read_cohort first.")
    options = resolve(preset, given, cohort.markers)
    check_trainable(cohort)
    rng = np.random.default_rng(options.seed)
    scales = learn_scales(cohort, rescale=options.rescale, clip=options.clip)
    curves = Curves(options.curve)
    rough = Clock(centre=cohort.time.mean(), unit=cohort.time.std())
    unit = rough.unit * natural_unit(encode(cohort, scales, rough), curves)
    clock = Clock(centre=rough.centre, unit=unit)
    subjects = encode(cohort, scales, clock)

    # As published, the few clipped values enter the fit at their limits.
    course = Course(Population(options.sources), curves, Noise(bool(cohort.censored.any())))
    start = first_guess(subjects, curves, options.sources)
    subjects = with_blur(subjects, start)
    centre, spread = map(flatten, weak_prior(start))
    problem = Problem(course, subjects, centre, np.diag(spread**-2.0), gauge)
    ascent = maximise(problem, start, rng, iterations=options.iterations)
    errors = uncertainty(problem, ascent)

    censored = bool(np.any(subjects.visits["lower"] < subjects.visits["upper"]))
    exact = replace(course, observation=Noise(censored))
    likelihood = marginal_likelihood(exact, ascent.theta, errors.walks)
    record = Record(
        subjects=len(cohort.ids),
        visits=len(cohort.time),
        values=int(subjects.visits["seen"].sum()),
        iterations=len(ascent.trace),
        doubts=judge(ascent, subjects, list(scales)),
        log_likelihood=likelihood.by_subject.sum() + log_jacobian(cohort, scales, subjects),
        log_likelihood_error=likelihood.error,
        dimension=errors.dimension + sum(scale.learned for scale in scales.values()),
    )
    design = _design(cohort, subjects.counts)
    fitted = Fitted(
        cohort.layout, options, scales, clock, design, course, ascent.theta, errors.root
    )
    _check_anchor(fitted)
    return Model(fitted, record)


def _design(cohort: Cohort, counts: np.ndarray) -> Design:
    entry = cohort.time[starts(counts)[counts > 0]]
    gaps = np.diff(cohort.time)[np.diff(cohort.subject) == 0]
    return Design(entry_mean=entry.mean(), entry_sd=entry.std(), spacing=np.median(gaps[gaps > 0]))


def _check_anchor(fitted: Fitted) -> None:
    if not np.isfinite(fitted.onset_stage()).all():
        raise InputError(
            f"The typical course never passes onset_at={fitted.options.onset_at}. Choose a value "
            "well inside the marker's range."
        )
