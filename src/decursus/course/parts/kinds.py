"""What a part is, and the kinds of part. A part may be of several kinds.

Methods that take `theta` run once for a subject. Those that take `weights` run at every visit, on
what `Part.weights` has worked out beforehand. Both serve compiled JAX code and plain NumPy alike.
"""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar, Protocol, Self, cast, dataclass_transform

import numpy as np
from jax.tree_util import register_dataclass

from decursus.base.arrays import Arrays, Tensor
from decursus.cohort import Cohort
from decursus.cohort.markers.scales import Bounds, Scale
from decursus.cohort.markers.supports import Support
from decursus.course.parts.records import (
    Effects,
    Innovation,
    Means,
    Moments,
    Parameter,
    Predictive,
    Situation,
    Subject,
)
from decursus.course.parts.rows import Estimates, Hypothesis, Quantity
from decursus.course.setting.frame import Frame, Setting
from decursus.course.setting.options import Options

type Path = tuple[Tensor, ...]


@dataclass_transform(frozen_default=True)
def part[T](cls: type[T]) -> type[T]:
    """Make a class an immutable JAX pytree, so that equal structures share compiled code."""
    return register_dataclass(dataclass(frozen=True)(cls))


def static[T](default: T) -> T:
    """A field that is part of a model's structure: another value compiles another program."""
    return field(default=default, metadata={"static": True})


def of_kind[T](parts: Iterable[Part], kind: type[T]) -> list[T]:
    """The parts that declare themselves to be of a kind."""
    return [cast(T, each) for each in parts if kind in type(each).__mro__]


class Part(Protocol):
    """What any part may own. Each member is optional."""

    switch: ClassVar[str] = ""  # the option that asks for it, which `auto` turns on
    on_trial: ClassVar[bool] = False  # it joins a finished fit, and `auto` puts it to a score test
    loadings: ClassVar[tuple[str, ...]] = ()  # its parameters whose last axis is the sources
    by_class: ClassVar[tuple[str, ...]] = ()  # and those whose first axis is the subtypes
    entries: ClassVar[tuple[str, ...]] = ()  # its arrays in the model file, other than parameters
    meanings: ClassVar[dict[str, str]] = {}  # of its rows, by their names up to any bracket
    traced: ClassVar[bool] = False  # its rows are recorded at every iteration
    tested: ClassVar[bool] = False  # its rows are effects, with p-values
    robust: ClassVar[tuple[str, ...]] = ()  # its parameters whose errors must outlast a wrong model

    @classmethod
    def refusal(cls, markers: int) -> str:
        """Why a model of so many markers cannot have it, if it cannot."""
        return ""

    @classmethod
    def suits(cls, markers: int, subjects: int) -> bool:
        """Whether a preset may give it to a cohort of this size."""
        return True

    @classmethod
    def wanted(cls, setting: Setting) -> bool:
        """Whether the model has it."""
        return not cls.switch or setting.options.wants(cls.switch)

    @classmethod
    def build(cls, setting: Setting) -> Self:
        """From the options, the frame and its own entries in the model file."""
        return cls()

    @classmethod
    def traits(cls, frame: Frame, cohort: Cohort) -> Arrays:
        """What it needs to know of each subject, on the last axis."""
        return {}

    @classmethod
    def occasions(cls, frame: Frame, cohort: Cohort, who: np.ndarray, time: np.ndarray) -> Arrays:
        """What it needs to know of each visit, real or forecast, given whose and when it is."""
        return {}

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        """Their names in θ and in the model file, their starts and their priors."""
        return {}

    def invariances(self, theta: Arrays, velocity: np.ndarray) -> list[Arrays]:
        """Changes of θ that leave the likelihood as it is, and that a fit must therefore pin."""
        return []

    def pins(self, moments: Moments) -> tuple[str, ...]:
        """Parameters that stay as they start, since others can undo any change of them."""
        return ()

    def absorbed(self, theta: Arrays, velocity: np.ndarray) -> list[Arrays]:
        """Changes of all markers at once that subjects' effects can all but undo.

        Only the effects' prior resists them, so a fit that goes marker by marker would creep there.
        """
        return []

    def weights(self, theta: Arrays) -> Arrays:
        """What it needs of θ at every visit."""
        return {}

    def rows(self, fit: Estimates) -> Iterable[Quantity]:
        """Its parameters in plain words and the table's units."""
        return ()

    def consequences(self, fit: Estimates) -> Iterable[Quantity]:
        """Further rows that follow from those."""
        return ()

    def hypotheses(self, fit: Estimates) -> Iterable[Hypothesis]:
        """Its effects, in the groups that are tested together."""
        return ()

    def headline(self) -> dict[str, str]:
        """Words for the summary's first line, by topic. The first part to speak on one is heard."""
        return {}

    def remarks(self, theta: Arrays) -> dict[int, str]:
        """What it found some markers to be, by their axis."""
        return {}

    def method(self) -> str:
        """How a paper would name it, after "The model had"."""
        return ""


