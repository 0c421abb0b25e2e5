"""One image to another on the same grid, by DIPY."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
from nibabel.affines import from_matvec

from decursus.base.extras import require
from decursus.imaging.core.fields import Warp
from decursus.imaging.core.grids import Grid

type Motion = Literal["Rigid", "Affine"]

RADIUS = 3  # of the window of local correlation, in voxels
SMOOTHING = 1 / 33  # the SD of the kernel that smooths each step, over the grid's length
ITERATIONS, FINEST_ITERATIONS = 20, 6  # at each level of the pyramid
PYRAMID_BLUR = 0.6  # DIPY's 0.2 leaves coarse levels aliased, where steps then oscillate
GAIN = 0.45  # of a step, over the gradient of local correlation
LONGEST_STEP = 0.25  # in voxels
LINEAR_VOXELS = 60_000  # more than this add time, and no precision that matters


def register_linear(
    fixed: np.ndarray, moving: np.ndarray, grid: Grid, motion: Motion, *, rough: bool = False
) -> np.ndarray:
    """The matrix from the fixed world to the moving one, by mutual information."""
    imaffine = require("dipy.align.imaffine", "imaging")
    transform = getattr(
        require("dipy.align.transforms", "imaging"), f"{motion}Transform{grid.ndim}D"
    )
    finest = math.ceil((fixed.size / LINEAR_VOXELS) ** (1 / grid.ndim))
    factors = [
        finest * k for k in ((4, 2) if rough else (1,)) if min(grid.shape) >= 12 * finest * k
    ]
    factors = factors or [finest]
    # Turning about the middle of the head keeps rotation and translation apart.
    centre = from_matvec(np.eye(grid.ndim), grid.corners().mean(axis=0))
    # In units of the head's radius, the optimiser's parameters are all of one size.
    centre[:-1, :-1] *= np.ptp(grid.corners(), axis=0).mean() / 4
    matrix = np.linalg.solve(centre, grid.matrix)
    search = imaffine.AffineRegistration(
        level_iters=[30] * len(factors),
        factors=factors,
        sigmas=[factor / 2 for factor in factors],
        options={"gtol": 1e-4, "ftol": 1e-4},
        verbosity=0,
    )
    found = search.optimize(
        fixed, moving, transform(), None, static_grid2world=matrix, moving_grid2world=matrix
    )
    return centre @ found.affine @ np.linalg.inv(centre)


def register_nonlinear(fixed: np.ndarray, moving: np.ndarray, grid: Grid, levels: int) -> Warp:
    """The warp from the fixed image into the moving one, by SyN with local correlation."""
    imwarp = require("dipy.align.imwarp", "imaging")
    metrics = require("dipy.align.metrics", "imaging")

    smoothing = max(SMOOTHING * max(grid.shape), 1.5)
    metric = metrics.CCMetric(grid.ndim, sigma_diff=smoothing, radius=RADIUS)

    def proportional(gradient: Callable[[], np.ndarray]) -> np.ndarray:
        # SyN scales every step to one greatest length. Close images then jitter by as much as a
        # year of atrophy, and one bad place holds back the rest. So cap each voxel's own step.
        spacing = np.mean(metric.static_spacing)
        step = gradient() * np.float32(GAIN * (2 * RADIUS + 1) ** grid.ndim * spacing**2)
        length = np.sqrt(np.einsum("...k,...k", step, step)) / np.float32(spacing)
        search.step_length = min(float(length.max()), LONGEST_STEP)
        return step / np.maximum(length / LONGEST_STEP, 1)[..., None]

    metric.compute_forward = partial(proportional, metric.compute_forward)
    metric.compute_backward = partial(proportional, metric.compute_backward)
    fitting = 1 + int(math.log2(min(grid.shape) / (2 * RADIUS + 2)))
    search = imwarp.SymmetricDiffeomorphicRegistration(
        metric,
        level_iters=[ITERATIONS] * (min(levels, fitting) - 1) + [FINEST_ITERATIONS],
        ss_sigma_factor=PYRAMID_BLUR,
        opt_tol=-np.inf,
    )
    search.verbosity = 0
    found = search.optimize(
        fixed, moving, static_grid2world=grid.matrix, moving_grid2world=grid.matrix
    )
    return Warp(grid, np.asarray(found.get_forward_field()))
