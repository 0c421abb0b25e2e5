"""Group differences in shift, pace and onset.

Shrunken effects are not exchangeable between groups whose follow-up differs, so these tests use
each subject's own line, and a statistic that allows each group its own variance.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from decursus.base.arrays import Tensor
from decursus.base.ragged import owners, starts
from decursus.geometry.space import Space
from decursus.manifold.core import inputs
from decursus.manifold.core.inputs import Invalid, Scale
from decursus.manifold.core.trend import change_p, find_trend
from decursus.manifold.core.voxels import Output, Scans, over_voxels
from decursus.manifold.inference.groups import group_test
from decursus.manifold.inference.permutation import PermutationTest, read_groups

BRIEF = 1 / 50  # of the median Σ(t − t̄)²: a slope from less, such as a rescan's, is only noise
LEVEL = 0.05  # of the test for no change: without change, pace and onset have no unit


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
    y: Tensor,
    subject: Any,
    time: ArrayLike,
    *,
    space: Space | None = None,
    invalid: Invalid = "raise",
) -> SubjectEffects:
    """Each subject's own line at each voxel, split along and across the direction of change."""
    images = inputs.read_images(y, space, invalid)
    visits, time = inputs.read_follow_up(subject, time, len(images.values))
    scale = Scale.of(time)
    standard = scale.apply(time)
    own, first, who = standard[visits.order, 0], starts(visits.counts), owners(visits.counts)
    entry, last = np.minimum.reduceat(own, first), np.maximum.reduceat(own, first)
    spread = np.bincount(who, (own - (np.bincount(who, own) / visits.counts)[who]) ** 2)
    shared = {
        "time": standard[visits.columns.members],
        # Given the entry time, this is the mean time of all scans, whatever a subject's follow-up.
        "when": (entry - entry.mean())[:, None],
        "brief": BRIEF * np.median(spread[last > entry]),
    }
    found = over_voxels(_effects, images, columns=visits.columns, unit=scale.sd[0], **shared)
    p = change_p(found.pop("change"))
    return SubjectEffects(visits.ids, entry * scale.sd + scale.mean, change_p=p, **found)


def compare_groups(
    y: Tensor,
    subject: Any,
    time: ArrayLike,
    group: Any,
    covariates: ArrayLike | None = None,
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
    visits = inputs.read_visits(subject, len(y))
    groups, members = read_groups(group, len(y), "scan")
    group = groups[inputs.by_subject("group", members, visits)]
    covariates = inputs.read_covariates(covariates, len(y), "scan")
    covariates = inputs.by_subject("A covariate", covariates, visits)
    effects = subject_effects(y, subject, time, space=space, invalid=invalid)
    test = partial(group_test, group=group, permutations=permutations, seed=seed)
    adjusted = np.column_stack([covariates, effects.entry])
    if inputs.explained(adjusted, 10 * inputs.COLLINEAR)[-1]:  # by a margin, or it may be refused
        adjusted = covariates
    pace = test(effects.rate, covariates=covariates)
    onset = test(effects.position, covariates=adjusted)
    speed = np.where(effects.change_p <= LEVEL, effects.speed, np.nan)
    return GroupComparison(
        test(effects.shift, covariates=adjusted, vectors=True),
        replace(pace, difference=pace.difference / speed),
        replace(onset, difference=onset.difference / -speed),
    )


def _effects(scans: Scans, time: Tensor, when: Tensor, brief: Tensor, unit: Tensor) -> Output:
    trend = find_trend(scans, time)
    times = trend.times
    rate, moves, seen = trend.along(trend.slopes), times.spread > brief, times.count > 0
    speed = times.pooled_slope(rate)
    # By each subject's own slope: the error of a shared one would look like a group difference.
    slopes = jnp.where(moves, trend.slopes, (speed * trend.direction)[:, None])
    level = trend.levels + slopes * (when - times.mean)
    shift = level if scans.space.dim == 1 else trend.across(level)
    by_row = {
        "rate": jnp.where(moves, rate / unit, jnp.nan),
        "position": jnp.where(seen, trend.along(level), jnp.nan),
        "shift": jnp.moveaxis(jnp.where(seen, shift, jnp.nan), 0, -1),
    }
    by_voxel = {"speed": speed / unit, "converged": trend.converged}
    return Output(by_voxel | {"change": trend.change()}, by_row)
