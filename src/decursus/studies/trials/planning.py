"""Planning a trial: whom to enrol, how many to randomise, and how many to screen."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from decursus.base.errors import InputError, first_problem
from decursus.cohort import Cohort
from decursus.cohort.visits.subjects import named
from decursus.course.core.fitted import Fitted
from decursus.course.model import History, Model
from decursus.course.predict.forecast import after_last_visit
from decursus.studies.trials import events
from decursus.studies.trials.course import effect_size
from decursus.studies.trials.outcomes import predict_outcomes
from decursus.studies.trials.power import contrast, power_of, size_for

FEW_CANDIDATES = 30  # with fewer, the SD of their decline is off by over an eighth
MOST_VISITS = 30
ANALYSES = {
    "change": "{endpoint} is compared by a t-test of change from baseline",
    "ancova": "{endpoint} is compared by analysis of covariance on the baseline",
    "course": "The course model tests that, on all markers at baseline and {visits} more visits",
    "log-rank": "The hazard of {endpoint} is compared by the log-rank test",
}

# For some of the candidates: a design's columns, and its effect size.
type Outcome = Callable[[pd.Index], tuple[dict[str, float], float]]


class Protocol(BaseModel):
    """The arguments of `trial`, checked."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    endpoint: str
    length: float = Field(gt=0)
    slowing: float = Field(gt=0, le=1)
    keep: tuple[Annotated[float, Field(gt=0, le=1)], ...]
    power: float = Field(gt=0, lt=1)
    size: int | None = Field(ge=4)
    alpha: float = Field(gt=0, lt=1)
    analysis: Literal["change", "ancova", "course"]
    visits: int | None = Field(ge=1, le=MOST_VISITS)
    dropout: float = Field(ge=0, lt=1)
    delay: float = Field(ge=0)
    seed: int = Field(ge=0)


@dataclass(frozen=True, eq=False, repr=False)
class Trial:
    """`candidates`, ranked by expected decline, and `designs`, a row for each share enrolled."""

    protocol: Protocol
    unit: str
    candidates: pd.DataFrame
    designs: pd.DataFrame
    notes: tuple[str, ...]

    def summary(self) -> str:
        """The designs, with what they assume."""
        plan = self.protocol
        counts = dict.fromkeys(("randomised", "screened"), "{:,.0f}".format)
        head = (
            f"Two equal arms, followed for {plan.length:g} {self.unit}. The treatment slows pace "
            f"by {100 * plan.slowing:g}% from randomisation on. "
            f"{ANALYSES[plan.analysis].format(**dict(plan))}, two-sided at {plan.alpha:g}, with "
            f"{100 * plan.dropout:g}% dropout."
        )
        reading = (
            "Each row enrols the share of candidates whose expected decline is at least the "
            "cutoff. Decline and sd are those of the untreated arm, and effect is the difference "
            f"between the arms, all in units of {plan.endpoint}. The model is taken as true, and "
        ) + (
            "lost is the share whom a terminal event takes before the end."
            if "lost" in self.designs
            else "nobody dies."
        )
        if "risk" in self.designs:
            reading = (
                "Each row enrols the share of candidates whose risk is at least the cutoff. Risk "
                "is that of the untreated arm by the end, and effect is what the treatment takes "
                "off it. The model is taken as true, and its links as causal."
            )
        table = self.designs.reset_index().to_string(
            index=False, float_format="{:.3g}".format, formatters=counts
        )
        below = [textwrap.fill(text, 96) for text in (reading, *self.notes)]
        return "\n\n".join([textwrap.fill(head, 96), table, *below])

    __repr__ = summary


