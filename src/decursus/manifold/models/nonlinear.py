"""The Riemannian nonlinear mixed model: a pace, an onset and a shift for each subject."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from decursus.base.arrays import Tensor, total
from decursus.base.errors import InputError
from decursus.geometry.algebra import dot, pooled, ratio, square
from decursus.geometry.space import Space
from decursus.manifold.core.centring import misfit
from decursus.manifold.core.inputs import (
    Images,
    Invalid,
    Scale,
    Visits,
    read_images,
    read_times,
    read_visits,
)
from decursus.manifold.core.lines import Times, change_p
from decursus.manifold.core.trend import Trend, find_trend, read_follow_up
from decursus.manifold.core.voxels import Output, Scans, Task, over_voxels
from decursus.manifold.models import variance
from decursus.manifold.models.paths import check_voxels, find, follow, recall, remember, spread_over
from decursus.manifold.models.rows import level_design, magnitude, reduce, span

BORROWED = 4  # degrees of freedom that the noise across the trend may lend to that along it


class _Settings(NamedTuple):
    scale: Scale
    shrinkage: bool
    ridge: float


@dataclass(frozen=True, eq=False, repr=False)
class NonlinearMixedFit:
    """y_ij ≈ Exp_Bi(Γ(velocity) pace_i (t_ij − onset_i)), where B_i = Exp_base(shift_i).

    `velocity` and `shift` are tangent at `base`, the mean of all scans, which the average subject
    passes at `reference_time`. `speed` is the velocity's length. Pace and onset are NaN where the
    voxel is not `changing`, and onset also where the subject's pace cannot be told from 0.
    `shift_se` and `noise_sd` are for one coordinate, the latter along the trend.
    """

    space: Space
    subject_ids: np.ndarray
    base: np.ndarray
    velocity: np.ndarray
    speed: np.ndarray
    reference_time: np.ndarray
    change_p: np.ndarray
    changing: np.ndarray
    noise_sd: np.ndarray
    r2: np.ndarray
    converged: np.ndarray
    pace: np.ndarray
    pace_se: np.ndarray
    onset: np.ndarray
    onset_se: np.ndarray
    shift: np.ndarray
    shift_se: np.ndarray
    _lines: np.ndarray
    _settings: _Settings
    _population: dict[str, np.ndarray]

    def predict(self, time: Any, subject: Any = None) -> np.ndarray:
        """The expected scans (rows, *voxels, *point) of these subjects, or of an average one."""
        time = self._settings.scale.apply(read_times(time, None))[:, 0]
        if subject is None:
            lines, shift = self._population["_line"][None], np.zeros_like(self.base)[None]
        else:
            index = find(self.subject_ids, subject, len(time))
            lines, shift = self._lines[index], self.shift[index]
        position = lines[..., 0] + lines[..., 1] * spread_over(time, lines[..., 0])
        position *= np.sign(self._population["_line"][..., 1])
        heading = self.velocity / spread_over(np.where(self.speed == 0, 1, self.speed), self.base)
        return follow(self.space, self.base, shift, spread_over(position, shift) * heading)

    def personalize(
        self, y: Any, subject: Any, time: Any, *, invalid: Invalid = "raise"
    ) -> NonlinearMixedFit:
        """The same population, with the subjects of these scans in place of the fitted ones."""
        images = read_images(y, self.space, invalid)
        check_voxels(images, self.r2.shape)
        visits, time = read_visits(subject, len(y)), read_times(time, len(y))
        found = _run(images, visits, time, self._settings, self._population)
        return replace(self, subject_ids=visits.ids, **_blank(found, self.changing))


def fit_nonlinear_mixed(
    y: Any,
    subject: Any,
    time: Any,
    *,
    shrinkage: bool = True,
    ridge: float = 0.0,
    level: float = 0.05,
    space: Space | None = None,
    invalid: Invalid = "raise",
) -> NonlinearMixedFit:
    """Fit one geodesic at each voxel, and each subject's pace, onset and shift on it.

    y is (scans, *voxels, *point), with NaN where a scan is missing. By default subjects' effects
    shrink by variances estimated at the voxel. `shrinkage=False` is the published estimator: a
    free line for each subject, and shifts divided by 1 + `ridge`. A voxel is `changing` where the
    test for no change rejects at `level`.
    """
    images = read_images(y, space, invalid)
    visits, time = read_follow_up(subject, time, len(images.values))
    if not ridge >= 0 or (ridge and shrinkage):
        raise InputError("ridge must be at least 0, and goes with shrinkage=False.")
    if not 0 < level <= 1:
        raise InputError(f"level is a probability, not {level}.")
    settings = _Settings(Scale.of(time), bool(shrinkage), ridge)
    found = _run(images, visits, time, settings, None)
    population = {k: found.pop(k) for k in list(found) if k.startswith("_") and k != "_lines"}
    p = change_p(found.pop("change"))
    changing = (p <= level) & (found["speed"] > 0)
    found = _blank(found, changing) | {"change_p": p, "changing": changing}
    return NonlinearMixedFit(
        images.space, visits.ids, _settings=settings, _population=population, **found
    )


def _run(images: Images, visits: Visits, time: np.ndarray, settings: _Settings, known: Any) -> Any:
    scale = settings.scale
    shared = {
        "time": scale.apply(time)[visits.folded],
        "ridge": settings.ridge,
        "unit": scale.sd[0],
    }
    task = Task(_fit, visits.folded, shared, (settings.shrinkage,), known, columns=visits.columns)
    found = over_voxels(images, task)
    for name in found.keys() & {"onset", "reference_time"}:
        found[name] = np.asarray(found[name] + scale.mean[0])  # in double: the origin may be far
    return found


def _blank(found: dict[str, Any], changing: np.ndarray) -> dict[str, Any]:
    for name in found.keys() & {"pace", "pace_se", "onset", "onset_se", "reference_time"}:
        np.copyto(found[name], np.nan, where=~changing)
    return found


class _Lines(NamedTuple):
    """Each subject's position at time 0 and rate, with their covariance, and the average line."""

    position: Tensor
    rate: Tensor
    covariance: Tensor
    known_rate: Tensor
    population: dict[str, Tensor]


