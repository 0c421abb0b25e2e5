"""The course of a table's markers: a straight line, carried into the table by a map Φ."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jax.tree_util import register_dataclass

from decursus.base.arrays import Tensor, apply, namespace, total
from decursus.course.core.rows import abreast
from decursus.course.parts.effects import Effects, Shapes, static
from decursus.geometry.layers import Layers
from decursus.geometry.warps import shear, unwarp, warp
from decursus.inference.density import Parameters, Subjects, flatten

PIECES = 16  # of a marker's warp
BUMPS = 6  # in the bend that one marker gives another
LOADINGS = {"mixing", "tempo", "pace_with"}  # the parameters whose last axis is the sources


class Path(NamedTuple):
    """x(t) = position + velocity t for each marker, and the learned weights of Φ."""

    position: Tensor
    velocity: Tensor
    weights: Parameters


@register_dataclass
@dataclass(frozen=True)
class Curves:
    """Φ(level + v stage + A s + B covariates), with the shifts orthogonal to v.

    Φ warps each marker, lets the markers bend one another, applies the plain curve, and then the
    published kernel layers. All but the plain curve are optional. The first two act on `span`,
    the (2, markers) range of the data on the line.

    With `tempo`, sources also make some markers run faster than others from onset on.
    """

    span: Tensor
    layers: Layers | None = None
    curve: str = static("logistic")
    warp: bool = static(False)
    joint: bool = static(False)
    tempo: bool = static(False)

    def shapes(self, markers: int, sources: int, covariates: int) -> Shapes:
        """The shape of each parameter."""
        return {
            "level": (markers,),
            "log_speed": (markers,),
            "mixing": (markers, sources),
            "shift_by": (markers, covariates),
            **({"tempo": (markers, sources)} if self.tempo else {}),
            **(
                {"warp": (markers, PIECES), "lift": (markers,), "log_gain": (markers,)}
                if self.warp
                else {}
            ),
            **({"coupling": (markers, markers - 1, BUMPS)} if self.joint else {}),
        }

    def path(self, theta: Parameters, effects: Effects) -> Path:
        """A subject's line."""
        exp = namespace(theta["log_speed"]).exp
        speed = own = exp(theta["log_speed"])
        shift = apply(theta["mixing"], effects.sources) + apply(
            theta["shift_by"], effects.covariates
        )
        position = theta["level"] + speed * effects.stage + orthogonal(shift, speed)
        if self.tempo:
            own = speed * exp(centred(apply(theta["tempo"], effects.sources), speed))
            position = position + (own - speed) * (effects.stage - theta["onset"])
        return Path(position, own * effects.pace, self.weights(theta))

    def at(self, path: Path, time: Tensor) -> Tensor:
        """The markers at a time."""
        return self.forward(path.weights, path.position + path.velocity * time)

    def arrange(self, subjects: Subjects) -> Subjects:
        """Unless markers bend one another, each can be taken at its own time."""
        return subjects if self.joint or self.layers else abreast(subjects)

    def weights(self, theta: Parameters) -> Parameters:
        """What `forward` and `inverse` need of the parameters."""
        weights = {"coupling": theta["coupling"]} if self.joint else {}
        if self.warp:
            exp = namespace(theta["warp"]).exp
            weights |= {"rises": exp(theta["warp"].swapaxes(0, 1)), "gain": exp(theta["log_gain"])}
            weights["lift"] = theta["lift"] / 4 + (1 - weights["gain"]) / 2
        return weights

    def forward(self, weights: Parameters, x: Tensor) -> Tensor:
        """Φ."""
        if weights:
            low, high = self.span[..., None, None].astype(x.dtype)
            x = (x - low) / (high - low)
            x = weights["lift"] + weights["gain"] * warp(x, weights["rises"]) if self.warp else x
            x = shear(x, weights["coupling"]) if self.joint else x
            x = low + (high - low) * x
        y = self._plain(x)
        return self.layers(y) if self.layers else y

    @property
    def ends(self) -> Tensor:
        """The (2, markers) range of the data in the model's units."""
        return self._plain(self.span)

    def _plain(self, x: Tensor) -> Tensor:
        # The line is the logistic curve's tangent, so that both have parameters of one size.
        return 0.5 + (namespace(x).tanh(x / 2) / 2 if self.curve == "logistic" else x / 4)

    def inverse(self, weights: Parameters, y: np.ndarray) -> np.ndarray:
        """Φ⁻¹."""
        x = straighten(self.layers.inverse(y) if self.layers else y, self.curve, margin=0)
        low, high = self.span[..., None, None].astype(float)
        x = (x - low) / (high - low)
        x = shear(x, weights["coupling"], back=True) if self.joint else x
        if self.warp:
            x = unwarp((x - weights["lift"]) / weights["gain"], weights["rises"])
        return low + (high - low) * x


def straighten(y: np.ndarray, curve: str, margin: float = 0.04) -> np.ndarray:
    """The inverse of the plain curve, for values kept a margin away from its asymptotes."""
    if curve == "linear":
        return 4 * y - 2
    return 2 * np.arctanh(2 * np.clip(y, margin, 1 - margin) - 1)


def orthogonal(shift: Tensor, speed: Tensor) -> Tensor:
    """The part of a shift that no change of stage can make."""
    return shift - speed * (total(speed * shift) / total(speed**2))


def centred(log_ratio: Tensor, speed: Tensor) -> Tensor:
    """The part of the markers' log speeds that no change of pace can make."""
    return orthogonal(speed * log_ratio, speed) / speed


def gauge(theta: Parameters) -> np.ndarray:
    """A warp can undo any change of its marker's level and speed, so those stay as they start."""
    frozen = ("level", "log_speed") if "warp" in theta else ()
    axes = np.eye(len(theta["level"]))
    changes: list[Parameters] = [{name: row} for name in frozen for row in axes]
    if "tempo" in theta:
        markers, sources = theta["tempo"].shape
        changes += [{"tempo": np.outer(np.ones(markers), column)} for column in np.eye(sources)]
    return idle_changes(theta, np.exp(theta["log_speed"]), changes)


def idle_changes(theta: Parameters, velocity: np.ndarray, others: list[Parameters]) -> np.ndarray:
    """Changes that change nothing: adding v to a shift's column, turning two of A's, and others."""
    changes = [
        {name: np.outer(velocity, column)}
        for name in sorted(theta.keys() & {"mixing", "shift_by"})
        for column in np.eye(theta[name].shape[1])
    ]
    loadings = theta.keys() & LOADINGS
    changes += [
        {name: theta[name] @ (np.outer(a, b) - np.outer(b, a)) for name in loadings}
        for a, b in combinations(np.eye(theta["mixing"].shape[1]), 2)
    ]
    zero = {name: np.zeros_like(value) for name, value in theta.items()}
    rows = [flatten(zero | change) for change in changes + others]
    return np.reshape(rows, (-1, len(flatten(theta))))
