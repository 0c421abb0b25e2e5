"""Each subject's slope over time, and the weight that their follow-up earns it.

    slope_i ~ N(x_i β, τ² + σ² / S_i),    S_i = Σ_j (t_ij − t̄_i)²

τ is how much true slopes differ, and σ the noise of one scan. Each voxel has its own, so that no
voxel's result depends on another. This is NumPy: the work is matrix products, with nothing to fuse.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax

from decursus.manifold.core import inputs

# Log odds of the share of noise in a typical subject's slope, over which the likelihood is summed.
ODDS = np.linspace(-7, 7, 36)
_UNIFORM = np.log(expit(ODDS) * expit(-ODDS))[:, None]  # a prior of the share, as a log density
QUANTILES = (np.arange(15) + 0.5) / 15
RANK = 1e-9  # of the greatest eigenvalue: less is a column that a voxel's subjects leave empty


class Slopes(NamedTuple):
    """`values` is (dim, voxels, subjects), and `spread` is S (voxels, subjects), or 0 for no slope.

    `squares` and `freedom` are of the scans around their subjects' lines. `typical` is a usual S,
    and is 0 if nobody has two times.
    """

    values: np.ndarray
    spread: np.ndarray
    squares: np.ndarray
    freedom: np.ndarray
    typical: float

    @classmethod
    def plain(cls, values: np.ndarray) -> Slopes:
        """Any values (subjects, voxels, dim) that are equally precise, with NaN for none."""
        present, nothing = np.isfinite(values).all(axis=-1).T, np.zeros(values.shape[1])
        return cls(np.where(present, values.T, 0.0), present.astype(float), nothing, nothing, 1.0)

    def at(self, voxels: slice | np.ndarray) -> Slopes:
        spread, squares, freedom = (x[voxels] for x in (self.spread, self.squares, self.freedom))
        return Slopes(self.values[:, voxels], spread, squares, freedom, self.typical)


class Weights(NamedTuple):
    """Inverse variances (voxels, subjects) up to a factor.

    `shares` (voxels, quantiles) are equally likely values of the share of noise behind them.
    `doubt` is the variance of the logarithm of an estimate's variance that is due to that share.
    """

    values: np.ndarray
    shares: np.ndarray
    doubt: np.ndarray


def subject_slopes(y: np.ndarray, subject: Any, time: ArrayLike) -> Slopes:
    """Least-squares slopes of y (scans, voxels, dim), in which NaN is a missing scan."""
    visits, times = inputs.read_visits(subject, len(y)), inputs.read_times(time, len(y))[:, 0]
    count, (_, voxels, dim) = len(visits.ids), y.shape
    values, spread = np.zeros((count, voxels, dim)), np.zeros((count, voxels))
    squares, freedom, planned = np.zeros(voxels), np.zeros(voxels), np.zeros(count)
    for k, rows in enumerate(np.split(visits.order, np.cumsum(visits.counts)[:-1])):
        t, seen = times[rows, None] - times[rows[0]], np.isfinite(y[rows]).all(axis=-1)
        scans, own = np.maximum(seen.sum(axis=0), 1), np.where(seen[..., None], y[rows], 0.0)
        own = own.astype(float)
        since = (t - (t * seen).sum(axis=0) / scans) * seen
        own = (own - own.sum(axis=0) / scans[:, None]) * seen[..., None]
        planned[k], reach = len(rows) * t.var(), (since**2).sum(axis=0)
        spread[k] = np.where(reach > 1e-12 * planned[k], reach, 0)
        values[k] = (since[..., None] * own).sum(axis=0) / np.where(spread[k], reach, np.inf)[
            :, None
        ]
        squares += ((own - since[..., None] * values[k]) ** 2).sum(axis=(0, 2))
        freedom += scans - 1 - (spread[k] > 0)
    typical = float(np.median(planned[planned > 0])) if planned.any() else 0.0
    return Slopes(values.T.copy(), spread.T.copy(), squares, freedom, typical)


def weigh(slopes: Slopes, design: np.ndarray, tested: int) -> Weights:
    """By the restricted likelihood of the share, with Jeffreys' prior for a proportion.

    `design` is (subjects, columns), and `doubt` is for its last `tested` columns. A posterior mean
    stays off 0 and 1, where the maximum often lies if subjects have two scans each.
    """
    odds, doubt = np.zeros((2, len(slopes.spread)))
    shares = np.zeros((len(odds), len(QUANTILES)))
    # Most voxels have the same scans, and so can share their normal equations.
    usual = slopes.spread[slopes.spread.sum(axis=1).argmax()]
    alike = (slopes.spread == usual).all(axis=1)
    for some, spread in ((alike, usual[None]), (~alike, slopes.spread[~alike])):
        if some.any():
            part = slopes.at(some)._replace(spread=spread)
            likelihood, variance = _profile(part, design, tested)
            posterior = softmax(likelihood + _UNIFORM / 2, axis=0)
            odds[some] = ODDS @ posterior
            # For predictions the prior is uniform: one that favours τ = 0 makes them too sure.
            uniform = softmax(likelihood + _UNIFORM, axis=0)
            below = uniform.cumsum(axis=0)[..., None] < QUANTILES
            shares[some] = expit(ODDS[below.sum(axis=0)])
            variance -= (posterior * variance).sum(axis=0)
            doubt[some] = (posterior * variance**2).sum(axis=0)
    return Weights(precisions(slopes, expit(odds[:, None])), shares, doubt)


def precisions(slopes: Slopes, share: np.ndarray | float) -> np.ndarray:
    """1 for a subject of typical follow-up."""
    return slopes.spread / ((1 - share) * slopes.spread + share * slopes.typical)


def normal_matrix(weights: np.ndarray, design: np.ndarray) -> np.ndarray:
    """XᵀWX, as (voxels, columns, columns)."""
    products = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
    return (weights @ products).reshape(len(weights), *design.shape[1:] * 2)


def whitener(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A with AAᵀ the pseudo-inverse of each matrix, and their ranks."""
    values, axes = np.linalg.eigh(gram)
    kept = values > RANK * values[:, -1:]
    return axes / np.sqrt(np.where(kept, values, np.inf))[:, None], kept.sum(axis=1)


