"""Events: when each subject was at risk, what ended that, and each cause's crude hazard."""

from typing import Self

import numpy as np

from decursus.base.arrays import Arrays, Tensor
from decursus.cohort import Cohort
from decursus.course.parts.kinds import Baseline, part, static
from decursus.course.parts.records import Moments, Parameter
from decursus.course.setting.frame import Frame, Setting, rounded

VAGUER = 10.0  # a hazard's level can be far from the crude one


@part
class Events(Baseline):
    """`log_hazard` is the level of each cause's hazard, over its crude `log_rates`.

    A subject is at risk from `admitted`, and is `free` of the `counted` causes until some time. An
    event of their `cause` follows by the time `ended`, which is the same time if it is exact.
    """

    causes: int = static(1)
    delayed: bool = static(False)
    intervals: bool = static(False)
    log_rates: Tensor = None
    origin: Tensor = None

    @classmethod
    def wanted(cls, setting: Setting) -> bool:
        return setting.frame.events is not None

    @classmethod
    def build(cls, setting: Setting) -> Self:
        causes, sd = setting.frame.causes, setting.frame.time_sd
        log_rates = rounded(np.log(np.divide(causes.rates, sd)))[:, None, None]
        origin = rounded(np.array(sd * (causes.origin or 0)))
        # A chance of entry that is the same for all effects cancels.
        delayed = causes.origin is not None and (setting.options.links or setting.options.mixed)
        return cls(len(causes.labels), delayed, causes.intervals, log_rates, origin)

    @classmethod
    def traits(cls, frame: Frame, cohort: Cohort) -> Arrays:
        """A history without events only shows that no terminal one came before its last visit."""
        if not frame.events:
            return {}
        labels, everyone = np.array(frame.events.labels)[:, None], np.ones(len(cohort.ids), bool)
        if cohort.events.empty:
            entry, free = np.nan_to_num(
                [cohort.entry, cohort.last_visit], nan=frame.design.entry_mean
            )
            cause, time, counted = ~everyone, free, np.isin(labels, frame.events.terminal)
        else:
            cause, free, time, entry = (cohort.events[x].to_numpy() for x in cohort.EVENTS)
            counted = np.ones_like(labels, bool)
        times = {
            "admitted": entry,
            "free": np.maximum(free, entry),
            "ended": np.maximum(time, entry),
        }
        marks = {"cause": labels.astype(object) == cause, "counted": counted & everyone}
        return {k: frame.clock.of(x) for k, x in times.items()} | {
            name: x.astype(np.float32) for name, x in marks.items()
        }

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        return {"log_hazard": Parameter(np.zeros(self.causes), VAGUER, shared=True)}

    def weights(self, theta: Arrays) -> Arrays:
        return {"log_hazard": self.log_rates + theta["log_hazard"]}

    def log_baseline(self, weights: Arrays, time: Tensor, traits: Arrays) -> Tensor:
        return weights["log_hazard"]

    def method(self) -> str:
        kind = "a hazard for each competing cause" if self.causes > 1 else "a hazard of the event"
        return f"{kind}, fitted jointly with the markers{' under delayed entry' * self.delayed}"