def _fit(space: Space, scans: Scans, shared: Any, known: Any, shrinkage: bool) -> Output:
    time, known = shared["time"], recall(known)
    trend = find_trend(space, scans, time, known)
    times, shifts = trend.times, trend.across(trend.split.levels)
    across = known or _variances_across(trend, shifts)
    kept = 1 / (1 + shared["ridge"])
    if shrinkage:
        kept = ratio(
            across["shifts"] * times.count, across["shifts"] * times.count + across["scans"]
        )
    shifts = kept * shifts
    points = space.slide(-times.by_scan(shifts), trend.scans.points)
    z = trend.along(space.chart(points))
    lines = (_shrunken if shrinkage else _free)(times, time, z, across["scans"], space.dim, known)
    position = times.by_scan(lines.position) + times.by_scan(lines.rate) * time
    course = position * trend.direction[:, None, None]
    population, base = across | lines.population, trend.scans.base

    start, speed = population["line"]
    seen, crossing = times.count > 0, -lines.position / lines.rate
    (of_position, between), (_, of_rate) = lines.covariance
    onset_variance = of_position + 2 * crossing * between + crossing**2 * of_rate
    has_pace = seen & lines.known_rate
    has_onset = has_pace & (lines.rate**2 > 1.96**2 * of_rate)
    if shrinkage:
        shift_variance = (1 - kept) * across["shifts"]
    else:
        shift_variance = kept**2 * across["scans"] / times.count
    by_row = {
        "pace": jnp.where(has_pace, lines.rate / speed, jnp.nan),
        "pace_se": jnp.where(has_pace, _root(of_rate / speed**2), jnp.nan),
        "onset": jnp.where(has_onset, crossing * shared["unit"], jnp.nan),
        "onset_se": jnp.where(has_onset, _root(onset_variance / lines.rate**2), jnp.nan)
        * shared["unit"],
        "shift": space.unpack(jnp.where(seen, space.vector(base[:, None], shifts), jnp.nan)),
        "shift_se": jnp.where(seen, _root(shift_variance), jnp.nan),
        "_lines": jnp.stack([lines.position, lines.rate], axis=-1),
    }
    by_voxel = {
        "r2": trend.scans.r2(misfit(space, points, course)),
        "converged": trend.split.converged & population.pop("converged", True),
    }
    if known:
        return Output(by_voxel, by_row)
    measured = jnp.where(pooled(times.spread) > 0, speed / shared["unit"], jnp.nan)
    by_voxel |= {
        "base": space.unpack(trend.scans.blank(space.point(base))),
        "velocity": space.unpack(space.vector(base, measured * trend.direction)),
        "speed": jnp.abs(measured),
        "reference_time": -start / speed * shared["unit"],
        "noise_sd": trend.scans.blank(population.pop("noise_sd")),
        "change": trend.change(),
    }
    return Output(
        by_voxel | remember(population | {"base": base, "direction": trend.direction}), by_row
    )


