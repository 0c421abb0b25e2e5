"""The course at chosen values of the covariates, and the difference between two such courses."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from decursus.base.arrays import Arrays
from decursus.base.errors import InputError, check_choice
from decursus.cohort.cells.text import as_label
from decursus.course.core.density import Process
from decursus.course.core.fitted import HORIZON, Fitted
from decursus.course.parts.varying import Varying
from decursus.inference.delta import perturbed, standard_error

# Subjects in a population's average: for the estimate, and for how it moves with the parameters.
MANY, FEW = 4096, 128
MOMENT = 1e-3  # in model time, over which a slope is taken
FAR = 0.5  # of a covariate's range: so far beyond it, an effect would be a guess
USUAL_TIMES, MOST_ROWS = 9, 100_000

type Values = Mapping[str, Any]


class Row(NamedTuple):
    """A quantity at `perturbed` parameters. What is shown of it stays within its `limits`."""

    marker: str
    quantity: str
    at: float
    unit: str
    values: np.ndarray
    limits: tuple[float, float] = (-np.inf, np.inf)

    def less(self, other: Row) -> Row:
        difference = self.values.clip(*self.limits) - other.values.clip(*other.limits)
        return Row(self.marker, self.quantity, self.at, self.unit, difference)


class Question(NamedTuple):
    """Of the typical subject, or of the population's `average`."""

    times: float | Sequence[float] | None
    thresholds: dict[str, float] | None
    average: bool
    level: float


def curves(fitted: Fitted, covariates: Values, question: Question) -> pd.DataFrame:
    """For every combination of the covariates' values."""
    choices = [x if np.ndim(x) else [x] for x in covariates.values()]
    cases = [dict(zip(covariates, x, strict=True)) for x in product(*choices)]
    if not cases:
        raise InputError("Give each covariate at least one value.")
    tables = [_table(list(_rows(fitted, case, question)), question.level) for case in cases]
    labels = pd.DataFrame(cases).loc[np.repeat(range(len(cases)), len(tables[0]))]
    labels = labels.rename(columns=lambda name: f"{name}_" if name in tables[0] else name)
    return pd.concat([labels.reset_index(drop=True), pd.concat(tables, ignore_index=True)], axis=1)


def contrast(fitted: Fitted, of: Values, against: Values, question: Question) -> pd.DataFrame:
    """The first less the second, with Wald tests."""
    if any(map(np.ndim, [*of.values(), *against.values()])):
        raise InputError('A contrast takes one value of each covariate on a side: {"apoe4": 1}.')
    with np.errstate(invalid="ignore"):  # between courses that never pass a threshold
        rows = [
            a.less(b)
            for a, b in zip(*(_rows(fitted, x, question) for x in (of, against)), strict=True)
        ]
    table = _table(rows, question.level)
    return table.assign(p=2 * ndtr(-np.abs(table.estimate / table.se)))


def _table(rows: list[Row], level: float) -> pd.DataFrame:
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
    values, limits = np.array([x.values for x in rows]), np.array([x.limits for x in rows]).T
    se = standard_error(np.where(np.isfinite(values), values, np.nan))
    reach = ndtri((1 + level) / 2) * se
    estimate, lower, upper = np.clip(
        values[:, 0] + np.array([np.zeros_like(se), -reach, reach]), *limits
    )
    table = pd.DataFrame([x[:3] for x in rows], columns=list(Row._fields[:3]))
    return table.assign(
        estimate=estimate, se=se, lower=lower, upper=upper, unit=[x.unit for x in rows]
    )


def _rows(fitted: Fitted, covariates: Values, question: Question) -> Iterator[Row]:
    course, layout = _Course(fitted, _traits(fitted, covariates), question.average), fitted.layout
    for time in _times(fitted, question):
        values, slopes = course.with_errors(float(fitted.clock.forward(time)))
        for marker, value, slope in zip(fitted.markers, values, slopes, strict=True):
            unit, limits = layout.unit_of(marker), _limits(fitted, marker)
            yield Row(marker, "value", time, unit, value, limits)
            inside = limits[0] < value[0] < limits[1]
            yield Row(marker, "slope", time, f"{unit} / {layout.unit}", slope * inside)
    if question.thresholds is not None:
        fitted.check_thresholds(question.thresholds)
        for marker, threshold in question.thresholds.items():
            yield Row(marker, "time", threshold, layout.unit, course.passing(marker, threshold))


def _times(fitted: Fitted, question: Question) -> np.ndarray:
    """If nothing is asked, times across those of training."""
    if question.times is None:
        return np.linspace(*fitted.ranges.time.usual, 0 if question.thresholds else USUAL_TIMES)
    times = pd.to_numeric(np.atleast_1d(question.times), errors="coerce").astype(float)
    if not (0 < len(times) * len(fitted.markers) <= MOST_ROWS and np.isfinite(times).all()):
        raise InputError("times must be some numbers in the model's unit, such as [70, 80].")
    return times


def _limits(fitted: Fitted, marker: str) -> tuple[float, float]:
    lows, highs = zip(fitted.limits(marker), fitted.frame.supports[marker].limits(), strict=True)
    return max(lows), min(highs)


def _traits(fitted: Fitted, given: Values) -> Arrays:
    """Whatever is not given is at the cohort's average, as is the time of entry."""
    frame, layout = fitted.frame, fitted.layout
    label, given = _class(fitted, given)
    _check(fitted, given)
    fixed, varying = (
        coding.at({name: x for name, x in given.items() if name in names})
        for coding, names in (
            (frame.covariates, layout.covariates),
            (frame.varying, layout.varying),
        )
    )
    regressors = np.r_[np.zeros(int(frame.recruitment)), fixed][:, None, None]
    return {"regressors": regressors} | Varying.at(varying) | _treatment(fitted, given) | label


