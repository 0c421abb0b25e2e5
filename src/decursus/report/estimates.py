"""How the estimates settled, and the effects of covariates."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from decursus.base.errors import InputError
from decursus.course.core.fitted import Fitted
from decursus.course.model import Model
from decursus.course.parts.treatment import of_arm
from decursus.course.results.digest import headline_marker
from decursus.course.results.parameters import parameter_table
from decursus.report.canvas import add_key, label, name_rows, panels, room_for
from decursus.report.labels import time_label
from decursus.report.style import BLUE, GREY, PALE, Style


def plot_traces(model: Model) -> Figure:
    """The main parameters at each iteration of the fit. They should end level."""
    if model.record is None:
        raise InputError("An imported model has no record of its fit. Fit its table to get one.")
    trace, unit = pd.DataFrame(model.record.trace), model.fitted.layout.unit
    noise = trace.loc[:, trace.columns.str.startswith("noise[")]
    series = {
        "Mean onset": (trace["onset_mean"], time_label(model.fitted.layout)),
        "SD of onset": (trace["onset_sd"], f"SD ({unit})"),
        "SD of log pace": (trace["log_pace_sd"], "SD (log ratio)"),
        "Each marker's noise": (noise / noise.iloc[-1], "SD (ratio to final)"),
    }
    figure, plots = panels(list(series), key=True)
    line: Style = {"color": BLUE, "linewidth": 1, "marker": "." if len(trace) < 3 else ""}
    # The trace knows nothing of an anchor for onset.
    table = parameter_table(model.fitted.but(onset_at=None))
    for plot, name in zip(plots, ("onset_mean", "onset_sd", "log_pace_sd"), strict=False):
        plot.axhspan(table.lower[name], table.upper[name], color=PALE, linewidth=0)
    for plot, (values, name) in zip(plots, series.values(), strict=True):
        plot.plot(trace.index + 1, values.to_numpy(), **line)
        plot.locator_params("x", integer=True)
        label(plot, "iteration (count)", name)
    add_key(figure, {"estimate": line, "final 95% interval": PALE})
    return figure


def plot_effects(model: Model) -> Figure:
    """A forest plot of the treatment and of one more unit of each covariate, with 95% intervals."""
    table, frame, unit = model.effects, model.fitted.frame, model.fitted.layout.unit
    if not (rows := forest_rows(model.fitted)):
        raise InputError("This model has no covariates. Name some in read_cohort, and fit again.")
    scales = {"Onset": (0, f"later by ({unit})"), "Pace": (1, "multiplied by (ratio)")}
    if len(model.markers) > 1 and frame.covariates.columns:
        scales[f"Delay of {headline_marker(model.fitted)}"] = scales["Onset"]
    cells = dict(zip(scales, zip(*rows.values(), strict=True), strict=False))
    titles = [title for title in scales if table.index.isin(cells[title]).any()]
    names, places = list(rows), np.arange(len(rows))
    size = (8.8 / max(2, len(titles)), 1.2 + 0.32 * len(names))
    figure, plots = panels(titles, size=size, names=room_for(names))
    for plot, title in zip(plots, titles, strict=True):
        own, (none, name) = table.reindex(cells[title]), scales[title]
        plot.axvline(none, color=GREY, linewidth=0.7, linestyle=":")
        plot.hlines(places, own["lower"], own["upper"], BLUE, linewidth=1.4)
        plot.plot(own["estimate"], places, "o", color=BLUE, markersize=5)
        name_rows(plot, names if plot is plots[0] else [""] * len(names))
        label(plot, name, "")
    return figure


def forest_rows(fitted: Fitted) -> dict[str, tuple[str, str, str]]:
    """For each line, the effects on onset, on pace and on a marker's delay that it would show."""
    frame, marker = fitted.frame, headline_marker(fitted)
    arms = [of_arm("treatment", x) for x in frame.arms]
    rows = {name: ("", name, "") for name in arms}
    for j, (name, _) in enumerate(frame.regressors):
        line = "time of first visit" if j < frame.recruitment else name
        rows[line] = (f"onset[{name}]", f"pace[{name}]", f"delay[{name}, {marker}]")
    return rows
