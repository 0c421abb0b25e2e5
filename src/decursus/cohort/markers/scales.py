"""Marker scales: from a marker's own units to about [0, 1], rising with disease, and back."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator
from scipy.special import boxcox1p, inv_boxcox1p

type Family = Literal["affine", "box-cox", "yeo-johnson"]
type Bounds = tuple[float | None, float | None]

POWERS = (-2.3, 4.3)  # evenly about 1, so that a marker's sign does not matter to Yeo-Johnson
ENDS = (0.1, 99.9)  # percentiles, so that one wild value does not set a scale
SAMPLE = 2000  # evenly spaced quantiles, which are plenty for one power


class Scale(BaseModel):
    """A monotone map that takes `start` to 0 and `end` to 1. The default is the identity.

    Between them it is a power transform of w = (y − centre) / spread. Beyond them it goes on in a
    straight line, so that it and its inverse are finite everywhere.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    start: float = 0.0
    end: float = 1.0
    family: Family = "affine"
    power: float = Field(default=1.0, gt=-100, lt=100)
    centre: float = 0.0
    spread: float = 1.0
    clip: bool = False

    @model_validator(mode="after")
    def _is_invertible(self) -> Scale:
        with np.errstate(all="ignore"):
            ends = self._transform(np.array([self.start, self.end]))
        if not np.isfinite(ends).all() or ends[0] == ends[1]:
            raise ValueError("the scale cannot be inverted")
        return self

    @property
    def rising(self) -> bool:
        """Whether the marker rises with disease."""
        return self.end > self.start

    @property
    def learned(self) -> int:
        """How many of its numbers came from the data: a power and two ends, or none."""
        return 0 if self.family == "affine" else 3

    def forward(self, y: np.ndarray) -> np.ndarray:
        """Own units to the model's."""
        inside = self._inside(y)
        zero, one = self._transform(np.array([self.start, self.end]))
        return (self._transform(inside) - zero) / (one - zero) + (y - inside) * self.slope(inside)

    def inverse(self, x: np.ndarray) -> np.ndarray:
        """The model's units to own units."""
        x = np.asarray(x, np.float64)
        inside = np.clip(x, 0, 1)
        zero, one = self._transform(np.array([self.start, self.end]))
        transformed = zero + inside * (one - zero)
        side, power = self._branch(transformed)
        w = (
            transformed
            if self.family == "affine"
            else side * inv_boxcox1p(side * transformed, power)
        )
        y = self.centre + self.spread * w
        return y + (x - inside) / self.slope(y)

    def slope(self, y: np.ndarray) -> np.ndarray:
        """The derivative of `forward`."""
        w = (self._inside(y) - self.centre) / self.spread
        side, power = self._branch(w)
        zero, one = self._transform(np.array([self.start, self.end]))
        return (1 + side * w) ** (power - 1) / self.spread / (one - zero)

    def _inside(self, y: np.ndarray) -> np.ndarray:
        return np.clip(y, min(self.start, self.end), max(self.start, self.end))

    def _branch(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Yeo-Johnson is Box-Cox of 1 + w above the centre, and its mirror image below."""
        mirrored = (w < 0) & (self.family == "yeo-johnson")
        return np.where(mirrored, -1.0, 1.0), np.where(mirrored, 2 - self.power, self.power)

    def _transform(self, y: np.ndarray) -> np.ndarray:
        w = (y - self.centre) / self.spread
        side, power = self._branch(w)
        return w if self.family == "affine" else side * boxcox1p(side * w, power)


def learn_scale(values: np.ndarray, bounds: Bounds, *, rising: bool, clip: bool) -> Scale:
    """Gruffaz et al.'s scaling: by the bounds if there are two, else un-skewed to its own range."""
    values = values[~np.isnan(values)]
    order = 1 if rising else -1
    if bounds[0] is not None and bounds[1] is not None:
        start, end = (bounds[0], bounds[1])[::order]
        return Scale(start=start, end=end, centre=float(np.median(values)))
    low, high = np.percentile(values, ENDS)
    start, end = ((low, high) if low < high else (values.min(), values.max()))[::order]
    one_sign = values.min() > 0 or values.max() < 0
    centre = float(np.median(values))
    scale = Scale(
        start=start,
        end=end,
        family="box-cox" if one_sign else "yeo-johnson",
        centre=centre,
        spread=centre if one_sign else order * values.std(),
        clip=clip,
    )
    sample = np.sort(order * values)[:: 1 + len(values) // SAMPLE] * order

    def deviance(power: float) -> float:
        """Least for the power under which the values look most Gaussian."""
        trial = scale.model_copy(update={"power": power})
        return np.log(trial.forward(sample).std() / np.abs(trial.slope(sample))).mean()

    from scipy.optimize import minimize_scalar  # a tenth of a second, which forecasts do without

    with np.errstate(all="ignore"):
        power = minimize_scalar(deviance, bounds=POWERS, options={"xatol": 1e-3}).x
    return scale.model_copy(update={"power": round(float(power), 2)})