def _root(variance: Tensor) -> Tensor:
    return jnp.sqrt(jnp.maximum(variance, 0))


def _variances_across(trend: Trend, shifts: Tensor) -> dict[str, Tensor]:
    """The variance of a scan and of a true shift in one direction across the trend, by moments."""
    count, directions = trend.times.count, len(shifts) - 1
    subjects = pooled(jnp.minimum(count, 1))
    squares = pooled(total(square(trend.across(trend.split.within))))
    noise = ratio(squares, directions * (pooled(count) - subjects - 1))
    spread = ratio(pooled(square(shifts)), directions * (subjects - 1))
    blur = noise * ratio(pooled(ratio(1, count)), subjects)
    # An estimate of 0 would claim that shifts are known exactly, so keep to its standard error.
    least = blur * jnp.sqrt(ratio(2, directions * subjects))
    return {"scans": noise, "shifts": jnp.maximum(spread - blur, least / 2)}


def _shrunken(
    times: Times, time: Tensor, z: Tensor, across: Tensor, dim: int, known: Any
) -> _Lines:
    unit = known.get("unit", magnitude(times, z[None]))
    limits = known.get("span", span(times, time[None], (True,)))
    design = level_design(times, time[None], limits)
    rows, left = reduce(times, time[None], z[None] / unit, design, slopes=True)
    if known:
        model, population = variance.Model(*(known[name] for name in variance.Model._fields)), {}
    else:
        # Two scans each say little about how much of a slope is noise.
        lent = jnp.maximum(BORROWED - left.freedom, 0) * (dim > 1)
        left = left._replace(
            squares=left.squares + lent * across / unit**2, freedom=left.freedom + lent
        )
        model, converged = variance.estimate(rows, left, penalised=True)
        population = {"unit": unit, "span": limits, "converged": converged, **model._asdict()}
        population["noise_sd"] = jnp.sqrt(model.noise) * unit
    effects, covariance = variance.predict(rows, model)
    beta, (level, rate) = model.coefficients[:, 0] * unit, effects[:, 0] * unit
    start, speed = beta[0], beta[-1]
    position = dot(beta[:, None], design) - speed * times.mean + level
    population["line"] = jnp.stack([start, speed])
    return _Lines(position, speed + rate, covariance * unit**2, True, population)


def _free(times: Times, time: Tensor, z: Tensor, across: Tensor, dim: int, known: Any) -> _Lines:
    level, own = times.level(z[None])[0], times.slope(z[None])[0]
    moves, speed = times.spread > 0, times.pooled_slope(own)
    left = (z - times.by_scan(level)) * times.present - times.by_scan(own) * times.deviation
    freedom = pooled(times.count - jnp.minimum(times.count, 1) - moves)
    if dim == 1:  # with two scans each, all that can be said is that slopes may be all noise
        across = ratio(pooled((own - speed) ** 2 * times.spread), pooled(moves.astype(z.dtype)) - 1)
    noise = jnp.where(freedom > 0, ratio(pooled(square(left)), freedom), across)
    line = jnp.stack([times.overall(level - speed * times.mean), speed])
    population = known or {"line": line, "noise": noise, "noise_sd": jnp.sqrt(noise)}
    rate, of_rate = (
        jnp.where(moves, own, population["line"][1]),
        ratio(population["noise"], times.spread),
    )
    of_position = ratio(population["noise"], times.count) + times.mean**2 * of_rate
    covariance = [[of_position, -times.mean * of_rate], [None, of_rate]]
    return _Lines(level - rate * times.mean, rate, covariance, moves, population)
