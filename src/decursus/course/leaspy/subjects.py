"""Subjects whom Leaspy has placed on one of its models."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.base.notes import announce
from decursus.cohort import Cohort, Layout, read_times
from decursus.cohort.cells.numbers import decimal_mark, read_numbers
from decursus.cohort.cells.text import cell
from decursus.cohort.columns import column, find, fold
from decursus.cohort.io.tables import read_table
from decursus.cohort.visits.remarks import without_remarks
from decursus.cohort.visits.subjects import keys, read_labels
from decursus.course.leaspy.models import read_model, reading
from decursus.course.model import Model, Table
from decursus.course.parts.kinds import of_kind
from decursus.course.parts.onset_hazard import OnsetHazard
from decursus.course.parts.records import Effects


@dataclass(frozen=True, eq=False, repr=False)
class LeaspySubjects:
    """An imported `model`, and Leaspy's point estimates of some subjects' effects."""

    model: Model
    ids: np.ndarray
    effects: Effects  # ending in the axes (subjects, 1)
    notes: tuple[str, ...]

    @property
    def table(self) -> pd.DataFrame:
        """Onset, pace and shifts as in `Model.subjects`. Leaspy keeps no intervals."""
        fitted, markers = self.model.fitted, self.model.markers
        stage = fitted.onset_stage()
        onset = self.effects.time_at(stage)
        shifts = self._markers(self.effects, onset) - fitted.to_table(fitted.typical(stage))[..., 0]
        columns = {"onset": fitted.clock.inverse(onset)[:, 0], "pace": self.effects.pace[:, 0]}
        if len(markers) > 1:
            columns |= {f"shift_{name}": x for name, x in zip(markers, shifts, strict=True)}
        return pd.DataFrame({"subject": self.ids} | columns)

    def estimate(self, at: Table) -> pd.DataFrame:
        """The noise-free markers at a table's ID and TIME, as Leaspy's `estimate` gives them.

        A joint model adds `survival`: of all causes, given none by the subject's earliest time.
        """
        fitted, markers = self.model.fitted, self.model.markers
        none = np.zeros((0, len(markers)))
        unvisited = Cohort(fitted.layout, self.ids, np.zeros(0, int), np.zeros(0), none, none)
        rows, who, time, _ = read_times(at, unvisited)
        values = self._markers(self.effects.take(who), fitted.clock.forward(time)[:, None])
        columns = {"ID": rows["subject"], "TIME": rows["time"]}
        columns |= dict(zip(markers, values, strict=True))
        for hazard in of_kind(fitted.course.parts, OnsetHazard):
            own = self.effects.take(who)
            stage = fitted.process.stage(own, fitted.clock.forward(time)[:, None]).clip(1e-300)
            each = np.exp(hazard.log_cumulative(fitted.process.weights, stage, own.sources))
            cumulative = pd.Series(each.sum(axis=0)[:, 0])
            columns["survival"] = np.exp(cumulative.groupby(who).transform("min") - cumulative)
        return pd.DataFrame(columns)

    def _markers(self, effects: Effects, time: np.ndarray) -> np.ndarray:
        fitted = self.model.fitted
        return fitted.to_table(fitted.process.expected(effects, time))[..., 0]

    def __repr__(self) -> str:
        return repr(self.table)


def import_leaspy_subjects(model: str | PathLike, subjects: Table) -> LeaspySubjects:
    """Read a Leaspy model file, and the individual parameters saved from it as CSV or JSON."""
    imported, mean_log_pace, mean_sources = read_model(model)
    fitted, from_file = imported.fitted, not isinstance(subjects, pd.DataFrame)
    as_json = isinstance(subjects, str | PathLike) and Path(subjects).suffix.lower() == ".json"
    table = read_table(_from_json(subjects) if as_json else subjects, expect=("ID", "tau", "xi"))
    table, notes = without_remarks(
        table, Layout(subject=("ID",), time="tau", markers=("xi",)), ["xi"]
    )
    announce(notes)
    labels = read_labels(table, ["ID"], from_file=from_file)
    tau, xi = _numbers(table, ["tau", "xi"])
    if (repeated := pd.Index(keys(labels)).duplicated()).any():
        raise InputError(f"{cell(column(table, 'ID'), repeated)} again. Give a subject one row.")

    count = fitted.course.population.sources
    given = sum(fold(name).startswith("sources") for name in table)
    if len(imported.markers) > 1 and given != count:
        raise InputError(
            f"The subjects have {given} source(s), and {model} has {count}. Give the model that "
            "they were personalised with."
        )
    lone = count == 1 and find(table.columns, "sources")
    sources = _numbers(table, [lone] if lone else [f"sources_{j}" for j in range(count)])
    pace, shape = np.exp(xi - mean_log_pace), (len(table), 1)
    stage = -pace * fitted.clock.forward(tau)
    centred = np.reshape(sources, (count, *shape)) - mean_sources[:, None, None]
    effects = Effects(stage, pace, centred, np.zeros((0, *shape)))
    return LeaspySubjects(imported, labels["ID"].to_numpy(), effects, tuple(notes))


def _from_json(path: str | PathLike) -> pd.DataFrame:
    """In the columns of Leaspy's CSV. Rows are named by their subjects, for messages."""
    with reading(path, "file of subjects") as saved:
        table = pd.DataFrame(
            {"ID": label, "tau": np.ravel(own["tau"])[0], "xi": np.ravel(own["xi"])[0]}
            | {f"sources_{j}": x for j, x in enumerate(np.ravel(own.get("sources", [])))}
            for label, own in saved["individual_parameters"].items()
        )
        return table.set_axis(list(table.ID))


def _numbers(table: pd.DataFrame, names: list[str]) -> list[np.ndarray]:
    columns = [column(table, name) for name in names]
    decimal = decimal_mark(columns)
    found = [read_numbers(cells, decimal=decimal).values for cells in columns]
    for cells, values in zip(columns, found, strict=True):
        if np.isnan(values).any():
            raise InputError(f"{cell(cells, np.isnan(values))}. Give a number, or remove the row.")
    return [values[:, None] for values in found]
