"""The typical course: its bands, its shape, and the order in which markers change."""

from dataclasses import replace

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from decursus.base.errors import InputError
from decursus.course.core.fitted import Fitted
from decursus.course.model import Model
from decursus.course.parts import records
from decursus.course.results.parameters import principal_sources
from decursus.report.canvas import Markers, add_key, chosen, label, name_rows, panels, room_for
from decursus.report.labels import marker_label, since_label
from decursus.report.style import BLUE, GREY, MID, ORANGE, PALE, Style
from decursus.studies.checks import curves

TYPICAL: Style = {"color": BLUE, "linewidth": 1.8}

type Span = tuple[float, float] | None
type Lines = dict[
    str, tuple[np.ndarray, dict]
]  # by name: the curves, (markers, times), and their style


def plot_course(model: Model, span: Span = None, *, markers: Markers = None) -> Figure:
    """Each marker of the typical subject, in its own units, over a span of time since onset.

    The narrow band is the curve's own uncertainty. The wide one holds nine in ten measurements of
    subjects who are at that stage.
    """
    fitted, since = model.fitted, times(model.fitted, span)
    typical, *sure = curves.confidence_band(fitted, since)
    bands = {"90% of measurements": (curves.measurement_band(fitted, since)[1:], PALE)}
    if fitted.root.size:
        bands["95% confidence"] = (np.array(sure), MID)
    return _plot(fitted, since, {"typical course": (typical, TYPICAL)}, markers, bands)


def plot_curves(
    model: Model, span: Span = None, *, plain: Model | None = None, markers: Markers = None
) -> Figure:
    """The learned curves beside those of `plain`, such as a `dcm` fit of the same table.

    Without one, the plain curves are the logistic ones that come closest over the span.
    """
    fitted, since = model.fitted, times(model.fitted, span)
    stage = curves.stage_at(fitted, since)
    if plain is None:
        name, others = "closest logistic curve", curves.closest_logistic(fitted, since)
    else:
        # Each model calls another point onset, but their typical subjects share the table's time.
        own = plain.fitted.typical(plain.fitted.clock.forward(fitted.clock.inverse(stage)))
        order = [plain.markers.index(each) for each in chosen(plain.markers, model.markers)]
        name, others = "plain model", curves.shown(plain.fitted, own)[order, :, 0]
    lines = {
        "learned curve": (typical_course(fitted, since), TYPICAL),
        name: (others, {"color": ORANGE, "linewidth": 1.4, "linestyle": (0, (4, 2))}),
    }
    return _plot(fitted, since, lines, markers)


def plot_order(model: Model, span: Span = None, *, markers: Markers = None) -> Figure:
    """When each marker's typical course leaves the range of the earliest stage, earliest first."""
    since = times(model.fitted, span)
    table = curves.order_of_change(model.fitted, since)
    table = table[table.index.isin(chosen(model.markers, markers))]
    names, rows = chosen(list(table.index), None), np.arange(len(table))
    high = 1.1 + len(names) * (0.32 if len(names) <= 12 else 0.17)
    title = "Earliest first"
    figure, (plot,) = panels([title], key=True, size=(7.8, high), names=room_for(names))
    plot.hlines(rows, table.early, table.clear, MID, linewidth=8)
    dot: Style = {"color": BLUE, "marker": "o", "markersize": 5, "linewidth": 1.4}
    plot.errorbar(table.abnormal, rows, xerr=curves.Z_95 * table.se, linestyle="", **dot)
    _mark_onset(plot, np.clip(plot.get_xlim(), since[0], since[-1]))
    name_rows(plot, names)
    label(plot, since_label(model.fitted.layout), "")
    past = "past 90% of early values" + (", with 95% interval" if model.fitted.root.size else "")
    add_key(figure, {past: dot, "from 75% to 97.5% of them": MID})
    return figure


def plot_layers(model: Model, span: Span = None) -> Figure:
    """The typical course before any kernel layer and after each, as in Gruffaz et al."""
    fitted, count = model.fitted, model.fitted.options.layers
    if not count:
        raise InputError("This model has no kernel layers. Fit one with preset='bending'.")
    lines, since, layers = {}, times(fitted, span), np.array(fitted.entries["layers"])
    for depth in range(count + 1):
        entries = {**fitted.entries, "layers": layers[:depth]}
        own = replace(fitted.but(layers=depth), entries=entries).typical(
            curves.stage_at(fitted, since)
        )
        style = {"color": colormaps["viridis_r"](0.1 + 0.9 * depth / count)}
        name = {0: "no layer", count: f"all {count}"}.get(depth, f"_{depth}")
        lines[name] = (curves.shown(fitted, own)[..., 0], style)
    return _plot(fitted, since, lines)


def plot_tube(model: Model, source: int = 1, span: Span = None) -> Figure:
    """The courses of subjects who differ from the typical one only along a source."""
    fitted, since = model.fitted, times(model.fitted, span)
    axes = principal_sources(fitted)
    if not 1 <= source <= len(axes):
        raise InputError(f"The model has {len(axes)} source(s), so there is no source {source}.")
    lines = {
        f"{sd:+} SD" if sd else "typical": (
            typical_course(fitted, since, records.TYPICAL._replace(sources=sd * axes[source - 1])),
            {"color": colormaps["coolwarm"](0.5 + sd / 4) if sd else "black"},
        )
        for sd in range(-2, 3)
    }
    return _plot(fitted, since, lines)


def times(fitted: Fitted, span: Span) -> np.ndarray:
    """Times since onset. By default they cover about those of the training table."""
    middle = -fitted.onset_stage().item() * fitted.clock.unit
    reach = 3 * fitted.frame.design.time_sd
    first, last = (middle - reach, middle + reach) if span is None else span
    if not -np.inf < first < last < np.inf:
        raise InputError(f"span must be two times since onset, the earlier first, not {span}.")
    return np.linspace(first, last, 80)


def typical_course(
    fitted: Fitted, since: np.ndarray, effects: records.Effects = records.TYPICAL
) -> np.ndarray:
    """(markers, times), in the table's units."""
    scaled = fitted.process.expected(effects, curves.stage_at(fitted, since))
    return curves.shown(fitted, scaled)[..., 0]


def _plot(
    fitted: Fitted,
    since: np.ndarray,
    lines: Lines,
    markers: Markers = None,
    bands: dict[str, tuple[np.ndarray, str]] | None = None,
) -> Figure:
    """A plot for each marker. A line whose name starts with _ stays out of the legend."""
    names, bands = chosen(fitted.markers, markers), bands or {}
    figure, plots = panels(names, key=True)
    for plot, name in zip(plots, names, strict=True):
        k = fitted.markers.index(name)
        for ends, colour in bands.values():
            plot.fill_between(since, ends[0, k], ends[1, k], color=colour, linewidth=0)
        for values, style in lines.values():
            plot.plot(since, values[k], **style)
        _mark_onset(plot, since)
        label(plot, since_label(fitted.layout), marker_label(fitted.layout, name))
    entries = lines | dict(reversed(bands.items()))
    add_key(figure, {name: style for name, (_, style) in entries.items() if name[0] != "_"})
    return figure


def _mark_onset(plot: Axes, since: np.ndarray) -> None:
    plot.set_xlim(since[0], since[-1])
    plot.axvspan(0, 0, color=GREY, linewidth=0.4)
