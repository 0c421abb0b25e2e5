"""The tests between two groups, on a chunk of the store or on the means of regions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from decursus import manifold
from decursus.imaging.analysis.maps import joined
from decursus.imaging.analysis.store import Store, observations
from decursus.imaging.runtime.tasks import Arrays

EFFECTS = ("scans", "pace", "onset", "shift")  # "scans" is Cramér's test of the scans themselves
SIGNED = ("pace", "onset")  # whose difference between the groups is one number
CHANGING = 0.05  # the p-value of change up to which a voxel has a pace, as in the fit


class Contrast(NamedTuple):
    """Arrays have a row for each scan. `level` numbers the groups, with −1 for none."""

    subject: np.ndarray
    time: np.ndarray
    level: np.ndarray
    pair: tuple[int, int]
    covariates: np.ndarray | None  # for the scans of the pair only
    effects: tuple[str, ...]
    measures: tuple[str, ...]
    permutations: int
    seed: int


def run_tests(logs: np.ndarray, contrast: Contrast) -> dict[str, np.ndarray]:
    """Arrays named MEASURE_EFFECT_QUANTITY, from logarithms (entries, scans, voxels)."""
    chosen = np.isin(contrast.level, contrast.pair)
    group, subject = contrast.level[chosen] == contrast.pair[1], contrast.subject[chosen]
    found = {}
    for measure in contrast.measures:
        everyone, space = observations(logs, measure)
        y, tests = everyone if chosen.all() else everyone[chosen], {}
        how: dict[str, Any] = {"space": space, "invalid": "omit"}
        draws: dict[str, Any] = {"permutations": contrast.permutations, "seed": contrast.seed}
        if "scans" in contrast.effects:
            tests["scans"] = manifold.cramer_test(y, group, subject, **draws, **how)
        if set(contrast.effects) - {"scans"}:
            tests |= manifold.compare_groups(
                y, subject, contrast.time[chosen], group, contrast.covariates, **draws, **how
            )._asdict()
        if "pace" in contrast.effects:
            own = manifold.subject_effects(everyone, contrast.subject, contrast.time, **how)
            found[f"{measure}_paces"] = _mean_paces(own, contrast)
        for effect in contrast.effects:
            kept = ("z", "p", "maxima", "difference") if effect in SIGNED else ("z", "p", "maxima")
            found |= {f"{measure}_{effect}_{q}": getattr(tests[effect], q) for q in kept}
    return found


def compare_chunk(store: Store, chunk: tuple[int, int], contrast: Contrast) -> Arrays:
    return run_tests(store.read(chunk), contrast)


def conclude(chunks: Sequence[Arrays], measure: str, effect: str) -> dict[str, np.ndarray]:
    """One test over all chunks, with its corrected p-values."""
    name = f"{measure}_{effect}"
    z, p = joined(chunks, f"{name}_z"), joined(chunks, f"{name}_p")
    maxima = np.fmax.reduce([np.array(chunk[f"{name}_maxima"]) for chunk in chunks])
    test = {"z": z, "p": p, "p_fdr": manifold.fdr(p), "p_fwe": manifold.family_wise(z, maxima)}
    if effect in SIGNED:
        return test | {"difference": joined(chunks, f"{name}_difference")}
    return test | {"difference": np.full(len(z), np.nan, np.float32)}


def _mean_paces(own: manifold.SubjectEffects, contrast: Contrast) -> np.ndarray:
    """Of unshrunken paces, since shrinking would pull every group towards 1."""
    level = contrast.level[np.unique(contrast.subject, return_index=True)[1]]
    members = (level == np.arange(level.max() + 1)[:, None]).astype(np.float32)
    counts = members @ ~np.isnan(own.rate)
    known = (counts > 0) & (own.change_p <= CHANGING)
    return members @ np.nan_to_num(own.rate) / np.where(known, counts * own.speed, np.nan)
