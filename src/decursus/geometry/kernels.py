"""Radial kernels, their control points, and the norm-constrained fit of a vector field."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy  # loads `optimize`, which is slow to import, only when it is used

from decursus.base.arrays import Tensor, namespace, total
from decursus.geometry.algebra import matmul

PIECE = 500  # points at a time, each of which may be near hundreds of nodes
FEATURES = 5000  # points whose kernel values are held at once
CANDIDATES = 20_000  # points to choose control points from: more would cover no better


@dataclass(frozen=True)
class Kernel:
    """Gaussian, exp(−r), or Sobolev, (1 + r)^(−a) with a = d + 1, of r = |x − y|² / 2σ²."""

    name: str
    width: float

    def __call__(self, centres: Tensor, points: Tensor) -> Tensor:
        """(centres, d) and (d, points) to (centres, points)."""
        xp = namespace(centres, points)
        c, x = centres / self.width, points / self.width
        # One matrix product gives −r = c·x − |c|²/2 − |x|²/2.
        left = [c, -(c**2).sum(axis=1, keepdims=True) / 2, xp.ones_like(c[:, :1])]
        right = [x, xp.ones_like(x[:1]), -total(x**2)[None] / 2]
        closeness = matmul(xp.concatenate(left, axis=1), xp.concatenate(right))
        return xp.exp(closeness) if self.name == "gaussian" else (1 - closeness) ** -(len(x) + 1)

    def safe_norm(self, dimensions: int) -> float:
        """A field of smaller norm has |df·u| < |u| everywhere, which makes id + f invertible."""
        return self.width / (1.0 if self.name == "gaussian" else (dimensions + 1) ** 0.5)


def grid_near(points: np.ndarray, width: float, limit: int) -> np.ndarray | None:
    """The nodes of a grid of step `width` within `width` of (n, d) points; None if over `limit`.

    Such a node is a corner of a point's cell. Corners are built one coordinate at a time, and
    dropped as soon as they are too far, so the grid is never enumerated.
    """
    found = np.empty((0, points.shape[1]))
    for scaled in np.array_split(points / width, 1 + len(points) // PIECE):
        nodes, distance, owner = scaled[:, :0], np.zeros(len(scaled)), np.arange(len(scaled))
        for coordinate in scaled.T:
            owner = np.tile(owner, 2)
            side = np.floor(coordinate[owner]) + np.repeat([0, 1], len(nodes))
            distance = np.tile(distance, 2) + (side - coordinate[owner]) ** 2
            near = distance <= 1
            nodes = np.column_stack([np.tile(nodes, (2, 1)), side])[near]
            distance, owner = distance[near], owner[near]
            if len(nodes) > 100 * limit:
                return None
        found = np.unique(np.vstack([found, nodes]), axis=0)
        if len(found) > limit:
            return None
    return found * width


def subsample(points: np.ndarray, width: float, count: int) -> np.ndarray:
    """Up to `count` points that cover the rest, snapped to a grid so that none is anyone's data."""
    step = width * min(1, 2 / np.sqrt(points.shape[1]))  # snapping moves a point by under `width`
    nodes = np.unique(np.round(points[:: 1 + len(points) // CANDIDATES] / step), axis=0) * step
    distance, chosen = -np.linalg.norm(nodes - nodes.mean(axis=0), axis=1), []
    for _ in range(min(count, len(nodes))):
        chosen.append(distance.argmax())
        latest = np.linalg.norm(nodes - nodes[chosen[-1]], axis=1)
        distance = np.minimum(distance, latest) if len(chosen) > 1 else latest
    return nodes[chosen]


class Field(NamedTuple):
    """f(x) = Σ_c k(x, x_c) W_c, and the effective number of parameters of its fit."""

    weights: np.ndarray
    dimension: float


def fit_field(
    kernel: Kernel,
    centres: np.ndarray,
    points: np.ndarray,
    residuals: np.ndarray,
    importance: np.ndarray,
    norm: float,
) -> Field:
    """Minimise Σ importance (residuals − f(points))² subject to tr(Wᵀ K W) ≤ norm².

    `points`, `residuals` and `importance` are (d, n). In a basis where K is the identity this is a
    ridge regression for each coordinate, whose shared multiplier is the root of one equation.
    """
    values, axes = np.linalg.eigh(kernel(centres, centres.T))
    kept = values > 1e-9 * values[-1]  # the rest is rounding
    basis = axes[:, kept] / np.sqrt(values[kept])
    size = (len(points), basis.shape[1])
    gram, moment = np.zeros((*size, size[1])), np.zeros(size)
    for rows in np.array_split(np.arange(points.shape[1]), 1 + points.shape[1] // FEATURES):
        features = basis.T @ kernel(centres, points[:, rows])
        gram += np.array([features * w @ features.T for w in importance[:, rows]])
        moment += (importance * residuals)[:, rows] @ features.T
    spectrum, turns = np.linalg.eigh(gram)
    spectrum, pull = spectrum.clip(0), np.einsum("kij,ki->kj", turns, moment)

    def excess(log_ridge: float) -> float:
        return float(np.linalg.norm(pull / (spectrum + np.exp(log_ridge)))) - norm

    ridge = 1e-12 * spectrum.max()  # no less, since rounding blurs the spectrum
    if excess(np.log(ridge)) > 0:
        bracket = np.log([ridge, 2 * np.linalg.norm(pull) / norm])
        ridge = np.exp(scipy.optimize.brentq(excess, *bracket, xtol=1e-14))
    weights = basis @ np.einsum("kij,kj->ik", turns, pull / (spectrum + ridge))
    return Field(weights, float(np.sum(spectrum / (spectrum + ridge))))
