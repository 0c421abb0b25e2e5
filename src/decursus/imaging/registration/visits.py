"""One subject's visits: their template, and the way from it into each of them.

A skull holds still while the brain shrinks, and a smooth warp cannot do both. So the skull only
measures the scanner's scaling, and is then painted out. The warps are those of the brain.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.linalg import expm

from decursus.base.errors import InputError
from decursus.imaging.core.fields import Warp
from decursus.imaging.core.grids import Grid
from decursus.imaging.io.nifti import Nifti, read_volume
from decursus.imaging.registration import pairwise, templates
from decursus.imaging.registration.affine import Frame
from decursus.imaging.registration.bias import bias_field
from decursus.imaging.registration.likeness import likeness
from decursus.imaging.registration.skull import find_skull, scalings
from decursus.imaging.registration.templates import Recipe, foreground, grid_of, resample
from decursus.imaging.runtime.tasks import Arrays

STEPS = 4  # of the affine motion and the bias
LEVELS = 2  # of the nonlinear registration's pyramid
LEAST_BRAIN = 0.1  # of a head. A smaller mask is that of something else, or lies elsewhere


class Visit(NamedTuple):
    """A scan, and any mask of its brain. `digest` is of both files' contents."""

    file: Nifti
    mask: Nifti | None
    digest: str


def subject_template(visits: Sequence[Visit], spacing: float, bias_correction: bool) -> Arrays:
    """The template, which is NaN unless all visits see it, and arrays with a row for each visit.

    The way into a visit is its change and then its linear stage. What it shows there is divided by
    its bias, and its scaling would undo the scanner's.
    """
    pictures = [templates.read_picture(visit.file, spacing) for visit in visits]
    rough, poses = templates.build_template(pictures, Recipe(spacing, "Rigid", 0, 0), _in_memory)
    grid, linears = grid_of(rough), [templates.placement(rough, pose)[0] for pose in poses]
    skull, head = find_skull(rough), foreground(rough["image"])
    inside = skull.within(grid) if skull else np.ones(grid.shape)
    biases = np.ones((len(visits), *grid.shape))
    changes = [Warp.identity(grid)] * len(visits)
    alike, scaled = np.full(len(visits), np.nan), np.stack([np.eye(grid.ndim + 1)] * len(visits))
    if len(visits) > 1:
        frame = Frame.of(grid, ndimage.binary_dilation(head) & (inside == 1))
        linears, biases = _match(pictures, linears, frame)
        images = _views(pictures, linears, changes) / biases
        alike = likeness(images, head & (inside == 1))
        if skull:
            whole = Frame.of(grid, ndimage.binary_dilation(head))
            pairs = zip(_others(images), images, strict=True)
            rest = np.array([whole.field(whole.difference(*pair).bias) for pair in pairs])
            fields = biases / rest ** (1 - 1 / len(visits))
            scaled = scalings(skull, pictures, linears, fields, grid)
            images = inside * images + (1 - inside) * skull.level
        changes = _deform(images, grid)
    image = np.mean(_views(pictures, linears, changes) / biases, axis=0)
    brain = _brain(visits, linears, grid, head)
    if bias_correction:
        tissue = head & (inside == 1) if brain is None else brain > 0.5
        field = bias_field(image, tissue & foreground(image))
        image, biases = image / field, biases * field
    if brain is not None:
        image *= ndimage.gaussian_filter(brain, 0.5)
    return {
        "image": image.astype(np.float32),
        "affine": grid.affine,
        "linears": np.stack(linears),
        "changes": np.stack([change.displacement for change in changes], dtype=np.float32),
        "biases": biases.astype(np.float32),
        "scalings": scaled,
        "likeness": alike,
        "skull": np.array(skull is not None),
    }


def _in_memory(_: str, task: Callable[..., Arrays], calls: Sequence[tuple]) -> list[Arrays]:
    return [task(*call) for call in calls]


def _views(
    pictures: Sequence[Arrays], linears: Sequence[np.ndarray], changes: Sequence[Warp]
) -> np.ndarray:
    ways = zip(pictures, linears, changes, strict=True)
    return np.stack([resample(x, change.then(linear).positions()) for x, linear, change in ways])


def _others(images: np.ndarray) -> np.ndarray:
    """For each image, the mean of the rest."""
    seen, known = np.isfinite(images), np.nan_to_num(images)
    count = seen.sum(axis=0) - seen
    return (known.sum(axis=0) - known) / np.where(count > 0, count, np.nan)


def _match(
    pictures: Sequence[Arrays], linears: Sequence[np.ndarray], frame: Frame
) -> tuple[list[np.ndarray], np.ndarray]:
    """Affine stages and bias fields that take each visit to the mean of all."""
    points, share = frame.grid.points(), 1 - 1 / len(pictures)
    linears, biases = list(linears), np.ones((len(pictures), *frame.grid.shape))
    for _ in range(STEPS):
        pairs = zip(pictures, linears, strict=True)
        images = np.stack([resample(x, apply_affine(linear, points)) for x, linear in pairs])
        images /= biases
        for k, fixed in enumerate(_others(images)):
            motion, bias = frame.difference(fixed, images[k])
            linears[k] = linears[k] @ expm(share * motion)
            biases[k] /= frame.field(share * bias)
    return linears, biases


def _deform(images: np.ndarray, grid: Grid) -> list[Warp]:
    """Warps into each image from the middle of them all."""
    share = 1 - 1 / len(images)  # of the way to the others is the mean of all
    found = [
        share * pairwise.register_nonlinear(*templates.agreeing(*pair), grid, LEVELS).displacement
        for pair in zip(_others(images), images, strict=True)
    ]
    centre = Warp(grid, np.mean(found, axis=0)).inverse()
    return [Warp(grid, each).after(centre) for each in found]


def _brain(
    visits: Sequence[Visit], linears: Sequence[np.ndarray], grid: Grid, head: np.ndarray
) -> np.ndarray | None:
    """The mean of the visits' masks. They never cut a visit: their edges would look like change."""
    masks = []
    for (file, mask, _), linear in zip(visits, linears, strict=True):
        if mask is not None:
            given, points = read_volume(mask) > 0.5, apply_affine(linear, grid.points())
            masks.append(mask.grid.sample(given.astype(np.float32), points, mode="constant"))
            if (share := masks[-1][head].mean()) < LEAST_BRAIN:
                raise InputError(
                    f"The mask {mask.path} covers {share:.0%} of the head in {file.path}. The "
                    "column 'mask' is for masks of the whole brain, each in its own scan's space."
                )
    return np.mean(masks, axis=0) if masks else None