def trial(
    model: Model,
    history: History,
    *,
    endpoint: str,
    length: float,
    slowing: float = 0.3,
    keep: float | Sequence[float] = (0.5, 0.25),
    power: float = 0.8,
    size: int | None = None,
    alpha: float = 0.05,
    analysis: str = "change",
    visits: int | None = None,
    dropout: float = 0.0,
    delay: float = 0.0,
    seed: int = 0,
) -> Trial:
    """Rank candidates by expected decline, and size a trial with and without that enrichment.

    Args:
        history: The candidates' visits. They stand for everyone who could be screened.
        endpoint: The marker that is measured at randomisation and at the end, or the cause of an
            event.
        length: From randomisation to the end, in the model's unit of time.
        slowing: The share by which the treatment slows pace.
        keep: Shares of the candidates to enrol, from the top of the ranking.
        size: The number randomised, to get its power instead of the size for `power`.
        analysis: "change" from baseline, "ancova" to adjust for the baseline, or "course" for this
            model with a treatment, on all markers.
        visits: After baseline, for "course". By default they are as far apart as in training.
        dropout: The share who leave at random before the end, besides any terminal events.
        delay: From a candidate's last visit to randomisation.
    """
    if not isinstance(model, Model):
        raise InputError("trial takes a model first. Get one from fit, load or import_leaspy.")
    plan = _protocol(locals() | {"keep": np.atleast_1d(keep).tolist()})
    usual = np.clip(round(plan.length / model.fitted.frame.design.spacing), 1, MOST_VISITS)
    plan = plan.model_copy(update={"visits": plan.visits or int(usual)})
    cohort, notes = model.read(history), []
    if not len(cohort.time):
        raise InputError("No candidate has a measurement. Give their visits so far.")
    if len(unseen := np.delete(cohort.ids, cohort.subject)):
        notes.append(f"Left out {named(unseen)}, with no measurement.")
        cohort = cohort.take(np.ones(len(cohort.time), bool))
    start = after_last_visit(cohort, plan.delay)[2]
    fitted, risks = model.fitted, None
    cause = events.cause_of(fitted, endpoint)
    if cause is not None and plan.analysis != "change":
        raise InputError("An event is compared by the log-rank test. Leave out analysis=.")
    if cause is not None or (fitted.frame.events and fitted.frame.events.terminal):
        risks = events.incidences(fitted, cohort, start, plan.length, plan.slowing, seed)
    if risks is not None and cause is not None:
        table, key = events.candidates(cohort.ids, risks, cause), "risk"
        plan, outcome = (
            plan.model_copy(update={"analysis": "log-rank"}),
            _of_event(table, risks, cause),
        )
    else:
        finishing = None if risks is None else events.finishing(fitted, risks)
        (table, outcome), key = _of_marker(fitted, cohort, start, plan, finishing), "decline"
    table = table.sort_values(key, ascending=False, kind="stable")
    counts = {max(1, round(share * len(table))) for share in (1, *plan.keep)}
    chosen = (table.index[:count] for count in sorted(counts, reverse=True))
    designs = pd.DataFrame(
        {"share": len(top) / len(table), "candidates": len(top), "cutoff": table[key][top[-1]]}
        | _design(plan, *outcome(top), len(top), len(table))
        for top in chosen
    ).set_index("share")
    ranked = table.set_axis(pd.RangeIndex(1, len(table) + 1, name="rank"))
    notes += _cautions(model, designs)
    return Trial(plan, fitted.layout.unit, ranked, designs, tuple(notes))


def _of_marker(
    fitted: Fitted, cohort: Cohort, start: np.ndarray, plan: Protocol, finishing: np.ndarray | None
) -> tuple[pd.DataFrame, Outcome]:
    table, means, covariances = predict_outcomes(
        fitted,
        cohort,
        plan.endpoint,
        start,
        length=plan.length,
        slowing=plan.slowing,
        seed=plan.seed,
    )

    def outcome(top: pd.Index) -> tuple[dict[str, float], float]:
        shares = None if finishing is None else finishing[top].clip(1e-9)
        adjust = plan.analysis == "ancova"
        decline, sd, effect, residual_sd = contrast(
            means[top], covariances[top], adjust=adjust, shares=shares
        )
        columns = {"decline": decline, "sd": sd, "effect": effect}
        size = effect / residual_sd if residual_sd else 0.0
        if plan.analysis == "course":
            own, times = (
                cohort.take(np.isin(cohort.subject, top)),
                np.linspace(0, plan.length, 1 + (plan.visits or 1)),
            )
            size = effect_size(fitted, own, start[np.sort(top)], times, plan.slowing, plan.seed)
        return columns | ({} if shares is None else {"lost": 1 - shares.mean()}), size

    return table if finishing is None else table.assign(lost=1 - finishing), outcome


def _of_event(table: pd.DataFrame, risks: np.ndarray, cause: int) -> Outcome:
    return lambda top: (
        {"risk": table.risk[top].mean(), "effect": table.benefit[top].mean()},
        events.log_rank_effect(risks[..., top, :], cause),
    )


def _protocol(given: dict[str, object]) -> Protocol:
    try:
        plan = Protocol.model_validate(given)
    except ValidationError as error:
        problem = first_problem(error)
        share = problem.place[0] in ("slowing", "keep", "power", "alpha", "dropout")
        hint = " Write 30% as 0.3." if share else ""
        raise InputError(f"{problem}{hint}") from None
    if plan.size and plan.size * (1 - plan.dropout) < 4:
        raise InputError("Fewer than two subjects an arm would finish. Raise size.")
    return plan


def _design(
    plan: Protocol, columns: dict[str, float], standardised: float, chosen: int, seen: int
) -> dict[str, float]:
    """A trial with this effect size, which enrols people like the best of `seen` candidates."""
    finish = (1 - plan.dropout) * (1 - columns.get("lost", 0))
    size = plan.size or 2 * np.ceil(size_for(plan.power, standardised, plan.alpha) / finish)
    power = power_of(size * finish / 2, standardised, plan.alpha) if size < np.inf else np.nan
    return columns | {"randomised": size, "screened": np.ceil(size * seen / chosen), "power": power}


def _cautions(model: Model, designs: pd.DataFrame) -> list[str]:
    found = {
        "The model's fit did not converge, so do not rely on these figures.": bool(model.doubts),
        f"A row rests on fewer than {FEW_CANDIDATES} candidates, who may not be like those whom "
        "the trial will screen. Give more candidates.": designs.candidates.min() < FEW_CANDIDATES,
        "Where the size is infinite, the endpoint hardly moves in those candidates. Choose another "
        "endpoint or a longer trial.": np.isinf(designs.randomised).any(),
    }
    return [text for text, applies in found.items() if applies]
