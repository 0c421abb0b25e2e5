"""Permutation tests of any linear design, with weights and missing values that differ by voxel.

What is permuted is the tested columns, less their regression on the covariates: Smith's method in
Winkler et al. (2014). A subject's weight then stays with their value, and every sum that a
statistic needs is a product of one matrix of permuted columns with another of voxels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decursus.base.errors import InputError
from decursus.manifold.core.inputs import read_follow_up
from decursus.manifold.core.slopes import Slopes, normal_matrix, subject_slopes, whitener
from decursus.manifold.inference import enhancement
from decursus.manifold.inference.designs import LinearDesign
from decursus.manifold.inference.estimates import Estimates, estimate
from decursus.manifold.inference.permutation import TIE, family_wise, fdr, normal_score

FITTED = 2048  # voxels whose weights are estimated at once
WIDE, DEEP = 256, 256  # voxels and permutations in a block, which then stays in the cache
IMAGES = 2**26  # scores of whole images that are held at once, to be enhanced


@dataclass(frozen=True, eq=False, repr=False)
class LinearTest:
    """A test at each voxel, which is NaN where there is nothing to test.

    `difference` is (tested, *voxels), with a last axis for vectors, and `se` its standard error.
    One column of numbers has a signed t as its `statistic`, and anything else an F. `z` is the
    normal deviate that goes with it. `p` is by permutation, on both sides. Permutations are ranked
    by `score`, a quick approximation to z, whose greatest size in each is in `maxima`.
    """

    difference: np.ndarray
    se: np.ndarray
    statistic: np.ndarray
    z: np.ndarray
    p: np.ndarray
    score: np.ndarray
    maxima: np.ndarray
    subjects: np.ndarray
    tfce: np.ndarray | None = None
    tfce_p_fwe: np.ndarray | None = None

    @property
    def p_fwe(self) -> np.ndarray:
        """p-values that control the chance of any false positive among these voxels."""
        return family_wise(self.score, self.maxima)

    @property
    def p_fdr(self) -> np.ndarray:
        """p-values that control the false discovery rate among these voxels."""
        return fdr(self.p)


def linear_test(
    values: ArrayLike,
    design: LinearDesign,
    *,
    subject: Any = None,
    time: ArrayLike | None = None,
    vectors: bool = False,
    enhance: np.ndarray | None = None,
    permutations: int = 9999,
    seed: int = 0,
) -> LinearTest:
    """Test at each voxel whether values go with the design's tested columns.

    `values` is (subjects, voxels), with one more axis if they are `vectors`, and NaN for none.
    With `subject` and `time` its rows are scans. What is tested is then each subject's slope,
    weighted by their follow-up, and the design has the subjects in sorted order. For cluster
    enhancement, `enhance` is the mask whose voxels these are, in the order of `image[mask]`.
    """
    y = np.asarray(values)
    if y.ndim != 2 + vectors or y.dtype.kind not in "fiu":
        raise InputError(
            f"values must be numbers (rows, voxels{', dim' * vectors}), not {y.shape}."
        )
    if (subject is None) != (time is None):
        raise InputError("Give both subject and time, to test slopes, or neither.")
    if enhance is not None and np.count_nonzero(enhance) != y.shape[1]:
        raise InputError(f"The mask to enhance in does not have {y.shape[1]:,} voxels.")
    y = y if vectors else y[..., None]
    if time is not None:
        read_follow_up(subject, time, len(y))
    slopes = Slopes.plain(y) if time is None else subject_slopes(y, subject, time)
    fits, orders = fit_design(slopes, design), design.orders(permutations, seed)
    found = tally(fits, design, orders)
    found["difference"] = found["difference"] if vectors else found["difference"][..., 0]
    if enhance is not None:
        beside = enhancement.neighbours(np.asarray(enhance, bool))
        enhanced, maxima = enhance_images([fits], design, orders, beside)
        found |= {"tfce": enhanced, "tfce_p_fwe": family_wise(np.abs(enhanced), maxima)}
    return LinearTest(**found)


def fit_design(slopes: Slopes, design: LinearDesign) -> Estimates:
    """The estimates at all voxels."""
    voxels, count = slopes.spread.shape
    if count != len(design.tested):
        raise InputError(f"The design has {len(design.tested)} subjects, and the values {count}.")
    blocks = (slopes.at(slice(start, start + FITTED)) for start in range(0, voxels, FITTED))
    parts = [estimate(block, design.nuisance, design.tested) for block in blocks]
    return Estimates(*map(np.concatenate, zip(*parts, strict=True)))


def tally(fits: Estimates, design: LinearDesign, orders: np.ndarray) -> dict[str, np.ndarray]:
    """The fields of a `LinearTest`. A permutation that has no score counts against a finding."""
    size = np.abs if fits.signed else np.asarray
    score, reached = np.zeros((2, len(fits.f)), np.float32)
    maxima = np.full(len(orders), -np.inf, np.float32)
    for rows, voxels, scores in _scores(fits, design, orders, observed=True):
        scores = size(scores)
        if not rows.start:
            score[voxels] = scores[0]
        reached[voxels] += len(scores) - (scores < score[voxels] - TIE).sum(axis=0, dtype=np.int16)
        maxima[rows] = np.fmax(maxima[rows], np.fmax.reduce(scores, axis=1))
    variances = np.einsum("ab,vbc,ac->av", design.units, fits.covariance, design.units)
    return {
        "difference": np.einsum("ab,vbd->avd", design.units, fits.effect),
        "se": np.sqrt(variances),
        "statistic": fits.statistic,
        "z": fits.z,
        "p": np.where(np.isnan(score), np.nan, reached.astype(float) / len(orders)),
        "score": score,
        "maxima": maxima,
        "subjects": (fits.weights > 0).sum(axis=1),
    }


def enhance_images(
    chunks: Sequence[Estimates],
    design: LinearDesign,
    orders: np.ndarray,
    beside: np.ndarray,
    *,
    observed: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """The enhanced map of the first of `orders`, which may be the `observed`, and each one's peak.

    The chunks' voxels, one after another, are those of the image.
    """
    starts = np.cumsum([0, *(len(chunk.f) for chunk in chunks)])
    maxima: list[float] = []
    for some in np.array_split(orders, -(-len(orders) * starts[-1] // IMAGES)):
        images = np.empty((len(some), starts[-1]), np.float32)
        for start, fits in zip(starts, chunks, strict=False):
            part = images[:, start : start + len(fits.f)]
            for rows, voxels, scores in _scores(fits, design, some, observed and not maxima):
                part[rows, voxels] = scores if fits.signed else np.maximum(scores, 0)
        for image in images:
            enhanced = enhancement.enhance(image, beside)
            if not maxima:
                first = np.where(np.isnan(image), np.nan, enhanced)
            maxima.append(np.abs(enhanced).max())
    return first, np.array(maxima)


def _scores(
    fits: Estimates, design: LinearDesign, orders: np.ndarray, observed: bool
) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Blocks of (permutations, voxels), with their places."""
    q, columns = design.tested.shape[1], design.tested.T.astype(np.float32)[:, orders]
    products = {(a, b): columns[a] * columns[b] for a in range(q) for b in range(a + 1)}
    for voxels in (slice(start, start + WIDE) for start in range(0, len(fits.f), WIDE)):
        w = np.array(fits.weights[voxels])
        root, _ = whitener(normal_matrix(w.astype(float), design.nuisance))
        basis = (design.nuisance @ root * w[..., None]).T.astype(np.float32, order="C")
        residuals = np.ascontiguousarray(fits.residuals[voxels].transpose(1, 2, 0))
        freedom, adjusted, dimension = (
            np.where(np.isnan(fits.f[voxels]), np.nan, each[voxels]).astype(np.float32)
            for each in (fits.freedom, fits.adjusted, fits.dimension)
        )
        for rows in (slice(start, start + DEEP) for start in range(0, len(orders), DEEP)):
            squares = {pair: each[rows] @ w.T for pair, each in products.items()}
            ratio, sign = _explained(columns[:, rows], squares, basis, residuals)
            scores = _normal(ratio, q, dimension, freedom, fits.signed)
            if observed and not rows.start:  # only here can follow-up go with the design
                first = ratio[0] * freedom / adjusted
                scores[0] = _normal(first, q, dimension, adjusted, fits.signed)
            yield rows, voxels, np.copysign(scores, sign, out=scores) if fits.signed else scores


