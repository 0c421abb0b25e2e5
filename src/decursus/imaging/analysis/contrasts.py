"""The paper's tests between two groups."""

from typing import Any, NamedTuple

import numpy as np

from decursus import manifold
from decursus.imaging.analysis.rates import slopes_of
from decursus.imaging.analysis.store import observations, packed_from

EFFECTS = ("scans", "pace", "onset", "shift")  # "scans" is Cramér's test of the scans themselves
SIGNED = ("pace", "onset")  # whose difference between the groups is one number
CHANGING = 0.05  # the p-value of change up to which a voxel has a pace, as in the fit


class Contrast(NamedTuple):
    """Arrays have a row for each scan. `level` numbers the groups, with −1 for none."""

    subject: np.ndarray
    time: np.ndarray
    level: np.ndarray
    pair: tuple[int, int]
    covariates: np.ndarray  # for the scans of the pair only
    effects: tuple[str, ...]
    permutations: int
    seed: int


def run_tests(
    logs: np.ndarray, measure: str, contrast: Contrast
) -> dict[str, dict[str, np.ndarray]]:
    """Each effect's arrays, from logarithms (entries, scans, voxels)."""
    chosen = np.isin(contrast.level, contrast.pair)
    group, subject = contrast.level[chosen] == contrast.pair[1], contrast.subject[chosen]
    everyone, space = observations(logs, measure)
    y, time, tests = everyone if chosen.all() else everyone[chosen], contrast.time[chosen], {}
    logs = logs if chosen.all() else logs[:, chosen]
    how: dict[str, Any] = {"space": space, "invalid": "omit"}
    draws: dict[str, Any] = {"permutations": contrast.permutations, "seed": contrast.seed}
    if "scans" in contrast.effects:
        tests["scans"] = manifold.cramer_test(y, group, subject, **draws, **how)
    if set(contrast.effects) - {"scans"}:
        compared = manifold.compare_groups(
            y, subject, time, group, contrast.covariates, **draws, **how
        )
        tests |= compared._asdict()
    seen = np.logical_or.reduceat(~np.isnan(logs[0]), np.unique(subject, return_index=True)[1])
    found = {}
    for effect in contrast.effects:
        test = tests[effect]
        own = {"z": test.z, "p": test.p, "maxima": test.maxima, "incomplete": ~seen.all(axis=0)}
        if effect in SIGNED:
            own["difference"] = np.asarray(test.difference)
        if measure == "tensor":
            own["change"] = _change(effect, test, logs, group, subject, time)
        elif effect != "scans":
            own["t"] = np.sign(np.ravel(np.asarray(test.difference))) * np.sqrt(test.statistic)
        found[effect] = own
    if "pace" in contrast.effects:
        lines = manifold.subject_effects(everyone, contrast.subject, contrast.time, **how)
        found["pace"]["means"] = _mean_paces(lines, contrast)
    return found


def _change(
    effect: str,
    test: manifold.PermutationTest,
    logs: np.ndarray,
    group: np.ndarray,
    subject: np.ndarray,
    time: np.ndarray,
) -> np.ndarray:
    """The difference that a test looks at, as 100 times a packed logarithm."""
    if effect == "scans":
        first, second = (np.ma.masked_invalid(logs[:, own]).mean(axis=1) for own in (~group, group))
        return 100 * (second - first).filled(np.nan)
    difference = np.asarray(test.difference)
    if effect == "shift":
        return 100 * packed_from(difference)
    slopes = slopes_of(logs, subject, time, "tensor")
    pooled = (slopes.values * slopes.spread).sum(axis=2) / (slopes.spread.sum(axis=1) + 1e-30)
    return packed_from(pooled.T) * (difference if effect == "pace" else -difference)


def _mean_paces(own: manifold.SubjectEffects, contrast: Contrast) -> np.ndarray:
    """Of unshrunken paces, since shrinking would pull every group towards 1."""
    level = contrast.level[np.unique(contrast.subject, return_index=True)[1]]
    members = (level == np.arange(level.max() + 1)[:, None]).astype(np.float32)
    counts = members @ ~np.isnan(own.rate)
    known = (counts > 0) & (own.change_p <= CHANGING)
    return members @ np.nan_to_num(own.rate) / np.where(known, counts * own.speed, np.nan)
