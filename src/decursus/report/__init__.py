"""Figures and HTML reports."""

from decursus.report.course import plot_course, plot_layers, plot_realigned, plot_tube
from decursus.report.page import render_report

__all__ = ["plot_course", "plot_layers", "plot_realigned", "plot_tube", "render_report"]