def _profile(slopes: Slopes, design: np.ndarray, tested: int) -> tuple[np.ndarray, np.ndarray]:
    """At each of `ODDS`: the log likelihood, and the log variance of the tested estimates."""
    y, columns, present = slopes.values, design.shape[1], slopes.spread > 0
    squared, tiny, found = (y**2).sum(axis=0), np.finfo(float).tiny, []
    freedom = np.maximum(present.sum(axis=1) - columns, 0) + slopes.freedom
    for share in expit(ODDS):
        w = precisions(slopes, share)
        gram = normal_matrix(w, design)
        root = np.linalg.cholesky(gram + (RANK * gram[:, :1, :1] + 1e-30) * np.eye(columns))
        logs, undo = np.log(np.diagonal(root, axis1=1, axis2=2)), np.linalg.inv(root)
        if len(w) == 1:
            total, fitted = squared @ w[0], y @ (w.T * design @ undo[0].T)
        else:
            total, fitted = (squared * w).sum(axis=1), np.matvec(undo, (y * w) @ design)
        between = np.maximum(total - (fitted**2).sum(axis=(0, 2)), 1e-12 * total + tiny)
        noise = share * slopes.typical
        terms = np.log(np.where(present, w, 1)).sum(axis=1) - 2 * logs.sum(axis=1)
        terms = terms - slopes.freedom * np.log(noise)
        terms -= freedom * np.log(between + slopes.squares / noise)
        found.append((terms / 2, np.log(between) - 2 * logs[:, -tested:].mean(axis=1)))
    likelihood, variance = np.swapaxes(found, 0, 1)
    return likelihood, variance