def _explained(
    columns: np.ndarray,
    squares: dict[tuple[int, int], np.ndarray],
    basis: np.ndarray,
    residuals: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """What the columns explain of the residuals over what they leave, and the first one's sign.

    This is Gram and Schmidt on their weighted products, at every permutation and voxel at once.
    """
    least = [1e-5 * squares[a, a] for a in range(len(columns))]
    for unit in basis:
        fitted = [column @ unit for column in columns]
        for a, b in squares:
            squares[a, b] -= fitted[a] * fitted[b]
    cross, explained = [column @ residuals for column in columns], np.zeros(1, np.float32)
    for a, own in enumerate(cross):
        pivot = squares[a, a]
        pivot[pivot <= least[a]] = np.nan
        explained = explained + np.einsum("dpv,dpv->pv", own, own) / pivot
        for b in range(a + 1, len(columns)):
            factor = squares[b, a] / pivot
            cross[b] -= factor * own
            for c in range(b, len(columns)):
                squares[c, b] -= factor * squares[c, a]
    return explained / np.maximum(1 - explained, 1e-6), cross[0][0]


def _normal(
    ratio: np.ndarray, tested: int, dimension: np.ndarray, freedom: np.ndarray, signed: bool
) -> np.ndarray:
    """Bartlett's likelihood ratio is near χ², and so its root is near normal."""
    chi_square = (dimension * (freedom + tested / 2) - 1) * np.log1p(ratio)
    if signed:
        return np.sqrt(chi_square, out=chi_square)
    with np.errstate(divide="ignore"):
        return normal_score(chi_square, dimension * tested)
