"""From a cohort to a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np

from decursus.base.errors import InputError
from decursus.base.notes import announce
from decursus.cohort import Cohort, check_trainable
from decursus.cohort.formulas import factors
from decursus.course.core.assembly import assemble, encode
from decursus.course.core.ensemble import Skill
from decursus.course.core.fitted import Record
from decursus.course.fit.blinding import within_evidence
from decursus.course.fit.estimation import estimate
from decursus.course.fit.framing import learn_frame
from decursus.course.fit.precision import as_fitted
from decursus.course.fit.presets import resolve
from decursus.course.fit.start import data_span
from decursus.course.fit.subtyping import numbered
from decursus.course.fit.verdict import judge
from decursus.course.model import Model
from decursus.course.results.parameters import traces
from decursus.course.setting.frame import Frame, Setting
from decursus.course.setting.options import Options
from decursus.course.stacking.learning import learn
from decursus.course.stacking.recalibration import recalibrated
from decursus.inference.blocks import one_blas_thread
from decursus.inference.clustered import with_clusters
from decursus.inference.information import uncertainty
from decursus.inference.likelihood import marginal_likelihood
from decursus.inference.sandwich import sandwiched


def fit(cohort: Cohort, *, preset: str = "auto", **given: Any) -> Model:
    """Learn the typical course of a cohort, and how its subjects vary about it.

    `preset` is "auto", "dcm", "shared-speed" or "bending". Any option of `Options` overrules it,
    and `None` leaves one to it. `fit(cohort, **model.options)` repeats a fit.
    """
    if not isinstance(cohort, Cohort):
        raise InputError("fit takes a cohort. Read the table with read_cohort first.")
    options = resolve(preset, given, cohort)
    check_trainable(cohort)
    frame = learn_frame(cohort, options)
    _check_anchor(cohort, options, frame)
    options, notes = _with_recruitment(options, frame)
    subjects = encode(options, frame, cohort)
    span = data_span(subjects, options.curve).astype(np.float32)
    asked = Setting(options=options, frame=frame, span=span, censored=bool(cohort.censored.any()))
    used = factors(options.formula, cohort.layout.covariates).values() if options.formula else ()
    layout = cohort.layout.with_covariates({factor.name for factor in used})
    with one_blas_thread():
        setting, solution, in_layers, arm_scores, search = estimate(asked, layout, subjects)
        errors = uncertainty(solution)
        robust = [name for part in assemble(setting).parts for name in part.robust]
        errors = sandwiched(errors, solution, robust)
        if cohort.clusters is not None:
            errors = with_clusters(errors, solution, cohort.cluster)

    # As published, clipped values entered the fit at their limits. Here they count as censored.
    exact = subjects.visits["lower"] == subjects.visits["upper"]
    course = assemble(replace(setting, censored=setting.censored or not exact.all()))
    likelihood = marginal_likelihood(course, solution.theta, errors.samplers)
    fitted = as_fitted(
        setting, layout, solution, within_evidence(errors.root, solution, arm_scores)
    )
    if not np.isfinite(fitted.onset_stage()).all():
        notes.append(
            f"The typical course never passes onset_at={options.onset_at}, so onset is the "
            "model's own reference point. To anchor it, choose a value well inside the range."
        )
        fitted = fitted.but(onset_at=None)
    skill: dict[str, Skill] = {}
    if options.ensemble:
        with one_blas_thread():
            ensemble, skill = learn(fitted, cohort, errors.samplers)
        fitted = replace(fitted, ensemble=ensemble)
        if frame.events and options.links:
            fitted = recalibrated(fitted, cohort)
    announce(notes)
    trace = traces(fitted, solution.trace)
    fitted, classes, doubts = numbered(fitted, solution.problem.subjects, errors.samplers, search)
    record = Record(
        subjects=len(cohort.ids),
        visits=len(cohort.time),
        values=int(subjects.visits["seen"].sum()),
        iterations=len(solution.trace),
        doubts=(*judge(solution, frame.markers, saddle=errors.saddle), *doubts),
        notes=tuple(notes),
        log_likelihood=likelihood.by_subject.sum()
        + _log_jacobian(frame, cohort, exact & subjects.visits["seen"]),
        log_likelihood_error=likelihood.error,
        dimension=errors.dimension + in_layers + sum(s.learned for s in frame.scales.values()),
        skill=skill,
        classes=classes,
        trace=trace,
    )
    return Model(fitted, record)


def _log_jacobian(frame: Frame, cohort: Cohort, exact: np.ndarray) -> float:
    """What turns the density of the `exact` values in the model's units into the table's."""
    slopes = (
        frame.scales[name].slope(cohort.values[rows, cohort.markers.index(name)])
        for name, rows in zip(frame.markers, exact, strict=True)
    )
    return sum(np.log(np.abs(slope)).sum() for slope in slopes)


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
    resolved = options.but(recruitment=frame.recruitment)
    if frame.recruitment or not frame.design.staggered:
        return resolved, []
    return resolved, [
        "The covariates all but fix the time of the first visit, so it has no effect of its own, "
        "and their effects include that of entering later."
    ]
