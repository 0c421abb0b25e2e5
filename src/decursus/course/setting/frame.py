"""The model's own units for time, markers and covariates, and a cohort's arrays in them."""

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveFloat

from decursus.base.errors import InputError
from decursus.cohort import Cohort
from decursus.cohort.formulas import Covariates, learn_covariates
from decursus.cohort.markers.scales import Scale, learn_scale
from decursus.cohort.markers.supports import Support, learn_support
from decursus.cohort.markers.trends import find_rising
from decursus.course.parts.noise import FAR
from decursus.course.setting.options import Options
from decursus.course.setting.ranges import Range, Ranges, learn_ranges
from decursus.inference.density import Parameters, Subjects

TYPICAL_SLOPE = 0.2  # of a curve, which is 0.25 at its steepest
# The share of the variance of entry that covariates leave. Under the first, the usual limit for
# collinearity, an effect is mostly what rounding left of it. Under the second it is nothing else.
DISTINCT, INDISTINCT = 0.1, 0.01
SPREADS = 3.5  # SDs from the mean, within which a cohort's values lie


class Clock(BaseModel):
    """Model time is (time − centre) / unit."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    centre: float
    unit: PositiveFloat

    def forward(self, time: np.ndarray) -> np.ndarray:
        """The table's time to the model's."""
        return (time - self.centre) / self.unit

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

    @property
    def staggered(self) -> bool:
        """Whether subjects enter at different times."""
        return self.entry_sd > 0.01 * self.time_sd


class Frame(BaseModel):
    """What training fixed before the fit. The model's markers are in the order of their names."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    clock: Clock
    design: Design
    scales: dict[str, Scale]
    supports: dict[str, Support]
    covariates: Covariates = Covariates()
    recruitment: bool = False
    ranges: Ranges | None = None  # imported models and those of format 1 have none

    @property
    def markers(self) -> list[str]:
        """In the model's order, which the table's cannot change."""
        return sorted(self.scales)

    @property
    def regressors(self) -> int:
        """Time of entry, if it is modelled, and then the covariates' columns."""
        return self.recruitment + len(self.covariates.columns)

    @property
    def coarse(self) -> bool:
        """Whether any marker has steps or limits."""
        return any(support != Support() for support in self.supports.values())

    def encode(self, cohort: Cohort) -> Subjects:
        """The arrays that the model's log density reads."""
        columns = [cohort.markers.index(name) for name in self.markers]
        visits = self.cells(cohort.values.T[columns], cohort.censored.T[columns])
        time = _rounded(self.clock.forward(cohort.time))
        counts = np.bincount(cohort.subject, minlength=len(cohort.ids))
        pivot = np.bincount(cohort.subject, time, len(counts)) / np.maximum(counts, 1)
        covariates = self.covariates.design(cohort.covariates, len(counts))
        traits = {"pivot": pivot, "regressors": self.regress_on(cohort.entry, covariates)}
        return Subjects(counts, traits, visits | {"time": time})

    def regress_on(self, entry: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """The regressors. A subject without visits counts as having entered at the usual time."""
        entry = np.nan_to_num((entry - self.design.entry_mean) / self.design.time_sd)
        return _rounded(np.vstack([entry[None][: self.recruitment], covariates]))

    def cells(self, values: np.ndarray, censored: np.ndarray) -> dict[str, np.ndarray]:
        """Each (marker, ...) value, whether it was seen, and the ends of what it stands for."""
        each = [
            _cells(y, side, self.scales[name], self.supports[name])
            for name, y, side in zip(self.markers, values, censored, strict=True)
        ]
        return {name: np.stack([cell[name] for cell in each]) for name in each[0]}

    def log_jacobian(self, cohort: Cohort, subjects: Subjects) -> float:
        """What turns a likelihood in the model's units into one in the table's."""
        exact = subjects.visits["seen"] & (subjects.visits["lower"] == subjects.visits["upper"])
        slopes = (
            self.scales[name].slope(cohort.values[rows, cohort.markers.index(name)])
            for name, rows in zip(self.markers, exact, strict=True)
        )
        return sum(np.log(np.abs(slope)).sum() for slope in slopes)


def learn_frame(cohort: Cohort, options: Options) -> Frame:
    """Scales, supports and the coding of covariates, with a provisional unit of time."""
    found = find_rising(cohort.subject, cohort.time, cohort.values) | (not options.rescale)
    scales, supports = {}, {}
    for k, name in enumerate(cohort.markers):
        values, bounds = cohort.values[:, k], cohort.layout.bounds.get(name, (None, None))
        exact = values[cohort.censored[:, k] == 0]
        support = learn_support(exact, bounds) if options.discrete else Support()
        direction = cohort.layout.directions.get(name, "rising" if found[k] else "falling")
        if not options.rescale:
            bounds = (0.0, 1.0)
        elif support.discrete:
            bounds = (support.floor, support.ceiling)
        scales[name] = learn_scale(values, bounds, rising=direction == "rising", clip=options.clip)
        supports[name] = support
    design = Design(
        entry_mean=np.nanmean(cohort.entry),
        entry_sd=np.nanstd(cohort.entry),
        time_sd=cohort.time.std(),
        spacing=np.median(cohort.gaps[0]),
    )
    covariates = learn_covariates(options.formula, cohort.covariates)
    return Frame(
        clock=Clock(centre=cohort.time.mean(), unit=design.time_sd),
        design=design,
        scales=scales,
        supports=supports,
        covariates=covariates,
        recruitment=design.staggered
        and _regresses_on_entry(cohort, covariates, options.recruitment),
        ranges=learn_ranges(cohort),
    )


def _regresses_on_entry(cohort: Cohort, covariates: Covariates, asked: bool | None) -> bool:
    """A covariate such as age at baseline stands for the time of entry, and takes its effect."""
    if asked is False:
        return False
    known = ~np.isnan(cohort.entry)
    columns = covariates.design(cohort.covariates, len(cohort.ids)).T[known]
    entry = cohort.entry[known] - cohort.entry[known].mean()
    weights = np.linalg.lstsq(columns, entry)[0]
    left = np.var(entry - columns @ weights) / np.var(entry)
    if asked and left < INDISTINCT:
        name = list(covariates.columns)[np.abs(weights).argmax()]
        raise InputError(
            f"Covariate {name!r} is collinear with the time of the first visit, so their effects "
            "cannot be told apart. Leave out the covariate, or recruitment=True (--with)."
        )
    return bool(asked or left > DISTINCT)


def likely_ranges(frame: Frame, options: Options) -> Ranges:
    """For a model that does not record them, from the means and spreads that it does record."""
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


def with_blur(subjects: Subjects, theta: Parameters) -> Subjects:
    """Add a rough error of each subject's stage, which the sampler's coordinates adapt to."""
    per_value = (TYPICAL_SLOPE * np.exp(theta["log_speed"] - theta["log_noise"])) ** 2
    per_visit = per_value @ subjects.visits["seen"]
    precision = np.bincount(subjects.owner, per_visit, len(subjects.counts))
    return subjects._replace(traits=subjects.traits | {"blur": (precision + 0.01) ** -0.5})


def _cells(values: np.ndarray, censored: np.ndarray, scale: Scale, support: Support) -> dict:
    seen = ~np.isnan(values)
    values = np.where(seen, values, scale.centre)
    lower, upper = support.cells(values)
    # ">8" on a score of whole points starts where 8 ends.
    lower, upper = (
        np.select(
            [censored < 0, censored > 0], [-np.inf, np.fmin(upper, values + support.step)], lower
        ),
        np.select(
            [censored > 0, censored < 0], [np.inf, np.fmax(lower, values - support.step)], upper
        ),
    )
    value, *ends = (scale.forward(y).clip(-FAR, FAR) for y in (values, lower, upper))
    lower, upper = ends if scale.rising else ends[::-1]
    if scale.clip:
        lower = np.where(lower < 0, -FAR, np.minimum(lower, 1))
        upper = np.where(upper > 1, FAR, np.maximum(upper, 0))
        value = value.clip(0, 1)
    return {
        "value": _rounded(value),
        "lower": _rounded(lower),
        "upper": _rounded(upper),
        "seen": seen,
    }


def _rounded(x: np.ndarray) -> np.ndarray:
    """Without the round-off of a change of unit, which a Markov chain would blow up."""
    return np.round(x, 7).astype(np.float32)
