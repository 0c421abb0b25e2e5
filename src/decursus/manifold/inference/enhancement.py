"""Threshold-free cluster enhancement (Smith and Nichols, 2009), with their usual constants.

    TFCE(v) = Σ over heights h = STEP, 2 STEP, … up to z(v) of extent(v, h)^½ · h² · STEP

Labelling the image afresh at every height would visit each voxel dozens of times. Here voxels first
join the peak that they climb to, and clusters then grow from the top down, by the saddles between.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

STEP = 0.1
EXTENT, HEIGHT = 0.5, 2


def neighbours(mask: np.ndarray) -> np.ndarray:
    """(2 × axes, voxels): who shares a face with each of `image[mask]`, or else that voxel."""
    own = np.arange(mask.sum(), dtype=np.int32)
    number = np.full(np.add(mask.shape, 2), -1, np.int32)
    inside = np.pad(mask, 1)
    number[inside] = own
    found = [np.roll(number, step, axis)[inside] for step in (1, -1) for axis in range(mask.ndim)]
    return np.where(np.less(found, 0), own, found)


def enhance(z: np.ndarray, beside: np.ndarray) -> np.ndarray:
    """The enhanced map, with the sign of z. Clusters of the two signs keep apart, and NaN is 0."""
    z = np.nan_to_num(z)
    steps = (z / STEP).astype(np.int16)
    level = np.abs(steps)
    if not level.any():
        return np.zeros(len(z))
    peak, tops = _basins(z, level, beside)
    heights = int(tops[0]) + 1
    above = np.cumsum(np.bincount(tops, minlength=heights + 1)[::-1])[::-1]  # peaks, by height
    voxels, saddles = _by_height(level, heights), _saddles(steps, peak, beside, heights)
    cluster, extent, tree = np.zeros(len(tops), np.intp), np.zeros(0), []
    for height in range(heights - 1, 0, -1):
        before, count, new = len(extent), above[height], above[height] - above[height + 1]
        cluster[count - new : count] = np.arange(before, before + new)
        ends, nodes = cluster[saddles[height]], before + new
        ends = ends[:, ends[0] != ends[1]]
        parent = np.arange(nodes)
        if ends.size:
            graph = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (nodes, nodes))
            nodes, parent = connected_components(graph, directed=False)
            cluster[:count] = parent[cluster[:count]]
        joined = cluster[peak[voxels[height]]]
        extent = np.bincount(parent[:before], extent, nodes) + np.bincount(joined, minlength=nodes)
        tree.append((height, extent, parent[:before], joined))
    enhanced, support = np.zeros(len(z)), 0.0
    for height, extent, parent, joined in reversed(tree):
        own = support + extent**EXTENT * (height * STEP) ** HEIGHT * STEP
        enhanced[voxels[height]], support = own[joined], own[parent]
    return enhanced * np.sign(z)


def _basins(z: np.ndarray, level: np.ndarray, beside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The peak that each voxel climbs to, numbered from the highest, and the peaks' levels."""
    own, sign = np.arange(len(z), dtype=np.int32), np.sign(z)
    up, best = own, np.abs(z)
    for other in beside:
        height = z.take(other) * sign
        up = up + (height > best) * (other - up)
        best = np.maximum(best, height)
    peaks = np.flatnonzero(up == own)
    while not np.array_equal(further := up.take(up), up):
        up = further
    peaks = peaks[np.argsort(-level[peaks], kind="stable")]
    number = np.empty(len(z), np.int32)
    number[peaks] = np.arange(len(peaks))
    return number.take(up), level[peaks]


def _saddles(
    steps: np.ndarray, peak: np.ndarray, beside: np.ndarray, heights: int
) -> list[np.ndarray]:
    """For each height, the pairs of peaks whose voxels touch there."""
    pairs, levels, sign = [], [], np.sign(steps)
    for other in beside[: len(beside) // 2]:
        there, level = peak.take(other), np.minimum(steps * sign, steps.take(other) * sign)
        touch = np.flatnonzero((level > 0) & (there != peak))
        pairs.append(np.stack([peak.take(touch), there.take(touch)]))
        levels.append(level.take(touch))
    ends = np.concatenate(pairs, axis=1)
    return [ends.take(some, axis=1) for some in _by_height(np.concatenate(levels), heights)]


def _by_height(level: np.ndarray, heights: int) -> list[np.ndarray]:
    ends = np.cumsum(np.bincount(level, minlength=heights))
    return np.split(np.argsort(level, kind="stable"), ends[:-1])
