"""The model's units for time, markers and covariates, and all else that parts are built from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveFloat

from decursus.base.arrays import Arrays
from decursus.base.errors import InputError
from decursus.cohort.formulas import Covariates
from decursus.cohort.markers.scales import Scale
from decursus.cohort.markers.supports import Support
from decursus.course.setting.arms import Arms
from decursus.course.setting.causes import Causes
from decursus.course.setting.options import Options
from decursus.course.setting.ranges import Ranges

FAR = 1e3  # stands for an infinite limit, in the model's units
ABSURD = 1e9  # in those units, where all is of order one
STAGGERED = 0.01  # the SD of entry, as a share of that of all times, which is more than rounding


class TimeScale(BaseModel):
    """Model time is (time − centre) / unit."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    centre: float
    unit: PositiveFloat

    def forward(self, time: np.ndarray) -> np.ndarray:
        """The table's time to the model's."""
        return (time - self.centre) / self.unit

    def of(self, time: np.ndarray) -> np.ndarray:
        """The same, as the model's arrays hold it."""
        return rounded(self.forward(time))

    def inverse(self, time: np.ndarray) -> np.ndarray:
        """The model's time to the table's."""
        return self.centre + self.unit * np.asarray(time, np.float64)


class Design(BaseModel):
    """How the training cohort was followed, in the table's time."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    entry_mean: float
    entry_sd: NonNegativeFloat
    time_sd: PositiveFloat
    spacing: PositiveFloat
    follow_up: PositiveFloat | None = None  # imported models and older files have none

    @property
    def usual_follow_up(self) -> float:
        """The root mean square of the visits' times since entry."""
        return self.follow_up or self.spacing

    @property
    def staggered(self) -> bool:
        """Whether subjects enter at different times."""
        return self.entry_sd > STAGGERED * self.time_sd


class Frame(BaseModel):
    """What training fixed before the fit. The model's markers are in the order of their names."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    clock: TimeScale
    design: Design
    scales: dict[str, Scale]
    supports: dict[str, Support]
    covariates: Covariates = Covariates()
    varying: Covariates = Covariates()
    treatment: Arms | None = None
    events: Causes | None = None
    recruitment: bool = False
    ranges: Ranges | None = None  # imported models and those of format 1 have none

    @property
    def markers(self) -> list[str]:
        """In the model's order, which the table's cannot change."""
        return sorted(self.scales)

    @property
    def regressors(self) -> list[tuple[str, float]]:
        """The name and SD of the time of entry, if modelled, and of the covariates' columns."""
        columns = [(name, sd) for name, (_, sd) in self.covariates.columns.items()]
        return [("entry", self.design.time_sd), *columns] if self.recruitment else columns

    @property
    def arms(self) -> tuple[str, ...]:
        """Those that are treated, as rows name them."""
        return self.treatment.arms if self.treatment else ()

    @property
    def causes(self) -> Causes:
        """The events, for what cannot do without them."""
        if not self.events:
            raise InputError(
                "This model has no events. Name them in read_cohort, with event= and event_time= "
                "(--event, --event-time), and fit again."
            )
        return self.events

    @property
    def time_sd(self) -> float:
        """That of the visits' times, in model time."""
        return self.design.time_sd / self.clock.unit

    @property
    def later_entry(self) -> np.ndarray:
        """The regressors of a subject who is typical, but enters one SD late."""
        late = self.design.entry_sd / self.design.time_sd if self.recruitment else 0.0
        return late * np.eye(1, len(self.regressors))[0]

    def cells(self, marker: str, values: np.ndarray, censored: np.ndarray) -> Arrays:
        """Each value of a marker, whether it was seen, and the ends of what it stands for."""
        scale, support = self.scales[marker], self.supports[marker]
        seen, sides = ~np.isnan(values), [censored < 0, censored > 0]
        values = np.where(seen, values, scale.centre)
        low, high = support.cells(values)
        # ">8" on a score of whole points starts where 8 ends.
        lower = np.select(sides, [-np.inf, np.fmin(high, values + support.step)], low)
        upper = np.select(sides, [np.fmax(low, values - support.step), np.inf], high)
        value, *ends = (scale.forward(y).clip(-FAR, FAR) for y in (values, lower, upper))
        lower, upper = ends if scale.rising else ends[::-1]
        if scale.clip:
            lower = np.where(lower < 0, -FAR, np.minimum(lower, 1))
            upper = np.where(upper > 1, FAR, np.maximum(upper, 0))
            value = value.clip(0, 1)
        return {
            "value": rounded(value),
            "lower": rounded(lower),
            "upper": rounded(upper),
            "seen": seen,
        }


@dataclass(frozen=True, eq=False, kw_only=True)
class Setting:
    """What parts are built from.

    `span` is the (2, markers) range of the data on the line, and `entries` are the parts' own
    arrays in the model file. Data that may be `censored` take longer to score.
    """

    options: Options
    frame: Frame
    span: np.ndarray
    entries: Mapping[str, ArrayLike] = field(default_factory=dict)
    censored: bool = False

    def but(self, **changes: object) -> Self:
        """The same, with some options changed."""
        return replace(self, options=self.options.but(**changes))


def rounded(x: np.ndarray) -> np.ndarray:
    """Without the round-off of a change of unit, which a Markov chain would blow up."""
    return np.round(x, 7).astype(np.float32)


def checked_array(
    name: str, values: object, shape: tuple[int, ...], largest: float = ABSURD
) -> np.ndarray:
    """An entry of a model file."""
    array = np.array(values, float)
    if array.shape != shape or np.abs(array).max(initial=0) > largest:
        raise ValueError(f"{name} has the wrong size, or an absurd value")
    return array
