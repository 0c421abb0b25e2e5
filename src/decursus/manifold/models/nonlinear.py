"""The Riemannian nonlinear mixed model: a pace, an onset and a shift for each subject."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from decursus.base.arrays import Tensor, total
from decursus.base.errors import InputError
from decursus.geometry.algebra import pooled, ratio, square
from decursus.geometry.space import Space
from decursus.manifold.core import inputs
from decursus.manifold.core.inputs import Images, Invalid, Scale, Visits
from decursus.manifold.core.trend import Times, Trend, change_p, find_trend
from decursus.manifold.core.voxels import Output, Population, Scans, over_voxels
from decursus.manifold.models import variance
from decursus.manifold.models.paths import check_voxels, find, follow, spread_over
from decursus.manifold.models.rows import summarise

BORROWED = 4  # degrees of freedom that the noise across the trend may lend to that along it
CRITICAL = 1.96  # standard errors: a pace nearer to 0 gives an onset with no finite 95% interval


class Settings(NamedTuple):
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
    _settings: Settings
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
    _line: np.ndarray
    _population: Population

    def predict(self, time: ArrayLike, subject: Any = None) -> np.ndarray:
        """The expected scans (rows, *voxels, *point) of these subjects, or of an average one."""
        time = self._settings.scale.apply(inputs.read_times(time, None))[:, 0]
        if subject is None:
            lines, shift = self._line[None], np.zeros_like(self.base)[None]
        else:
            index = find(self.subject_ids, subject, len(time))
            lines, shift = self._lines[index], self.shift[index]
        position = lines[..., 0] + lines[..., 1] * spread_over(time, lines[..., 0])
        position *= np.sign(self._line[..., 1])
        heading = self.velocity / spread_over(np.where(self.speed == 0, 1, self.speed), self.base)
        return follow(self.space, self.base, shift, spread_over(position, shift) * heading)

    def personalize(
        self, y: Tensor, subject: Any, time: ArrayLike, *, invalid: Invalid = "raise"
    ) -> NonlinearMixedFit:
        """The same population, with the subjects of these scans in place of the fitted ones."""
        images = inputs.read_images(y, self.space, invalid)
        check_voxels(images, self.r2.shape)
        visits, time = inputs.read_visits(subject, len(y)), inputs.read_times(time, len(y))
        found = run(images, visits, time, self._settings, self._population)
        return replace(self, subject_ids=visits.ids, **blank(found, self.changing))


def fit_nonlinear_mixed(
    y: Tensor,
    subject: Any,
    time: ArrayLike,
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
    images = inputs.read_images(y, space, invalid)
    visits, time = inputs.read_follow_up(subject, time, len(images.values))
    if not ridge >= 0 or (ridge and shrinkage):
        raise InputError("ridge must be at least 0, and goes with shrinkage=False.")
    if not 0 < level <= 1:
        raise InputError(f"level is a probability, not {level}.")
    settings = Settings(Scale.of(time), bool(shrinkage), ridge)
    found = run(images, visits, time, settings, {})
    p = change_p(found.pop("change"))
    changing = (p <= level) & (found["speed"] > 0)
    found = blank(found, changing) | {"change_p": p, "changing": changing}
    return NonlinearMixedFit(images.space, visits.ids, settings, **found)


def run(
    images: Images, visits: Visits, time: np.ndarray, settings: Settings, known: Population
) -> dict[str, Any]:
    (scale, shrinkage, ridge), columns = settings, visits.columns
    shared = {"time": scale.apply(time)[columns.members], "ridge": ridge, "unit": scale.sd[0]}
    found = over_voxels(_fit, images, shrinkage, columns=columns, known=known, **shared)
    for name in found.keys() & {"onset", "reference_time"}:
        found[name] = np.asarray(found[name] + scale.mean[0])  # in double: the origin may be far
    return found


def blank(found: dict[str, Any], changing: np.ndarray) -> dict[str, Any]:
    for name in found.keys() & {"pace", "pace_se", "onset", "onset_se", "reference_time"}:
        np.copyto(found[name], np.nan, where=~changing)
    return found


class _Lines(NamedTuple):
    """Each subject's position at time 0 and rate, with their covariance, and the average line."""

    position: Tensor
    rate: Tensor
    covariance: Tensor
    line: Tensor
    noise_sd: Tensor
    population: Population
    converged: Tensor = True
    known_rate: Tensor = True


