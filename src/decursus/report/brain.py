"""The report of a study of scans: one file, with a part for each step so far."""

from collections.abc import Sequence

import numpy as np
from jinja2 import Environment, PackageLoader

from decursus.imaging.runtime.results import Results
from decursus.report import brain_change, brain_registration, brain_scores, brain_tests
from decursus.report.brain_figures import embed

MOST_ROWS = 20
# Each has a TITLE, `describe` for its few sentences, and `exhibits`.
_PARTS = {
    "score": brain_scores,
    "compare": brain_tests,
    "fit": brain_change,
    "register": brain_registration,
}


def render_brain_report(results: Results, *, ids: bool = False) -> str:
    """The page for the results of any step, and for those that led to them.

    Only with `ids` does it name subjects, their files or their times.
    """
    steps = [results]
    while earlier := steps[-1].earlier():
        steps.append(earlier)
    first = steps[-1]
    anatomy = first.image("template" if first.has("template") else "mask")
    parts = []
    for step in steps:
        part = _PARTS[step.record["command"]]
        text = {"title": part.TITLE, "lines": describe(step, ids=ids), "notes": step.notes(ids=ids)}
        parts.append(text | {"exhibits": part.exhibits(step, anatomy, ids)})
    return _render(parts)


def render_mosaics(registered: Results, *, ids: bool = False) -> str:
    """A page with slices of every scan that `register` placed, the most doubtful first."""
    exhibits = brain_registration.mosaics(registered, registered.image("template"), ids)
    lines = [brain_registration.HOW_TO_READ]
    return _render([{"title": "Each registration", "lines": lines, "exhibits": exhibits}])


def describe(results: Results, *, ids: bool = False) -> list[str]:
    """What a step did and found, in a few sentences."""
    record = results.record
    size = f"{record['scans']:,} scans of {record['subjects']:,} subjects"
    return _PARTS[record["command"]].describe(results, size, ids)


def _render(parts: Sequence[dict]) -> str:
    templates = Environment(loader=PackageLoader("decursus.report"), autoescape=True)
    page = templates.get_template("brain.html")
    return page.render(parts=parts, most=MOST_ROWS, cell=_cell, embed=embed)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return str(value)
