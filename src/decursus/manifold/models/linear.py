"""The Riemannian linear mixed model."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from decursus.base.arrays import Tensor
from decursus.base.errors import InputError
from decursus.geometry.algebra import diagonal, dot, pooled, product, ratio, square
from decursus.geometry.space import Space
from decursus.manifold.core import inputs
from decursus.manifold.core.inputs import Images, Invalid, Scale, Visits, check_rank
from decursus.manifold.core.trend import Trend, find_trend, for_rows
from decursus.manifold.core.voxels import Output, Population, Scans, over_voxels
from decursus.manifold.models import variance
from decursus.manifold.models.paths import check_voxels, find, follow, spread_over
from decursus.manifold.models.rows import regress_within, summarise


class _Settings(NamedTuple):
    scale: Scale
    r: float | None
    random_slopes: bool
    within: tuple[bool, ...]


@dataclass(frozen=True, eq=False, repr=False)
class LinearMixedFit:
    """y_ij ≈ Exp_Bi(Γ(slope) · (x_ij − anchor_i)), where B_i = Exp_base(shift_i).

    Vectors are tangent at `base`, the mean of all scans. `slope` and its standard error are
    (covariates, *voxels, *point), per unit of x. With random slopes, `slope_shift` is what each
    subject adds to the first. `anchor` is (subjects, *voxels, covariates). The SDs are for one
    coordinate, with levels taken at `x_mean`. `slope_covariance` is (covariates, *voxels, dim, dim)
    in orthonormal coordinates, and its tests have `freedom` (covariates, *voxels).
    """

    space: Space
    subject_ids: np.ndarray
    x_mean: np.ndarray
    _settings: _Settings
    base: np.ndarray
    intercept: np.ndarray
    slope: np.ndarray
    slope_se: np.ndarray
    slope_covariance: np.ndarray
    freedom: np.ndarray
    shift: np.ndarray
    anchor: np.ndarray
    noise_sd: np.ndarray
    r2: np.ndarray
    converged: np.ndarray
    _population: Population
    level_sd: np.ndarray | None = None
    slope_sd: np.ndarray | None = None
    slope_shift: np.ndarray | None = None

    def predict(self, x: ArrayLike, subject: Any = None) -> np.ndarray:
        """The expected scans (rows, *voxels, *point) of these subjects, or of an average one."""
        x = Scale(self.x_mean, np.ones(1)).apply(inputs.read_numbers("x", x, None))
        if subject is None:
            travel = np.tensordot(x.astype(self.r2.dtype), self.slope, 1)
            return follow(self.space, self.base, self.intercept, travel)
        index = find(self.subject_ids, subject, len(x))
        shift, anchor = self.shift[index], np.moveaxis(self.anchor[index] - self.x_mean, -1, 0)
        steps = [
            spread_over(column, shift) - spread_over(at, shift)
            for column, at in zip(x.T, anchor, strict=True)
        ]
        # A covariate that the published estimator leaves in the level has no slope, and no step.
        pairs = zip(steps, self.slope, strict=True)
        parts = [np.where(np.isnan(v) & (abs(step) < 1e-4), 0, step * v) for step, v in pairs]
        travel = np.sum(parts, axis=0)
        if self.slope_shift is not None:
            travel = travel + steps[0] * self.slope_shift[index]
        return follow(self.space, self.base, shift, travel)

    def personalize(
        self, y: Tensor, subject: Any, x: ArrayLike, *, invalid: Invalid = "raise"
    ) -> LinearMixedFit:
        """The same population, with the subjects of these scans in place of the fitted ones."""
        images = inputs.read_images(y, self.space, invalid)
        check_voxels(images, self.r2.shape)
        x, visits = inputs.read_numbers("x", x, len(y)), inputs.read_visits(subject, len(y))
        found = _run(images, visits, x, self._settings, self._population)
        return replace(self, subject_ids=visits.ids, **found)


def fit_linear_mixed(
    y: Tensor,
    subject: Any,
    x: ArrayLike,
    *,
    shrinkage: bool = True,
    r: float | None = None,
    random_slopes: bool = False,
    space: Space | None = None,
    invalid: Invalid = "raise",
) -> LinearMixedFit:
    """Fit a common slope with a level for each subject, at each voxel.

    By default the slope is that within subjects, and levels shrink towards a regression on the
    subjects' mean x. A covariate that is constant within subjects gets its slope between them.
    `random_slopes` lets the first covariate's slope differ by subject.

    `shrinkage=False` or a given `r` is the published estimator: each level lies a fraction r
    (default 1) of the way from the mean of all scans to the subject's own.
    """
    images = inputs.read_images(y, space, invalid)
    x = inputs.read_numbers("x", x, len(images.values))
    visits = inputs.read_visits(subject, len(x))
    r = 1.0 if r is None and not shrinkage else r
    if r is not None and not 0 <= r <= 1:
        raise InputError(f"r is a fraction between 0 and 1, not {r}.")
    check_rank("x", x, "is constant, or follows from the other columns. Leave it out.")
    within = visits.change(x).any(axis=0)
    if len(visits.ids) == len(x):
        raise InputError("Every subject has one scan, so there is no mixed model. Use fit_mglm.")
    if random_slopes and (r is not None or not within[0]):
        raise InputError("Random slopes need shrinkage, and a first x that varies within subjects.")
    why = "changes within subjects just as the others do. Give its value at the first scan instead."
    check_rank("the x that vary", visits.change(x)[:, within], why)
    settings = _Settings(Scale.of(x), r, random_slopes, tuple(within.tolist()))
    found = _run(images, visits, x, settings, {})
    for name in ("slope", "slope_se"):
        found[name] /= spread_over(settings.scale.sd, found[name])
    found["slope_covariance"] /= spread_over(settings.scale.sd**2, found["slope_covariance"])
    if random_slopes:
        found["slope_sd"] /= float(settings.scale.sd[0])
    return LinearMixedFit(images.space, visits.ids, settings.scale.mean, settings, **found)


def _run(
    images: Images, visits: Visits, x: np.ndarray, settings: _Settings, known: Population
) -> dict[str, Any]:
    (scale, r, slopes, within), columns = settings, visits.columns
    x = scale.apply(x).T[:, columns.members, None]
    found = over_voxels(_fit, images, slopes, within, columns=columns, known=known, x=x, r=r)
    found["anchor"] = found["anchor"] * scale.sd + scale.mean
    if slopes:
        found["slope_shift"] /= float(scale.sd[0])
    return found


class _Solution(NamedTuple):
    """Coordinates at B. Slopes are (covariates, dim, voxels), and `influence` adds subjects."""

    levels: Tensor
    anchor: Tensor
    slope: Tensor
    own_slopes: Tensor
    intercept: Tensor
    influence: Tensor
    estimable: Tensor
    sds: dict[str, Tensor]
    population: Population
    converged: Tensor = True


def _fit(scans: Scans, slopes: bool, within: tuple[bool, ...], x: Tensor, r: Tensor) -> Output:
    space, known, trend = scans.space, scans.known, find_trend(scans, x[0])
    centred, times = trend.scans, trend.times
    if r is None:
        fit, seen = _shrunken(trend, x, slopes, within, known), centred.count > 0
    else:
        fit, seen = _published(space, trend, x, r, known), times.count > 0
    steps = x - times.by_scan(fit.anchor)
    course = dot(fit.slope[:, :, None, None], steps[:, None])
    course += times.by_scan(fit.own_slopes) * steps[0]
    misses = space.seen_from(course, space.slide(-times.by_scan(fit.levels), centred.points))

    def vectors(coordinates: Tensor) -> Tensor:
        return space.vector(for_rows(centred.base, coordinates), coordinates)

    by_voxel = {"r2": centred.r2(misses), "converged": trend.converged & fit.converged}
    by_row = {
        "shift": space.unpack(jnp.where(seen, vectors(fit.levels), jnp.nan)),
        "anchor": jnp.moveaxis(fit.anchor, 0, -1),
    }
    if slopes:
        by_row["slope_shift"] = space.unpack(vectors(fit.own_slopes))
    if known:
        return Output(by_voxel, by_row)
    # The sandwich over subjects stays right when slopes vary or noise differs by direction.
    squares = pooled(vectors(fit.influence.swapaxes(0, 1)) ** 2)
    error = (squares * times.subjects / (times.subjects - 1)) ** 0.5
    for name, value in {"slope": vectors(fit.slope.swapaxes(0, 1)), "slope_se": error}.items():
        by_row[name] = space.unpack(jnp.where(fit.estimable, value, jnp.nan))
    # A slope between subjects shares their degrees of freedom with every covariate's mean.
    freedom = times.subjects - np.where(within, 1, 1 + len(x))[:, None].astype(np.float32)
    products = pooled(fit.influence[:, :, None] * fit.influence[:, None])
    products *= jnp.where(fit.estimable & (freedom > 0), times.subjects / freedom, jnp.nan)[
        :, None, None
    ]
    by_row |= {"slope_covariance": jnp.moveaxis(products, -1, 1), "freedom": freedom}
    by_voxel |= {name: centred.blank(sd) for name, sd in fit.sds.items()}
    by_voxel["base"] = space.unpack(centred.blank(space.point(centred.base)))
    by_voxel["intercept"] = space.unpack(vectors(fit.intercept))
    return Output(by_voxel, by_row, fit.population | {"base": centred.base})


def _shrunken(
    trend: Trend, x: Tensor, slopes: bool, within: tuple[bool, ...], known: Population
) -> _Solution:
    times = trend.times
    rows = summarise(times, x, times.by_scan(trend.levels) + trend.within, within, slopes, known)
    fit = variance.fit(rows, known, penalised=False)
    influence, estimable = variance.influence(rows, fit.population["model"])
    # Each covariate reports its slope within subjects if it has one, and otherwise that between.
    reported = 1 + np.arange(len(x)) + len(x) * np.array(within)
    own = fit.effects[1] if slopes else 0 * fit.effects[0]
    return _Solution(
        levels=fit.levels + fit.effects[0] + own * times.mean,
        anchor=times.level(x),
        slope=fit.coefficients[reported],
        own_slopes=own,
        intercept=fit.coefficients[0],
        influence=influence[reported],
        estimable=estimable[reported],
        sds=dict(zip(["level_sd", "slope_sd"], fit.sds, strict=False), noise_sd=fit.noise_sd),
        population=fit.population,
        converged=fit.converged,
    )


def _published(space: Space, trend: Trend, x: Tensor, r: Tensor, known: Population) -> _Solution:
    scans, times = trend.scans, trend.times
    overall: Tensor = known.get("overall", times.overall(times.level(x)))
    levels, anchor = r * trend.levels, r * times.level(x) + (1 - r) * overall[:, None]
    dx = (x - times.by_scan(anchor)) * times.present
    dx *= for_rows(pooled(square(dx.swapaxes(0, 1))) > 1e-10 * scans.count, dx)  # above rounding
    logs = space.seen_from(times.by_scan(levels), scans.points) * times.present
    fit = regress_within(times, dx, logs)
    freedom = scans.count - len(x) - 1 - r * (times.subjects - 1)
    return _Solution(
        levels,
        anchor,
        slope=known.get("slope", fit.estimate),
        own_slopes=0 * levels,
        intercept=-dot(fit.estimate, overall[:, None]),
        influence=product(fit.covariance[:, :, None], fit.scores),
        estimable=diagonal(fit.covariance) > 0,
        sds={"noise_sd": jnp.sqrt(ratio(fit.squares, space.dim * freedom))},
        population={"overall": overall, "slope": fit.estimate},
    )
