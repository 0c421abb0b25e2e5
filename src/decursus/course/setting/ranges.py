"""The ranges that the training table covered, rounded outwards so that they are nobody's values."""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, model_validator

from decursus.cohort import Cohort

USUAL = (1, 99)  # percentiles, which stray values do not move
CLEARLY = 0.03  # of a range: a screening visit just before it is not outside


class Range(BaseModel):
    """`usual` holds nearly all values, and the median of every subject. `whole` holds them all."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    usual: tuple[float, float]
    whole: tuple[float, float] | None = None
    binary: bool = False

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if any(ends and ends[0] > ends[1] for ends in (self.usual, self.whole)):
            raise ValueError("a range ends before it starts")
        return self

    def excludes(self, values: np.ndarray) -> np.ndarray:
        """Which values are clearly outside it."""
        low, high = self.whole or self.usual
        margin = CLEARLY * (high - low)
        return (values < low - margin) | (values > high + margin)


class Ranges(BaseModel):
    """In the table's own units. `gaps` are those between a subject's visits."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    time: Range
    gaps: Range | None = None
    columns: dict[str, Range] = {}


def learn_ranges(cohort: Cohort) -> Ranges:
    """Of time, of the markers, and of the covariates that are numbers."""
    columns = {
        name: _range(values, cohort.subject)
        for name, values in zip(cohort.markers, cohort.values.T, strict=True)
    }
    for name, values in cohort.covariates.select_dtypes("number").items():
        columns[name] = _range(values.to_numpy(float), np.arange(len(values)))
    for name, values in cohort.changes.select_dtypes("number").items():
        columns[name] = _range(values.to_numpy(float), cohort.changed.subject)
    return Ranges(
        time=_range(cohort.time, cohort.subject), gaps=_range(*cohort.gaps), columns=columns
    )


def _range(values: np.ndarray, subject: np.ndarray) -> Range:
    seen = ~np.isnan(values)
    values, medians = values[seen], pd.Series(values[seen]).groupby(subject[seen]).median()
    whole, usual = _about(values), _about(np.r_[np.percentile(values, USUAL), medians])
    binary = len(np.unique(values)) == 2
    return Range(usual=usual if usual[0] < usual[1] else whole, whole=whole, binary=binary)


def _about(values: np.ndarray) -> tuple[float, float]:
    """The least and the greatest, to two digits of their distance or of their own size."""
    ends = np.array([values.min(), values.max()])
    size = np.minimum(np.abs(ends), np.ptp(ends) or np.inf)
    step = 10 ** (np.floor(np.log10(np.where(size > 0, size, 1))) - 1)
    low, high = np.round(ends / step, 6)
    return float(f"{np.floor(low) * step[0]:.12g}"), float(f"{np.ceil(high) * step[1]:.12g}")
