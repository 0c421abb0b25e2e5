"""Telling total deformations from those that hold only change within a subject."""

import numpy as np
from scipy import stats

from decursus.imaging.scans.listing import Scans

FEWEST_COMPLETE = 20  # voxels that every scan has. With fewer, gaps count as the identity
LINEAR_SHARE = (
    0.99  # of linear change that is taken out of the noise. The rest allows for curvature
)
ROUNDING = 1e-10  # the variance of a logarithm in single precision, at most
LEVEL, MOST_REJECTED = 0.001, 0.005  # of each voxel's F-test, and five times what chance gives


def within_subject_only(sample: np.ndarray, scans: Scans) -> bool:
    """Whether subjects are at the identity on average, or all at their first or last scan.

    That is so for warps to a subject's own template or to one of their visits. Levels then say
    nothing, and an onset would be the age at scanning. `sample` is logs (entries, scans, voxels).
    """
    complete = ~np.isnan(sample[0]).any(axis=0)
    logs = sample[..., complete] if complete.sum() >= FEWEST_COMPLETE else np.nan_to_num(sample)
    time, rows = scans.table["time"].to_numpy(), scans.rows
    freedom = len(time) - len(rows) - 1
    if freedom < 1:
        return False
    means = np.stack([logs[:, own].mean(axis=1) for own in rows], axis=1)
    within = logs - means[:, scans.subject]
    since = time - np.array([time[own].mean() for own in rows])[scans.subject]
    change = (within**2).sum(axis=(0, 1))
    explained = (np.einsum("s,esv->ev", since, within) ** 2).sum(axis=0) / (since @ since or 1)
    noise = (change - LINEAR_SHARE * explained) / freedom + ROUNDING
    counts = np.bincount(scans.subject)[:, None]
    ends = [logs[:, [own[end] for own in rows]] for end in (0, -1)]
    limit = stats.f.isf(LEVEL, len(rows), freedom)
    shares = [
        np.mean((level**2).sum(axis=(0, 1)) / len(rows) > limit * noise)
        for level in (means * np.sqrt(counts), *ends)
    ]
    return bool(min(shares) < MOST_REJECTED)
