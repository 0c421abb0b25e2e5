"""What all figures share. Nothing here touches Matplotlib's global state."""

from collections.abc import Sequence
from math import ceil

from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, GREY, ORANGE = "#1f5f9e", "#8a8f98", "#d9731a"
PANEL = (2.9, 2.3)  # inches
MARGIN = (0.75, 0.55, 0.15, 0.3)  # inches left of, below, right of and above each plot


def plain(text: object) -> str:
    """Users' text, which Matplotlib must not read as mathematics."""
    return str(text).replace("$", r"\$")


def panels(
    titles: Sequence[str], columns: int = 4, legend: bool = False
) -> tuple[Figure, list[Axes]]:
    """A titled plot for each title. Fixed margins draw in half the time of a layout engine."""
    columns = min(columns, len(titles))
    rows = ceil(len(titles) / columns)
    (wide, high), (left, bottom, right, top) = PANEL, MARGIN
    figure = Figure((wide * columns + legend, high * rows))  # a legend gets an inch on the right
    across = figure.get_figwidth() / wide
    plots = []
    for number, title in enumerate(titles):
        row, column = divmod(number, columns)
        plot = figure.add_axes(
            (
                (column + left / wide) / across,
                (rows - row - 1 + bottom / high) / rows,
                (1 - (left + right) / wide) / across,
                (1 - (bottom + top) / high) / rows,
            )
        )
        plot.set_title(plain(title), loc="left", fontsize=10, y=1)
        plot.spines[["top", "right"]].set_visible(False)
        plot.tick_params(labelsize=8)
        plot.locator_params(nbins=5)
        plots.append(plot)
    return figure, plots


def label(plot: Axes, x: str, y: str) -> None:
    """Name both axes."""
    plot.set_xlabel(plain(x), fontsize=8)
    plot.set_ylabel(plain(y), fontsize=8)
