"""Panels, with their titles, axes and legend. Nothing here touches Matplotlib's global state."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from decursus.base.errors import InputError, unknown
from decursus.report.labels import plain, shortened, tick, widths
from decursus.report.style import GREY, INK, SMALL, Style

PANEL, LARGE = (2.6, 2.25), (4.2, 2.9)  # inches
MARGIN = (0.76, 0.55, 0.14, 0.34)  # inches left of, below, right of and above each plot
KEY = 0.32  # inches above the plots, for a legend
LETTER = 0.075  # inches that a small letter takes, with some to spare
TITLE_LETTER = 1.25  # small letters, since a title is larger and bold
LONGEST_NAME = 36  # letters of a row's name: any more would crowd out the plot

Markers = Sequence[str] | None


class Chart(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def chosen(known: Sequence[str], markers: Markers) -> list[str]:
    """The markers to draw: those asked for, or all."""
    names = list(known if markers is None else [markers] if isinstance(markers, str) else markers)
    if absent := [name for name in names if name not in known]:
        raise unknown("marker", absent[0], known)
    if not names:
        raise InputError("There is no marker to draw. Name at least one that has values.")
    return names


def panels(
    titles: Sequence[str],
    columns: int | None = None,
    *,
    key: bool = False,
    size: tuple[float, float] | None = None,
    names: float = 0.0,
    foot: str = "",
) -> tuple[Figure, list[Axes]]:
    """A titled plot for each title. Fixed margins draw in half the time of a layout engine.

    `key` leaves room for a legend on top, and `names` that many more inches on the left. `foot`
    is a line of small print.
    """
    columns = min(columns or (3 if len(titles) in (5, 6, 9) else 4), len(titles))
    rows = ceil(len(titles) / columns)
    wide, high = size or (LARGE if columns <= 2 else (PANEL[0] * 4 / columns, PANEL[1]))
    wide = wide if size or columns > 1 else 1.4 * wide
    left, bottom, right, top = MARGIN
    below, above = KEY if foot else 0, KEY if key else 0
    figure = Chart((names + wide * columns, below + high * rows + above))
    if foot:
        figure.text(0.01, 0.1 / figure.get_figheight(), foot, size=SMALL - 0.5, color="#56606b")
    plots = []
    for number, title in enumerate(titles):
        row, column = divmod(number, columns)
        corner = (names + column * wide + left, (rows - row - 1) * high + bottom + below)
        inches = np.array([corner, (wide - left - right, high - bottom - top)])
        plot = figure.add_axes(tuple((inches / figure.get_size_inches()).ravel()))
        set_title(plot, title)
        plot.spines[["top", "right"]].set_visible(False)
        plot.spines[:].set_color(GREY)
        plot.tick_params(labelsize=SMALL, length=3, color=GREY, labelcolor=INK)
        for axis, count in ((plot.xaxis, 4 if wide < 3 else 7), (plot.yaxis, 5)):
            axis.set_major_locator(MaxNLocator(count, steps=[1, 2, 5, 10], min_n_ticks=3))
        plots.append(plot)
    return figure, plots


def set_title(plot: Axes, title: str, remark: str = "") -> None:
    """A title that fits its plot, beside a remark on the right."""
    taken = widths(remark).sum() + 2 if remark else 0
    room = max(5, ((plot.bbox.width / plot.figure.dpi + 0.1) / LETTER - taken) / TITLE_LETTER)
    plot.set_title(plain(title, room), loc="left", y=1, size=9.5, weight="bold", color=INK)
    if remark:
        plot.set_title(remark, loc="right", y=1, size=SMALL, color="#a8540c")


def label(plot: Axes, x: str, y: str) -> None:
    """Name both axes, once the plot is drawn. Placing the names spares measuring every tick."""
    wide, high = np.divide(plot.bbox.size, plot.figure.dpi)
    for axis in (plot.xaxis, plot.yaxis):
        if axis.isDefault_majfmt:
            axis.set_major_formatter(lambda value, _: tick(value))
    plot.set_xlabel(shortened(x, (wide + 0.6) / LETTER), size=SMALL, color=INK)
    plot.set_ylabel(shortened(y, (high + 0.6) / LETTER), size=SMALL, color=INK)
    numbers = plot.yaxis.get_major_formatter().format_ticks(list(plot.get_yticks()))
    longest = max(map(len, numbers), default=0)
    plot.xaxis.set_label_coords(0.5, -0.28 / high)
    plot.yaxis.set_label_coords(-(0.14 + LETTER * min(longest, 6)) / wide, 0.5)


def name_rows(plot: Axes, names: Sequence[str]) -> None:
    """One row for each name, from the top down."""
    plot.set_yticks(range(len(names)), [plain(name, LONGEST_NAME) for name in names])
    plot.set_ylim(len(names) - 0.4, -0.6)
    plot.tick_params("y", length=0)
    plot.spines["left"].set_visible(False)


def room_for(names: Sequence[str]) -> float:
    """The inches that `name_rows` needs beyond the usual margin."""
    return max(0.0, LETTER * min(max(widths(name).sum() for name in names), LONGEST_NAME) - 0.5)


def add_key(figure: Figure, entries: Mapping[str, Style | str]) -> None:
    """A legend on top. An entry is the style of a line, or the colour of a band."""
    handles = [
        Patch(color=style) if isinstance(style, str) else Line2D([], [], **style)
        for style in entries.values()
    ]
    figure.legend(
        handles,
        list(entries),
        loc="upper left",
        ncols=len(entries),
        frameon=False,
        fontsize=SMALL,
        labelcolor=INK,
        columnspacing=1.4,
        handlelength=1.6,
        handletextpad=0.6,
    )
