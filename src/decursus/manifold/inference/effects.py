"""Group differences in shift, pace and onset.

Shrunken effects are not exchangeable between groups whose follow-up differs, so these tests use
each subject's own line, and a statistic that allows each group its own variance.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from decursus.geometry.space import Space
from decursus.manifold.core.inputs import (
    Invalid,
    Scale,
    by_subject,
    read_images,
    read_numbers,
    read_visits,
)
from decursus.manifold.core.lines import change_p
from decursus.manifold.core.trend import find_trend, read_follow_up
from decursus.manifold.core.voxels import Output, Scans, Task, over_voxels
from decursus.manifold.inference.groups import group_test
from decursus.manifold.inference.permutation import PermutationTest, read_groups

BRIEF = 1 / 50  # of the median Σ(t − t̄)²: a slope from less, such as a rescan's, is only noise


@dataclass(frozen=True, eq=False, repr=False)
class SubjectEffects:
    """Unshrunken effects (subjects, *voxels), which can be averaged over regions and tested.

    `rate` is a subject's speed along the voxel's direction of change, and `position` how far along
    they are at a fixed time after their `entry`. `shift` is their level across it then, with
    a last axis of orthonormal coordinates. If the space has one dimension, it is the whole level.
    """

    subject_ids: np.ndarray
    entry: np.ndarray
    rate: np.ndarray
    position: np.ndarray
    shift: np.ndarray
    speed: np.ndarray
    change_p: np.ndarray
    converged: np.ndarray


class GroupComparison(NamedTuple):
    """Each `difference` is in the effect's unit. For pace and onset it is NaN without change."""

    shift: PermutationTest
    pace: PermutationTest
    onset: PermutationTest


def subject_effects(
    y: Any, subject: Any, time: Any, *, space: Space | None = None, invalid: Invalid = "raise"
) -> SubjectEffects:
    """Each subject's own line at each voxel, split along and across the direction of change."""
    images = read_images(y, space, invalid)
    visits, time = read_follow_up(subject, time, len(images.values))
    scale = Scale.of(time)
    standard = scale.apply(time)
    own = np.where(visits.rows >= 0, standard[visits.rows, 0], np.nan)
    entry, spread = np.nanmin(own, axis=0), np.nansum((own - np.nanmean(own, axis=0)) ** 2, axis=0)
    shared = {
        "time": standard[visits.folded],
        # Given the entry time, this is the mean time of all scans, whatever a subject's follow-up.
        "when": (entry - entry.mean())[:, None],
        "brief": BRIEF * np.median(spread[np.nanmax(own, axis=0) > entry]),
        "unit": scale.sd[0],
    }
    found = over_voxels(images, Task(_effects, visits.folded, shared, columns=visits.columns))
    p = change_p(found.pop("change"))
    return SubjectEffects(visits.ids, entry * scale.sd + scale.mean, change_p=p, **found)


def compare_groups(
    y: Any,
    subject: Any,
    time: Any,
    group: Any,
    covariates: Any = None,
    *,
    permutations: int = 9999,
    seed: int = 0,
    space: Space | None = None,
    invalid: Invalid = "raise",
) -> GroupComparison:
    """Test at each voxel whether two groups differ in shift, in pace and in onset.

    `group` and the nuisance `covariates` have a row for each scan, constant within a subject.
    Shift and onset are also adjusted for the time of the first scan.
    """
    visits = read_visits(subject, len(y))
    groups, members = read_groups(group, len(y), "scan")
    group = groups[by_subject("group", members, visits)]
    if covariates is not None:
        covariates = by_subject(
            "A covariate", read_numbers("covariates", covariates, len(y)), visits
        )
    effects = subject_effects(y, subject, time, space=space, invalid=invalid)
    test = partial(group_test, group=group, permutations=permutations, seed=seed)
    adjusted = _with_entry(covariates, effects.entry)
    pace = test(effects.rate, covariates=covariates)
    onset = test(effects.position, covariates=adjusted)
    speed = np.where(effects.change_p <= 0.05, effects.speed, np.nan)
    return GroupComparison(
        test(effects.shift, covariates=adjusted, vectors=True),
        replace(pace, difference=pace.difference / speed),
        replace(onset, difference=onset.difference / -speed),
    )


def _with_entry(covariates: np.ndarray | None, entry: np.ndarray) -> np.ndarray | None:
    """Add the entry time, unless it is the same for all or is already there."""
    known = np.ones((len(entry), 1))
    if covariates is not None:
        known = np.column_stack([known, covariates - covariates.mean(axis=0)])
    centred = entry - entry.mean()
    left = centred - known @ np.linalg.lstsq(known, centred)[0]
    if np.linalg.norm(left) <= 1e-5 * np.linalg.norm(centred) + 1e-12 * np.linalg.norm(entry):
        return covariates
    return np.column_stack([known[:, 1:], entry])


def _effects(space: Space, scans: Scans, shared: Any, known: Any) -> Output:
    trend = find_trend(space, scans, shared["time"], {})
    times = trend.times
    rate, moves, seen = trend.along(trend.slopes), times.spread > shared["brief"], times.count > 0
    speed = times.pooled_slope(rate)
    # By each subject's own slope: the error of a shared one would look like a group difference.
    slopes = jnp.where(moves, trend.slopes, (speed * trend.direction)[:, None])
    level = trend.split.levels + slopes * (shared["when"] - times.mean)
    shift = level if space.dim == 1 else trend.across(level)
    by_row = {
        "rate": jnp.where(moves, rate / shared["unit"], jnp.nan),
        "position": jnp.where(seen, trend.along(level), jnp.nan),
        "shift": jnp.moveaxis(jnp.where(seen, shift, jnp.nan), 0, -1),
    }
    by_voxel = {"speed": speed / shared["unit"], "converged": trend.split.converged}
    return Output(by_voxel | {"change": trend.change()}, by_row)
