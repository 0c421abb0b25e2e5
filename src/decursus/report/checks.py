"""The figure of a predictive check, or of the residuals."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from decursus.report.canvas import Markers, add_key, chosen, label, panels
from decursus.report.labels import marker_label, since_label, time_label
from decursus.report.style import BLUE, GREY, INK, RED, Style
from decursus.studies.checks.patterns import PATTERNS
from decursus.studies.checks.percentiles import Check

OBSERVED: Style = {"color": INK, "linewidth": 1, "marker": "o", "markersize": 2.5}
OUTSIDE: Style = {"color": RED, "linestyle": "", "marker": "D", "markersize": 4.5}
LOG_RATIO = 15  # of highest to lowest, past which the lower percentiles would lie on one another


def plot_check(check: Check, *, markers: Markers = None) -> Figure:
    """The observed 10th, 50th and 90th percentiles, over the bands in which the model expects them.

    `check` comes from `predictive_check`, `residual_check` or `pattern_check`.
    """
    names, passed = chosen(list(check.bands), markers), check.table.passed
    layout, residual = check.cohort.layout, check.kind != "predictive"
    timed = check.kind != "pattern" and np.ptp(check.x) > 0
    titles = [f"{name}: {'passes' if passed[name] else 'fails'}" for name in names]
    figure, plots = panels(titles, key=True)
    for plot, name in zip(plots, names, strict=True):
        bands = check.bands[name]
        x = bands.x
        # Too few values make only one bin, whose band needs a width to be seen.
        wide = x if len(x) > 1 else x + np.array([-0.5, 0.5]) * (np.ptp(check.x) if timed else 1)
        for lower, upper, colour in zip(bands.lower, bands.upper, (GREY, BLUE, GREY), strict=True):
            plot.fill_between(wide, lower, upper, color=colour, alpha=0.3, linewidth=0.6)
        gaps = np.full((3, 1), np.nan)
        lines = [np.hstack([each, gaps]).ravel() for each in (np.tile(x, (3, 1)), bands.observed)]
        plot.plot(lines[0], lines[1], **OBSERVED)
        if bands.outside.any():
            plot.plot(x[bands.outside.nonzero()[1]], bands.observed[bands.outside], **OUTSIDE)
        low, high = plot.dataLim.intervaly
        skewed = not residual and layout.bounds.get(name, (None, None))[1] is None
        if skewed and high > LOG_RATIO * low > 0:
            plot.set_yscale("log")
            plot.minorticks_off()
            plot.yaxis.set_major_locator(
                LogLocator(subs=(1, 3) if high < 1000 * low else (1,), numticks=8)
            )
        if check.kind == "pattern":
            plot.set_xticks(range(len(PATTERNS)), PATTERNS)
            label(plot, "in a subject's residuals", "size (SD)")
        elif residual:
            label(plot, since_label(layout), "residual (SD)")
        else:
            label(plot, time_label(layout), marker_label(layout, name))
    colours = {"median": "#bccfe2", "10th, 90th percentile": "#dcdde0"}  # of the bands, on white
    add_key(figure, {"observed": OBSERVED, "outside": OUTSIDE, **colours})
    return figure
