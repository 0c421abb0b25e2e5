"""A model in a notebook's cell."""

from html import escape

from decursus.course.core.fitted import Fitted, Record
from decursus.course.results import summary
from decursus.course.results.parameters import with_monte_carlo

SHORT = 30  # rows, which fit a screen


def as_html(fitted: Fitted, record: Record | None) -> str:
    """The description and the verdict, with the parameters folded beneath them."""
    table = with_monte_carlo(fitted)
    title, *facts = map(escape, summary.describe(fitted, record))
    colour = "gray" if record is None else "firebrick" if record.doubts else "seagreen"
    rows = table.rename_axis(None).to_html(float_format="{:.4g}".format, na_rep="–", border=0)
    # The classes keep MathJax from reading a $ in a name as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><b>{title}</b><br>{'<br>'.join(facts)}</p>"
        f'<p style="border-left: 4px solid {colour}; padding-left: .6em">'
        f"{escape(' '.join(summary.verdict(record)))}</p>"
        f"<p>{escape(' '.join(summary.reading(fitted, table)))}</p>"
        f"<details{' open' if len(table) <= SHORT else ''}><summary>{len(table)} parameters, "
        f"with 95% intervals</summary>{rows}</details></div>"
    )