class Term(Part, Protocol):
    """A term of the log density that belongs to a subject and not to a visit."""

    @abstractmethod
    def log_density(self, theta: Arrays, subject: Subject) -> Tensor: ...


class Predictor(Part, Protocol):
    """Terms of the linear predictors of onset, log pace and shifts."""

    def means(self, theta: Arrays, sources: Tensor, regressors: Tensor) -> Means:
        """Its share of the means of onset and log pace."""
        return Means()

    def shift(self, theta: Arrays, effects: Effects) -> Tensor:
        """Its share of the shift, whose part along the course is then dropped."""
        return 0.0


class Clock(Part, Protocol):
    """A change to the way in which time becomes stage."""

    @abstractmethod
    def retime(self, theta: Arrays, velocity: Tensor, effects: Effects) -> Effects:
        """The effects with another stage and pace, which may differ by marker."""


class Intervention(Part, Protocol):
    """Something done to a subject, which changes their course from then on."""

    @abstractmethod
    def exposure(self, theta: Arrays, traits: Arrays) -> Arrays:
        """What it does to these subjects. Those without its traits are left alone."""

    def lived(self, exposure: Arrays, time: Tensor) -> Tensor:
        """The time on their own clock, which their curve, slopes and drift all follow."""
        return time

    def added(self, exposure: Arrays, time: Tensor, markers: Tensor) -> Tensor:
        """The markers, with whatever it adds to them."""
        return markers


class Curve(Part, Protocol):
    """The geodesic that everyone follows. A model has one."""

    separable: ClassVar[bool] = True  # each marker can be taken at a time of its own

    @abstractmethod
    def velocity(self, theta: Arrays) -> Tensor: ...

    @abstractmethod
    def path(self, theta: Arrays, shift: Tensor) -> Path:
        """Whatever about its shifted copy does not depend on the stage."""

    @abstractmethod
    def at(self, path: Path, stage: Tensor) -> Tensor: ...

    @abstractmethod
    def precision(self, theta: Arrays, seen: np.ndarray) -> np.ndarray:
        """Roughly, how precisely each visit tells the stage."""


class Link(Part, Protocol):
    """A diffeomorphism. One after another, the links carry the curve to the markers."""

    separable: ClassVar[bool] = True
    learned: ClassVar[bool] = True

    @abstractmethod
    def forward(self, weights: Arrays, x: Tensor) -> Tensor: ...

    @abstractmethod
    def inverse(self, weights: Arrays, y: np.ndarray) -> np.ndarray: ...


class Scaling(Part, Protocol):
    """A factor of the scale of the noise that is fresh at each visit."""

    @abstractmethod
    def log_scale(self, weights: Arrays, expected: Tensor) -> Tensor: ...


