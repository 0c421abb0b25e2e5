"""One image to another on the same grid, by DIPY."""

import math
from typing import Any, Literal

import numpy as np
from nibabel.affines import from_matvec

from decursus.base.extras import require
from decursus.imaging.fields import Warp
from decursus.imaging.grids import Grid

Motion = Literal["Rigid", "Affine"]

RADIUS = 3  # of the window of local correlation, in voxels
SMOOTHING = 2.0  # the SD of the kernel that smooths each step, in voxels
ITERATIONS = 16
FIRST_STEP, LAST_STEP = 0.25, 0.015  # in voxels
LINEAR_VOXELS = 150_000  # more than this add time, and no precision that matters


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

    def anneal(search: Any, stage: int) -> None:
        # SyN's steps have one length however close the images are. Left so, they jitter by as
        # much as a year of atrophy.
        if stage == imwarp.RegistrationStages.SCALE_START:
            search.step_length = FIRST_STEP
        elif stage == imwarp.RegistrationStages.ITER_END:
            search.step_length *= (LAST_STEP / FIRST_STEP) ** (1 / (ITERATIONS - 1))

    fitting = 1 + int(math.log2(min(grid.shape) / (2 * RADIUS + 2)))
    search = imwarp.SymmetricDiffeomorphicRegistration(
        metrics.CCMetric(grid.ndim, sigma_diff=SMOOTHING, radius=RADIUS),
        level_iters=[ITERATIONS] * min(levels, fitting),
        opt_tol=-np.inf,
        callback=anneal,
    )
    search.verbosity = 0
    found = search.optimize(
        fixed, moving, static_grid2world=grid.matrix, moving_grid2world=grid.matrix
    )
    return Warp(grid, np.asarray(found.get_forward_field()))
