"""Unbiased templates: of one subject's visits, and of the subjects of a study.

Every image is registered to the average of the others, and the average is then moved to where the
mean of the transforms is the identity. No image is the fixed one, so their order changes nothing.

A picture has "image", which is NaN outside its field of view, and "affine". A pose has "linear",
and after a nonlinear round "displacement". A template is a picture, and a pose that centres others.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.linalg import expm, logm

from decursus.base.errors import InputError
from decursus.base.extras import require
from decursus.imaging.core.fields import Warp
from decursus.imaging.core.grids import FWHM_PER_SD, Grid
from decursus.imaging.io.nifti import Nifti, read_volume
from decursus.imaging.registration import pairwise
from decursus.imaging.runtime.tasks import Arrays

SLICE_BLUR = 0.8  # an SD, in slices
BRIGHTEST = 0.999  # a quantile. A few hot voxels would otherwise take up the range of histograms
IN_VIEW = 0.99  # the share of a point's neighbours, which is all of them but for rounding
OUTLINE = 2000  # points of a head's surface, which only have to show its extent

type Run = Callable[[str, Callable[..., Arrays], Sequence[tuple]], Sequence[Arrays]]


class Recipe(NamedTuple):
    spacing: float
    motion: pairwise.Motion
    levels: int  # of the nonlinear registration's pyramid
    rounds: int  # of nonlinear registration. With none, the alignment is only rough


def build_template(
    pictures: Sequence[Arrays], recipe: Recipe, run: Run
) -> tuple[Arrays, Sequence[Arrays]]:
    """The template, and the poses from which `placement` gives the way into each picture."""
    poses = run("Centring", _centre, [(picture,) for picture in pictures])
    stages = ["rough", *["linear"] * bool(recipe.rounds), *["nonlinear"] * recipe.rounds]
    stages = stages if len(pictures) > 1 else []
    (template,) = run("Averaging", _average, [(pictures, poses, recipe.spacing, None)])
    for number, stage in enumerate(stages, 1):
        calls = [(template, *each, recipe, stage) for each in zip(pictures, poses, strict=True)]
        poses = run(f"Template, round {number} of {len(stages)}", _align, calls)
        kept = grid_of(template) if stage == "nonlinear" else None
        (template,) = run("Averaging", _average, [(pictures, poses, recipe.spacing, kept)])
    return template, poses


def placement(template: Arrays, pose: Arrays) -> tuple[np.ndarray, Warp]:
    """The matrix and the warp before it that lead from the template into a picture."""
    grid = grid_of(template)
    warp = Warp.identity(grid)
    if "displacement" in pose:
        warp = Warp(grid, pose["displacement"]).after(Warp(grid, template["displacement"]))
    return pose["linear"] @ template["linear"], warp


def grid_of(picture: Arrays) -> Grid:
    return Grid(picture["image"].shape, np.array(picture["affine"]))


def read_scan(file: Nifti) -> np.ndarray:
    image = read_volume(file)
    if image.min() == image.max():
        raise InputError(f"{file.path} is blank. Replace it, or leave it out.")
    return image


def read_picture(file: Nifti, spacing: float) -> Arrays:
    """A scan, blurred to the working resolution, with its foreground's mean at 1."""
    image = read_scan(file)
    image = np.minimum(image, np.quantile(image[image > image.min()], BRIGHTEST)) - image.min()
    own = file.grid.spacing
    coarser = np.sqrt(np.maximum((spacing / own) ** 2 - 1, 0)) / FWHM_PER_SD
    # Detail that thick slices barely resolve moves with their position, and looks like change.
    thick = SLICE_BLUR * np.sqrt(1 - (own.min() / own) ** 2)
    image = ndimage.gaussian_filter(image, np.maximum(coarser, thick))
    image /= image[foreground(image)].mean()
    return with_spline({"image": image, "affine": file.grid.affine})


def foreground(image: np.ndarray) -> np.ndarray:
    """What is brighter than half of Otsu's threshold, with its holes filled."""
    image = np.nan_to_num(image)
    threshold = require("dipy.segment.threshold", "imaging").otsu(image)
    return ndimage.binary_fill_holes(image > threshold / 2)


def resample(picture: Arrays, points: np.ndarray) -> np.ndarray:
    """A picture at points of its world. Splines blur it alike wherever the points fall."""
    grid, ready = grid_of(picture), picture if "spline" in picture else with_spline(picture)
    seen = grid.sample(ready["inner"], points, mode="constant") > IN_VIEW
    values = np.full(seen.shape, np.nan, np.float32)
    where = apply_affine(np.linalg.inv(grid.matrix), points[seen]).T
    values[seen] = ndimage.map_coordinates(ready["spline"], where, mode="mirror", prefilter=False)
    return values