def _class(fitted: Fitted, given: Values) -> tuple[Arrays, Values]:
    """The trait of any "subtype" that is asked for, and the other values."""
    if not fitted.classes or "subtype" not in given:
        return {}, given
    numbers, others = list(map(str, fitted.classes)), dict(given)
    check_choice("subtype", chosen := str(others.pop("subtype")), numbers)
    return {"class": np.eye(len(numbers))[numbers.index(chosen), :, None, None]}, others


def _treatment(fitted: Fitted, given: Values) -> Arrays:
    """None, unless a start or an arm is given. The start is the usual one by default."""
    design, layout = fitted.frame.treatment, fitted.layout
    if not design or not given.keys() & set(layout.treatment_columns):
        return {}
    start = given.get(layout.treatment or "", fitted.frame.design.entry_mean + design.wait)
    arm = as_label(pd.Series([given.get(layout.arm or "", design.labels[0])])).item()
    if start in (None, "") or arm == layout.control:
        return {}
    if len(design.labels) > 1 and layout.arm not in given:
        raise InputError(f"Give {layout.arm!r} a value too, since the model has several arms.")
    if not np.isfinite(time := pd.to_numeric([start], errors="coerce")[0]):
        raise InputError(f"Give the start in {layout.unit} since {layout.origin}, or None.")
    indicators = design.indicators(np.array([arm]), np.ones(1, bool))[..., None]
    return {"start": fitted.clock.forward(time), "arm": indicators, "slowed": indicators}


def _check(fitted: Fitted, given: Values) -> None:
    layout = fitted.layout
    for name, value in given.items():
        if not (known := layout.covariates + layout.varying + layout.treatment_columns):
            raise InputError(
                f"This model has no covariates. Name {name!r} in read_cohort, and refit."
            )
        check_choice("covariate", name, known)
        seen = fitted.ranges.columns.get(name)
        if seen and name not in fitted.frame.covariates.levels:
            low, high = seen.whole or seen.usual
            margin = 0 if seen.binary else FAR * (high - low)
            number = pd.to_numeric([value], errors="coerce")[0]
            if not low - margin <= number <= high + margin:
                raise InputError(
                    f"The model knows {name!r} from about {low:.4g} to {high:.4g}, and cannot "
                    f"speak for {value}. Give a number in that range, in the table's own unit."
                )


@dataclass(frozen=True)
class _Course:
    """The typical subject's markers, or the mean of all subjects' measurements."""

    fitted: Fitted
    traits: Arrays
    average: bool

    def curve(self, process: Process, subjects: int) -> Callable[[float], np.ndarray]:
        """From model time to (markers, parameter sets), in the user's units and order."""
        fitted, noise, effects = self.fitted, process.filter, 2 + process.course.population.sources
        size = effects + len(fitted.markers)
        normal = _normal_points(size, subjects) if self.average else np.zeros((size, 1, 1))
        whole = self.average and "class" not in self.traits
        classes = process.classes(self.traits) if whole else [(1.0, self.traits)]
        courses = [
            (x, process.trajectory(process.drawn(normal[:effects], own)).at) for x, own in classes
        ]
        settled = noise.offset(self.traits | {"time": np.array(np.inf)}, 0)
        if not self.average:
            ((_, at),) = courses
            return lambda time: fitted.to_table(at(time) + settled, bounded=False)[:, 0]

        def measured(expected: np.ndarray) -> np.ndarray:
            predictive = noise.unseen(expected + settled, fitted.usual_follow_up)
            return fitted.recorded(noise.laws.quantile(predictive, normal[effects:]), stepped=False)

        return lambda time: np.mean(sum(x * measured(at(time)) for x, at in courses), axis=1)

    @cached_property
    def estimated(self) -> Callable[[float], np.ndarray]:
        return self.curve(self.fitted.process, MANY)

    @cached_property
    def moved(self) -> Callable[[float], np.ndarray]:
        theta = perturbed(self.fitted.theta, self.fitted.root)
        return self.curve(Process(self.fitted.course, theta), FEW)

    def with_errors(self, time: float) -> tuple[np.ndarray, np.ndarray]:
        """The markers and their slopes in the table's time, at `perturbed` parameters."""
        moved, estimated = (
            np.array([curve(time - MOMENT), curve(time + MOMENT)])
            for curve in (self.moved, self.estimated)
        )
        before, after = estimated + moved - moved[..., :1]
        return (before + after) / 2, (after - before) / (2 * MOMENT * self.fitted.clock.unit)

    def passing(self, marker: str, threshold: float) -> np.ndarray:
        """The table's time. It moves with the parameters as the curve does, over its slope."""
        from scipy.optimize import brentq  # slow to import

        fitted, k = self.fitted, self.fitted.markers.index(marker)
        sign, limits = 1 if fitted.scales[marker].rising else -1, _limits(fitted, marker)

        def beyond(time: float) -> float:
            return sign * (self.estimated(time)[k, 0].clip(*limits) - threshold)

        if (always := beyond(-HORIZON) >= 0) or beyond(HORIZON) <= 0:
            return np.full(1 + 2 * fitted.root.shape[1], -np.inf if always else np.inf)
        time = brentq(beyond, -HORIZON, HORIZON, xtol=1e-6)
        values, slopes = self.with_errors(time)
        return fitted.clock.inverse(time) - (values[k] - values[k, 0]) / slopes[k, 0]


def _normal_points(dimensions: int, count: int) -> np.ndarray:
    """Evenly spread, and always the same: (dimensions, count, 1)."""
    from scipy.stats.qmc import Sobol  # slow to import

    return ndtri(Sobol(dimensions, rng=0).random(count)).T[..., None]
