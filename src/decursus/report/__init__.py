"""Figures and HTML reports. Each `plot_` function returns a Matplotlib figure."""

from decursus.report.checks import plot_check
from decursus.report.course import plot_course, plot_curves, plot_layers, plot_order, plot_tube
from decursus.report.estimates import plot_effects, plot_traces
from decursus.report.events import plot_events
from decursus.report.fits import plot_fits, plot_observed
from decursus.report.forecast import plot_forecast
from decursus.report.groups import plot_groups
from decursus.report.page import write_report
from decursus.report.subjects import plot_cohort, plot_realigned, plot_subjects
from decursus.report.subtypes import plot_subtypes
from decursus.studies.checks.patterns import pattern_check
from decursus.studies.checks.percentiles import predictive_check, residual_check

__all__ = [
    "pattern_check",
    "plot_check",
    "plot_cohort",
    "plot_course",
    "plot_curves",
    "plot_effects",
    "plot_events",
    "plot_fits",
    "plot_forecast",
    "plot_groups",
    "plot_layers",
    "plot_observed",
    "plot_order",
    "plot_realigned",
    "plot_subjects",
    "plot_subtypes",
    "plot_traces",
    "plot_tube",
    "predictive_check",
    "residual_check",
    "write_report",
]
