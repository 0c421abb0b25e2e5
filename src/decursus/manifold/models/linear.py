"""The Riemannian linear mixed model."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from decursus.base.arrays import Tensor, total
from decursus.base.errors import InputError
from decursus.geometry.algebra import diagonal, dot, gram, inverse, pooled, product, ratio, square
from decursus.geometry.space import Space
from decursus.manifold.core.centring import Centred, Development, centre, develop, misfit
from decursus.manifold.core.inputs import (
    Images,
    Invalid,
    Scale,
    Visits,
    check_rank,
    read_images,
    read_numbers,
    read_visits,
    varies_within,
)
from decursus.manifold.core.lines import Times
from decursus.manifold.core.voxels import Output, Scans, Task, over_voxels
from decursus.manifold.models import variance
from decursus.manifold.models.paths import check_voxels, find, follow, recall, remember, spread_over
from decursus.manifold.models.rows import level_design, magnitude, reduce, span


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
    coordinate, with levels taken at `x_mean`.
    """

    space: Space
    subject_ids: np.ndarray
    x_mean: np.ndarray
    base: np.ndarray
    intercept: np.ndarray
    slope: np.ndarray
    slope_se: np.ndarray
    shift: np.ndarray
    anchor: np.ndarray
    noise_sd: np.ndarray
    r2: np.ndarray
    converged: np.ndarray
    _settings: _Settings
    _population: dict[str, np.ndarray] = field(default_factory=dict)
    level_sd: np.ndarray | None = None
    slope_sd: np.ndarray | None = None
    slope_shift: np.ndarray | None = None

    def predict(self, x: Any, subject: Any = None) -> np.ndarray:
        """The expected scans (rows, *voxels, *point) of these subjects, or of an average one."""
        x = Scale(self.x_mean, np.ones(1)).apply(read_numbers("x", x, None))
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
        self, y: Any, subject: Any, x: Any, *, invalid: Invalid = "raise"
    ) -> LinearMixedFit:
        """The same population, with the subjects of these scans in place of the fitted ones."""
        images = read_images(y, self.space, invalid)
        check_voxels(images, self.r2.shape)
        x, visits = read_numbers("x", x, len(images.values)), read_visits(subject, len(y))
        found = _run(images, visits, x, self._settings, self._population)
        return replace(self, subject_ids=visits.ids, **found)


