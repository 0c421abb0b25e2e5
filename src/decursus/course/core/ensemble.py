"""The second stage of a forecast, as the plain data that a model file holds."""

from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, model_validator

from decursus.base.ragged import runs
from decursus.course.core.features import Features, feature_counts
from decursus.course.setting.frame import ABSURD, Frame

DEPTH = 4  # of every tree, which is filled up so that all can be walked at once
SPLITS = 2**DEPTH - 1
LEAF_UNIT = 1e-6  # of a marker's range
CELLS = 100_000  # rows × trees at a time, which fit the cache
FARTHEST = 3  # SDs of a covariate, beyond which a width changes no further
FACTORS = (0.5, 4.0)  # a model that needs more is wrong in ways that a factor cannot mend

Moderate = Annotated[float, Field(gt=-ABSURD, lt=ABSURD)]
Coefficients = tuple[Moderate, Moderate, Moderate, Moderate, Moderate]
Whole = Annotated[tuple[Annotated[int, Field(gt=-(2**31), lt=2**31)], ...], Field(fail_fast=True)]


class Plain(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Trees(Plain):
    """One tree after another. Node i leads to 2i + 1, or to 2i + 2 above its threshold."""

    features: Whole = Field(repr=False)
    thresholds: Whole = Field(repr=False)
    leaves: Whole = Field(repr=False)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        count = len(self.leaves) // (SPLITS + 1)
        sizes = len(self.features), len(self.thresholds), len(self.leaves)
        if sizes != (count * SPLITS, count * SPLITS, count * (SPLITS + 1)):
            raise ValueError("a tree is cut short")
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        """The sum of the trees, for whole numbers (rows, features)."""
        features, thresholds, leaves = map(np.array, (self.features, self.thresholds, self.leaves))
        tree, found = np.arange(len(features) // SPLITS), np.zeros(len(x))
        for rows in runs(len(x), len(x) * len(tree) / CELLS):
            node, start = np.zeros((1, len(tree)), int), x.shape[1] * rows[:, None]
            for _ in range(DEPTH):
                at = node + SPLITS * tree
                node = 2 * node + 1 + (x.take(start + features[at]) > thresholds[at])
            found[rows] = leaves[node - SPLITS + (SPLITS + 1) * tree].sum(axis=1)
        return LEAF_UNIT * found


class Learner(Plain):
    """Of a marker's change from its last value: a regression, and trees on what that leaves."""

    coefficients: tuple[Moderate, ...]
    trees: Trees

    def forecast(self, known: Features, marker: int, horizon: float) -> np.ndarray:
        """In the model's units. It is NaN where the marker has no value yet."""
        linear = known.terms(marker, horizon) @ self.coefficients
        return known.last[:, marker] + linear + self.trees.predict(known.matrix(marker, horizon))


class Widths(Plain):
    """Factors of the spread below and above the median, log-linear in standardised covariates."""

    centres: tuple[Moderate, Moderate, Moderate, Moderate]
    scales: tuple[PositiveFloat, PositiveFloat, PositiveFloat, PositiveFloat]
    below: Coefficients = (0, 0, 0, 0, 0)
    above: Coefficients = (0, 0, 0, 0, 0)

    def design(self, covariates: np.ndarray) -> np.ndarray:
        """With an intercept."""
        scores = ((covariates - self.centres) / self.scales).clip(-FARTHEST, FARTHEST)
        return np.column_stack([np.ones(len(scores)), scores])

    def at(self, covariates: np.ndarray) -> np.ndarray:
        """(2, rows)."""
        logs = np.array([self.below, self.above]) @ self.design(covariates).T
        return np.exp(logs.clip(*np.log(FACTORS)))


class Correction(Plain):
    """Of one marker. The median moves by `weight` of the way to the learner's forecast."""

    learner: Learner
    weight: float = Field(ge=0, le=1)
    widths: Widths


class Ensemble(Plain):
    """Learners are asked only at these `horizons`, in the table's time, and interpolated."""

    horizons: tuple[PositiveFloat, ...] = Field(min_length=2, max_length=100)
    markers: dict[str, Correction]

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if np.diff(self.horizons).min() <= 0:
            raise ValueError("the horizons are out of order")
        return self


def check_ensemble(ensemble: Ensemble, frame: Frame) -> None:
    """That it belongs to a model of these markers and covariates."""
    terms, columns = feature_counts(frame)
    learners = [each.learner for each in ensemble.markers.values()]
    used = {feature for each in learners for feature in each.trees.features}
    lengths = {len(each.coefficients) for each in learners}
    if ensemble.markers.keys() - frame.scales or used - set(range(columns)) or lengths - {terms}:
        raise ValueError("the second stage is not this model's")


class Skill(Plain):
    """How a marker's later `values` were forecast in training, each without its own subject.

    The errors are mean absolute ones, in the marker's unit, and `coverage` is of 90% intervals.
    """

    values: int
    error: float
    last_value_error: float
    coverage: float
