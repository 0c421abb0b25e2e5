"""Weighted least squares at each voxel, with its t or F statistic."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, ndtri

from decursus.manifold.core.slopes import Slopes, normal_matrix, weigh, whitener
from decursus.manifold.core.trend import effective_dimension

CONSTANT = 1e-10  # of the sum of squares: what single precision leaves of values that are all equal


class Estimates(NamedTuple):
    """Arrays whose first axis is the voxels. Where nothing can be tested, `f` is NaN.

    `effect` is (voxels, tested, dim), and `covariance` is that of one coordinate of it.
    F has `dimension` times `tested` and `dimension` times `adjusted` degrees of freedom.
    `residuals` (voxels, dim, subjects) are those under the null, weighted and of unit length.
    """

    effect: np.ndarray
    covariance: np.ndarray
    f: np.ndarray
    dimension: np.ndarray
    freedom: np.ndarray
    adjusted: np.ndarray
    shares: np.ndarray  # as in `Weights`
    weights: np.ndarray
    residuals: np.ndarray

    @property
    def signed(self) -> bool:
        return self.effect.shape[1:] == (1, 1)

    @property
    def statistic(self) -> np.ndarray:
        """t if it is `signed`, and otherwise F."""
        return np.sign(self.effect[:, 0, 0]) * np.sqrt(self.f) if self.signed else self.f

    @property
    def p(self) -> np.ndarray:
        """By the F law, without permutations."""
        return fdtrc(self.dimension * self.effect.shape[1], self.dimension * self.adjusted, self.f)

    @property
    def z(self) -> np.ndarray:
        """The normal deviate with that p-value, on two sides if it is `signed`."""
        p = np.maximum(self.p, 1e-300)
        if self.signed:
            return np.sign(self.effect[:, 0, 0]) * -ndtri(p / 2)
        return -ndtri(np.minimum(p, 1 - 1e-12))


def estimate(slopes: Slopes, nuisance: np.ndarray, tested: np.ndarray) -> Estimates:
    """The scale is that of the residuals, so with equal follow-up this is ordinary least squares.

    Otherwise it is Knapp and Hartung's test. Estimated weights cost degrees of freedom, by
    Satterthwaite's rule, and most where follow-up goes with what is tested.
    """
    design, (dim, _, _), q = np.column_stack([nuisance, tested]), slopes.values.shape, len(tested.T)
    w, shares, doubt = weigh(slopes, design, q)
    if (
        nuisance.size
    ):  # weights that had seen the tested columns would favour them over permuted ones
        w, shares, _ = weigh(slopes, nuisance, 1)
    y, gram, k = slopes.values.swapaxes(0, 1), normal_matrix(w, design), len(nuisance.T)

    def regress(columns: int) -> tuple[np.ndarray, ...]:
        (root, rank), x = whitener(gram[:, :columns, :columns]), design[:, :columns]
        inverse = root @ root.mT
        coefficients = _times(y * w[:, None], x) @ inverse
        left = y - _times(coefficients, x.T)
        return coefficients, inverse, rank, left, np.einsum("vds,vds,vs->v", left, left, w)

    *_, fewer, residuals, total = regress(k) if k else (0, y, ((y**2).sum(axis=1) * w).sum(axis=1))
    coefficients, inverse, rank, _, squares = regress(k + q)
    count = (w > 0).sum(axis=1)
    size = np.einsum("vds,vds,vs->v", y, y, w)
    known = np.where(rank == fewer + q, 1, np.nan)
    varies = (total > CONSTANT * size) & (count > rank + 1)
    freedom = np.maximum(count - rank, 1)
    variance = known * np.where(count > rank, squares / (freedom * dim), np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        f = np.maximum(total - squares, 0) / np.maximum(squares, CONSTANT * total) * freedom / q
        residuals = np.nan_to_num(residuals / np.sqrt(total)[:, None, None])
    white = (residuals * np.sqrt(w)[:, None]).transpose(1, 2, 0)
    return Estimates(
        effect=coefficients[..., k:].mT * known[:, None, None],
        covariance=inverse[:, k:, k:] * variance[:, None, None],
        f=np.where(varies, f * known, np.nan),
        dimension=effective_dimension(white, np.maximum(count, 1.0)),
        freedom=freedom,
        adjusted=np.maximum(2 / (2 / freedom + doubt), 1),
        shares=shares,
        weights=w.astype(np.float32),
        residuals=(residuals * w[:, None]).astype(np.float32),
    )


def _times(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """As one large product, not a small one for each voxel."""
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(*stack.shape[:-1], -1)
