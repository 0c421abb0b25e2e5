"""Registration to an image that stays as it is: a standard template, or a finished study's."""

from dataclasses import replace
from itertools import product

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from decursus.imaging.core.grids import Grid
from decursus.imaging.io.nifti import Nifti
from decursus.imaging.registration import pairwise, templates
from decursus.imaging.registration.skull import find_skull
from decursus.imaging.registration.templates import foreground, grid_of, resample
from decursus.imaging.runtime.tasks import Arrays

LEVELS = 3  # of the nonlinear registration's pyramid
MARGIN = 2  # voxels around a template's foreground that are compared too, since they show its edge
REACH, STOPS = 0.2, 9  # of the search for a start: a share of the head's length, and its places
SAMPLE = 3000  # points by which that search judges


def output_grid(template: Grid, spacing: float) -> Grid:
    """The template's own voxels, or every second or third of them if they are that much finer."""
    steps = np.maximum(np.round(spacing / template.spacing), 1).astype(int)
    shape = tuple((-(-np.array(template.shape) // steps)).tolist())
    factors = np.pad(steps, (0, 4 - len(steps)), constant_values=1)
    return replace(template, shape=shape, affine=template.affine * factors)


def read_fixed(file: Nifti, _digest: str, spacing: float) -> Arrays:
    """The image on an isotropic grid around its head, as a template that needs no centring."""
    picture = templates.read_picture(file, spacing)
    head = apply_affine(file.grid.matrix, np.argwhere(foreground(picture["image"])))
    grid = Grid.around(head, spacing, margin=pairwise.RADIUS + 1)
    return {
        "image": np.nan_to_num(resample(picture, grid.points())),
        "affine": grid.affine,
        "linear": np.eye(grid.ndim + 1),
        "displacement": np.zeros((*grid.shape, grid.ndim), np.float32),
    }


def register_to(template: Arrays, picture: Arrays) -> Arrays:
    """The pose of a picture on an isotropic grid. A skull that only one of them has is cut."""
    skulls = [find_skull(each) for each in (template, picture)]
    alone = (skulls[0] is None) != (skulls[1] is None)
    template, picture = (
        {**each, "image": each["image"] * skull.within(grid_of(each))} if skull and alone else each
        for each, skull in zip((template, picture), skulls, strict=True)
    )
    grid, fixed, picture = grid_of(template), template["image"], templates.with_spline(picture)
    # A stripped template has no neck or face, which must then not count.
    near = ndimage.binary_dilation(foreground(fixed), iterations=MARGIN)
    linear = _start(template, picture, near)
    for rough in (True, False):
        moving = resample(picture, apply_affine(linear, grid.points()))
        pair = fixed, np.nan_to_num(moving)
        seen = near & np.isfinite(moving)
        linear = linear @ pairwise.register_linear(*pair, grid, "Affine", rough=rough, mask=seen)
    moving = resample(picture, apply_affine(linear, grid.points()))
    moving *= ndimage.gaussian_filter(near.astype(np.float32), 1)
    warp = pairwise.register_nonlinear(*templates.agreeing(fixed, moving), grid, LEVELS)
    return {"linear": linear, "displacement": warp.displacement}


def _start(template: Arrays, picture: Arrays, near: np.ndarray) -> np.ndarray:
    """The shift that correlates best. Centres of mass differ by a neck, or by a field of view."""
    grid, other = grid_of(template), grid_of(picture)
    chosen = tuple(np.argwhere(near)[:: 1 + near.sum() // SAMPLE].T)
    points, fixed = grid.points()[chosen], ndimage.gaussian_filter(template["image"], 1)[chosen]
    centred = other.points()[foreground(picture["image"])].mean(axis=0) - points.mean(axis=0)
    stops = np.linspace(-REACH, REACH, STOPS) * np.ptp(points, axis=0).max()
    shifts = centred + np.array([(0, *each) for each in product(stops, repeat=grid.ndim - 1)])
    moving = ndimage.gaussian_filter(np.nan_to_num(picture["image"]), 1)

    def match(shift: np.ndarray) -> float:
        seen = np.isfinite(other.sample(picture["image"], points + shift, order=0))
        if seen.mean() < 0.5:
            return -1.0
        values = other.sample(moving, points[seen] + shift)
        return np.corrcoef(fixed[seen], values)[0, 1] if np.ptp(values) else -1.0

    return from_matvec(np.eye(grid.ndim), max([centred, *shifts], key=match))
