"""The options of every command that reads a table of visits."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import decursus as dc
from decursus.cli.arguments import DateOrder, Group, option
from decursus.cli.notations import Names, bounds, items, limits, missing_codes, pairs
from decursus.cli.output import show_notes

Text = str | None


@dataclass(frozen=True)
class FileOptions(Group):
    """What a file may leave in doubt."""

    decimal: Annotated[Text, option(".|,", "The decimal mark, to settle 1,234.")] = None
    date_order: DateOrder = None
    sheet: Annotated[Text, option("NAME", "The sheet of a workbook.")] = None
    encoding: Annotated[Text, option("NAME", "Of text, such as shift_jis or gbk.")] = None
    trust: Annotated[
        Names, option("COLUMN,...", "Take their values as they stand, however odd.")
    ] = None

    def read_history(self, table: Path, model: dc.Model, *, events: bool = False) -> dc.Cohort:
        from decursus.cohort import read_history

        history = read_history(table, model.fitted.layout, events=events, **self.keywords())
        show_notes(history.notes)
        return history


@dataclass(frozen=True)
class _Columns:
    subject: Annotated[Names, option("COLUMN,...", "Who was seen. [default: ID]")] = None
    cluster: Annotated[Text, option("COLUMN|none", "What joins subjects, as two eyes.")] = None
    time: Annotated[Text, option("COLUMN", "When: numbers or dates. [default: TIME]")] = None
    markers: Annotated[
        Names, option("COLUMN,...", "What to model. [default: other numbers that change]")
    ] = None
    bounds: Annotated[
        Names, option("MARKER=LOW:HIGH,...", "As in MMSE=0:30, or bili=0: for one side.")
    ] = None
    directions: Annotated[
        Names, option("MARKER=rising|falling,...", "Overrule what the fit finds.")
    ] = None
    units: Annotated[Names, option("MARKER=UNIT,...", "For figures, as in bili=mg/dL.")] = None
    covariates: Annotated[Names, option("COLUMN,...", "One value a subject.")] = None
    varying: Annotated[Names, option("COLUMN,...", "Covariates that change over time.")] = None
    treatment: Annotated[Text, option("COLUMN", "When it began; empty for the untreated.")] = None
    arm: Annotated[Text, option("COLUMN", "Which treatment it was.")] = None
    control_arm: Annotated[Text, option("ARM", "The untreated arm, such as placebo.")] = None
    event: Annotated[Text, option("COLUMN", "The status: 0, or the cause of an event.")] = None
    event_time: Annotated[Text, option("COLUMN", "When. Without it, status is by visit.")] = None
    event_after: Annotated[Text, option("COLUMN", "When last seen without the event.")] = None
    event_clock: Annotated[Text, option("visits|entry", "What those times count from.")] = None
    event_unit: Annotated[Text, option("UNIT", "Of event times since entry.")] = None
    event_table: Annotated[Path | None, option("FILE", "If it has the events' columns.")] = None
    censored: Annotated[Names, option("STATUS,...", "What means no event. [default: 0]")] = None
    terminal: Annotated[Names, option("CAUSE,...", "Causes that end all visits.")] = None
    entry: Annotated[Text, option("COLUMN|TIME", "At risk from. [default: the first visit]")] = None
    time_unit: Annotated[Text, option("UNIT", "The unit of time, such as days.")] = None
    birth: Annotated[Text, option("COLUMN", "Dates of birth, to turn dates into ages.")] = None
    elapsed: Annotated[Text, option("COLUMN", "Time since entry, added to --time.")] = None
    elapsed_unit: Annotated[Text, option("UNIT", "hours, days, weeks, months or years.")] = None
    missing: Annotated[
        Names, option("CODE,...", "Codes for no value, as in -4,999 or MMSE=-1.")
    ] = None
    below: Annotated[Names, option("CODE=LIMIT,...", "Censored, as in BLQ=0.5 or CRP:ND=0.3.")] = (
        None
    )
    above: Annotated[Names, option("CODE=LIMIT,...", "As in ALQ=200.")] = None
    marker_column: Annotated[Text, option("COLUMN", "In a long table, what each row measures.")] = (
        None
    )
    value_column: Annotated[Text, option("COLUMN", "In a long table, the values.")] = None


@dataclass(frozen=True)
class ReaderOptions(FileOptions, _Columns):
    """Everything that `read_cohort` takes."""

    def read(self, table: Path) -> dc.Cohort:
        notations: dict[str, Any] = {
            "bounds": bounds(self.bounds, "--bounds MMSE=0:30"),
            "directions": pairs(self.directions, "--directions MMSE=falling"),
            "units": pairs(self.units, "--units bili=mg/dL"),
            "missing": missing_codes(items(self.missing)),
            "below": limits(self.below, "--below BLQ=0.5"),
            "above": limits(self.above, "--above ALQ=200"),
        }
        if self.cluster == "none":
            notations["cluster"] = False
        with suppress(ValueError):  # or else it names a column
            notations["entry"] = float(self.entry or "")
        cohort = dc.read_cohort(table, **self.keywords() | notations)
        show_notes(cohort.notes)
        return cohort
