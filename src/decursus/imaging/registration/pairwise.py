"""One image to another on the same isotropic grid, with DIPY's metrics and operations on fields."""

import math
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Literal

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from decursus.base.extras import require
from decursus.imaging.core.fields import Warp
from decursus.imaging.core.grids import Grid

type Motion = Literal["Rigid", "Affine"]

LINEAR_VOXELS = 60_000  # more than this add time, and no precision that matters
LINEAR_ITERATIONS, LINEAR_TOLERANCE = 30, 1e-4  # rough, since the nonlinear stage follows
FEWEST_ACROSS = 12  # voxels. A coarser image has too little to register
ROUGH_VOXELS = 4000  # at least, for a first match that a finer one follows
RADIUS = 3  # of the window of local correlation, in voxels
SMOOTHING = 1 / 33  # the SD of the kernel that smooths each step, over the grid's length
LEAST_SMOOTHING = 1.5  # in voxels, since a narrower kernel lets noise through
ITERATIONS, FINEST_ITERATIONS = 20, 6  # at each level of the pyramid
PYRAMID_BLUR = 0.6  # DIPY's 0.2 leaves coarse levels aliased, where steps then oscillate
GAIN = 0.45  # of a step, over the gradient of local correlation
LONGEST_STEP = 0.25  # in voxels
INVERSION = (20, 1e-3)  # the iterations and tolerance that DIPY's own SyN inverts with


def register_linear(
    fixed: np.ndarray,
    moving: np.ndarray,
    grid: Grid,
    motion: Motion,
    *,
    rough: bool = False,
    mask: np.ndarray | None = None,
) -> np.ndarray:
    """The matrix from the fixed world to the moving one, by mutual information inside any mask."""
    transform = getattr(_dipy("transforms"), f"{motion}Transform{grid.ndim}D")
    finest = math.ceil((fixed.size / LINEAR_VOXELS) ** (1 / grid.ndim))
    # A rough match takes the coarsest image that still shows a head.
    factor = max(int((fixed.size / ROUGH_VOXELS) ** (1 / grid.ndim)), 1) if rough else finest
    # Turning about the middle of the head keeps rotation and translation apart.
    centre = from_matvec(np.eye(grid.ndim), grid.corners().mean(axis=0))
    # In units of the head's radius, the optimiser's parameters are all of one size.
    centre[:-1, :-1] *= np.ptp(grid.corners(), axis=0).mean() / 4
    search = _dipy("imaffine").AffineRegistration(
        level_iters=[LINEAR_ITERATIONS],
        factors=[1],
        sigmas=[0],
        options={"gtol": LINEAR_TOLERANCE, "ftol": LINEAR_TOLERANCE},
        verbosity=0,
    )
    # DIPY's own pyramid always ends on every voxel, whatever its factors.
    some = (slice(None, None, factor),) * grid.ndim
    pair = (ndimage.gaussian_filter(each, factor / 2)[some] for each in (fixed, moving))
    matrix = np.linalg.solve(centre, grid.matrix * ([factor] * grid.ndim + [1]))
    worlds = {"static_grid2world": matrix, "moving_grid2world": matrix}
    inside = None if mask is None else mask[some].astype(np.int32)
    found = search.optimize(*pair, transform(), None, static_mask=inside, **worlds).affine
    return centre @ found @ np.linalg.inv(centre)


def register_nonlinear(fixed: np.ndarray, moving: np.ndarray, grid: Grid, levels: int) -> Warp:
    """The warp from the fixed image into the moving one, by SyN with local correlation.

    Both images move halfway. Each has a field to the middle and one back, in voxels of the level.
    DIPY's own optimiser scales every step to one greatest length. Close images then jitter by as
    much as a year of atrophy, and one bad place holds back the rest. Hence this loop.
    """
    n, smoothing = grid.ndim, max(SMOOTHING * max(grid.shape), LEAST_SMOOTHING)
    metric = _dipy("metrics").CCMetric(n, sigma_diff=smoothing, radius=RADIUS)
    top = max(min(levels - 1, int(math.log2(min(grid.shape) / (2 * RADIUS + 2)))), 0)
    pyramid = partial(_dipy("scalespace").ScaleSpace, num_levels=top + 1, sigma_factor=PYRAMID_BLUR)
    pyramids = [pyramid(image.astype(np.float32)) for image in (fixed, moving)]
    warp, expand = _operation("warp", n), _operation("resample_displacement_field", n)
    fields = np.zeros((2, 2, *pyramids[0].get_domain_shape(top), n), np.float32)
    for level in range(top, -1, -1):
        shape, scale = pyramids[0].get_domain_shape(level), np.diag([2.0**level] * n + [1])
        if level < top:
            fields = 2 * np.array([[expand(x, np.full(n, 0.5), shape) for x in y] for y in fields])
        resample = partial(warp, affine_idx_out=scale, affine_disp=scale, out_shape=shape)
        for _ in range(ITERATIONS if level else FINEST_ITERATIONS):
            halfway = [resample(pyramids[k].get_image(level), fields[k, 1]) for k in (0, 1)]
            metric.set_static_image(halfway[0], None, None, None)
            metric.set_moving_image(halfway[1], None, None, None)
            metric.initialize_iteration()
            fields[0] = _descend(fields[0], metric.compute_forward())
            fields[1] = _descend(fields[1], metric.compute_backward())
    return Warp(grid, _compose(fields[0, 0], fields[1, 1]) * grid.spacing.astype(np.float32))


def _descend(half: np.ndarray, gradient: np.ndarray) -> list[np.ndarray]:
    """A step in proportion to the gradient and capped at each voxel, with none at the border."""
    (there, back), n = half, gradient.shape[-1]
    step = gradient[(slice(1, -1),) * n] * np.float32(GAIN * (2 * RADIUS + 1) ** n)
    step /= np.maximum(np.sqrt(np.einsum("...k,...k", step, step)) / LONGEST_STEP, 1)[..., None]
    there = _compose(there, np.pad(step, [(1, 1)] * n + [(0, 0)]))
    invert = _operation("invert_vector_field_fixed_point", n)
    back = invert(there, None, np.ones(n), *INVERSION, start=back)
    return [invert(back, None, np.ones(n), *INVERSION, start=there), back]


def _compose(first: np.ndarray, then: np.ndarray) -> np.ndarray:
    return _operation("compose_vector_fields", first.shape[-1])(first, then, None, None, 1, None)[0]


def _operation(name: str, ndim: int) -> Callable[..., np.ndarray]:
    return getattr(_dipy("vector_fields"), f"{name}_{ndim}d")


def _dipy(module: str) -> ModuleType:
    return require(f"dipy.align.{module}", "imaging")
