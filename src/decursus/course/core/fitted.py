"""What a fit leaves behind: the parameters with their units, and the record of the run."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from decursus.base.arrays import Arrays
from decursus.base.errors import InputError, check_choice
from decursus.cohort import Cohort, Layout
from decursus.cohort.markers.scales import Scale
from decursus.course.core.assembly import assemble, encode, sizes
from decursus.course.core.density import Course, Process
from decursus.course.core.ensemble import Ensemble, Skill
from decursus.course.parts.kinds import Link, of_kind
from decursus.course.parts.plain import PlainCurve
from decursus.course.parts.records import TYPICAL, Effects
from decursus.course.parts.subtypes import Subtypes
from decursus.course.setting.frame import Setting, TimeScale
from decursus.course.setting.ranges import Range, Ranges
from decursus.geometry.pushforward import Pushforward
from decursus.inference.density import Subjects

HORIZON = 200.0  # in model time: far past the end of any course
HALVINGS = 28  # of that, after which single precision has no more to give
SPREADS = 3.5  # SDs from the mean, within which a cohort's values lie


class Doubt(BaseModel):
    """A reason not to trust a fit, and what to do about it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    reason: str
    remedy: str


class Classes(BaseModel):
    """Each class's share of the subjects, and its mean probability where it is the likeliest.

    The `evidence` for each number of subtypes is its log-likelihood over one Gaussian population,
    less BIC's charge. `unimodal` is that of one population with skew and heavy tails.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    shares: tuple[float, ...] = ()
    sharpness: tuple[float, ...] = ()
    evidence: dict[int, float] = {}
    unimodal: float = 0.0


class Record(BaseModel):
    """How a fit went. `dimension` is the number of parameters that AIC and BIC count.

    `notes` say where the fit differs from what was asked for. `trace` has the main parameters at
    each iteration, and `skill` how well each marker was forecast.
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
    skill: dict[str, Skill] = {}
    classes: Classes | None = None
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
class Fitted(Setting):
    """All that a forecast needs. Marker axes follow the order of `frame.markers`.

    The covariance of the flattened parameters is `root @ root.T`, and `monte_carlo` is such a root
    for their Monte Carlo error.
    """

    layout: Layout
    theta: Arrays
    root: np.ndarray
    ensemble: Ensemble | None = None
    monte_carlo: np.ndarray | None = None

    @cached_property
    def course(self) -> Course:
        """The model's parts."""
        return assemble(self)

    @cached_property
    def process(self) -> Process:
        """The model at its estimates."""
        return self.course.given(self.theta)

    @property
    def markers(self) -> tuple[str, ...]:
        """The markers, in the user's order."""
        return self.layout.markers

    @property
    def scales(self) -> dict[str, Scale]:
        """Each marker's map to the model's units."""
        return self.frame.scales

    @property
    def clock(self) -> TimeScale:
        """The map to the model's time."""
        return self.frame.clock

    @cached_property
    def ranges(self) -> Ranges:
        """What training covered."""
        return self.frame.ranges or _likely_ranges(self)

    @property
    def ends(self) -> np.ndarray:
        """The (2, markers) range of the training data, in the model's units."""
        return PlainCurve(self.options.curve).forward({}, self.span.astype(np.float32))

    @property
    def is_learned(self) -> bool:
        """Whether the curves' shapes came from the data."""
        return any(link.learned for link in of_kind(self.course.parts, Link))

    @property
    def effects(self) -> list[str]:
        """The parameters that are effects of treatment, covariates or entry."""
        return [name for x in self.course.parts if x.tested for name in x.parameters(sizes(self))]

    @property
    def classes(self) -> dict[int, str]:
        """The number and name of each, if the model has any. The stable one has the number 0."""
        names = [name for each in of_kind(self.course.parts, Subtypes) for name in each.names]
        return {k * (name != "stable"): name for k, name in enumerate(names, 1)}

    @property
    def causes(self) -> dict[str, str]:
        """The table's label of each cause of events, and its name in words."""
        return self.layout.causes(self.frame.causes.labels)

    @property
    def usual_follow_up(self) -> float:
        """In model time."""
        return self.frame.design.usual_follow_up / self.clock.unit

    def encode(self, cohort: Cohort) -> Subjects:
        """The arrays that the model's log density reads."""
        return encode(self.options, self.frame, cohort)

    def axis(self, marker: str) -> int:
        """Where a marker lies on the model's arrays."""
        check_choice("marker", marker, self.markers)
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
        """The links and scales, for arrays whose last axis is the markers in the user's order."""
        links, weights = of_kind(self.course.parts, Link), self.process.weights
        names = self.frame.markers

        def columns(points: np.ndarray) -> np.ndarray:
            if np.shape(points)[-1:] != (len(names),):
                raise InputError(f"A point needs one value for each of {', '.join(self.markers)}.")
            flat = np.asarray(points, float).reshape(1, -1, len(names))
            return flat.T[[self.markers.index(name) for name in names]]

        def forward(points: np.ndarray) -> np.ndarray:
            x = columns(points)
            for link in links:
                x = link.forward(weights, x)
            return self.to_table(x, bounded=False).T.reshape(np.shape(points))

        def inverse(points: np.ndarray) -> np.ndarray:
            pairs = zip(names, columns(points), strict=True)
            x = np.array([self.scales[name].forward(y) for name, y in pairs])
            for link in reversed(links):
                x = link.inverse(weights, x)
            return x[[self.axis(name) for name in self.markers]].T.reshape(np.shape(points))

        return Pushforward(forward, inverse)

    def typical(self, stage: np.ndarray) -> np.ndarray:
        """The typical subject's markers at (a, b) stages, in the model's units."""
        return self.process.expected(TYPICAL, stage)

    def onset_stage(self, process: Process | None = None) -> np.ndarray:
        """The stage whose passing is called onset: the model's own, or the user's anchor."""
        process = process or self.process
        if not self.options.onset_at:
            return process.theta["onset"]
        ((marker, value),) = self.options.onset_at.items()
        return self.crossing(process.trajectory(TYPICAL).at, TYPICAL, marker, value)

    def check_thresholds(self, thresholds: dict[str, float]) -> None:
        """That there are some, and that each is a marker's."""
        if not thresholds:
            raise InputError('Give at least one threshold, such as {"MMSE": 24}.')
        for marker, value in thresholds.items():
            self.axis(marker)
            if not isinstance(value, Real) or not np.isfinite(float(value)):
                raise InputError(f"The threshold for {marker!r} must be a number, not {value!r}.")

    def crossing(
        self,
        curves: Callable[[np.ndarray], np.ndarray],
        effects: Effects,
        marker: str,
        value: float,
    ) -> np.ndarray:
        """The model time at which a noise-free marker passes a value, by bisection on the stage.

        It is infinite for a curve that never gets there, or has always been past it, as is any
        curve for a value beyond the marker's limits.
        """
        axis, target = self.axis(marker), self.scales[marker].forward(np.array(value, float))
        low, high = self.limits(marker)
        if not low <= value <= high:
            target = np.array(np.inf if (value > high) == self.scales[marker].rising else -np.inf)

        def past(stage: np.ndarray) -> np.ndarray:
            return curves(effects.time_at(stage))[axis] > target

        always, ever = past(np.full((1, 1), -HORIZON)), past(np.full((1, 1), HORIZON))
        stage = np.zeros(ever.shape, effects.stage.dtype)
        for step in HORIZON / 2.0 ** np.arange(1, 1 + HALVINGS):
            stage += np.where(past(stage), -step, step)
        return np.select([always, ~ever], [-np.inf, np.inf], effects.time_at(stage))


def _likely_ranges(setting: Setting) -> Ranges:
    """For a model that does not record them, from the means and spreads that it does record."""
    frame, options = setting.frame, setting.options
    design, columns = frame.design, {}
    if options.rescale or options.curve == "logistic":  # or else the scales say nothing
        for name, scale in frame.scales.items():
            columns[name] = Range(usual=(min(scale.start, scale.end), max(scale.start, scale.end)))
    for name, (mean, sd) in frame.covariates.columns.items():
        # Only zeros and ones have this variance, up to Bessel's factor.
        binary = 1 <= sd**2 / max(mean * (1 - mean), 1e-9) < 1.03
        ends = (0, 1) if binary else (mean - SPREADS * sd, mean + SPREADS * sd)
        columns[name] = Range(usual=ends, whole=ends, binary=binary)
    first = design.entry_mean - SPREADS * design.entry_sd
    last = max(first, frame.clock.centre + SPREADS * design.time_sd)
    return Ranges(time=Range(usual=(first, last)), columns=columns)