class Deviation(Part, Protocol):
    """A state of the Kalman filter for each marker: a stationary departure from the curve.

    It is in units of the fresh noise.
    """

    @abstractmethod
    def variance(self, weights: Arrays) -> Tensor: ...

    @abstractmethod
    def correlation(self, weights: Arrays, lag: Tensor) -> Tensor: ...


class Lasting(Part, Protocol):
    """A state of the Kalman filter for each marker that never changes, and is standard normal."""

    @abstractmethod
    def loading(self, weights: Arrays, elapsed: Tensor) -> Tensor:
        """What it adds to the marker, in the model's units, at a time since entry."""


class Offset(Part, Protocol):
    """What the occasion of a visit adds to a measurement."""

    @abstractmethod
    def offset(self, weights: Arrays, elapsed: Tensor, visit: Arrays) -> Tensor:
        """In the model's units, at a time since entry."""


class Baseline(Part, Protocol):
    """A term of each cause's log hazard that does not depend on a subject's course."""

    singular: ClassVar[bool] = False  # it may have a pole at the start

    @abstractmethod
    def log_baseline(self, weights: Arrays, time: Tensor, traits: Arrays) -> Tensor:
        """With the causes on the leading axis."""


class Association(Part, Protocol):
    """A term of each cause's log hazard that does."""

    @abstractmethod
    def log_ratio(self, weights: Arrays, now: Situation) -> Tensor:
        """With the causes on the leading axis."""


class Observation(Part, Protocol):
    """How a visit scatters about what is expected."""

    @abstractmethod
    def log_density(self, weights: Arrays, predictive: Predictive, visit: Arrays) -> Tensor:
        """Terms along a leading axis, one for each row of the visit's `seen`."""


@dataclass(frozen=True)
class NoiseLaw(Observation):
    """The observation of some `markers` of a table: those that `noise=` gives its `name`.

    A visit has each one's `value`, and the `lower` and `upper` end of what that stands for. With
    `intervals` those may differ.
    """

    name: ClassVar[str]
    markers: tuple[int, ...] = static(())
    intervals: bool = static(False)

    @classmethod
    def wanted(cls, setting: Setting) -> bool:
        return cls.name in setting.options.noise.values()

    @classmethod
    def build(cls, setting: Setting) -> Self:
        frame = setting.frame
        names = [name for name in frame.markers if setting.options.noise[name] == cls.name]
        coarse = any(frame.supports[name] != Support() for name in names)
        return cls(tuple(map(frame.markers.index, names)), coarse or setting.censored)

    @classmethod
    def admit(cls, marker: str, values: np.ndarray, censored: np.ndarray) -> np.ndarray:
        """A marker's values as its scale should see them, or an error if the law rules them out."""
        return values

    @classmethod
    @abstractmethod
    def learn(
        cls, values: np.ndarray, exact: np.ndarray, bounds: Bounds, rising: bool, options: Options
    ) -> tuple[Scale, Support]:
        """A marker's scale and support, from its values and those that are not censored."""

    @abstractmethod
    def innovation(self, weights: Arrays, predictive: Predictive, visit: Arrays) -> Innovation:
        """What the Kalman filter takes from a visit."""

    @abstractmethod
    def normal_scores(
        self, weights: Arrays, predictive: Predictive, visit: Arrays
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of the two ends of what each value stands for."""

    @abstractmethod
    def quantile(self, weights: Arrays, predictive: Predictive, normal: np.ndarray) -> np.ndarray:
        """Measurements from standard normal numbers, before any rounding, and never outliers."""

    @abstractmethod
    def sd(self, weights: Arrays, predictive: Predictive) -> np.ndarray:
        """Of those measurements."""

    def contamination(self, weights: Arrays) -> Tensor:
        """The share of values that are outliers."""
        return np.float32(0)

    def credulous(self, theta: Arrays) -> Arrays:
        """Values for some of its parameters, under which it would explain no value away."""
        return {}
