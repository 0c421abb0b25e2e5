"""The model's own units for time and markers, and a cohort's arrays in them."""

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat

from decursus.cohort import Cohort
from decursus.cohort.scales import Scale, learn_scale
from decursus.cohort.trends import find_rising
from decursus.course.noise import FAR
from decursus.inference.density import Parameters, Subjects

TYPICAL_SLOPE = 0.2  # of a curve, which is 0.25 at its steepest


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


def learn_scales(cohort: Cohort, *, rescale: bool, clip: bool) -> dict[str, Scale]:
    """A scale for each marker. Their order is the model's, which the table's cannot change."""
    layout = cohort.layout
    if not rescale:
        falling = {name for name, way in layout.directions.items() if way == "falling"}
        flipped = Scale(start=1, end=0)
        return {name: flipped if name in falling else Scale() for name in sorted(cohort.markers)}
    found = find_rising(cohort.subject, cohort.time, cohort.values)
    return {
        name: learn_scale(
            cohort.values[:, k],
            layout.bounds.get(name, (None, None)),
            rising=layout.directions[name] == "rising" if name in layout.directions else found[k],
            clip=clip,
        )
        for name, k in sorted((name, k) for k, name in enumerate(cohort.markers))
    }


def encode(cohort: Cohort, scales: dict[str, Scale], clock: Clock) -> Subjects:
    """The arrays that the model's log density reads."""
    columns = [cohort.markers.index(name) for name in scales]
    cells = [
        _cells(cohort.values[:, k], cohort.censored[:, k], scale)
        for k, scale in zip(columns, scales.values(), strict=True)
    ]
    visits = {name: np.stack([cell[name] for cell in cells]) for name in cells[0]}
    time = _rounded(clock.forward(cohort.time))
    counts = np.bincount(cohort.subject, minlength=len(cohort.ids))
    pivot = np.bincount(cohort.subject, time, len(counts)) / np.maximum(counts, 1)
    return Subjects(counts, {"pivot": pivot}, visits | {"time": time})


def with_blur(subjects: Subjects, theta: Parameters) -> Subjects:
    """Add a rough error of each subject's stage, which the sampler's coordinates adapt to."""
    per_value = (TYPICAL_SLOPE * np.exp(theta["log_speed"] - theta["log_noise"])) ** 2
    precision = np.bincount(
        subjects.owner, per_value @ subjects.visits["seen"], len(subjects.counts)
    )
    return subjects._replace(traits=subjects.traits | {"blur": (precision + 0.01) ** -0.5})


def _cells(values: np.ndarray, censored: np.ndarray, scale: Scale) -> dict[str, np.ndarray]:
    seen = ~np.isnan(values)
    value = _rounded(np.where(seen, scale.forward(values), 0.5))
    side = censored if scale.rising else -censored
    if scale.clip:
        side = np.select([value < 0, value > 1], [-1, 1], side)
        value = np.clip(value, 0, 1)
    lower, upper = np.where(side < 0, -FAR, value), np.where(side > 0, FAR, value)
    return {"value": value, "seen": seen, "lower": lower, "upper": upper}


def _rounded(x: np.ndarray) -> np.ndarray:
    """Without the round-off of a change of unit, which a Markov chain would blow up."""
    return np.round(x, 7).astype(np.float32)


def log_jacobian(cohort: Cohort, scales: dict[str, Scale], subjects: Subjects) -> float:
    """What turns a likelihood in the model's units into one in the table's."""
    exact = subjects.visits["seen"] & (subjects.visits["lower"] == subjects.visits["upper"])
    return sum(
        np.log(np.abs(scale.slope(cohort.values[rows, cohort.markers.index(name)]))).sum()
        for rows, (name, scale) in zip(exact, scales.items(), strict=True)
    )
