"""The report's sentences and tables."""

import re
from importlib.metadata import version

import numpy as np
import pandas as pd

from decursus.cohort import Cohort, Layout
from decursus.course.model import Model
from decursus.course.parts.kinds import NoiseLaw, of_kind
from decursus.course.results.summary import MEANINGS
from decursus.studies.checks.percentiles import Check

MOST_RESIDUALS = 10


def listed(names: list[str], most: int = 8, comma: str = ", ") -> str:
    """As in "a, b and c"."""
    *others, last = names if len(names) <= most else [*names[:6], f"{len(names) - 6} more"]
    return f"{comma.join(others)}{comma.strip(', ')} and {last}" if others else last


def number(value: float, error: float = np.nan) -> str:
    """To the second digit of its standard error, or else to three or four digits."""
    if not np.isfinite(value):
        return "–"
    scale = error if 0 < error < np.inf else abs(value) / 30
    if value and not 1e-4 <= max(abs(value), scale) < 1e9:
        return f"{value:.3g}".replace("-", "−")
    decimals = np.clip(1 - np.floor(np.log10(scale)), 0, 7) if scale else 0
    return f"{value:z,.{int(decimals)}f}".replace("-", "−")


def brief(value: float) -> str:
    """To three digits or a whole number, without trailing zeros."""
    return re.sub(r"(\.\d*[1-9])0+$|\.0+$", r"\1", number(value, abs(value) / 10))


def moment(layout: Layout, time: float) -> str:
    """A time on the table's axis, to follow "at"."""
    if layout.kind == "numbers" and (not layout.time_unit or layout.time.lower() in layout.unit):
        return f"{layout.time} {brief(time)}"
    if layout.origin == "birth":
        return f"age {brief(time)} {layout.unit}"
    return f"{brief(time)} {layout.unit} since {layout.origin}"


def marker_rows(model: Model, cohort: Cohort) -> list[tuple]:
    """Each marker's name and direction, how many values are seen and censored, and their spread."""
    rows = []
    for name, values, side in zip(cohort.markers, cohort.values.T, cohort.censored.T, strict=True):
        seen = values[~np.isnan(values)]
        spread = np.percentile(seen, [50, 5, 95]) if len(seen) else np.full(3, np.nan)
        direction = "rises" if model.fitted.scales[name].rising else "falls"
        rows.append((name, direction, len(seen), np.count_nonzero(side), *map(brief, spread)))
    return rows


def parameter_groups(table: pd.DataFrame, p: pd.Series) -> list[tuple[str, list[tuple]]]:
    """The rows of `model.parameters`, under what they mean."""
    groups: list[tuple[str, list[tuple]]] = []
    unexplained = dict(MEANINGS)
    for name, estimate, se, lower, upper, unit, _ in table.itertuples():
        if meaning := unexplained.pop(name.partition("[")[0], None):
            groups.append((meaning, []))
        interval = f"{number(lower, se)} to {number(upper, se)}" if np.isfinite(se) else "–"
        test = "" if name not in p else "p < 0.001" if p[name] < 0.001 else f"p = {p[name]:.2g}"
        groups[-1][1].append((name, number(estimate, se), number(se, se), interval, unit, test))
    return groups


def verdict_of(check: Check) -> str:
    """Which markers fail, and by how much."""
    table = check.table
    counts = f"{table.outside.sum():,} of {table.points.sum():,} points lie outside their bands"
    if check.passed:
        return f"Passes. {counts}, which chance can explain."
    return f"Fails for {listed(list(table.index[~table.passed]))}. In all, {counts}."


def largest_residuals(check: Check) -> list[tuple]:
    """Subject, time, marker, value and residual, for looking up in the source."""
    cohort, sizes = check.cohort, np.nan_to_num(np.abs(check.values))
    places = np.argsort(-sizes, axis=None)[: min(MOST_RESIDUALS, np.count_nonzero(sizes))]
    return [
        (
            cohort.ids[cohort.subject[row]],
            f"{cohort.time[row]:.5g}",
            cohort.markers[k],
            f"{cohort.values[row, k]:g}",
            number(check.values[row, k], 1),
        )
        for row, k in zip(*np.unravel_index(places, sizes.shape), strict=True)
    ]


def methods(model: Model) -> str:
    """A paragraph for a paper, true to the options of this fit."""
    options, frame, record = model.fitted.options, model.fitted.frame, model.record
    data = f" in {record.subjects:,} subjects ({record.visits:,} visits)" if record else ""
    parts = [words for part in model.fitted.course.parts if (words := part.method())]
    if options.discrete:
        parts.append("rounded values, floors and ceilings treated as intervals")
    regressors = ["the time of the first visit"] if frame.recruitment else []
    regressors += frame.covariates.columns
    sources = f"{options.sources} Gaussian {'source' if options.sources == 1 else 'sources'}"
    shifts = f", with {sources} of differences between markers" if options.sources else ""
    gaussian = {law.name for law in of_kind(model.fitted.course.parts, NoiseLaw)} == {"gaussian"}
    robust = any(part.robust for part in model.fitted.course.parts)
    outcome = "converged" if model.converged else "not converged"
    sentences = [
        f"We modelled {listed(list(model.markers))}{data} with a nonlinear mixed-effects model of "
        f"the disease course (Gruffaz et al. 2021), in decursus {version('decursus')}.",
        "Each subject follows a common course, moved in time by a Gaussian onset and run at a "
        f"log-normal pace{shifts}.",
        "" if model.fitted.is_learned else f"The curves were {options.curve}.",
        "Markers were rescaled to rise with disease." if options.rescale else "",
        f"The model had {listed(parts, len(parts), '; ')}." if parts else "",
        "The noise was Gaussian." if gaussian else "",
        f"Subjects' effects were regressed on {listed(regressors, 31)}." if regressors else "",
        "The marginal likelihood was maximised under weak priors by stochastic approximation EM "
        f"with Markov chain Monte Carlo (preset {options.preset}, seed {options.seed}, "
        f"{record.iterations} iterations, {outcome}). Standard errors come from the observed "
        f"information{', or from a sandwich where that is wider' if robust else ''}."
        if record
        else "The parameters were estimated by other software and imported.",
        f"Standard errors allow for clusters of {model.fitted.layout.cluster}."
        if model.fitted.layout.cluster
        else "",
        "Subjects' onsets and paces are posterior medians. Missed visits and dropout were taken "
        f"to be missing at random{', given the events' if frame.events else ''}.",
        "Forecasts were stacked with a median regression and gradient-boosted trees, and their "
        "intervals recalibrated, by cross-fitting over subjects."
        if model.fitted.ensemble
        else "",
        "Forecasts of markers are as if measured, whatever event follows."
        if frame.events
        else "Forecasts do not model death: they describe a subject who is still there to be "
        "measured.",
    ]
    return " ".join(filter(None, sentences))
