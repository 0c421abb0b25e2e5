"""Figures as elements of a page."""

import re
import warnings
from io import StringIO

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure

PIXELS = 100  # an inch
UNDATED = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def inline(figure: Figure, name: str) -> Markup:
    """SVG in which text stays text, escaped by Matplotlib. This uses the figure up."""
    for plot in figure.axes:
        for axis in (plot.xaxis, plot.yaxis):
            figure.add_artist(_Ruler(axis))
            axis.set_visible(False)
    image = StringIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": name}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the letters
        figure.savefig(image, format="svg", metadata=UNDATED)
    body = image.getvalue().partition("<svg")[2].partition(">")[2]
    wide, high = figure.get_size_inches()
    size = f'viewBox="0 0 {72 * wide:g} {72 * high:g}" width="{PIXELS * wide:.0f}"'
    # Every figure numbers its groups from 1, and a page may use a name only once.
    return Markup(f"<svg {size}>" + re.sub(r'<g id="(\w+)_\d+"', r'<g class="\1"', body))


class _Ruler(Artist):
    """Draws an axis by moving one tick along it. Making each tick adds half to the time."""

    def __init__(self, axis: Axis) -> None:
        super().__init__()
        self.axis = axis

    def draw(self, renderer: RendererBase) -> None:
        axis, tick = self.axis, self.axis.majorTicks[0]
        places, (low, high) = axis.get_majorticklocs(), sorted(axis.get_view_interval())
        texts = axis.get_major_formatter().format_ticks(list(places))
        spare = 1e-9 * (high - low)
        for place, text in zip(places, texts, strict=True):
            if low - spare <= place <= high + spare:
                tick.update_position(place)
                tick.label1.set_text(text)
                tick.draw(renderer)
        axis.label.draw(renderer)
