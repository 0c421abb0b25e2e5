"""The subjects: how they were followed, and where the model places them."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from decursus.base.errors import InputError
from decursus.cohort import Cohort
from decursus.course.core.fitted import Fitted
from decursus.course.model import History, Model
from decursus.course.predict.exposure import exposure_at
from decursus.course.predict.simulation import draw_effects
from decursus.course.predict.subjects import Placement, place
from decursus.report.canvas import Markers, add_key, chosen, label, panels
from decursus.report.course import TYPICAL, times, typical_course
from decursus.report.labels import marker_label, plain, since_label, time_label
from decursus.report.style import BLUE, GREY, INK, MID, ORANGE, SMALL, Style
from decursus.studies.checks.percentiles import measured, some_subjects

MOST_PLACED = 2000  # more would take longer to place, and draw the same picture
MOST_LINES, MOST_POINTS = 150, 900  # more than this only hide one another
FEWEST_LINES = 12  # so that long follow-ups still leave a dozen subjects to compare
LAYERS = 4  # of translucent lines, which is enough for a crowd to look darker
DRAWS = 100_000  # of the population, whose histogram is then smooth
SUBJECT: Style = {"color": "#6b7480", "linewidth": 0.6, "alpha": 0.45}


def placed(
    fitted: Fitted, cohort: Cohort, placement: Placement | None = None
) -> tuple[Cohort, Placement]:
    """The cohort, or a random part of a large one, with its part of the cohort's placement."""
    if not len(cohort.time):
        raise InputError("The table has no measurement to draw. Add visits.")
    rows = some_subjects(cohort, MOST_PLACED, np.inf)
    part, kept = cohort.take(rows), np.unique(cohort.subject[rows])
    if placement is None:
        return part, place(fitted, part)
    return part, Placement(placement.table.iloc[kept], placement.draw[:, kept])


def realigned(
    fitted: Fitted, cohort: Cohort, subjects: pd.DataFrame
) -> tuple[np.ndarray, tuple[float, float]]:
    """Each visit's time since onset at the typical pace, and the span of 97% of them."""
    onset, pace = subjects[["onset", "pace"]].to_numpy()[cohort.subject].T
    since = pace * (exposure_at(fitted, cohort, cohort.subject, cohort.time).time - onset)
    first, last = np.percentile(since, [2.5, 99.5])
    return since, (first, last) if first < last else (first - 1, last + 1)


def attendance(cohort: Cohort) -> pd.DataFrame:
    """Each subject's `entry`, `follow_up` and number of `visits`."""
    time = pd.Series(cohort.time).groupby(cohort.subject)
    table = {"entry": time.min(), "follow_up": time.max() - time.min(), "visits": time.size()}
    # Equal follow-ups differ in their last bits, and no histogram can be that narrow.
    return pd.DataFrame(table).round(max(0, 9 - int(np.log10(np.abs(cohort.time).max() or 1))))


def plot_cohort(cohort: Cohort) -> Figure:
    """When subjects entered, how long they were followed, and how often they were seen."""
    table = attendance(cohort)
    measures = {
        "First visit": (table.entry, time_label(cohort.layout)),
        "Follow-up": (table.follow_up, f"first to last visit ({cohort.layout.unit})"),
        "Visits": (table.visits, "visits of a subject (count)"),
    }
    if not np.ptp(table.entry):  # as where time counts from the first visit
        del measures["First visit"]
    figure, plots = panels(list(measures))
    for plot, (values, name) in zip(plots, measures.values(), strict=True):
        edges = np.histogram_bin_edges(values, 21)
        if values.dtype.kind == "i":
            step = 1 + values.max() // 30
            edges = np.arange(0.5, values.max() + step, step)
            plot.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        plot.stairs(np.histogram(values, edges)[0], edges, fill=True, color=MID, linewidth=0)
        plot.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        label(plot, name, "subjects (count)")
    return figure


def plot_realigned(model: Model, history: History, *, markers: Markers = None) -> Figure:
    """Subjects as they were seen, and then moved by their onset and stretched by their pace."""
    cohort, placement = placed(model.fitted, model.read(history))
    return draw_realigned(model.fitted, cohort, placement.table, markers)