def fit_linear_mixed(
    y: Any,
    subject: Any,
    x: Any,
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
    images = read_images(y, space, invalid)
    x, visits = read_numbers("x", x, len(images.values)), read_visits(subject, len(images.values))
    r = 1.0 if r is None and not shrinkage else r
    if r is not None and not 0 <= r <= 1:
        raise InputError(f"r is a fraction between 0 and 1, not {r}.")
    check_rank("x", x, "is constant, or follows from the other columns. Leave it out.")
    within = varies_within(x, visits)
    if len(visits.ids) == len(x):
        raise InputError("Every subject has one scan, so there is no mixed model. Use fit_mglm.")
    if random_slopes and (r is not None or not within[0]):
        raise InputError("Random slopes need shrinkage, and a first x that varies within subjects.")
    why = "changes within subjects just as the others do. Give its value at the first scan instead."
    check_rank("the x that vary", (x - x[visits.rows[0]][visits.owner])[:, within], why)
    settings = _Settings(Scale.of(x), r, random_slopes, tuple(within.tolist()))
    found = _run(images, visits, x, settings, None)
    population = {name: found.pop(name) for name in list(found) if name.startswith("_")}
    for name in ("slope", "slope_se"):
        found[name] /= spread_over(settings.scale.sd, found[name])
    if random_slopes:
        found["slope_sd"] /= float(settings.scale.sd[0])
    return LinearMixedFit(
        images.space, visits.ids, settings.scale.mean, _settings=settings, _population=population,
        **found,
    )  # fmt: skip


def _run(images: Images, visits: Visits, x: np.ndarray, settings: _Settings, known: Any) -> Any:
    design = settings.scale.apply(x).T[:, visits.folded, None]
    shared = {"x": design, "r": settings.r}
    options = (settings.random_slopes, settings.within)
    task = Task(_fit, visits.folded, shared, options, known, columns=visits.columns)
    found = over_voxels(images, task)
    found["anchor"] = found["anchor"] * settings.scale.sd + settings.scale.mean
    if settings.random_slopes:
        found["slope_shift"] /= float(settings.scale.sd[0])
    return found


class _Solution(NamedTuple):
    """Coordinates at B. Slopes are (covariates, dim, voxels), and `influence` adds subjects."""

    levels: Tensor
    anchor: Tensor
    slope: Tensor
    own_slopes: Tensor
    population: dict[str, Tensor]
    summary: dict[str, Tensor]
    intercept: Tensor = None
    influence: Tensor = None
    estimable: Tensor = None


def _fit(
    space: Space, scans: Scans, shared: Any, known: Any, slopes: bool, within: tuple[bool, ...]
) -> Output:
    x, known = shared["x"], recall(known)
    centred = centre(space, scans, known.get("base"))
    split = develop(space, centred, scans.columns)
    times = Times.of(x[0], scans.present, scans.columns)
    if shared["r"] is None:
        fit = _shrunken(split, times, x, known, slopes, within)
    else:
        fit = _published(space, centred, split.levels, times, x, shared["r"], known)
    steps = x - times.by_scan(fit.anchor)
    course = dot(fit.slope[:, :, None, None], steps[:, None])
    course += times.by_scan(fit.own_slopes) * steps[0]
    squares = misfit(space, space.slide(-times.by_scan(fit.levels), centred.points), course)

    def vectors(coordinates: Tensor) -> Tensor:
        ones = [1] * (coordinates.ndim - 2)
        return space.vector(centred.base.reshape(space.dim, *ones, -1), coordinates)

    seen = times.count > 0 if shared["r"] is not None else centred.count > 0
    by_voxel = {name: centred.blank(value) for name, value in fit.summary.items()}
    by_voxel["r2"] = centred.r2(squares)
    by_voxel["converged"] = split.converged & fit.summary.get("converged", True)
    by_row = {
        "shift": space.unpack(jnp.where(seen, vectors(fit.levels), jnp.nan)),
        "anchor": jnp.moveaxis(fit.anchor, 0, -1),
    }
    if slopes:
        by_row["slope_shift"] = space.unpack(vectors(fit.own_slopes))
    if known:
        return Output(by_voxel, by_row)
    # The sandwich over subjects stays right when slopes vary or noise differs by direction.
    subjects = pooled((times.count > 0).astype(x.dtype))
    error = pooled(vectors(fit.influence.swapaxes(0, 1)) ** 2) * subjects / (subjects - 1)
    for name, value in {"slope": vectors(fit.slope.swapaxes(0, 1)), "slope_se": error**0.5}.items():
        by_row[name] = space.unpack(jnp.where(fit.estimable, value, jnp.nan))
    by_voxel["base"] = space.unpack(centred.blank(space.point(centred.base)))
    by_voxel["intercept"] = space.unpack(vectors(fit.intercept))
    return Output(by_voxel | remember({"base": centred.base, **fit.population}), by_row)


def _shrunken(
    split: Development, times: Times, x: Tensor, known: Any, slopes: bool, within: tuple[bool, ...]
) -> _Solution:
    y = times.by_scan(split.levels) + split.within
    unit = known.get("unit", magnitude(times, y))
    limits = known.get("span", span(times, x, within))
    design = level_design(times, x, limits)
    rows, left = reduce(times, x, y / unit, design, slopes)
    summary, influence, estimable = {}, None, None
    # Each covariate reports its slope within subjects if it has one, and otherwise that between.
    reported = 1 + np.arange(len(x)) + len(x) * np.array(within)
    if known:
        model = variance.Model(*(known[name] for name in variance.Model._fields))
    else:
        model, converged = variance.estimate(rows, left, penalised=False)
        influence, estimable = (each[reported] for each in variance.influence(rows, left, model))
        influence *= unit
        sds = jnp.sqrt(square(model.root.swapaxes(0, 1)) * model.noise) * unit
        summary = dict(zip(["level_sd", "slope_sd"], sds, strict=False))
        summary |= {"noise_sd": jnp.sqrt(model.noise) * unit, "converged": converged}
    effects, beta = variance.predict(rows, model)[0] * unit, model.coefficients * unit
    anchor, own = times.level(x), effects[1] if slopes else 0 * effects[0]
    levels = dot(beta[:, :, None], design[:, None]) + effects[0] + own * times.mean
    population = {"unit": unit, "span": limits, **model._asdict()}
    return _Solution(
        levels, anchor, beta[reported], own, population, summary, beta[0], influence, estimable
    )


def _published(
    space: Space, scans: Centred, means: Tensor, times: Times, x: Tensor, r: Tensor, known: Any
) -> _Solution:
    overall = known.get("overall", times.overall(times.level(x)))
    levels, anchor = r * means, r * times.level(x) + (1 - r) * overall[:, None]
    if known:
        return _Solution(levels, anchor, known["slope"], 0 * levels, {}, {})
    dx = ((x - times.by_scan(anchor)) * times.present).swapaxes(0, 1)
    dx = dx * (pooled(square(dx)) > 1e-10 * scans.count)[:, None]  # more than rounding
    logs = (space.seen_from(times.by_scan(levels), scans.points) * times.present).swapaxes(0, 1)
    solve = inverse(pooled(gram(dx, dx)))
    slope = product(solve, pooled(gram(dx, logs)))
    residuals = logs - product(dx, slope[:, :, None])
    freedom = scans.count - len(x) - 1 - r * (pooled(jnp.minimum(times.count, 1)) - 1)
    noise = ratio(pooled(total(square(residuals))), space.dim * freedom.astype(x.dtype))
    return _Solution(
        levels,
        anchor,
        slope,
        0 * levels,
        population={"overall": overall, "slope": slope},
        summary={"noise_sd": jnp.sqrt(noise)},
        intercept=-dot(slope, overall[:, None]),
        influence=product(solve[:, :, None], times.columns.by_group(gram(dx, residuals))),
        estimable=diagonal(solve) > 0,
    )
