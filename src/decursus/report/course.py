"""The typical course, and subjects on it."""

from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from decursus.base.errors import InputError
from decursus.course.effects import Effects
from decursus.course.fitted import Fitted
from decursus.course.model import History, Model
from decursus.course.parameters import principal_sources
from decursus.inference.density import on_lanes
from decursus.report.canvas import BLUE, GREY, label, panels

MOST_SUBJECTS = 400  # more lines than this only hide one another

Span = tuple[float, float] | None


def plot_course(model: Model, span: Span = None) -> Figure:
    """Each marker of the typical subject, in its own units, over a span of time since onset."""
    return _plot(model.fitted, span, [(model.fitted, model.fitted.nobody(), {"color": BLUE})])


def plot_layers(model: Model, span: Span = None) -> Figure:
    """The typical course before any kernel layer and after each, as in Gruffaz et al."""
    fitted, layers = model.fitted, model.fitted.course.trajectory.layers
    if layers is None:
        raise InputError("This model has no kernel layers. Fit one with preset='bending'.")
    lines, count = [], len(layers.weights)
    for depth in range(count + 1):
        first = replace(layers, weights=layers.weights[:depth])
        course = replace(fitted.course, trajectory=replace(fitted.course.trajectory, layers=first))
        style = {"color": colormaps["viridis_r"](0.1 + 0.9 * depth / count), "label": depth}
        lines.append((replace(fitted, course=course), fitted.nobody(), style))
    return _plot(fitted, span, lines, legend="layers")


def plot_tube(model: Model, source: int = 1, span: Span = None) -> Figure:
    """The courses of subjects who differ from the typical one only along a source."""
    fitted = model.fitted
    axes = principal_sources(fitted)
    if not 1 <= source <= len(axes):
        raise InputError(f"The model has {len(axes)} source(s), so there is no source {source}.")
    lines = [
        (
            fitted,
            fitted.nobody()._replace(sources=sd * axes[source - 1]),
            {
                "color": colormaps["coolwarm"](0.5 + sd / 4) if sd else "black",
                "label": f"{sd:+} SD",
            },
        )
        for sd in range(-2, 3)
    ]
    return _plot(fitted, span, lines, legend=f"source {source}")


def _plot(
    fitted: Fitted, span: Span, lines: list[tuple[Fitted, Effects, dict]], legend: str = ""
) -> Figure:
    """Curves against time since the onset of `fitted`. By default they span the training data."""
    clock, onset = fitted.clock, fitted.onset_stage()
    middle, reach = -onset.item() * clock.unit, 3 * fitted.frame.design.time_sd
    first, last = span or (middle - reach, middle + reach)
    since = np.linspace(first, last, 200)
    figure, plots = panels(fitted.markers, legend=bool(legend))
    for own, effects, style in lines:
        scaled = own.course.expected(on_lanes(own.theta), effects, onset + since / clock.unit)
        for plot, curve in zip(plots, own.to_table(scaled)[:, 0], strict=True):
            plot.plot(since, curve, linewidth=1.6, zorder=3, **style)
    for plot, marker in zip(plots, fitted.markers, strict=True):
        label(plot, f"time since onset ({fitted.layout.unit})", marker)
    if legend:
        figure.legend(handles=plots[0].lines, title=legend, loc="center right", fontsize=8)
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
