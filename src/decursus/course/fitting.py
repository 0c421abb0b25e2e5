"""From a cohort to a fitted model."""

from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from decursus.base.errors import InputError
from decursus.cohort import Cohort, check_trainable
from decursus.course import bending, selection
from decursus.course.covariates import factors
from decursus.course.density import Course
from decursus.course.file import check_parameters
from decursus.course.fitted import Fitted, Record
from decursus.course.frame import Frame, learn_frame, with_blur
from decursus.course.model import Model
from decursus.course.options import Options, resolve
from decursus.course.parameters import traces
from decursus.course.priors import pose
from decursus.course.start import (
    assemble,
    data_span,
    first_guess,
    likely_sources,
    with_natural_unit,
)
from decursus.course.verdict import judge
from decursus.inference.density import Subjects
from decursus.inference.information import uncertainty
from decursus.inference.likelihood import marginal_likelihood
from decursus.inference.saem import Ascent, maximise

PILOT = 2000  # subjects: a much larger cohort takes its choices and its start from such a sample
# More sources than a few are often spare, and then settle slowly, so a short run judges them.
FEW_SOURCES, SCOUTING = 3, 40


def fit(cohort: Cohort, *, preset: str = "auto", **given: Any) -> Model:
    """Learn the typical course of a cohort, and how its subjects vary about it.

    `preset` is "auto", "dcm" or "bending". Any option of `Options` overrules the preset, and
    `None` leaves it to the preset. `fit(cohort, **model.options)` repeats a fit.
    """
    if not isinstance(cohort, Cohort):
        raise InputError("fit takes a cohort. Read the table with read_cohort first.")
    options = resolve(preset, given, cohort)
    check_trainable(cohort)
    frame = learn_frame(cohort, options)
    frame = with_natural_unit(frame, frame.encode(cohort), options.curve)
    subjects = frame.encode(cohort)
    # The blocks use every core. BLAS threads would only spin beside them, up to 25 times slower.
    with threadpool_limits(1, "blas"):
        options, ascent, in_layers = _estimate(
            options, frame, subjects, bool(cohort.censored.any())
        )
        errors = uncertainty(ascent)

    # As published, clipped values entered the fit at their limits. Here they count as censored.
    course: Course = ascent.problem.model  # type: ignore[assignment]
    censored = bool(np.any(subjects.visits["lower"] < subjects.visits["upper"]))
    likelihood = marginal_likelihood(course.censored(censored), ascent.theta, errors.walks)
    used = factors(options.formula, cohort.layout.covariates).values() if options.formula else ()
    layout = cohort.layout.with_covariates({name for name, _ in used})
    course = assemble(options, frame, course.trajectory.span, course.trajectory.layers)
    fitted = Fitted(layout, options, frame, course, ascent.theta, errors.root)
    if not np.isfinite(fitted.onset_stage()).all():
        raise InputError(
            f"The typical course never passes onset_at={options.onset_at}. Choose a value well "
            "inside the marker's range."
        )
    record = Record(
        subjects=len(cohort.ids),
        visits=len(cohort.time),
        values=int(subjects.visits["seen"].sum()),
        iterations=len(ascent.trace),
        doubts=judge(ascent, frame.markers),
        log_likelihood=likelihood.by_subject.sum() + frame.log_jacobian(cohort, subjects),
        log_likelihood_error=likelihood.error,
        dimension=errors.dimension + in_layers + sum(s.learned for s in frame.scales.values()),
        trace=traces(fitted, ascent.trace),
    )
    return Model(fitted, record)


def _estimate(
    options: Options, frame: Frame, subjects: Subjects, censored: bool
) -> tuple[Options, Ascent, float]:
    """The resolved options, the fit, and the number of parameters in kernel layers.

    A choice never draws on the fit's own random numbers, so the resolved options repeat the fit.
    """
    rng, size = np.random.default_rng(options.seed), len(subjects.counts)
    sample = subjects.take(rng.choice(size, PILOT, replace=False)) if size > 2 * PILOT else subjects
    choose_sources = options.sources is None
    if choose_sources:
        options = options.model_copy(update={"sources": likely_sources(sample, options.curve)})
    span = data_span(subjects, options.curve)
    course = assemble(options.model_copy(update={"joint": False}), frame, span).censored(censored)
    start = first_guess(course, subjects, frame)
    check_parameters(sum(np.size(value) for value in start.values()))
    everyone, sample = with_blur(subjects, start), with_blur(sample, start)
    if options.layers:  # refuse too fine a grid before the long work
        guess = bending.points_at(course, start, everyone, course.guess(start, everyone.traits)[0])
        bending.control_points(options, everyone, guess)
    climb = partial(maximise, rng=rng, iterations=options.iterations)
    scout = choose_sources and course.population.sources > FEW_SOURCES
    ascent = climb(
        pose(course, sample, start), start, iterations=SCOUTING if scout else options.iterations
    )
    if choose_sources and (
        (needed := selection.needed_sources(ascent)) != options.sources or scout
    ):
        return _estimate(options.model_copy(update={"sources": needed}), frame, subjects, censored)
    if options.joint is not False:
        problem, theta = selection.with_joint_layers(ascent, start)
        joint = options.joint or selection.joint_layers_earn_their_place(ascent, problem, theta)
        options = options.model_copy(update={"joint": joint})
        ascent = climb(problem, theta, after=ascent.walks) if joint else ascent
    if ascent.problem.size < size:
        ascent = climb(ascent.problem._replace(subjects=everyone, tuned=True), ascent.theta)
    return options, *(bending.bend(ascent, options, rng) if options.layers else (ascent, 0.0))
