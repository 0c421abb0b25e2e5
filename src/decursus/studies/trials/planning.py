"""Planning a trial: whom to enrol, how many to randomise, and how many to screen."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from decursus.base.errors import InputError, first_problem
from decursus.cohort.visits.subjects import named
from decursus.course.model import History, Model
from decursus.course.predict.forecast import after_last_visit
from decursus.studies.trials.course import effect_size
from decursus.studies.trials.outcomes import predict_outcomes
from decursus.studies.trials.power import contrast, power_of, size_for

FEW_CANDIDATES = 30  # with fewer, the SD of their decline is off by over an eighth
MOST_VISITS = 30
ANALYSES = {
    "change": "{endpoint} is compared by a t-test of change from baseline",
    "ancova": "{endpoint} is compared by analysis of covariance on the baseline",
    "course": "The course model tests that, on all markers at baseline and {visits} more visits",
}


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
            "nobody dies."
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
        endpoint: The marker that is measured at randomisation and at the end.
        length: From randomisation to the end, in the model's unit of time.
        slowing: The share by which the treatment slows pace.
        keep: Shares of the candidates to enrol, from the top of the ranking.
        size: The number randomised, to get its power instead of the size for `power`.
        analysis: "change" from baseline, "ancova" to adjust for the baseline, or "course" for this
            model with a treatment, on all markers.
        visits: After baseline, for "course". By default they are as far apart as in training.
        dropout: The share who leave at random before the end.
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
    table, means, covariances = predict_outcomes(
        model.fitted, cohort, endpoint, start, length=plan.length, slowing=plan.slowing, seed=seed
    )
    table = table.sort_values("decline", ascending=False, kind="stable")
    counts = {max(1, round(share * len(table))) for share in (1, *plan.keep)}
    chosen = (table.index[:count] for count in sorted(counts, reverse=True))

    def by_course(top: pd.Index) -> float | None:
        if plan.analysis != "course":
            return None
        own, times = (
            np.isin(cohort.subject, top),
            np.linspace(0, plan.length, 1 + (plan.visits or 1)),
        )
        return effect_size(
            model.fitted, cohort.take(own), start[np.sort(top)], times, plan.slowing, seed
        )

    designs = pd.DataFrame(
        {"share": len(top) / len(table), "candidates": len(top), "cutoff": table.decline[top[-1]]}
        | _design(plan, means[top], covariances[top], len(table), by_course(top))
        for top in chosen
    ).set_index("share")
    ranked = table.set_axis(pd.RangeIndex(1, len(table) + 1, name="rank"))
    notes += _cautions(model, designs)
    return Trial(plan, model.fitted.layout.unit, ranked, designs, tuple(notes))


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
    plan: Protocol,
    means: np.ndarray,
    covariances: np.ndarray,
    seen: int,
    size_of_effect: float | None,
) -> dict:
    """A trial that enrols people like these, who are the best of `seen` candidates.

    Unless `size_of_effect` is given, it is the endpoint's.
    """
    decline, sd, effect, residual_sd = contrast(
        means, covariances, adjust=plan.analysis == "ancova"
    )
    standardised = size_of_effect or (effect / residual_sd if residual_sd else 0.0)
    finish = 1 - plan.dropout
    size = plan.size or 2 * np.ceil(size_for(plan.power, standardised, plan.alpha) / finish)
    power = power_of(size * finish / 2, standardised, plan.alpha) if size < np.inf else np.nan
    return {
        "decline": decline,
        "sd": sd,
        "effect": effect,
        "randomised": size,
        "screened": np.ceil(size * seen / len(means)),
        "power": power,
    }


def _cautions(model: Model, designs: pd.DataFrame) -> list[str]:
    found = {
        "The model's fit did not converge, so do not rely on these figures.": bool(model.doubts),
        f"A row rests on fewer than {FEW_CANDIDATES} candidates, who may not be like those whom "
        "the trial will screen. Give more candidates.": designs.candidates.min() < FEW_CANDIDATES,
        "Where the size is infinite, the endpoint hardly moves in those candidates. Choose another "
        "endpoint or a longer trial.": np.isinf(designs.randomised).any(),
    }
    return [text for text, applies in found.items() if applies]
