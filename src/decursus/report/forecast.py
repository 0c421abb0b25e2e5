"""The chart of one subject's forecast."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from decursus.base.errors import InputError
from decursus.cohort import Cohort
from decursus.cohort.markers.supports import FEW_LEVELS, Support
from decursus.cohort.visits.subjects import keys, named
from decursus.course.core.fitted import Fitted
from decursus.course.model import History, Model
from decursus.course.predict.forecast import summarise_draws
from decursus.course.predict.posterior import quantiles
from decursus.course.predict.simulation import draw_effects
from decursus.report.canvas import LARGE, Markers, add_key, chosen, label, panels, set_title
from decursus.report.events import draw_risks
from decursus.report.labels import marker_label, plain, tick, time_label
from decursus.report.style import BLUE, GREY, INK, MID, ORANGE, PALE, Style
from decursus.studies.checks.curves import shown

POINTS = 61  # of a curve, which is enough for it to look smooth
FAN = {0.95: PALE, 0.8: "#c6d9ec", 0.5: MID}
STYLES: dict[str, Style] = {
    "measured": {"color": INK, "marker": "o", "markersize": 4, "linestyle": ""},
    "forecast": {"color": BLUE, "linewidth": 1.8},
    "typical course": {"color": GREY, "linewidth": 1.3, "linestyle": (0, (4, 2))},
}
FOOT = "The bands are for what would be measured. The forecast does not model death."
WITH_EVENTS = (
    "Risks are given no event by the last visit. Markers are as if measured whatever follows."
)


def plot_forecast(
    model: Model,
    history: History,
    subject: object = None,
    *,
    ahead: float | None = None,
    thresholds: dict[str, float] | None = None,
    markers: Markers = None,
    ids: bool = False,
    seed: int = 0,
) -> Figure:
    """One subject's visits, their forecast with 50, 80 and 95% bands, and the typical course.

    `subject` may be left out if the history has only one. `ahead` counts from their last visit, and
    is five usual gaps between visits by default. `thresholds`, such as {"MMSE": 24}, adds when
    their curve passes each. `ids` prints the subject's ID.
    """
    fitted, cohort = model.fitted, one_subject(model.read(history), subject)
    ahead = 5 * fitted.frame.design.spacing if ahead is None else ahead
    if not (isinstance(ahead, int | float | np.number) and 0 < ahead < np.inf):
        raise InputError(f"A chart needs one time after the last visit, such as 5, not {ahead}.")
    names = list(dict.fromkeys([*chosen(model.markers, markers), *(thresholds or {})]))
    passing = model.time_to(cohort, thresholds, seed=seed) if thresholds else None
    future = cohort.time[-1] + np.linspace(0, ahead, POINTS)
    whole = np.linspace(cohort.time[0], future[-1], POINTS)
    fan, typical = _fan(fitted, cohort, future, seed), _typical(fitted, cohort, whole)

    risks = [f"Risk of {name}" for name in fitted.causes.values()] if fitted.frame.events else []
    titles, foot = names + risks, WITH_EVENTS if risks else FOOT
    size = (8.0, 4.2) if len(titles) == 1 else (LARGE[0] + 0.4, LARGE[1])
    foot = f"Subject {plain(cohort.ids[0], 24)}. {foot}" if ids else foot
    figure, plots = panels(titles, 2 if len(titles) <= 4 else 3, key=True, size=size, foot=foot)
    for plot in plots:
        plot.set_xlim(whole[0] - 0.03 * np.ptp(whole), whole[-1])
    if risks:
        draw_risks(plots[len(names) :], fitted, cohort, future, seed)
    for plot, name in zip(plots, names, strict=False):
        k = model.markers.index(name)
        for (_, lower, upper), colour in zip(fan[k], FAN.values(), strict=True):
            plot.fill_between(future, lower, upper, color=colour, linewidth=0)
        plot.plot(whole, typical[k], **STYLES["typical course"])
        plot.plot(future, fan[k, 0, 0], **STYLES["forecast"])
        for side, shape in ((0, "o"), (-1, "v"), (1, "^")):  # a triangle points past a limit
            rows = cohort.censored[:, k] == side
            style: Style = STYLES["measured"] | {"marker": shape}
            plot.plot(cohort.time[rows], cohort.values[rows, k], **style)
        if passing is not None and name in list(passing.marker):
            _threshold(plot, passing.set_index("marker").loc[name], ahead)
        label(plot, time_label(fitted.layout), marker_label(fitted.layout, name))
    add_key(figure, STYLES | {f"{level:.0%}": colour for level, colour in reversed(FAN.items())})
    return figure


def one_subject(cohort: Cohort, subject: object) -> Cohort:
    """A subject's visits. 7 and "7" are the same subject."""
    if subject is None and len(cohort.ids) > 1:
        raise InputError(
            f"A chart shows one subject, and the table has {named(cohort.ids)}. Choose one with "
            "subject= (--chart-subject)."
        )
    wanted = cohort.ids[0] if subject is None else subject
    spelled = keys(pd.DataFrame({"id": [*map(str, cohort.ids), str(wanted)]}))
    rows = (spelled[:-1] == spelled[-1])[cohort.subject]
    if not rows.any():
        raise InputError(
            f"The table has no measurement of subject {wanted}. Add their visits, or spell the ID "
            f"as the table does ({named(cohort.ids[:3])})."
        )
    return cohort.take(rows)


