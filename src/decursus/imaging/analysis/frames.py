"""Telling total deformations from those that hold only change within a subject."""

import numpy as np
from scipy import stats

from decursus.imaging.scans.listing import Scans


def within_subject_only(sample: np.ndarray, scans: Scans) -> bool:
    """Whether subjects are at the identity on average, or all at their first or last scan.

    That is so for warps to a subject's own template or to one of their visits. Levels then say
    nothing, and an onset would be the age at scanning. `sample` is logs (entries, scans, voxels).
    """
    complete = ~np.isnan(sample[0]).any(axis=0)
    logs = sample[..., complete] if complete.sum() >= 20 else np.nan_to_num(sample)
    time, rows = scans.table["time"].to_numpy(), scans.rows
    freedom = len(time) - len(rows) - 1
    if freedom < 1:
        return False
    means = np.stack([logs[:, own].mean(axis=1) for own in rows], axis=1)
    within = logs - means[:, scans.subject]
    since = time - np.array([time[own].mean() for own in rows])[scans.subject]
    change = (within**2).sum(axis=(0, 1))
    explained = (np.einsum("s,esv->ev", since, within) ** 2).sum(axis=0) / (since @ since or 1)
    # A share of the change itself allows for terms of second order, and the constant for rounding.
    noise = (change - 0.99 * explained) / freedom + 1e-10
    counts = np.array([len(own) for own in rows])[:, None]
    ends = [logs[:, [own[end] for own in rows]] for end in (0, -1)]
    limit = stats.f.isf(0.001, len(rows), freedom)
    shares = [
        np.mean((level**2).sum(axis=(0, 1)) / len(rows) > limit * noise)
        for level in (means * np.sqrt(counts), *ends)
    ]
    return bool(min(shares) < 0.005)