def _fit(scans: Scans, shrinkage: bool, time: Tensor, ridge: Tensor, unit: Tensor) -> Output:
    space, known, trend = scans.space, scans.known, find_trend(scans, time)
    times, base, shifts = trend.times, trend.scans.base, trend.across(trend.levels)
    of_scans, of_shifts = across = known.get("across") or _variances_across(trend, shifts)
    if shrinkage:
        kept = ratio(of_shifts * times.count, of_shifts * times.count + of_scans)
        shift_variance = (1 - kept) * of_shifts
    else:
        kept = 1 / (1 + ridge)
        shift_variance = kept**2 * of_scans / times.count
    shifts = kept * shifts
    points = space.slide(-times.by_scan(shifts), trend.scans.points)
    z = trend.along(space.chart(points))
    lines = (_shrunken if shrinkage else _free)(times, time, z, of_scans, space.dim, known)
    position = times.by_scan(lines.position) + times.by_scan(lines.rate) * time
    misses = space.seen_from(position * trend.direction[:, None, None], points)

    start, speed = lines.line
    seen, crossing = times.count > 0, -lines.position / lines.rate
    (of_position, between), (_, of_rate) = lines.covariance
    onset_variance = of_position + 2 * crossing * between + crossing**2 * of_rate
    has_pace = seen & lines.known_rate
    has_onset = has_pace & (lines.rate**2 > CRITICAL**2 * of_rate)
    by_row = {
        "pace": jnp.where(has_pace, lines.rate / speed, jnp.nan),
        "pace_se": jnp.where(has_pace, _root(of_rate / speed**2), jnp.nan),
        "onset": jnp.where(has_onset, crossing * unit, jnp.nan),
        "onset_se": jnp.where(has_onset, _root(onset_variance / lines.rate**2), jnp.nan) * unit,
        "shift": space.unpack(jnp.where(seen, space.vector(base[:, None], shifts), jnp.nan)),
        "shift_se": jnp.where(seen, _root(shift_variance), jnp.nan),
        "_lines": jnp.stack([lines.position, lines.rate], axis=-1),
    }
    by_voxel = {"r2": trend.scans.r2(misses), "converged": trend.converged & lines.converged}
    if known:
        return Output(by_voxel, by_row)
    measured = jnp.where(pooled(times.spread) > 0, speed / unit, jnp.nan)
    by_voxel |= {
        "base": space.unpack(trend.scans.blank(space.point(base))),
        "velocity": space.unpack(space.vector(base, measured * trend.direction)),
        "speed": jnp.abs(measured),
        "reference_time": -start / speed * unit,
        "noise_sd": trend.scans.blank(lines.noise_sd),
        "change": trend.change(),
        "_line": lines.line.T,
    }
    population = {"base": base, "direction": trend.direction, "across": across}
    return Output(by_voxel, by_row, population | lines.population)


def _root(variance: Tensor) -> Tensor:
    return jnp.sqrt(jnp.maximum(variance, 0))


def _variances_across(trend: Trend, shifts: Tensor) -> tuple[Tensor, Tensor]:
    """The variance of a scan and of a true shift in one direction across the trend, by moments."""
    count, subjects, directions = trend.times.count, trend.times.subjects, len(shifts) - 1
    squares = pooled(total(square(trend.across(trend.within))))
    noise = ratio(squares, directions * (pooled(count) - subjects - 1))
    spread = ratio(pooled(square(shifts)), directions * (subjects - 1))
    sampling = noise * ratio(pooled(ratio(1, count)), subjects)
    # An estimate of 0 would claim that shifts are known exactly, so keep to its standard error.
    least = sampling * jnp.sqrt(ratio(2, directions * subjects))
    return noise, jnp.maximum(spread - sampling, least / 2)


def _shrunken(
    times: Times, time: Tensor, z: Tensor, across: Tensor, dim: int, known: Population
) -> _Lines:
    rows = summarise(times, time[None], z[None], within=(True,), slopes=True, known=known)
    # Two scans each say little about how much of a slope is noise.
    lent = jnp.maximum(BORROWED - rows.freedom, 0) if dim > 1 else 0
    left = rows.left._replace(squares=rows.left.squares + lent * across / rows.unit**2)
    fit = variance.fit(rows._replace(left=left, freedom=rows.freedom + lent), known, penalised=True)
    (start, _, speed), (level, rate) = fit.coefficients[:, 0], fit.effects[:, 0]
    position, line = fit.levels[0] - speed * times.mean + level, jnp.stack([start, speed])
    return _Lines(
        position, speed + rate, fit.covariance, line, fit.noise_sd, fit.population, fit.converged
    )


def _free(
    times: Times, time: Tensor, z: Tensor, across: Tensor, dim: int, known: Population
) -> _Lines:
    level, own = times.level(z[None])[0], times.slope(z[None])[0]
    moves, speed = times.spread > 0, times.pooled_slope(own)
    left = (z - times.by_scan(level)) * times.present - times.by_scan(own) * times.deviation
    freedom = pooled(times.count - jnp.minimum(times.count, 1) - moves)
    if dim == 1:  # with two scans each, all that can be said is that slopes may be all noise
        across = ratio(pooled((own - speed) ** 2 * times.spread), pooled(moves.astype(z.dtype)) - 1)
    noise = known.get("noise", jnp.where(freedom > 0, ratio(pooled(square(left)), freedom), across))
    line = known.get("line", jnp.stack([times.overall(level - speed * times.mean), speed]))
    rate, of_rate = jnp.where(moves, own, line[1]), ratio(noise, times.spread)
    of_position = ratio(noise, times.count) + times.mean**2 * of_rate
    covariance = [[of_position, -times.mean * of_rate], [None, of_rate]]
    position, population = level - rate * times.mean, {"line": line, "noise": noise}
    return _Lines(position, rate, covariance, line, jnp.sqrt(noise), population, known_rate=moves)
