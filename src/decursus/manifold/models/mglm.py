"""The multivariate general linear model on a manifold (Kim et al., 2014)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from decursus.base.arrays import Tensor, total
from decursus.geometry.algebra import diagonal, dot, inverse, pooled, product, square
from decursus.geometry.space import Space
from decursus.manifold.core.centring import centre, tolerance
from decursus.manifold.core.inputs import Invalid, Scale, check_rank, read_images, read_numbers
from decursus.manifold.core.voxels import Output, Scans, iterate, over_voxels
from decursus.manifold.models.paths import spread_over

ITERATIONS = 200  # a cap: flat data needs one, and curved data a few


@dataclass(frozen=True, eq=False, repr=False)
class MGLMFit:
    """y ≈ Exp_base(Σ_k slope_k (x_k − x_mean_k)).

    `slope` is (covariates, *voxels, *point): tangent vectors at `base`, per unit of x.
    """

    space: Space
    x_mean: np.ndarray
    base: np.ndarray
    slope: np.ndarray
    r2: np.ndarray
    converged: np.ndarray

    def predict(self, x: ArrayLike) -> np.ndarray:
        """The expected scans at these covariates, as (rows, *voxels, *point)."""
        centred = Scale(self.x_mean, np.ones(1)).apply(read_numbers("x", x, None))
        return self.space.exp(self.base, np.tensordot(centred.astype(self.r2.dtype), self.slope, 1))


def fit_mglm(
    y: Tensor, x: ArrayLike, *, space: Space | None = None, invalid: Invalid = "raise"
) -> MGLMFit:
    """Minimise Σ d(y, Exp_P(Σ_k x_k V_k))² at each voxel, treating scans as independent.

    y is (scans, *voxels, *point), with NaN where a scan is missing. x is (scans,) or
    (scans, covariates), with no column for the intercept.
    """
    images = read_images(y, space, invalid)
    x = read_numbers("x", x, len(images.values))
    check_rank("x", x, "is constant, or follows from the other columns. Leave it out.")
    scale = Scale.of(x)
    design = np.column_stack([np.ones(len(x)), scale.apply(x)]).T[..., None]
    found = over_voxels(_fit, images, design=design)
    found["slope"] /= spread_over(scale.sd, found["slope"])
    return MGLMFit(images.space, scale.mean, **found)


def _fit(scans: Scans, design: Tensor) -> Output:
    space, centred = scans.space, centre(scans)
    weighted = design * scans.present
    solve = inverse(pooled(weighted[:, None] * design))

    def misses(coefficients: Tensor) -> Tensor:
        course = dot(coefficients[1:, :, None], design[1:, None])
        return space.seen_from(course, space.slide(-coefficients[0][:, None], centred.points))

    def advance(_: Tensor, state: tuple[Tensor, ...]) -> tuple[tuple[Tensor, ...], Tensor]:
        # The flat Hessian preconditions, and Barzilai and Borwein's secant allows for curvature.
        coefficients, step, before = state
        gradient = jax.grad(lambda c: (square(misses(c)) * scans.present).sum() / 2)(coefficients)
        change, direction = gradient - before, product(solve, gradient)
        gain = total(dot(step, change)) / total(dot(change, product(solve, change)))
        step = -direction * jnp.where(gain > 0, jnp.minimum(gain, 2), 1 / (1 + bend / 3))
        return (coefficients + step, step, gradient), ~(total(dot(direction, gradient)) > enough)

    spread, empty = centred.spread, centred.count == 0
    bend = space.curvature * spread / jnp.maximum(centred.count, 1)
    enough = tolerance(spread) ** 2 * (spread + (space.curvature > 0) * centred.count)
    start = product(solve, pooled(weighted[:, None] * centred.logs))
    (best, *_), done = iterate(advance, (start, 0 * start, 0 * start), empty, ITERATIONS)
    level, slopes = best[0], best[1:].swapaxes(0, 1)
    slopes = space.slide_vector(centred.base[:, None], space.vector(level[:, None], slopes))
    estimable = (diagonal(solve) > 0).all(axis=0)
    base = space.reached_from(centred.base, level)
    by_voxel = {
        "base": space.unpack(jnp.where(estimable, base, jnp.nan)),
        "r2": jnp.where(estimable, centred.r2(misses(best)), jnp.nan),
        "converged": centred.converged & done & jnp.isfinite(level).all(axis=0),
    }
    return Output(by_voxel, {"slope": space.unpack(jnp.where(estimable, slopes, jnp.nan))})
