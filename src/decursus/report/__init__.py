"""Figures and HTML reports."""

from decursus.report.course import plot_course, plot_realigned
from decursus.report.page import render_report

__all__ = ["plot_course", "plot_realigned", "render_report"]
