"""The incidence of events: as observed, and as the model expects it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from decursus.base.errors import InputError
from decursus.cohort import Cohort, read_history
from decursus.cohort.followup import follow_up
from decursus.course.core.fitted import Fitted
from decursus.course.model import History, Model
from decursus.course.predict import risks
from decursus.report.canvas import add_key, label, panels
from decursus.report.labels import time_label
from decursus.report.style import BLUE, INK, PALE, Style

TIMES, MOST_SUBJECTS = 25, 1500
FEWEST = 10  # subjects at risk, where the curves end
MODEL: Style = {"color": BLUE, "linewidth": 1.8}
OBSERVED: Style = {"color": INK, "linewidth": 1.1}


def plot_events(model: Model, history: History) -> Figure:
    """Each cause's observed incidence since entry, beside the mean of the risks given at entry.

    Besides all subjects, there are curves for the thirds with the lowest and the highest risk.
    """
    fitted, labels = model.fitted, model.fitted.frame.causes.labels
    cohort = model.read(read_history(history, fitted.layout, events=True))
    if cohort.events.empty:
        raise InputError("The table lacks the events' columns. Give a cohort from read_cohort.")
    chosen = np.random.default_rng(0).permutation(len(cohort.ids))[cohort.subject] < MOST_SUBJECTS
    first = cohort.take(chosen)
    entry, outcomes = first.events.entry.to_numpy(), follow_up(first, labels)
    first = first.only(first.time <= entry[first.subject])
    end = min(np.sort(outcomes.time)[-min(FEWEST, len(entry))], risks.longest(fitted))
    since = np.linspace(0, end, TIMES)
    at = np.arange(len(entry)).repeat(TIMES), np.add.outer(entry, since).ravel()
    expected = risks.incidence(fitted, first, entry, *at)[0].reshape(len(labels), -1, TIMES)
    figure, plots = panels(list(fitted.causes.values()), 2, key=True)
    fine = np.linspace(0, end, 20 * TIMES)
    for k, plot in enumerate(plots):
        low, _, high = np.array_split(np.argsort(expected[k, :, TIMES // 2]), 3)
        for group, alpha in ((slice(None), 1), (low, 0.4), (high, 0.4)):
            own = outcomes._replace(time=outcomes.time[group], events=outcomes.events[:, group])
            known = fine[fine <= own.time.max()]
            plot.step(known, own.incidence(known)[k], where="post", alpha=alpha, **OBSERVED)
            plot.plot(since, expected[k, group].mean(axis=0), alpha=alpha, **MODEL)
        plot.set_xlim(0, end)
        _as_risks(plot, f"{fitted.layout.unit} since entry", "cumulative incidence")
    name = "Aalen-Johansen" if len(labels) > 1 else "Kaplan-Meier"
    add_key(figure, {name: OBSERVED, "model": MODEL, "thirds by risk": MODEL | {"alpha": 0.4}})
    return figure


def draw_risks(
    plots: list[Axes], fitted: Fitted, subject: Cohort, time: np.ndarray, seed: int
) -> None:
    """One subject's risk of each cause from their last visit on, with its 95% interval."""
    time = time[time - time[0] <= risks.FARTHEST * risks.longest(fitted)]
    at = np.zeros(len(time), int), time
    found = risks.incidence(fitted, subject, time[:1], *at, level=0.95, seed=seed)
    for plot, (risk, lower, upper) in zip(plots, found.swapaxes(0, 1), strict=True):
        plot.fill_between(time, lower, upper, color=PALE, linewidth=0)
        plot.plot(time, risk, **MODEL)
        _as_risks(plot, time_label(fitted.layout), "risk")


def _as_risks(plot: Axes, x: str, y: str) -> None:
    plot.set_ylim(0, min(1, max(0.05, plot.get_ylim()[1])))
    plot.yaxis.set_major_formatter(PercentFormatter(1, 0))
    label(plot, x, y)
