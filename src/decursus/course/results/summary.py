"""A fit in words."""

import textwrap

import numpy as np
import pandas as pd

from decursus.base.errors import listed
from decursus.course.core.ensemble import Skill
from decursus.course.core.fitted import Fitted, Record
from decursus.course.parts import PARTS
from decursus.course.results import classes
from decursus.course.results.parameters import effect_table, with_monte_carlo

MEANINGS = {name: meaning for part in PARTS for name, meaning in part.meanings.items()}
SKILL = (
    "Forecasts of later visits from earlier ones, each without its own subject: the mean absolute "
    "error, and that of repeating the last value."
)
MOST_SKILLS = 12
IMPRECISE = 0.5  # of a standard error: so much Monte Carlo error widens an interval by an eighth


def summary(fitted: Fitted, record: Record | None) -> str:
    """The model, the verdict, the parameters and how to read them."""
    table = with_monte_carlo(fitted)
    head = [*describe(fitted, record), "", *verdict(record)]
    rows = _table(table, effect_table(fitted).p)
    head += classes.evidence(record.classes) if record and record.classes else []
    return filled([*head, "", *_skill(record), *rows, "", *reading(fitted, table)])


def filled(paragraphs: list[str]) -> str:
    """Indented lines are a table's, and stay as they are."""
    return "\n".join(
        line if line.startswith("  ") else textwrap.fill(line, 96) for line in paragraphs
    )


def describe(fitted: Fitted, record: Record | None) -> list[str]:
    """The model and its data."""
    options, layout = fitted.options, fitted.layout
    shape: dict[str, str] = {}
    for part in fitted.course.parts:
        shape |= part.headline() | shape
    remarks = [part.remarks(fitted.theta) for part in fitted.course.parts]
    lines = [
        f"Disease course model ({options.preset}): {', '.join(shape.values())}, "
        f"{options.sources} {'source' if options.sources == 1 else 'sources'}",
        "Markers: "
        + ", ".join(f"{name} ({_kind(fitted, name, remarks)})" for name in fitted.markers),
        f"Time: {layout.unit} since {layout.origin}",
    ]
    if options.formula:
        own = [
            f"{k.partition('_')[0]} ~ {x or 1}"
            for k, x in options.formulas.items()
            if x is not None
        ]
        lines.append(f"Covariates: {'; '.join(own) or options.formula}")
    if layout.varying:
        lines.append(f"Covariates that change over time: {', '.join(layout.varying)}")
    if design := fitted.frame.treatment:
        lines.append(f"Treatment: the trial ends {design.length:g} {layout.unit} after its start")
    if layout.cluster:
        lines.append(f"Clusters: standard errors allow for subjects with the same {layout.cluster}")
    if fitted.frame.events:
        lines.append(f"Events: {causes(fitted)}")
    if record:
        lines += [
            f"Data: {record.subjects:,} subjects, {record.visits:,} visits, "
            f"{record.values:,} values",
            f"Log-likelihood {record.log_likelihood:.1f} (± {record.log_likelihood_error:.1f}), "
            f"{record.dimension:.1f} parameters, AIC {record.aic:.1f}, BIC {record.bic:.1f}",
        ]
    return lines


def causes(fitted: Fitted) -> str:
    """Their names, and which are terminal."""
    terminal, named = fitted.frame.causes.terminal, fitted.causes.items()
    return ", ".join(name + " (terminal)" * (label in terminal) for label, name in named)


def conditions(fitted: Fitted) -> dict[str, str]:
    """For a model with events, the column that says what forecasts of markers take as given."""
    if not fitted.frame.events:
        return {}
    ending = " or ".join(fitted.causes[label] for label in fitted.frame.events.terminal)
    known = f"no {ending} by the last visit" if ending else "no event before entry"
    return {"given": f"the visits so far and {known}; as if measured whatever follows"}


