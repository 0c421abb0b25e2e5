"""Fixed effects of covariates and of the time of entry, on onset, log pace and shifts."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from decursus.base.arrays import Arrays, Tensor, apply, total
from decursus.cohort import Cohort
from decursus.course.parts.kinds import Predictor, part, static
from decursus.course.parts.population import pace_variance
from decursus.course.parts.records import Effects, Means, Moments, Parameter
from decursus.course.parts.rows import Estimates, Hypothesis, Quantity
from decursus.course.parts.sources import added_to_columns
from decursus.course.setting.frame import Frame, Setting, rounded


@part
class Regression(Predictor):
    """The regressors are centred and scaled, in the order of `Frame.regressors`.

    Each of onset, pace and shifts has some of them. The time of entry acts on all three.
    """

    tested = True
    meanings: ClassVar = {
        "onset": "Effects of one more unit of a covariate, or of entering one unit of time later: "
        "on onset, on pace (1 is none), and on each marker at onset.",
        "delay": "How much later the typical subject reaches a marker's value at onset. Unlike the "
        "effect on onset, it includes the marker's shift.",
    }
    on_onset: tuple[int, ...] = static(())
    on_pace: tuple[int, ...] = static(())
    on_shift: tuple[int, ...] = static(())

    @classmethod
    def build(cls, setting: Setting) -> Self:
        covariates, first = setting.frame.covariates, int(setting.frame.recruitment)
        options = setting.options
        formulas = options.onset_formula, options.pace_formula, options.shift_formula
        own = map(covariates.columns_of, formulas)
        return cls(*((*range(first), *(first + j for j in columns)) for columns in own))

    @classmethod
    def traits(cls, frame: Frame, cohort: Cohort) -> Arrays:
        """A subject without visits counts as having entered at the usual time."""
        columns = frame.covariates.design(cohort.covariates, len(cohort.ids))
        if frame.recruitment:
            entry = (cohort.entry - frame.design.entry_mean) / frame.design.time_sd
            columns = np.vstack([np.nan_to_num(entry), columns])
        return {"regressors": rounded(columns)}

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        shifts = np.zeros((len(moments.level), len(self.on_shift)))
        return {
            "onset_by": Parameter(moments.onset_by[list(self.on_onset)], logged=False, shared=True),
            "pace_by": Parameter(np.zeros(len(self.on_pace)), shared=True),
            "shift_by": Parameter(shifts, logged=False),
        }

    def invariances(self, theta: Arrays, velocity: np.ndarray) -> list[Arrays]:
        return added_to_columns(theta, "shift_by", velocity)

    def absorbed(self, theta: Arrays, velocity: np.ndarray) -> list[Arrays]:
        shifts = theta["mixing"].T
        return [change for x in shifts for change in added_to_columns(theta, "shift_by", x)]

    def means(self, theta: Arrays, sources: Tensor, regressors: Tensor) -> Means:
        return Means(
            total(theta["onset_by"] * some_of(regressors, self.on_onset)),
            total(theta["pace_by"] * some_of(regressors, self.on_pace)),
        )

    def shift(self, theta: Arrays, effects: Effects) -> Tensor:
        return apply(theta["shift_by"], some_of(effects.regressors, self.on_shift))

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        """The effects of one more unit of each regressor, at the cohort's average."""
        for j, (name, sd) in enumerate(fit.frame.regressors):
            found = self._effects(fit, j)
            if "onset" in found:
                yield Quantity(f"onset[{name}]", found["onset"][0] / sd, fit.layout.unit)
            if "pace" in found:
                yield Quantity(f"pace[{name}]", np.exp(found["pace"][0] / sd), "ratio", True)
            if "shifts" in found:
                yield from fit.by_marker("shift", found["shifts"] / sd, of=name)

    def consequences(self, fit: Estimates) -> Iterator[Quantity]:
        if len(fit.layout.markers) == 1:
            return
        speeds = fit.response("stage", np.ones(()))
        for j, (name, sd) in list(enumerate(fit.frame.regressors))[fit.frame.recruitment :]:
            means = self.means(fit.theta, None, _axis(fit, j))
            typical = means.onset - (fit.stage - fit.theta["onset"]) * means.log_pace
            shifts = fit.response("regressors", _axis(fit, j))
            delay = (typical - shifts / speeds) * fit.frame.clock.unit / sd
            yield from fit.by_marker("delay", delay, fit.layout.unit, of=name)

    def hypotheses(self, fit: Estimates) -> Iterator[Hypothesis]:
        """One marker's shift follows from the others', since none lies along the course."""
        for term, columns in fit.frame.covariates.terms.items():
            found = [self._effects(fit, fit.frame.recruitment + j) for j in columns]
            for on in found[0]:
                values = [x for each in found for x in each[on][on == "shifts" :]]
                yield Hypothesis(term, on, values)

    def _effects(self, fit: Estimates, j: int) -> dict[str, np.ndarray]:
        """Of one SD of a regressor, on whatever its formulas let it act."""
        means, found = self.means(fit.theta, None, _axis(fit, j)), {}
        if j in self.on_onset:
            later = (fit.stage - fit.theta["onset"]) * np.exp(pace_variance(fit) / 2)
            found["onset"] = ((means.onset - later * means.log_pace) * fit.frame.clock.unit)[None]
        if j in self.on_pace:
            found["pace"] = means.log_pace[None]
        if j in self.on_shift and len(fit.layout.markers) > 1:
            found["shifts"] = fit.response("regressors", _axis(fit, j))
        return found


def _axis(fit: Estimates, j: int) -> np.ndarray:
    return np.eye(len(fit.frame.regressors))[j, :, None, None]


def some_of(regressors: Tensor, columns: tuple[int, ...]) -> Tensor:
    """A single row stands for any, as the typical subject's does."""
    return (
        regressors if len(regressors) in (1, len(columns)) else regressors[np.array(columns, int)]
    )
