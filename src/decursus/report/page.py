"""report.html: one file, which needs no network and runs no script."""

import logging
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from decursus.base.files import StrPath, write_text
from decursus.base.notes import anonymous
from decursus.cohort import Cohort, read_history
from decursus.course.model import History, Model
from decursus.course.predict.subjects import Placement
from decursus.course.results import classes, summary
from decursus.report import words
from decursus.report.checks import plot_check
from decursus.report.course import plot_course, plot_curves, plot_order, times
from decursus.report.estimates import forest_rows, plot_effects, plot_traces
from decursus.report.events import plot_events
from decursus.report.fits import draw_fits, draw_observed, sample_fits
from decursus.report.groups import groupings, plot_groups
from decursus.report.subjects import (
    attendance,
    draw_realigned,
    draw_subjects,
    placed,
    plot_cohort,
    realigned,
)
from decursus.report.subtypes import plot_subtypes
from decursus.report.svg import inline
from decursus.studies.checks.curves import order_of_change
from decursus.studies.checks.patterns import patterns
from decursus.studies.checks.percentiles import COPIES, Check, measured, predictive, residual

MOST_COURSES, MOST_DETAILS = 60, 8  # markers whose course is drawn, and that get the other plots
MOST_FITTED, MOST_GROUPINGS = 4, 4  # markers in individual fits, and covariates with their courses


class Page(NamedTuple):
    """A report, and the checks in it by their kind."""

    html: str
    checks: dict[str, Check]

    @property
    def verdicts(self) -> dict[str, str]:
        """A line for each check."""
        checks = self.checks.items()
        return {kind: f"{kind.capitalize()} check: {words.verdict_of(x)}" for kind, x in checks}

    @property
    def failed(self) -> list[str]:
        """The kinds of the checks that failed."""
        return [kind for kind, check in self.checks.items() if not check.passed]


def write_report(
    path: StrPath,
    model: Model,
    history: History,
    *,
    title: str = "Disease course",
    ids: bool = False,
) -> dict[str, Check]:
    """Write the report of a model and its table. It names subjects only with `ids`.

    Returns its "predictive", "residual" and "pattern" checks. One that fails is also logged.
    """
    cohort = model.read(read_history(history, model.fitted.layout, events=True))
    page = render_report(model, cohort, title=title, ids=ids)
    write_text(path, page.html)
    for kind in page.failed:
        logging.getLogger("decursus").warning("Warning: %s See %s.", page.verdicts[kind], path)
    return page.checks


def render_report(
    model: Model, cohort: Cohort, placement: Placement | None = None, *, title: str, ids: bool
) -> Page:
    """Of a cohort that the model has read. With its `placement`, no posterior is sampled."""
    fitted = model.fitted
    part, (subjects, draw) = placed(fitted, cohort, placement)
    span = realigned(fitted, part, subjects)[1]
    order = order_of_change(fitted, times(fitted, span))
    checks = {"predictive": predictive(fitted, cohort), "residual": residual(fitted, part, draw)}
    checks["pattern"] = patterns(checks["residual"])
    courses, details = model.markers[:MOST_COURSES], measured(part)[:MOST_DETAILS]
    table, effects = model.parameters, model.effects
    fits, groups = sample_fits(fitted, part), groupings(fitted)[:MOST_GROUPINGS]
    drawn = {
        "cohort": plot_cohort(cohort),
        "course": plot_course(model, span, markers=courses),
        "order": order.index.isin(courses).sum() > 1 and plot_order(model, span, markers=courses),
        "realigned": draw_realigned(fitted, part, subjects, details),
        "subjects": draw_subjects(fitted, part, subjects, ids),
        "observed": draw_observed(fitted, fits, details),
        "fits": ids and draw_fits(fitted, fits, details[:MOST_FITTED]),
        "effects": bool(forest_rows(fitted)) and plot_effects(model),
        **{f"groups{k}": plot_groups(model, x, markers=details) for k, x in enumerate(groups)},
        "subtypes": fitted.options.mixed and plot_subtypes(model, markers=details),
        "events": fitted.frame.events and not cohort.events.empty and plot_events(model, cohort),
        "curves": model.fitted.is_learned and plot_curves(model, span, markers=details),
        "traces": model.record and plot_traces(model),
    } | {name: plot_check(check, markers=_worst_markers(check)) for name, check in checks.items()}
    templates = Environment(
        loader=PackageLoader("decursus.report"), autoescape=True, undefined=StrictUndefined
    )
    html = templates.get_template("report.html").render(
        title=title,
        model=model,
        cohort=cohort,
        words=words,
        unit=fitted.layout.unit,
        follow_up=attendance(cohort).follow_up.median(),
        notes=cohort.notes if ids else list(map(anonymous, cohort.notes)),
        description=summary.describe(fitted, model.record),
        verdict=summary.verdict(model.record),
        reading=summary.reading(fitted, table),
        onset=table.estimate[["onset_mean", "onset_sd"]].tolist(),
        parameters=words.parameter_groups(table, effects.p),
        skill=summary.weakest(model.record.skill) if model.record else [],
        order=list(order.index),
        groups=groups,
        classes=classes,
        fitted=fits.subject.nunique(),
        span=span,
        placed=len(part.ids),
        courses=len(courses),
        details=len(details),
        checks=checks,
        copies=COPIES,
        outliers=words.largest_residuals(checks["residual"]) if ids else [],
        figures={name: inline(figure, name) for name, figure in drawn.items() if figure},
    )
    return Page(html, checks)


def _worst_markers(check: Check) -> list[str] | None:
    """Those with the largest share of their points outside, unless all can be drawn."""
    table = check.table
    worst = list((-table.outside / table.points).sort_values(kind="stable").index)
    return worst[:MOST_DETAILS] if len(worst) > MOST_DETAILS else None
