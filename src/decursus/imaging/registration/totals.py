"""Each scan's total warp from the study's space, and the checks of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from decursus.imaging.core import matrices
from decursus.imaging.core.fields import Warp
from decursus.imaging.io.itk import affine_text
from decursus.imaging.io.nifti import Files, to_image, with_sidecar
from decursus.imaging.io.warps import warp_image
from decursus.imaging.registration import templates
from decursus.imaging.registration.ladder import logarithm, pole_ladder
from decursus.imaging.registration.spaces import entry_of
from decursus.imaging.registration.templates import grid_of, placement
from decursus.imaging.registration.visits import Visit
from decursus.imaging.runtime.tasks import Arrays, Outputs, Saved


class Member(NamedTuple):
    """A subject's template and pose, and their visits with the names of the files to write."""

    subject: Saved
    pose: Arrays
    visits: Sequence[Visit]
    names: Sequence[str]
    rescaled: bool


def write_warps(group: Arrays, space: Saved, member: Member, transport: str) -> Outputs:
    (subject, pose, visits, names, rescaled), mask = member, space["mask"]
    own, entry, (linear, anatomy) = grid_of(subject), entry_of(space), placement(group, pose)
    into_subject = anatomy.after(entry).then(linear)
    points = into_subject.positions()
    velocity = logarithm(anatomy) if transport == "ladder" else None
    files: Files = {}
    match, coverage, folded = [], [], []
    for k, (visit, name) in enumerate(zip(visits, names, strict=True)):
        change, motion = Warp(own, subject["changes"][k]), subject["linears"][k]
        total = change.after(into_subject).then(motion)
        picture = templates.read_picture(visit.file, own.spacing[0])
        image = templates.resample(picture, total.positions())
        image /= own.sample(subject["biases"][k], points)
        if velocity is not None:
            # The affine stage has an exact transport, so the ladder climbs only the rest.
            aligned = Warp.identity(anatomy.grid).then(linear)
            carried = pole_ladder(change.after(aligned).then(np.linalg.inv(linear)), velocity)
            total = anatomy.after(carried.after(entry)).then(motion @ linear)
        seen = np.isfinite(image)
        match.append(np.corrcoef(image[mask & seen], space["image"][mask & seen])[0, 1])
        coverage.append(seen[space["head"]].mean())
        jacobians = total.jacobians(np.flatnonzero(mask.ravel("F")))
        folded.append(np.sum(matrices.determinant(jacobians) <= 0))
        files |= with_sidecar(
            f"{name}_warp",
            warp_image(total),
            "The total warp as ANTs stores it, with the rigid and affine stages.",
            Units="mm",
            Direction="From the template into the scan, as displacements in LPS axes.",
        )
        files[f"{name}_warped.nii.gz"] = to_image(np.nan_to_num(image), entry.grid)
        if rescaled:
            files[f"{name}_scaling.txt"] = affine_text(subject["scalings"][k])
    return {**files, "match": match, "coverage": coverage, "folded": folded}
