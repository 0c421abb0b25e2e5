"""Fixed effects of covariates and of the time of entry, on onset, log pace and shifts."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from decursus.base.arrays import Arrays, Tensor, apply, total
from decursus.cohort import Cohort
from decursus.course.parts.kinds import Predictor, part
from decursus.course.parts.population import pace_variance
from decursus.course.parts.records import Effects, Means, Moments, Parameter
from decursus.course.parts.rows import Estimates, Quantity
from decursus.course.parts.sources import added_to_columns
from decursus.course.setting.frame import Frame, rounded


@part
class Regression(Predictor):
    """The regressors are centred and scaled, in the order of `Frame.regressors`."""

    tested = True
    meanings: ClassVar = {
        "onset": "Effects of one more unit of a covariate, or of entering one unit of time later: "
        "on onset, on pace (1 is none), and on each marker at onset.",
        "delay": "How much later the typical subject reaches a marker's value at onset. Unlike the "
        "effect on onset, it includes the marker's shift.",
    }

    @classmethod
    def traits(cls, frame: Frame, cohort: Cohort) -> Arrays:
        """A subject without visits counts as having entered at the usual time."""
        columns = frame.covariates.design(cohort.covariates, len(cohort.ids))
        if frame.recruitment:
            entry = (cohort.entry - frame.design.entry_mean) / frame.design.time_sd
            columns = np.vstack([np.nan_to_num(entry), columns])
        return {"regressors": rounded(columns)}

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        markers, regressors = len(moments.level), len(moments.onset_by)
        return {
            "onset_by": Parameter(moments.onset_by, logged=False, shared=True),
            "pace_by": Parameter(np.zeros(regressors), shared=True),
            "shift_by": Parameter(np.zeros((markers, regressors)), logged=False),
        }

    def invariances(self, theta: Arrays, velocity: np.ndarray) -> list[Arrays]:
        return added_to_columns(theta, "shift_by", velocity)

    def absorbed(self, theta: Arrays, velocity: np.ndarray) -> list[Arrays]:
        shifts = theta["mixing"].T
        return [change for x in shifts for change in added_to_columns(theta, "shift_by", x)]

    def means(self, theta: Arrays, sources: Tensor, regressors: Tensor) -> Means:
        return Means(total(theta["onset_by"] * regressors), total(theta["pace_by"] * regressors))

    def shift(self, theta: Arrays, effects: Effects) -> Tensor:
        return apply(theta["shift_by"], effects.regressors)

    def rows(self, fit: Estimates) -> Iterator[Quantity]:
        """The effects of one more unit of each regressor, at the cohort's average."""
        theta, regressors = fit.theta, fit.frame.regressors
        later = (fit.stage - theta["onset"]) * np.exp(pace_variance(fit) / 2)
        speeds = fit.response("stage", np.ones(()))
        for j, (name, sd) in enumerate(regressors):
            onset = (theta["onset_by"][j] - later * theta["pace_by"][j]) * fit.frame.clock.unit
            yield Quantity(f"onset[{name}]", onset / sd, fit.layout.unit)
            yield Quantity(f"pace[{name}]", np.exp(theta["pace_by"][j] / sd), "ratio", True)
            if len(fit.layout.markers) > 1:
                shifts = fit.response("regressors", np.eye(len(regressors))[j, :, None, None])
                yield from fit.by_marker("shift", shifts / sd, of=name)
                if j >= fit.frame.recruitment:
                    typical = (
                        theta["onset_by"][j] - (fit.stage - theta["onset"]) * theta["pace_by"][j]
                    )
                    delay = (typical - shifts / speeds) * fit.frame.clock.unit / sd
                    yield from fit.by_marker("delay", delay, fit.layout.unit, of=name)
