"""How to read a table again. It is saved with a model, so it holds nothing about subjects."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, model_validator

from decursus.base.errors import InputError, check_choice, first_problem
from decursus.cohort.cells.dates import to_dates
from decursus.cohort.columns import Names, as_names, find
from decursus.cohort.limits import MAX_MARKERS

DAYS_IN = {"hours": 1 / 24, "days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}

type DeclaredCodes = tuple[FiniteFloat | str, ...]


class EventColumns(BaseModel):
    """Where a table has its events. Without a `time`, the `status` is that at each visit."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    status: str
    time: str | None = None
    after: str | None = None  # when a subject was last known to be free of their event
    entry: str | float | None = None
    censored: tuple[str, ...] = ()
    terminal: tuple[str, ...] = ()
    clock: Literal["visits", "entry"] = "visits"
    unit: str | None = None  # of times since entry

    @property
    def times(self) -> tuple[str, ...]:
        return tuple(x for x in (self.time, self.after, self.entry) if isinstance(x, str))

    @property
    def names(self) -> tuple[str, ...]:
        return (self.status, *self.times)


class Layout(BaseModel):
    """The columns of a table of visits, and what their cells mean.

    A subject's *origin* is the day on which their time axis is zero (dates), or their time at entry
    (elapsed time). Plain numbers need none.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    subject: tuple[str, ...] = Field(min_length=1)
    time: str
    markers: tuple[str, ...]
    kind: Literal["numbers", "dates", "elapsed"] = "numbers"
    time_unit: str | None = None
    birth: str | None = None
    elapsed: str | None = None
    elapsed_unit: str | None = None
    bounds: dict[str, tuple[FiniteFloat | None, FiniteFloat | None]] = {}
    directions: dict[str, Literal["rising", "falling"]] = {}
    units: dict[str, str] = {}
    covariates: tuple[str, ...] = ()
    varying: tuple[str, ...] = ()  # covariates that change over time
    treatment: str | None = None  # when it began
    arm: str | None = None
    control: str | None = None  # the arm that is untreated
    events: EventColumns | None = None
    cluster: str | None = None  # which only training needs
    missing: DeclaredCodes = ()
    missing_by_column: dict[str, DeclaredCodes] = {}
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    encoding: str | None = None
    day_numbers: bool = False  # dates are counted from an unknown day, so they stay numbers
    marker_column: str | None = None  # of a long table
    value_column: str | None = None
    below: dict[str, dict[str, FiniteFloat]] = {}  # by marker, each code's limit
    above: dict[str, dict[str, FiniteFloat]] = {}

    @property
    def unit(self) -> str:
        """The unit of the model's time axis, for printing."""
        if self.time_unit:
            return self.time_unit
        return f"units of {self.time}" if self.kind == "numbers" else "years"

    @property
    def origin(self) -> str:
        """Where the time axis is zero, to follow "since"."""
        if self.kind == "dates":
            return "birth" if self.birth else "the first visit"
        return "birth" if self.time.lower() == "age" else f"{self.time} = 0"

    @property
    def visit_time(self) -> str:
        """The column that tells one visit of a subject from the next."""
        return self.elapsed or self.time

    @property
    def time_columns(self) -> tuple[str, ...]:
        return tuple(name for name in (self.time, self.elapsed, self.birth) if name)

    @property
    def treatment_columns(self) -> tuple[str, ...]:
        return tuple(name for name in (self.treatment, self.arm) if name)

    @property
    def event_columns(self) -> tuple[str, ...]:
        return self.events.names if self.events else ()

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column in use, once."""
        names = self.subject + self.time_columns + self.markers + self.covariates
        return tuple(
            dict.fromkeys(names + self.varying + self.treatment_columns + self.event_columns)
        )

    @property
    def has_calendar(self) -> bool:
        """Whether times are dates, and not counts from an unknown day."""
        return self.kind == "dates" and not self.day_numbers

    def to_axis(self, recorded: np.ndarray, origin: np.ndarray | None) -> np.ndarray:
        """Model time, from the numbers of `visit_time` and the origin of each."""
        if origin is None:
            return recorded
        if self.elapsed_unit:
            return origin + recorded * (DAYS_IN[self.elapsed_unit] / DAYS_IN[self.unit])
        return (recorded - origin) / DAYS_IN[self.unit]

    def from_axis(self, time: np.ndarray, origin: np.ndarray) -> dict[str, np.ndarray]:
        """The table's own time columns, from model time and the origin of each."""
        if self.elapsed and self.elapsed_unit:
            elapsed = (time - origin) * (DAYS_IN[self.unit] / DAYS_IN[self.elapsed_unit])
            return {self.time: origin, self.elapsed: np.round(elapsed, 9)}
        if self.day_numbers:
            return {self.time: np.round(origin + time * DAYS_IN[self.unit], 6)}
        if self.kind == "dates":
            born = {self.birth: to_dates(origin)} if self.birth else {}
            return {self.time: to_dates(origin + time * DAYS_IN[self.unit]), **born}
        return {self.time: time}

    def causes(self, labels: Sequence[str]) -> dict[str, str]:
        """Each one's name in results, where a number alone would say nothing."""
        status = self.events.status if self.events else "event"
        return {x: status + f"={x}" * (len(labels) > 1) if x.isdigit() else x for x in labels}

    def timed_by(self, name: str) -> Self:
        """For a table that has this one column of times."""
        return self.model_copy(update={"time": name, "elapsed": None})

    def event_clock(
        self, entry: np.ndarray, origins: np.ndarray | None
    ) -> tuple[Self, np.ndarray | None]:
        """A layout whose visits would be timed as the events are, and the origins for it."""
        events = self.events
        if not events or events.clock == "visits":
            return self, origins
        unit = self.unit if events.unit or self.unit in DAYS_IN else "days"  # or else it cancels
        since = {"elapsed": events.time, "elapsed_unit": events.unit or unit, "time_unit": unit}
        return self.model_copy(update=since | {"kind": "elapsed", "day_numbers": False}), entry

    def in_use(self, given: Names | None) -> frozenset[str]:
        """Columns that the user named, in this layout's spelling."""
        names = [find(self.columns, x) or x for x in as_names(() if given is None else given)]
        for name in names:
            check_choice("column in use", name, self.columns)
        return frozenset(names)

    def unit_of(self, marker: str) -> str:
        """A marker's stated unit, or else its name."""
        return self.units.get(marker, marker)

    def with_covariates(self, used: set[str]) -> Self:
        """Without the other covariates, so that a history need not have them."""
        dropped = set(self.covariates) - used - {*self.time_columns, *self.treatment_columns}
        dropped -= set(self.event_columns)
        codes = {name: x for name, x in self.missing_by_column.items() if name not in dropped}
        covariates = tuple(name for name in self.covariates if name in used)
        return self.model_copy(update={"covariates": covariates, "missing_by_column": codes})

    def without_markers(self, names: list[str]) -> Self:
        kept: dict[str, object] = {"markers": tuple(x for x in self.markers if x not in names)}
        for field in ("missing_by_column", "below", "above"):
            kept[field] = {name: x for name, x in getattr(self, field).items() if name not in names}
        return self.model_copy(update=kept)

    def codes(self, name: str) -> DeclaredCodes:
        """The missing-value codes of a column. Day 999 is a time, unless that column says so."""
        shared = self.missing
        times = (*self.time_columns, self.treatment, *(self.events.times if self.events else ()))
        if name in times and self.kind != "dates":
            shared = tuple(code for code in shared if isinstance(code, str))
        return shared + self.missing_by_column.get(name, ())

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if not 1 <= len(self.markers) <= MAX_MARKERS:
            count = f"more than {MAX_MARKERS}" if self.markers else "no"
            raise InputError(
                f"There are {count} markers, and a model takes 1 to {MAX_MARKERS}. "
                "Choose columns of numbers with markers=[...] (--markers)."
            )
        used = (*self.subject, *self.time_columns, *self.markers)
        # Age at entry may be a covariate too, but a marker cannot explain itself.
        explaining = self.markers + self.covariates + self.varying
        for names in (used + self.varying + self.treatment_columns, explaining):
            name, uses = Counter(names).most_common(1)[0]
            if uses > 1:
                raise InputError(f"Column {name!r} is used twice. Give each column one role.")
        for name in self.missing_by_column:
            check_choice("column in use", name, self.columns)
        for name in (*self.bounds, *self.directions, *self.units, *self.below, *self.above):
            check_choice("marker", name, self.markers)
        for name, (lower, upper) in self.bounds.items():
            if lower is not None and upper is not None and lower >= upper:
                raise InputError(
                    f"The bounds of {name!r} are {lower:g} and {upper:g}. Give the lower one first."
                )
        return self

    @model_validator(mode="after")
    def _check_arms(self) -> Self:
        if self.control is not None and not self.arm:
            raise InputError("control_arm= needs the column of arms. Name it in arm= (--arm).")
        if self.arm and self.control is None and not self.treatment:
            raise InputError(
                "Say which arm is untreated with control_arm= (--control-arm), or when each "
                "subject's treatment began with treatment= (--treatment)."
            )
        return self

    @model_validator(mode="after")
    def _check_events(self) -> Self:
        if not (events := self.events):
            return self
        if used := {events.status, events.time} & {*self.markers, *self.subject, *self.covariates}:
            raise InputError(f"Column {used.pop()!r} is used twice. Give each column one role.")
        if not events.time and (events.after or events.clock == "entry"):
            raise InputError("event_after= and event_clock= need event_time= (--event-time).")
        if events.unit:
            check_choice("time unit", events.unit, DAYS_IN)
            if events.clock != "entry" or self.unit not in DAYS_IN:
                raise InputError(
                    "event_unit= is that of times since entry, so it needs event_clock='entry', "
                    "and the visits' own time_unit= (--event-clock, --time-unit)."
                )
        return self

    @model_validator(mode="after")
    def _check_time(self) -> Self:
        if not (self.kind == "elapsed") == bool(self.elapsed) == bool(self.elapsed_unit):
            raise InputError(
                "Give elapsed time with its unit, as in elapsed='day', elapsed_unit='days' "
                "(--elapsed, --elapsed-unit)."
            )
        if self.birth and self.kind != "dates":
            raise InputError(
                f"A date of birth needs dates of visits, and column {self.time!r} holds none. "
                "Leave out birth= (--birth), or write the dates as 2020-12-31."
            )
        if self.kind != "numbers":
            for unit in filter(None, (self.unit, self.elapsed_unit)):
                check_choice("time unit", unit, DAYS_IN)
        return self


def checked_layout(**fields: object) -> Layout:
    """A layout of the user's options, or the error that names the one at fault."""
    try:
        return Layout.model_validate(fields)
    except ValidationError as error:
        problem = first_problem(error)
    if isinstance(problem.cause, InputError):
        raise problem.cause
    option = " of ".join(problem.place[:2])
    raise InputError(f"Cannot use {problem.value!r} as {option}. {problem.reason}.")