def _kind(fitted: Fitted, marker: str, remarks: list[dict[int, str]]) -> str:
    """What the fit found a marker to be."""
    support, axis = fitted.frame.supports[marker], fitted.axis(marker)
    found = {
        "rises" if fitted.scales[marker].rising else "falls": True,
        f"{len(support.levels)} levels": support.levels,
        f"steps of {support.step:g}": support.step,
        f"floor {support.floor or 0:g}": support.floor is not None,
        f"ceiling {support.ceiling or 0:g}": support.ceiling is not None,
    }
    words = [text for text, applies in found.items() if applies]
    return "; ".join(words + [each[axis] for each in remarks if axis in each])


def verdict(record: Record | None) -> list[str]:
    """Whether the fit converged and, if not, each reason with its remedy."""
    if record is None:
        return ["Imported, so there is no verdict and there are no standard errors."]
    head = "NOT CONVERGED." if record.doubts else f"Converged after {record.iterations} iterations."
    return [head, *(f"{doubt.reason} {doubt.remedy}" for doubt in record.doubts), *record.notes]


def reading(fitted: Fitted, table: pd.DataFrame) -> list[str]:
    """What onset and pace mean in this model, and which estimates to handle with care."""
    estimate = table["estimate"]
    values = [f"{name} {estimate[f'at_onset[{name}]']:.3g}" for name in fitted.markers[:8]]
    reach = np.exp(1.645 * estimate["log_pace_sd"])
    lines = [
        f"Onset is not first symptoms: it is when the typical course has {', '.join(values)}"
        f"{', …' if len(fitted.markers) > 8 else '.'} Nine in ten subjects have a pace between "
        f"{1 / reach:.2f} and {reach:.2f}."
    ]
    if table["se"]["onset_mean"] > estimate["onset_sd"] / 3 and not fitted.options.onset_at:
        lines.append(
            "That reference point is only weakly identified. To compare onsets between fits, "
            "anchor it at a value of one marker with onset_at."
        )
    if imprecise := list(table.index[table.mc_error > IMPRECISE * table.se]):
        lines.append(
            f"Another seed could move {listed(imprecise)} by over half a standard error. Allow for "
            "the column mc_error of the parameters."
        )
    return lines


def _skill(record: Record | None) -> list[str]:
    """How good forecasts were. With many markers, the worst stand for the rest."""
    if not record or not record.skill:
        return []
    shown, width = dict(weakest(record.skill)), max(map(len, record.skill))
    rest = len(record.skill) - len(shown)
    return [
        SKILL,
        f"  {'':{width}}  {'error':>10} {'last value':>10}  held by 90% intervals",
        *(
            f"  {name:{width}}  {x.error:10.4g} {x.last_value_error:10.4g}  {x.coverage:.0%}"
            for name, x in shown.items()
        ),
        *([f"The other {rest} markers gain more on their last value."] if rest else []),
        "",
    ]


def weakest(skill: dict[str, Skill]) -> list[tuple[str, Skill]]:
    """All the markers, or the `MOST_SKILLS` that gain least on their last value."""
    if len(skill) <= MOST_SKILLS:
        return list(skill.items())
    ranked = sorted(skill.items(), key=lambda x: -x[1].error / (x[1].last_value_error or 1e-30))
    return ranked[:MOST_SKILLS]


def _table(table: pd.DataFrame, p: pd.Series) -> list[str]:
    width = max(map(len, table.index))
    lines = [f"  {'':{width}}  {'estimate':>10} {'SE':>10}  {'95% interval':^23}  unit"]
    unexplained = dict(MEANINGS)
    for name, (estimate, se, lower, upper, unit, _) in table.iterrows():
        if meaning := unexplained.pop(name.partition("[")[0], None):
            lines.append(meaning)
        test = f", p = {p[name]:.2g}" if name in p else ""
        errors = f"{'–':>10}" if np.isnan(se) else f"{se:10.2g}  {lower:10.4g} … {upper:<10.4g}"
        numbers = f"{estimate:10.4g} {errors:35}"
        lines.append(f"  {name:{width}}  {numbers}  {unit}{test}")
    return lines
