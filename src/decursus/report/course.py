"""The typical course, and subjects on it."""

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from decursus.course.model import History, Model
from decursus.report.canvas import BLUE, GREY, label, panels

MOST_SUBJECTS = 400  # more lines than this only hide one another


def plot_course(model: Model, span: tuple[float, float] | None = None) -> Figure:
    """Each marker of the typical subject, in its own units, over a span of time since onset."""
    fitted = model.fitted
    reach = 3 * fitted.clock.unit
    since = np.linspace(*(span or (-reach, reach)), 200)
    curves = fitted.to_table(fitted.typical(fitted.onset_stage() + since / fitted.clock.unit))
    figure, plots = panels(model.markers)
    for plot, marker, curve in zip(plots, model.markers, curves[:, 0], strict=True):
        plot.plot(since, curve, color=BLUE, linewidth=2, zorder=3)
        label(plot, f"time since onset ({fitted.layout.unit})", marker)
    return figure


def plot_realigned(model: Model, history: History, subjects: pd.DataFrame | None = None) -> Figure:
    """Subjects moved by their onset and stretched by their pace, under the typical course."""
    cohort = model.read(history)
    subjects = model.subjects(cohort) if subjects is None else subjects
    onset, pace = subjects[["onset", "pace"]].to_numpy()[cohort.subject].T
    since = pace * (cohort.time - onset)
    span = tuple(np.percentile(since, [0.5, 99.5]))
    figure = plot_course(model, span)
    shown = cohort.subject % (1 + len(cohort.ids) // MOST_SUBJECTS) == 0
    for plot, values in zip(figure.axes, cohort.values.T, strict=True):
        rows = shown & ~np.isnan(values)
        points = np.column_stack([since, values])[rows]
        lines = np.split(points, np.flatnonzero(np.diff(cohort.subject[rows])) + 1)
        plot.add_collection(LineCollection(lines, color=GREY, linewidth=0.5, alpha=0.4))
        plot.plot(*points.T, ".", color=GREY, markersize=1.5, alpha=0.5)
        plot.set_xlim(span)
    return figure
