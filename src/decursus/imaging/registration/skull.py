"""Finding a skull, and measuring by it how much a scanner has scaled a scan.

Along a ray from the middle of a head, the brain gives way to a dark gap of fluid and bone, and then
to a bright shell. A stripped brain has no such gap at one depth in most directions. Its rim must
never pass for a skull, since holding that fixed would erase atrophy.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.linalg import expm, logm, polar
from scipy.spatial import KDTree

from decursus.imaging.core.grids import Grid
from decursus.imaging.registration.affine import robust_weights
from decursus.imaging.registration.templates import foreground, grid_of, resample
from decursus.imaging.runtime.tasks import Arrays

RAYS = {2: 360, 3: 2000}  # by the number of dimensions
DEEPEST = 0.35  # of the head's radius: the gap lies above this, and the brain below
DARKER = 0.8  # the gap is at most this bright, beside both the shell and the brain
MOST_RAYS = 0.6  # of those over the crown must cross a gap at about the usual depth
NEIGHBOURS = 7  # rays, over which a gap's place is a median
ROUNDS = 6


class Skull(NamedTuple):
    """Rays from `centre`, and how far along each the `gap` and the `surface` lie.

    The gap is NaN for a ray that meets none, as through the neck. `level` is its brightness.
    """

    centre: np.ndarray
    rays: np.ndarray
    gap: np.ndarray
    surface: np.ndarray
    level: float

    def within(self, grid: Grid) -> np.ndarray:
        """1 inside the gap, and fading to 0 over two voxels."""
        offset = grid.points() - self.centre
        distance = np.linalg.norm(offset, axis=-1)
        tree = KDTree(self.rays)
        near = np.nan_to_num(self.gap, nan=np.inf)[tree.query(self.rays, NEIGHBOURS)[1]]
        ray = tree.query(offset / np.maximum(distance, 1e-9)[..., None])[1]
        beyond = distance - np.median(near, axis=1)[ray]
        return np.clip(0.5 - beyond / (2 * grid.spacing.mean()), 0, 1)


def find_skull(picture: Arrays) -> Skull | None:
    """In a picture on an isotropic grid."""
    grid, image = grid_of(picture), picture["image"]
    head, step = foreground(image), grid.spacing.mean() / 2
    centre, rays = apply_affine(grid.matrix, ndimage.center_of_mass(head)), _directions(grid.ndim)
    along = np.arange(0, grid.width, step)
    points = centre + along[:, None] * rays[:, None]
    inside = grid.sample(head.astype(np.float32), points, mode="constant") > 0.5
    last = len(along) - 1 - inside[:, ::-1].argmax(axis=1)
    surface = along[last]
    # The first sample is outside the head, and is NaN where the field of view cuts the ray short.
    depths = np.arange(-2 * step, DEEPEST * np.median(surface), step)
    profiles = grid.sample(image, centre + (surface[:, None] - depths)[..., None] * rays[:, None])
    whole = np.isfinite(profiles).all(axis=1)
    crown = whole & (rays[:, -1] > 0) if grid.ndim == 3 else whole
    if crown.sum() < len(rays) / 10:
        return None
    typical = _darkness(np.median(profiles[crown], axis=0))
    usual = int(typical.argmin())
    if typical[usual] > DARKER:
        return None
    near = np.abs(np.arange(len(depths)) - usual) <= max(usual / 2, 1)
    own = np.where(near & whole[:, None], _darkness(np.nan_to_num(profiles)), np.inf)
    found = own.min(axis=1) <= DARKER
    if found[crown].mean() < MOST_RAYS:
        return None
    # Of two dark layers, as on either side of marrow, the inner one is next to the brain.
    dark = own <= np.minimum(1.1 * own.min(axis=1, keepdims=True), DARKER)
    deepest = len(depths) - 1 - dark[:, ::-1].argmax(axis=1)
    level = float(np.median(profiles[found, deepest[found]]))
    return Skull(centre, rays, np.where(found, surface - depths[deepest], np.nan), surface, level)


def scalings(
    skull: Skull,
    pictures: Sequence[Arrays],
    linears: Sequence[np.ndarray],
    biases: np.ndarray,
    grid: Grid,
) -> np.ndarray:
    """For each visit, the matrix on its world that gives its skull the visits' mean size and shape.

    `linears` lead from the skull's world into the pictures, and need only be close. Each ray's
    profile across the shell says how far it has moved, and a stretch is fitted to those moves.
    """
    found, n = np.isfinite(skull.gap), len(skull.centre)
    rays, gap, surface = skull.rays[found], skull.gap[found], skull.surface[found]
    # Stopping short of the gap keeps the brain's edge, which does move, out of the profile.
    radii = np.linspace(gap + (surface - gap) / 4, surface + grid.spacing[0], 12, axis=1)
    points = skull.centre + radii[..., None] * rays[:, None]
    pairs = np.triu_indices(n)
    design = np.column_stack([rays[:, pairs[0]] * rays[:, pairs[1]] * surface[:, None], rays])
    ridge = 1e-4 * np.diag((design**2).sum(axis=0))  # for an axis that the view cuts off
    poses, gains = list(linears), np.stack([grid.sample(bias, points) for bias in biases])
    for _ in range(ROUNDS):
        sampled = [
            resample(picture, apply_affine(pose, points))
            for picture, pose in zip(pictures, poses, strict=True)
        ]
        shifts, weight = _shifts(np.stack(sampled) / gains, radii[:, 1] - radii[:, 0])
        for k, shift in enumerate(shifts):
            solution = np.zeros(design.shape[1])
            for _ in range(5):
                weighted = design.T * weight * robust_weights(shift - design @ solution, weight > 0)
                solution = np.linalg.solve(weighted @ design + ridge, weighted @ shift)
            strain = np.zeros((n, n))
            strain[pairs] = solution[:-n]
            stretch = expm((strain + strain.T) / 2)
            move = skull.centre + solution[-n:] - stretch @ skull.centre
            poses[k] = poses[k] @ from_matvec(stretch, move)
    return _to_mean_stretch(poses, skull.centre)


def _directions(ndim: int) -> np.ndarray:
    """Evenly around a circle, or over a sphere by the golden angle."""
    count = RAYS[ndim]
    number = np.arange(count) + 0.5
    if ndim == 2:
        angle = 2 * np.pi * number / count
        return np.column_stack([np.cos(angle), np.sin(angle)])
    z, angle = 1 - 2 * number / count, np.pi * (3 - np.sqrt(5)) * number
    return np.column_stack([*(np.sqrt(1 - z**2) * (np.cos(angle), np.sin(angle))), z])


def _darkness(profiles: np.ndarray) -> np.ndarray:
    """Each sample over the lesser of the brightest ones before it and after it."""
    before = np.maximum.accumulate(profiles, axis=-1)
    after = np.maximum.accumulate(profiles[..., ::-1], axis=-1)[..., ::-1]
    bright = np.minimum(before, after)
    tissue = bright > 0.3 * before[..., -1:]  # noise in the air has dips too
    return np.divide(profiles, bright, out=np.ones_like(profiles), where=tissue)


def _shifts(profiles: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far out each of (visits, rays, samples) lies from the visits' mean, and rays' weights."""
    whole = np.isfinite(profiles).all(axis=(0, 2))
    profiles = np.nan_to_num(profiles)
    profiles -= profiles.mean(axis=2, keepdims=True)
    profiles /= np.linalg.norm(profiles, axis=2, keepdims=True) + 1e-9
    mean = profiles.mean(axis=0)
    slope = np.gradient(mean, axis=1) / step[:, None]
    slope -= slope.mean(axis=1, keepdims=True)
    slope -= mean * (slope * mean).sum(axis=1, keepdims=True)
    sharpness = (slope**2).sum(axis=1) + 1e-9
    shifts = ((mean - profiles) * slope).sum(axis=2) / sharpness
    return shifts, whole * sharpness / sharpness.mean()


def _to_mean_stretch(poses: Sequence[np.ndarray], centre: np.ndarray) -> np.ndarray:
    turns, stretches = zip(*(polar(pose[:-1, :-1]) for pose in poses), strict=True)
    mean = expm(np.mean([logm(stretch).real for stretch in stretches], axis=0))
    matrices = []
    for pose, turn in zip(poses, turns, strict=True):
        linear, middle = turn @ mean @ np.linalg.inv(pose[:-1, :-1]), apply_affine(pose, centre)
        matrices.append(from_matvec(linear, middle - linear @ middle))
    return np.stack(matrices)