def _fan(fitted: Fitted, cohort: Cohort, time: np.ndarray, seed: int) -> np.ndarray:
    """Median, lower and upper at each level: (markers, levels, 3, times)."""

    def summary(draws: np.ndarray, _: np.ndarray) -> np.ndarray:
        return np.stack([quantiles(draws, level) for level in FAN], axis=1)

    scaled, _ = summarise_draws(summary, fitted, cohort, np.zeros(len(time), int), time, seed)
    fan, recorded = shown(fitted, scaled, cohort.extremes), fitted.recorded(scaled, cohort.extremes)
    for k, name in enumerate(fitted.markers):
        # Steps would only roughen a score of many points, but a grade has nothing between them.
        if _is_grade(fitted.frame.supports[name]):
            fan[k] = recorded[k]
    return fan


def _is_grade(support: Support) -> bool:
    """Whether a marker has only a few possible values."""
    if support.floor is None or support.ceiling is None:
        return False
    return bool(support.levels) or support.ceiling - support.floor < FEW_LEVELS * support.step


def _typical(fitted: Fitted, cohort: Cohort, time: np.ndarray) -> np.ndarray:
    """The median curve of all who enter at this subject's time, with their covariates."""
    effects = draw_effects(fitted, fitted.encode(cohort), np.random.default_rng(0), 4000)
    time = fitted.clock.forward(time)[:, None]
    return shown(fitted, np.median(fitted.process.expected(effects, time), axis=-1))


def _threshold(plot: Axes, passing: pd.Series, ahead: float) -> None:
    """The threshold, with the time of passing it and that time's 90% interval."""
    level, times = passing["threshold"], passing[["median", "lower", "upper"]].to_numpy(float)
    first, last = plot.get_xlim()
    plot.axhline(level, color=ORANGE, linewidth=0.7)
    ends = times[1:].clip(first, last)
    plot.plot(ends, [level, level], color=ORANGE, linewidth=3.5, solid_capstyle="butt")
    if first <= times[0] <= last:
        plot.plot(times[0], level, "D", color=ORANGE, markeredgecolor="white", markersize=7)
    decimals = max(0, int(np.ceil(np.log10(30 / ahead))))
    median, lower, upper = (
        f"{x:z.{decimals}f}" if np.isfinite(x) else "never" if x > 0 else "always" for x in times
    )
    when = {"never": "never passes {}", "always": "always past {}"}.get(median, "passes {} at {}")
    interval = f" (90%: {lower} to {upper})" if lower != upper else ""
    set_title(plot, passing.name, when.format(tick(level), median) + interval)