def draw_realigned(
    fitted: Fitted, cohort: Cohort, subjects: pd.DataFrame, markers: Markers
) -> Figure:
    """`plot_realigned`, of subjects who are placed already."""
    since, span = realigned(fitted, cohort, subjects)
    grid = times(fitted, span)
    course = typical_course(fitted, grid)
    names = chosen(measured(cohort), markers)
    titles = [f"{name}, {when}" for name in names for when in ("before", "after")]
    figure, plots = panels(titles, 4 if len(names) != 3 else 2, key=True)
    for name, before, after in zip(names, plots[::2], plots[1::2], strict=True):
        k = cohort.markers.index(name)
        rows = np.flatnonzero(~np.isnan(cohort.values[:, k]))
        own = cohort.take(rows)
        most_points = max(MOST_POINTS, FEWEST_LINES * len(rows) / len(own.ids))
        rows = rows[some_subjects(own, MOST_LINES, most_points)]
        rows = rows[:: 1 + len(rows) // (2 * MOST_POINTS)]
        for plot, x in ((before, cohort.time), (after, since)):
            _lines(plot, cohort.subject[rows], x[rows], cohort.values[rows, k])
        after.plot(grid, course[k], **TYPICAL)
        after.set_xlim(span)
        before.set_ylim(after.get_ylim())
        label(before, time_label(fitted.layout), marker_label(fitted.layout, name))
        label(after, since_label(fitted.layout), marker_label(fitted.layout, name))
    add_key(figure, {"a subject": SUBJECT | {"alpha": 1}, "typical course": TYPICAL})
    return figure


def _lines(plot: Axes, who: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    """A few broken lines are far lighter than one a subject, and still darken where they cross."""
    points = np.column_stack([x, y])
    for group in np.unique(who % LAYERS):
        rows = who % LAYERS == group
        broken = np.insert(points[rows], np.flatnonzero(np.diff(who[rows])) + 1, np.nan, axis=0)
        plot.plot(broken[:, 0], broken[:, 1], **SUBJECT)
    alone = np.bincount(who)[who] == 1
    if alone.any():
        plot.plot(x[alone], y[alone], ".", markersize=3, markeredgewidth=0, **SUBJECT)


def plot_subjects(model: Model, history: History, *, ids: bool = False) -> Figure:
    """Onset against pace, and how far the estimates of each are shrunk towards the typical value.

    Shrinkage is 1 − SD of the estimates / SD in the population. `ids` names the extreme subjects.
    """
    cohort, placement = placed(model.fitted, model.read(history))
    return draw_subjects(model.fitted, cohort, placement.table, ids)


def draw_subjects(fitted: Fitted, cohort: Cohort, subjects: pd.DataFrame, ids: bool) -> Figure:
    """`plot_subjects`, of subjects who are placed already."""
    estimates = np.array([subjects.onset, np.log2(subjects.pace)])
    population = _population(fitted, cohort)
    shrinkage = 1 - estimates.std(axis=1) / population.std(axis=1)
    titles = [
        f"{name}: shrinkage {max(share, 0):.0%}"
        for name, share in zip(("Onset", "Pace"), shrinkage, strict=True)
    ]
    figure, (both, *each) = panels(["Onset against pace", *titles], key=True, size=(10.4 / 3, 3.1))
    dot: Style = {
        "color": BLUE,
        "marker": "o",
        "linestyle": "",
        "markersize": 3,
        "markeredgewidth": 0,
    }
    outline: Style = {"color": ORANGE, "linewidth": 1.3}
    both.plot(*estimates, alpha=0.5, **dot)
    for plot, own, everyone in zip(each, estimates, population, strict=True):
        low, high = np.percentile(everyone, [0.5, 99.5])
        edges = np.linspace(low, high, 22)
        shares = [100 * np.histogram(x, edges)[0] / len(x) for x in (own, everyone)]
        plot.stairs(shares[0], edges, fill=True, color=MID, linewidth=0)
        plot.plot((edges[1:] + edges[:-1]) / 2, shares[1], **outline)
    if ids:
        _name_extremes(both, estimates, cohort.ids)
    for axis, (low, high) in ((both.yaxis, both.get_ylim()), (each[1].xaxis, each[1].get_xlim())):
        ratios = _ratios(low, high)
        axis.set_ticks(np.log2(ratios), [f"{ratio:g}" for ratio in ratios])
    onset, pace = f"onset: {time_label(fitted.layout)}", "pace (× typical)"
    label(both, onset, pace)
    label(each[0], onset, "subjects (%)")
    label(each[1], pace, "subjects (%)")
    add_key(figure, {"a subject": dot, "subjects' estimates": MID, "the population": outline})
    return figure


def _population(fitted: Fitted, cohort: Cohort) -> np.ndarray:
    """Onsets and log₂ paces of new subjects with the cohort's entry times and covariates."""
    subjects, copies = fitted.encode(cohort), 1 + DRAWS // len(cohort.ids)
    effects = draw_effects(fitted, subjects, np.random.default_rng(0), copies)
    onset = fitted.clock.inverse(effects.time_at(fitted.onset_stage()))
    return np.array([onset.ravel(), np.log2(effects.pace).ravel()])


def _ratios(low: float, high: float) -> np.ndarray:
    """Round ratios for an axis of their log₂."""
    if high - low < 2.5:
        ratios = np.array(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(2**low, 2**high))
    else:
        ratios = np.array(
            [float(f"{2.0**k:.3g}") for k in range(-24, 25, 1 + int(high - low) // 7)]
        )
    return ratios[(ratios >= 2**low) & (ratios <= 2**high)]


def _name_extremes(plot: Axes, points: np.ndarray, ids: np.ndarray) -> None:
    plot.margins(y=0.1)
    for i in np.unique([points.argmin(axis=1), points.argmax(axis=1)]):
        plot.annotate(
            plain(ids[i], 16),
            tuple(points[:, i]),
            (0, 3),
            textcoords="offset points",
            ha="left" if points[0, i] < np.mean(plot.get_xlim()) else "right",
            size=SMALL - 1,
            color=INK,
        )
    plot.plot(*points[:, np.r_[points.argmin(axis=1), points.argmax(axis=1)]], ".", color=GREY)
