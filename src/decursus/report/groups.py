"""The typical course at several values of a covariate, or in each arm."""

from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from decursus.base.errors import InputError, check_choice
from decursus.cohort.formulas import factors, terms_of
from decursus.course.core.fitted import Fitted
from decursus.course.model import Model
from decursus.report.canvas import Markers, add_key, chosen, label, panels
from decursus.report.labels import marker_label, plain, tick, time_label
from decursus.report.style import GROUPS, Style

TIMES = 40

type Cases = dict[str, dict[str, Any]]  # by their names in a legend


def plot_groups(model: Model, by: str | None = None, *, markers: Markers = None) -> Figure:
    """The typical course for each level of a covariate or each arm, with 95% bands.

    A number is drawn at three values across its usual range. `by` is the first column by default.
    """
    fitted, known = model.fitted, groupings(model.fitted)
    if not known:
        raise InputError("This model has no covariates. Name some in read_cohort, and fit again.")
    check_choice("covariate", by := by or known[0], known)
    return draw_cases(model, *_cases(fitted, by), markers)


def draw_cases(model: Model, times: list[float], cases: Cases, markers: Markers) -> Figure:
    """`Model.curves` of each case, in a colour of its own."""
    fitted = model.fitted
    names = chosen(model.markers, markers)
    figure, plots = panels(names, key=True)
    styles: dict[str, Style] = {}
    for (name, case), colour in zip(cases.items(), cycle(GROUPS)):
        table = model.curves(case, times=times).query("quantity == 'value'")
        line: Style = {"color": colour, "linewidth": 1.6}
        styles[plain(name, 90 / len(cases))] = line
        for plot, marker in zip(plots, names, strict=True):
            own = table[table.marker == marker]
            plot.fill_between(times, own.lower, own.upper, color=colour, alpha=0.18, linewidth=0)
            plot.plot(times, own.estimate, **line)
    for plot, marker in zip(plots, names, strict=True):
        plot.set_xlim(times[0], times[-1])
        label(plot, time_label(fitted.layout), marker_label(fitted.layout, marker))
    add_key(figure, styles)
    return figure


def groupings(fitted: Fitted) -> list[str]:
    """The columns by which courses can be drawn. Format 1 kept no range of x in log(x)."""
    known = {*fitted.frame.covariates.levels, *fitted.ranges.columns}
    covariates = (x for x in fitted.layout.covariates if {x, *_partners(fitted, x)} <= known)
    return [*fitted.layout.treatment_columns[:1], *covariates]


def _cases(fitted: Fitted, by: str) -> tuple[list[float], Cases]:
    layout, design = fitted.layout, fitted.frame.treatment
    if design and by in layout.treatment_columns:
        start = fitted.frame.design.entry_mean + design.wait
        cases: Cases = {layout.control or "untreated": {}}
        for arm in design.labels:
            cases[arm or "treated"] = {layout.arm: arm} if layout.arm else {by: start}
        first = min(start, fitted.frame.design.entry_mean)
        return np.linspace(first, start + design.length, TIMES).tolist(), cases
    # Those that interact with it need a value too, and get their first or their middle one.
    others = {name: _middle(fitted, name) for name in _partners(fitted, by)}
    cases = {f"{by} = {_shown(x)}": others | {by: x} for x in _values(fitted, by)}
    return np.linspace(*fitted.ranges.time.usual, TIMES).tolist(), cases


def _values(fitted: Fitted, name: str) -> list:
    if levels := fitted.frame.covariates.levels.get(name):
        return list(levels)
    seen = fitted.ranges.columns[name]
    if seen.binary:
        return list(seen.usual)
    digits = 1 - int(np.floor(np.log10(np.ptp(seen.usual))))
    return np.quantile(seen.usual, [0.2, 0.5, 0.8]).round(digits).tolist()


def _middle(fitted: Fitted, name: str) -> Any:
    values = _values(fitted, name)
    return values[0 if name in fitted.frame.covariates.levels else (len(values) - 1) // 2]


def _partners(fitted: Fitted, by: str) -> set[str]:
    """The covariates that interactions join to this one, directly or through others."""
    formula = fitted.frame.covariates.formula
    terms = [{x.name for x in factors(term, None).values()} for term in terms_of(formula)]
    found = {by}
    for _, term in product(terms, terms):
        found |= term if term & found else set()
    return found - {by}


def _shown(value: object) -> str:
    return value if isinstance(value, str) else tick(float(str(value)))
