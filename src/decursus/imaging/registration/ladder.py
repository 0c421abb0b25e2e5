"""Parallel transport of deformations by the pole ladder (Lorenzi and Pennec, 2014)."""

import numpy as np

from decursus.imaging.core.fields import Warp
from decursus.imaging.core.grids import Grid

SQUARINGS = 6  # so that the first step is a small part of a voxel
MOST_CORRECTIONS, TOLERANCE = 8, 1e-3  # of a logarithm, in voxels: far below a registration's error


def exponential(grid: Grid, velocity: np.ndarray) -> Warp:
    """The flow of a stationary velocity field for unit time, by scaling and squaring."""
    step = velocity / 2**SQUARINGS
    warp = Warp(grid, grid.sample(step, grid.points() + step / 2))  # the midpoint rule
    for _ in range(SQUARINGS):
        warp = warp.after(warp)
    return warp


def logarithm(warp: Warp) -> np.ndarray:
    """The stationary velocity field whose flow is the warp."""
    grid, velocity = warp.grid, warp.displacement
    for _ in range(MOST_CORRECTIONS):
        # What the flow misses at its end is corrected halfway along the path.
        half = exponential(grid, velocity / 2)
        missed = warp.displacement - half.after(half).displacement
        velocity = velocity + grid.sample(missed, grid.points() - half.displacement)
        if np.abs(missed).max() < TOLERANCE * grid.spacing.min():
            break
    return velocity


def pole_ladder(change: Warp, velocity: np.ndarray) -> Warp:
    """Transport a subject's change to the template from which exp(velocity) leads to them.

    With v the velocity, the result is exp(−v/2) ∘ change ∘ exp(v/2). The rungs of a ladder
    multiply out to that, so no series of Lie brackets has to be cut short.
    """
    half = exponential(change.grid, velocity / 2)
    return half.inverse().after(change.after(half))
