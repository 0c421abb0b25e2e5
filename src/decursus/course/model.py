"""The fitted model, as users hold it."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.cohort import Cohort, read_history, read_times
from decursus.cohort.columns import Names
from decursus.cohort.histories import Asked
from decursus.course import file
from decursus.course.core.fitted import Doubt, Fitted, Record
from decursus.course.predict import forecast, outcomes, plausibility, risks, simulation, subjects
from decursus.course.results import digest, notebook, scenarios, summary
from decursus.course.results.parameters import effect_table, joint_tests, with_monte_carlo
from decursus.course.results.scenarios import Values
from decursus.geometry.pushforward import Pushforward

type Table = pd.DataFrame | str | PathLike
type History = Cohort | Table


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A typical course, and how subjects vary about it. It holds no subject's data.

    A `history` is a cohort, a DataFrame or a path, with the visits of old or new subjects.
    `trust` names its columns that are meant as they stand, however unlike the training table's.
    """

    fitted: Fitted
    record: Record | None  # an imported model has none

    @property
    def markers(self) -> tuple[str, ...]:
        """The names of the markers."""
        return self.fitted.markers

    @property
    def options(self) -> dict[str, Any]:
        """Every choice as resolved. `fit` accepts them back."""
        return self.fitted.options.model_dump()

    @property
    def converged(self) -> bool | None:
        """The verdict, which `summary` explains. An imported model has none."""
        return not self.record.doubts if self.record else None

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        """Each `reason` for a false verdict, with its `remedy`."""
        return self.record.doubts if self.record else ()

    @property
    def log_likelihood(self) -> float:
        """The marginal log-likelihood of the training table, in the table's own units."""
        return self.record.log_likelihood if self.record else np.nan

    @property
    def aic(self) -> float:
        """Akaike's criterion."""
        return self.record.aic if self.record else np.nan

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with subjects as the sample size."""
        return self.record.bic if self.record else np.nan

    @property
    def parameters(self) -> pd.DataFrame:
        """Estimate, standard error, 95% interval, unit and Monte Carlo error of each parameter."""
        return with_monte_carlo(self.fitted)

    @property
    def effects(self) -> pd.DataFrame:
        """The effects of treatment, covariates and the time of entry, with p-values."""
        return effect_table(self.fitted)

    @property
    def joint_tests(self) -> pd.DataFrame:
        """A Wald test of each term, such as a factor or a spline, on all that it acts on."""
        return joint_tests(self.fitted)

    @property
    def geometry(self) -> Pushforward:
        """The learned map from a flat space to the markers' own units, its inverse and metric."""
        return self.fitted.pushforward()

    def summary(self, *, full: bool = False) -> str:
        """The verdict, the course, the effects and the quality of forecasts.

        In `full` it has every parameter, with how to read it.
        """
        return (summary.summary if full else digest.digest)(self.fitted, self.record)

    def subjects(
        self, history: History, *, level: float = 0.9, seed: int = 0, trust: Names = ()
    ) -> pd.DataFrame:
        """Each subject's onset, pace, shifts, stage and rates: posterior medians and intervals."""
        cohort = self.read(history, trust=trust)
        return subjects.place(self.fitted, cohort, level=level, seed=seed).table

    def forecast(
        self,
        history: History,
        *,
        at: Table | None = None,
        ahead: float | Sequence[float] | None = None,
        level: float = 0.9,
        seed: int = 0,
        trust: Names = (),
    ) -> pd.DataFrame:
        """What will be measured, or would have been: medians, and intervals that include noise.

        `at` is a table with the subject and time columns. `ahead` counts from each subject's last
        visit, in the model's unit of time.
        """
        rows, who, time, cohort = self._when(self.read(history, trust=trust), at, ahead)
        found, unusual = forecast.predict(self.fitted, cohort, who, time, level=level, seed=seed)
        return forecast.as_table(rows, self.markers, found).assign(
            unusual=np.repeat(unusual[who], len(self.markers)), **summary.conditions(self.fitted)
        )

    def risk(
        self,
        history: History,
        *,
        at: Table | None = None,
        ahead: float | Sequence[float] | None = None,
        given: Table | None = None,
        level: float = 0.9,
        seed: int = 0,
        trust: Names = (),
    ) -> pd.DataFrame:
        """The chance of an event of each cause by some time, for subjects who have had none.

        `given` has the subject and time columns, and says when each was last known to be free of
        events. By default that is their last visit. `ahead` counts from there.
        """
        cohort = self.read(history, trust=trust)
        start = risks.last_known_free(self.fitted, cohort, given)
        rows, who, time, cohort = self._when(cohort, at, ahead, start)
        found = risks.incidence(self.fitted, cohort, start, who, time, level=level, seed=seed)
        return risks.as_table(self.fitted, rows, found)

    def probability(
        self,
        history: History,
        thresholds: dict[str, float],
        *,
        at: Table | None = None,
        ahead: float | Sequence[float] | None = None,
        seed: int = 0,
        trust: Names = (),
    ) -> pd.DataFrame:
        """The chance that what is measured is at or past each threshold, such as {"MMSE": 24}."""
        rows, who, time, cohort = self._when(self.read(history, trust=trust), at, ahead)
        found, unusual = outcomes.probabilities(self.fitted, cohort, who, time, thresholds, seed)
        return forecast.by_marker(rows, tuple(thresholds)).assign(
            threshold=list(thresholds.values()) * len(rows),
            probability=found.T.ravel(),
            unusual=np.repeat(unusual[who], len(thresholds)),
            **summary.conditions(self.fitted),
        )

    def draws(
        self,
        history: History,
        *,
        at: Table | None = None,
        ahead: float | Sequence[float] | None = None,
        count: int = 100,
        seed: int = 0,
        trust: Names = (),
    ) -> pd.DataFrame:
        """Measurements drawn from a forecast. A subject's rows of one `draw` are one future."""
        rows, who, time, cohort = self._when(self.read(history, trust=trust), at, ahead)
        found = outcomes.paths(self.fitted, cohort, who, time, count, seed)
        table = forecast.by_marker(rows, self.markers)
        table = table.iloc[np.repeat(np.arange(len(table)), count)].reset_index(drop=True)
        draw = np.arange(len(table)) % count + 1
        return table.assign(draw=draw, value=found.transpose(2, 0, 1).ravel())

    def residuals(
        self, history: History, *, level: float = 0.9, seed: int = 0, trust: Names = ()
    ) -> pd.DataFrame:
        """Each value, its subject's own fitted curve there, and the difference."""
        cohort = self.read(history, trust=trust)
        return subjects.fitted_values(self.fitted, cohort, level=level, seed=seed)

    def curves(
        self,
        covariates: Values | None = None,
        *,
        times: float | Sequence[float] | None = None,
        thresholds: dict[str, float] | None = None,
        average: bool = False,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The course's values and slopes at `times`, and when it passes `thresholds`.

        It is the typical subject's, or the population's `average`. `covariates` gives one value or
        several, as in {"apoe4": [0, 1]}, and the others are at the cohort's mean.
        """
        question = scenarios.Question(times, thresholds, average, level)
        return scenarios.curves(self.fitted, covariates or {}, question)

    def contrast(
        self,
        of: Values,
        against: Values,
        *,
        times: float | Sequence[float] | None = None,
        thresholds: dict[str, float] | None = None,
        average: bool = False,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """`curves` at some values of the covariates, less those at others, with p-values."""
        question = scenarios.Question(times, thresholds, average, level)
        return scenarios.contrast(self.fitted, of, against, question)

    def time_to(
        self,
        history: History,
        thresholds: dict[str, float],
        *,
        level: float = 0.9,
        seed: int = 0,
        trust: Names = (),
    ) -> pd.DataFrame:
        """When each subject's curve passes each threshold, such as {"MMSE": 24}.

        The time is infinite where the curve never gets there.
        """
        cohort = self.read(history, trust=trust)
        return subjects.time_to(self.fitted, cohort, thresholds, level=level, seed=seed)

    def simulate(
        self,
        *,
        subjects: int = 200,
        visits: int = 5,
        spacing: float | None = None,
        like: History | None = None,
        seed: int = 0,
        trust: Names = (),
    ) -> pd.DataFrame:
        """A table of new subjects, with their true onset and pace.

        Visits are as far apart as in training, or `spacing`. With `like`, the subjects have that
        table's visit times, missing values and covariates instead. If it has no value at all, every
        marker is measured at each of its visits.
        """
        if like is None:
            plan = simulation.planned(self.fitted, subjects, visits, spacing, seed)
        else:
            plan = simulation.scheduled(read_history(like, self.fitted.layout, trust=trust))
            plausibility.check_design(self.fitted, plan)
        return simulation.simulate(self.fitted, plan, seed)

    def read(self, history: History, *, trust: Names = ()) -> Cohort:
        """A history, read as the training table was, unless it seems to be in other units."""
        cohort = read_history(history, self.fitted.layout, trust=trust)
        plausibility.check_history(self.fitted, cohort)
        return cohort

    def save(self, path: str | PathLike) -> None:
        """Write the model as JSON."""
        file.write(path, self.fitted, self.record)

    def _when(
        self,
        history: Cohort,
        at: Table | None,
        ahead: float | Sequence[float] | None,
        start: np.ndarray | None = None,
    ) -> Asked:
        """The rows of a forecast, with each one's subject and time."""
        if at is not None and ahead is None:
            asked = read_times(at, history)
            plausibility.check_times(self.fitted, asked.history, asked.who, asked.time)
            return asked
        if ahead is not None and at is None:
            return Asked(*forecast.after_last_visit(history, ahead, start), history)
        raise InputError("Say when, with either `at` (a table) or `ahead` (such as [1, 2, 5]).")

    def __repr__(self) -> str:
        lines = [*summary.describe(self.fitted, self.record), *summary.verdict(self.record)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return notebook.as_html(self.fitted, self.record)


def load(path: str | PathLike) -> Model:
    """Read a model that `Model.save` wrote."""
    return Model(*file.read(path))
