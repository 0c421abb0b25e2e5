"""What a fit leaves behind: the parameters with their units, and the record of the run."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from decursus.base.errors import InputError, unknown
from decursus.cohort import Layout
from decursus.cohort.markers.scales import Scale
from decursus.course.core.density import Course
from decursus.course.parts.effects import Effects
from decursus.course.setting.frame import Clock, Frame, likely_ranges
from decursus.course.setting.options import Options
from decursus.course.setting.ranges import Ranges
from decursus.geometry.pushforward import Pushforward
from decursus.inference.density import Parameters, on_lanes

HORIZON = 200.0  # in model time: far past the end of any course


class Doubt(BaseModel):
    """A reason not to trust a fit, and what to do about it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    reason: str
    remedy: str


class Record(BaseModel):
    """How a fit went. `dimension` is the number of parameters that AIC and BIC count.

    `notes` say where the fit differs from what was asked for. `trace` has the main parameters at
    each iteration.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    subjects: int
    visits: int
    values: int
    iterations: int
    doubts: tuple[Doubt, ...]
    notes: tuple[str, ...] = ()
    log_likelihood: float
    log_likelihood_error: float
    dimension: float
    trace: dict[str, tuple[float, ...]] = Field(repr=False)

    @property
    def aic(self) -> float:
        """Akaike's criterion."""
        return 2 * (self.dimension - self.log_likelihood)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return float(np.log(self.subjects) * self.dimension - 2 * self.log_likelihood)


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that a forecast needs. Marker axes follow the order of `frame.markers`.

    The covariance of the flattened parameters is `root @ root.T`.
    """

    layout: Layout
    options: Options
    frame: Frame
    course: Course
    theta: Parameters
    root: np.ndarray

    @property
    def markers(self) -> tuple[str, ...]:
        """The markers, in the user's order."""
        return self.layout.markers

    @property
    def scales(self) -> dict[str, Scale]:
        """Each marker's map to the model's units."""
        return self.frame.scales

    @property
    def clock(self) -> Clock:
        """The map to the model's time."""
        return self.frame.clock

    @property
    def ranges(self) -> Ranges:
        """What training covered."""
        return self.frame.ranges or likely_ranges(self.frame, self.options)

    def axis(self, marker: str) -> int:
        """Where a marker lies on the model's arrays."""
        if marker not in self.scales:
            raise unknown("marker", marker, self.markers)
        return self.frame.markers.index(marker)

    def to_table(self, scaled: np.ndarray, *, bounded: bool = True) -> np.ndarray:
        """From the model's units and marker order to the user's, within each marker's bounds."""
        values = [self.scales[name].inverse(scaled[self.axis(name)]) for name in self.markers]
        if bounded:
            values = [
                np.clip(y, *self.limits(k)) for k, y in zip(self.markers, values, strict=True)
            ]
        return np.array(values)

    def recorded(
        self, scaled: np.ndarray, extremes: np.ndarray | None = None, *, stepped: bool = True
    ) -> np.ndarray:
        """As `to_table`, on each marker's own steps, and between its floor and ceiling.

        The subjects' own `Cohort.extremes` may lift those two.
        """
        found = self.to_table(scaled)
        for k, name in enumerate(self.markers):
            support = self.frame.supports[name]
            limits = support.limits() if extremes is None else support.limits(*extremes[:, k])
            found[k] = (support.nearest(found[k]) if stepped else found[k]).clip(*limits)
        return found

    def limits(self, marker: str) -> tuple[float, float]:
        """A marker's bounds. One that only ever had one sign, as Box-Cox assumes, keeps it."""
        scale = self.scales[marker]
        sign = np.sign(scale.centre) if scale.family == "box-cox" else 0
        low, high = self.layout.bounds.get(marker, (None, None))
        return (
            low if low is not None else 0.0 if sign > 0 else -np.inf,
            high if high is not None else 0.0 if sign < 0 else np.inf,
        )

    def pushforward(self) -> Pushforward:
        """Φ, for arrays whose last axis holds the markers in the user's order."""
        curves, names = self.course.trajectory, self.frame.markers
        weights = curves.weights(on_lanes(self.theta))

        def columns(points: np.ndarray) -> dict[str, np.ndarray]:
            if np.shape(points)[-1:] != (len(names),):
                raise InputError(f"A point needs one value for each of {', '.join(self.markers)}.")
            flat = np.asarray(points, float).reshape(1, -1, len(names))
            return dict(zip(self.markers, flat.T, strict=True))

        def forward(x: np.ndarray) -> np.ndarray:
            y = curves.forward(weights, np.array([columns(x)[name] for name in names]))
            return self.to_table(y, bounded=False).T.reshape(np.shape(x))

        def inverse(y: np.ndarray) -> np.ndarray:
            x = curves.inverse(
                weights, np.array([self.scales[k].forward(columns(y)[k]) for k in names])
            )
            return x[[self.axis(name) for name in self.markers]].T.reshape(np.shape(y))

        return Pushforward(forward, inverse)

    def typical(self, stage: np.ndarray, theta: Parameters | None = None) -> np.ndarray:
        """The typical subject's markers at (a, b) stages, in the model's units."""
        return self.course.expected(theta or on_lanes(self.theta), self.nobody(), stage)

    def nobody(self) -> Effects:
        """The effects of the typical subject, whose stage is their time."""
        sizes = (self.course.population.sources, self.course.population.regressors)
        return Effects(np.zeros(()), np.ones(()), *(np.zeros((size, 1, 1)) for size in sizes))

    def onset_stage(self, theta: Parameters | None = None) -> np.ndarray:
        """The stage whose passing is called onset: the model's own, or the user's anchor."""
        theta = theta or on_lanes(self.theta)
        for marker, value in (self.options.onset_at or {}).items():
            return self.crossing(theta, self.nobody(), marker, value)
        return theta["onset"]

    def crossing(
        self, theta: Parameters, effects: Effects, marker: str, value: float
    ) -> np.ndarray:
        """The model time at which a noise-free marker passes a value, by bisection on the stage.

        It is infinite for a curve that never gets there, or has always been past it, as is any
        curve for a value beyond the marker's limits.
        """
        if not np.isfinite(value):
            raise InputError(f"The threshold for {marker!r} must be a number, not {value}.")
        axis, target = self.axis(marker), self.scales[marker].forward(np.array(value, float))
        low, high = self.limits(marker)
        if not low <= value <= high:
            target = np.array(np.inf if (value > high) == self.scales[marker].rising else -np.inf)
        path = self.course.trajectory.path(theta, effects)

        def past(stage: np.ndarray) -> np.ndarray:
            return self.course.trajectory.at(path, effects.time_at(stage))[axis] > target

        always, ever = past(np.full((1, 1), -HORIZON)), past(np.full((1, 1), HORIZON))
        stage = np.zeros(ever.shape, effects.stage.dtype)
        for step in HORIZON / 2.0 ** np.arange(1, 29):
            stage += np.where(past(stage), -step, step)
        return np.select([always, ~ever], [-np.inf, np.inf], effects.time_at(stage))