def with_spline(picture: Arrays) -> Arrays:
    """The picture with the part of `resample` that does not depend on the points."""
    image = picture["image"]
    inner = ndimage.binary_erosion(np.isfinite(image))  # a spline reaches one voxel further
    spline = ndimage.spline_filter(np.nan_to_num(image), output=np.float32)
    return {**picture, "inner": inner.astype(np.float32), "spline": spline}


def agreeing(fixed: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equally bright, and equal beyond the edge of a field of view, which is no feature."""
    both = np.isfinite(fixed + moving)
    moving = moving * (fixed[both].sum() / moving[both].sum())
    either = np.nan_to_num(np.fmax(fixed, moving))
    return np.where(both, fixed, either), np.where(both, moving, either)


def _centre(picture: Arrays) -> Arrays:
    """The first pose, which puts the centre of the head at the origin."""
    grid, head = grid_of(picture), foreground(picture["image"])
    head = ndimage.binary_opening(head) if ndimage.binary_erosion(head).any() else head
    centre = apply_affine(grid.matrix, ndimage.center_of_mass(head))
    surface = np.argwhere(head & ~ndimage.binary_erosion(head))
    outline = apply_affine(grid.matrix, surface[:: 1 + len(surface) // OUTLINE])
    return {"linear": from_matvec(np.eye(grid.ndim), centre), "outline": outline}


def _align(template: Arrays, picture: Arrays, pose: Arrays, recipe: Recipe, stage: str) -> Arrays:
    """A new pose, from registering a picture to the mean of the others.

    In the mean of all it would match its own ghost and its own noise, and stay where it is.
    """
    grid, (linear, warp) = grid_of(template), placement(template, pose)
    moving = resample(picture, apply_affine(linear, grid.points()))
    own = resample(picture, warp.then(linear).positions()) if "displacement" in pose else moving
    others = template["count"] - np.isfinite(own)
    total = template["image"] * template["count"] - np.nan_to_num(own)
    fixed = total / np.where(others > 0, others, np.nan)
    fixed, moving = agreeing(fixed, moving)
    share = 1 - 1 / int(template["members"])  # of the way to the others is the mean of all
    if stage == "nonlinear":
        found = pairwise.register_nonlinear(fixed, moving, grid, recipe.levels).displacement
        return {"linear": linear, "displacement": share * found + (1 - share) * warp.displacement}
    step = pairwise.register_linear(fixed, moving, grid, recipe.motion, rough=stage == "rough")
    return {"linear": linear @ expm(share * logm(step).real), "outline": pose["outline"]}


def _average(
    pictures: Sequence[Arrays], poses: Sequence[Arrays], spacing: float, grid: Grid | None
) -> Arrays:
    """The mean image, how many pictures cover each voxel, and the correction of the poses."""
    if grid is None:
        template = {"linear": np.linalg.inv(_mean_matrix([pose["linear"] for pose in poses]))}
        outlines = [
            apply_affine(np.linalg.inv(pose["linear"] @ template["linear"]), pose["outline"])
            for pose in poses
        ]
        grid = Grid.around(np.concatenate(outlines), spacing, margin=pairwise.RADIUS + 1)
    else:
        mean = np.asarray(sum(pose["displacement"] for pose in poses)) / len(poses)
        inverse = Warp(grid, mean).inverse().displacement.astype(np.float32)
        template = {"linear": np.eye(grid.ndim + 1), "displacement": inverse}
    total, count = np.zeros(grid.shape), np.zeros(grid.shape, np.int32)
    template |= {"image": total, "affine": grid.affine}
    for picture, pose in zip(pictures, poses, strict=True):
        linear, warp = placement(template, pose)
        image = resample(picture, apply_affine(linear, warp.positions()))
        total += np.nan_to_num(image)
        count += np.isfinite(image)
    image = np.where(count > 0, total / np.maximum(count, 1), np.nan).astype(np.float32)
    return template | {"image": image, "count": count, "members": np.array(len(poses))}


def _mean_matrix(matrices: Sequence[np.ndarray]) -> np.ndarray:
    """The mean place of the origin, and the log-Euclidean mean of the linear parts."""
    logs = [logm(matrix[:-1, :-1]).real for matrix in matrices]
    return from_matvec(expm(np.mean(logs, axis=0)), np.mean(matrices, axis=0)[:-1, -1])
