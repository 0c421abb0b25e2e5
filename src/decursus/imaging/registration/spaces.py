"""The space that a study's warps start from: its own template's, a standard one, or an earlier one.

A space has the study's mean "image" on its grid, the "head" and the "mask" in it, the "entry"
from there into the group template, and the files that show it.
"""

from dataclasses import replace

import numpy as np

from decursus.base.errors import InputError
from decursus.imaging.core.fields import Warp
from decursus.imaging.core.grids import Grid
from decursus.imaging.io.nifti import Nifti, read_volume, to_image, with_sidecar
from decursus.imaging.registration import standard
from decursus.imaging.registration.skull import find_skull
from decursus.imaging.registration.templates import foreground, grid_of, placement, resample
from decursus.imaging.runtime.tasks import Arrays, Outputs


def own_space(group: Arrays) -> Outputs:
    image = np.nan_to_num(group["image"])
    head = foreground(image) & _inside(group)
    return _space(grid_of(group), image, head, head & (group["count"] == group["members"]))


def standard_space(group: Arrays, template: Nifti, digest: str, spacing: float) -> Outputs:
    fixed = standard.read_fixed(template, digest, spacing)
    grid = standard.output_grid(template.grid, spacing)
    linear, warp = placement(fixed, standard.register_to(fixed, group))
    entry = warp.after(Warp.identity(grid)).then(linear)
    points, own = entry.positions(), grid_of(group)
    image = np.nan_to_num(resample(group, points))
    given = grid_of(fixed).sample(fixed["image"], grid.points(), mode="constant")
    covered, inside = (
        own.sample(each.astype(np.float32), points, mode="constant") > 0.5
        for each in (group["count"] == group["members"], _inside(group) | (group["count"] == 0))
    )
    head = foreground(given) & (inside | (image == 0))
    mask = head & covered
    shown = to_image(given, grid), "The standard template, blurred to the working resolution."
    return {
        **_space(grid, image, head, mask),
        **with_sidecar("standard", *shown),
        "entry": entry.displacement.astype(np.float32),
    }


def earlier_space(template: Nifti, mask: Nifti, _digest: str) -> Outputs:
    inside = read_volume(mask) > 0
    return _space(template.grid, read_volume(template), inside, inside)


def entry_of(space: Arrays) -> Warp:
    grid = replace(grid_of(space), code=int(space["code"]))
    return Warp(grid, space["entry"]) if "entry" in space else Warp.identity(grid)


def _inside(group: Arrays) -> np.ndarray:
    skull, grid = find_skull(group), grid_of(group)
    return skull.within(grid) >= 0.5 if skull else np.ones(grid.shape, bool)


def _space(grid: Grid, image: np.ndarray, head: np.ndarray, mask: np.ndarray) -> Outputs:
    if not mask.any():
        raise InputError("No part of the head is in all scans. Check their headers and coverage.")
    return {
        **{"image": image, "affine": grid.affine, "code": grid.code, "head": head, "mask": mask},
        **with_sidecar("template", to_image(image, grid), "The mean of the subject templates."),
        **with_sidecar(
            "mask", to_image(mask, grid), "What every scan covers of the head, inside any skull."
        ),
    }
