"""From a cohort to a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np

from decursus.base.errors import InputError
from decursus.base.notes import announce
from decursus.cohort import Cohort, check_trainable
from decursus.cohort.formulas import factors
from decursus.course.core.density import Course
from decursus.course.core.fitted import Fitted, Record
from decursus.course.fit.estimation import Training, estimate
from decursus.course.fit.start import assemble, with_natural_unit
from decursus.course.fit.verdict import judge
from decursus.course.model import Model
from decursus.course.results.parameters import traces
from decursus.course.setting.frame import Frame, learn_frame
from decursus.course.setting.options import Options, resolve
from decursus.inference.blocks import one_blas_thread
from decursus.inference.information import uncertainty
from decursus.inference.likelihood import marginal_likelihood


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
    _check_anchor(cohort, options, frame)
    options, notes = _with_recruitment(options, frame)
    frame = with_natural_unit(frame, frame.encode(cohort), options.curve)
    subjects = frame.encode(cohort)
    training = Training(frame, subjects, bool(cohort.censored.any()))
    with one_blas_thread():
        options, ascent, in_layers = estimate(options, training)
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
        notes.append(
            f"The typical course never passes onset_at={options.onset_at}, so onset is the "
            "model's own reference point. To anchor it, choose a value well inside the range."
        )
        fitted = replace(fitted, options=options.model_copy(update={"onset_at": None}))
    announce(notes)
    record = Record(
        subjects=len(cohort.ids),
        visits=len(cohort.time),
        values=int(subjects.visits["seen"].sum()),
        iterations=len(ascent.trace),
        doubts=judge(ascent, frame.markers, saddle=errors.saddle),
        notes=tuple(notes),
        log_likelihood=likelihood.by_subject.sum() + frame.log_jacobian(cohort, subjects),
        log_likelihood_error=likelihood.error,
        dimension=errors.dimension + in_layers + sum(s.learned for s in frame.scales.values()),
        trace=traces(fitted, ascent.trace),
    )
    return Model(fitted, record)


def _check_anchor(cohort: Cohort, options: Options, frame: Frame) -> None:
    """Refuse before the fit what no fit could reach."""
    for name, value in (options.onset_at or {}).items():
        scale, (low, high) = frame.scales[name], cohort.layout.bounds.get(name, (None, None))
        if options.curve == "logistic" and not options.layers:  # its asymptotes
            low, high = sorted((scale.start, scale.end))
        elif name not in cohort.trusted:  # a straight line gets anywhere, but on no evidence
            values = cohort.values[:, cohort.markers.index(name)]
            least, greatest = np.nanmin(values), np.nanmax(values)
            low = 2 * least - greatest if low is None else low
            high = 2 * greatest - least if high is None else high
        if (low is not None and value < low) or (high is not None and value > high):
            raise InputError(
                f"The typical course never passes onset_at={options.onset_at}, which is beyond "
                "the marker's range. Choose a value well inside it."
            )


def _with_recruitment(options: Options, frame: Frame) -> tuple[Options, list[str]]:
    """The options with that choice made, and a note if covariates made it."""
    if options.recruitment is not None:
        return options, []
    resolved = options.model_copy(update={"recruitment": frame.recruitment})
    if frame.recruitment or not frame.design.staggered:
        return resolved, []
    return resolved, [
        "The covariates all but fix the time of the first visit, so it has no effect of its own, "
        "and their effects include that of entering later."
    ]
