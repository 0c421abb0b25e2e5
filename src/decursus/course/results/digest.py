"""A fit on one screen: the verdict, the course, the effects and the quality of forecasts."""

import numpy as np
import pandas as pd

from decursus.course.core.fitted import Fitted, Record
from decursus.course.parts.treatment import of_arm
from decursus.course.results import classes, summary
from decursus.course.results.parameters import effect_table, with_monte_carlo

MOST_MARKERS, MOST_EFFECTS = 8, 12  # rows
MOST_RATES = 4  # columns


def digest(fitted: Fitted, record: Record | None) -> str:
    """What most readers want. `summary.summary` has the rest."""
    table = with_monte_carlo(fitted)
    title, _, *facts = summary.describe(fitted, record)
    return summary.filled(
        [
            title,
            *facts,
            *summary.verdict(record),
            "",
            f"Onset: {_interval(table.loc['onset_mean'])} {fitted.layout.unit}, with an SD of "
            f"{_number(table.estimate['onset_sd'])}. " + " ".join(summary.reading(fitted, table)),
            "",
            *_markers(fitted, record, table.estimate),
            *_classes(fitted, record, table),
            *_effects(fitted, effects := effect_table(fitted)),
            *_hazards(effects),
            "",
            "All parameters: model.summary(full=True), or the command decursus summary.",
        ]
    )


def _markers(fitted: Fitted, record: Record | None, estimate: pd.Series) -> list[str]:
    """The typical course at onset, and forecasts of subjects who were held out."""
    skill, shown = record.skill if record else {}, fitted.markers[:MOST_MARKERS]
    rows = [["", "at onset", f"rate / {fitted.layout.unit}", "noise SD"]]
    rows[0] += ["forecast error", "last value's", "in 90% intervals"] if skill else []
    for name in shown:
        rows.append(
            [name, *(_number(estimate[f"{x}[{name}]"]) for x in ("at_onset", "rate", "noise"))]
        )
        if own := skill.get(name):
            rows[-1] += [f"{own.error:.4g}", f"{own.last_value_error:.4g}", f"{own.coverage:.0%}"]
    return _aligned(rows) + _more(len(fitted.markers) - len(shown), "markers")


def _classes(fitted: Fitted, record: Record | None, table: pd.DataFrame) -> list[str]:
    found = record.classes if record else None
    evidence = ["", *classes.evidence(found)] if found and found.evidence else []
    if not fitted.classes:
        return evidence
    markers, estimate = fitted.markers[:MOST_RATES], table.estimate
    rows = [["", "share", "sharpness", "onset", "pace", *(f"{x} rate" for x in markers)]]
    for k, name in enumerate(fitted.classes.values()):
        names = [f"onset_of[{name}]", f"pace_of[{name}]", *(f"rate[{name}, {x}]" for x in markers)]
        share = found.shares[k] if found else estimate[f"share[{name}]"]
        rows.append([name, f"{share:.0%}", f"{found.sharpness[k]:.0%}" if found else "–"])
        rows[-1] += [_number(estimate[x]) for x in names if x in estimate]
    return ["", *_aligned(rows), classes.SHARPNESS, *evidence]


def _effects(fitted: Fitted, table: pd.DataFrame) -> list[str]:
    """Shifts and the effects of entry are left to the full table. Delays include the shifts."""
    marker = headline_marker(fitted)
    names = [of_arm(x, arm) for arm in fitted.frame.arms for x in ("treatment", "time_saved")]
    for column in fitted.frame.covariates.columns:
        names += [f"onset[{column}]", f"delay[{column}, {marker}]", f"pace[{column}]"]
    names += list(table.index[table.index.str.match(r"(difference|step|effect|odds)\[")])
    if not (names := [name for name in names if name in table.index]):
        return []
    delayed = any(name.startswith("delay[") for name in names)
    legend = f"A delay is how much later {marker} reaches its value at onset. onset[…] is only the "
    legend += "part of that which all markers share."
    return [*_tested("Effect", table.loc[names]), *[legend] * delayed]


def _hazards(table: pd.DataFrame) -> list[str]:
    names = [
        x
        for kind in ("link_course", "link_pace", "hazard", "hazard_in", "link")
        for x in table.index
        if x.startswith(f"{kind}[")
    ]
    return _tested("Hazard ratio", table.loc[names]) if names else []


def _tested(title: str, table: pd.DataFrame) -> list[str]:
    rows = [[title, "estimate (95% interval)", "p", "unit"]]
    for name, row in table[:MOST_EFFECTS].iterrows():
        rows.append([name, _interval(row), f"{row.p:.2g}" if np.isfinite(row.p) else "–", row.unit])
    return ["", *_aligned(rows), *_more(len(table) - MOST_EFFECTS, "effects")]


def headline_marker(fitted: Fitted) -> str:
    """The one that anchors onset, or else the first."""
    return next(iter(fitted.options.onset_at or fitted.markers))


def _more(count: int, things: str) -> list[str]:
    return [f"  and {count} more {things}"] if count > 0 else []


def _number(value: float) -> str:
    return np.format_float_positional(value, 3, fractional=False, trim="-", unique=False)


def _interval(row: pd.Series) -> str:
    ends = f" ({_number(row.lower)} to {_number(row.upper)})" if np.isfinite(row.se) else ""
    return _number(row.estimate) + ends


def _aligned(rows: list[list[str]]) -> list[str]:
    """Names to the left, and numbers to the right."""
    widths = [max(len(row[k]) for row in rows if k < len(row)) for k in range(len(rows[0]))]
    return [
        f"  {name:{widths[0]}}"
        + "".join(map(str.rjust, cells, (w + 2 for w in widths[1:]), strict=False))
        for name, *cells in rows
    ]
