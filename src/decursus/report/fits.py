"""What was measured, beside what the model makes of it."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from decursus.cohort import Cohort
from decursus.course.core.fitted import Fitted
from decursus.course.model import History, Model
from decursus.course.predict.subjects import fitted_values
from decursus.report.canvas import Markers, add_key, chosen, label, panels
from decursus.report.labels import marker_label, time_label
from decursus.report.style import BLUE, GREY, INK, PALE, Style
from decursus.studies.checks.percentiles import measured, some_subjects

SUBJECTS, POINTS = 64, 600  # at most: one block of them is placed, and more would only be a blot
SHOWN = 8  # subjects, on a page of individual fits
MEASURED: Style = {"color": INK, "marker": "o", "linestyle": "", "markersize": 3}
FITTED: Style = {"color": BLUE, "linewidth": 1.5}


def sample_fits(fitted: Fitted, cohort: Cohort) -> pd.DataFrame:
    """`Model.residuals` of some subjects, drawn at random."""
    some = cohort.take(some_subjects(cohort, SUBJECTS, np.inf))
    return fitted_values(fitted, some, level=0.9, seed=0)


def plot_observed(model: Model, history: History, *, markers: Markers = None) -> Figure:
    """Each value against its subject's own fitted curve, for a random sample of subjects."""
    cohort = model.read(history)
    names = chosen(measured(cohort), markers)
    return draw_observed(model.fitted, sample_fits(model.fitted, cohort), names)


def draw_observed(fitted: Fitted, fits: pd.DataFrame, markers: list[str]) -> Figure:
    """`plot_observed`, of subjects who are fitted already."""
    figure, plots = panels(markers, key=True)
    dot: Style = MEASURED | {"color": BLUE, "markeredgewidth": 0}
    equal: Style = {"color": GREY, "linewidth": 0.8}
    for plot, name in zip(plots, markers, strict=True):
        own = fits[fits.marker == name]
        own = own[:: 1 + len(own) // POINTS]
        ends = own[["fitted", "observed"]].stack().agg(["min", "max"]).to_numpy()
        plot.plot(ends, ends, **equal)
        plot.plot(own.fitted, own.observed, alpha=0.45, **dot)
        label(
            plot, f"fitted {marker_label(fitted.layout, name)}", marker_label(fitted.layout, name)
        )
    add_key(figure, {"a value": dot, "equal": equal})
    return figure


def plot_fits(model: Model, history: History, *, markers: Markers = None) -> Figure:
    """Some subjects' values and their own curves, under their names."""
    cohort = model.read(history)
    names = chosen(measured(cohort), markers)
    return draw_fits(model.fitted, sample_fits(model.fitted, cohort), names)


def draw_fits(fitted: Fitted, fits: pd.DataFrame, markers: list[str]) -> Figure:
    """Subjects range from the shortest history of three visits to the longest."""
    visits = fits.groupby("subject", sort=False).time.nunique().sort_values(kind="stable")
    visits = visits[visits >= min(3, visits.max())]
    ids = visits.index[np.unique(np.linspace(0, len(visits) - 1, SHOWN).round().astype(int))]
    cells = [(who, name) for who in ids for name in markers]
    figure, plots = panels([f"{who}: {name}" for who, name in cells], _columns(markers), key=True)
    for plot, (who, name) in zip(plots, cells, strict=True):
        everyone = fits[fits.marker == name]
        own = everyone[everyone.subject == who]
        plot.fill_between(own.time, own.lower, own.upper, color=PALE, linewidth=0)
        plot.plot(own.time, own.fitted, **FITTED)
        plot.plot(own.time, own.observed, **MEASURED)
        plot.update_datalim(
            [(0, y) for y in everyone.observed.quantile([0.05, 0.95])], updatex=False
        )
        label(plot, time_label(fitted.layout), marker_label(fitted.layout, name))
    add_key(figure, {"measured": MEASURED, "own curve": FITTED, "its 90% interval": PALE})
    return figure


def _columns(markers: list[str]) -> int:
    return 3 if len(markers) % 3 == 0 else 4
