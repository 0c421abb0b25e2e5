"""From scans to each one's total deformation in the frame of the group."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, check_choice
from decursus.base.files import StrPath
from decursus.cohort.io.tables import Source
from decursus.imaging.core.fields import Warp
from decursus.imaging.io.nifti import Files, Nifti, open_nifti, to_image, with_sidecar
from decursus.imaging.io.warps import warp_image
from decursus.imaging.registration import templates
from decursus.imaging.registration.ladder import logarithm, pole_ladder
from decursus.imaging.registration.pairwise import FEWEST_ACROSS
from decursus.imaging.registration.templates import Recipe, build_template, grid_of, placement
from decursus.imaging.runtime.keys import key_of
from decursus.imaging.runtime.results import Destination, Results
from decursus.imaging.runtime.tasks import Arrays, Outputs, Saved
from decursus.imaging.scans.listing import Scans, read_scans

TRANSPORTS = ("composition", "ladder")
VOXELS_ACROSS = 128  # the field of view, at the default working resolution
MOST_VOXELS = 2**26  # of a template, whose registration then takes many GB
MOST_RATIO = 4  # of a field of view to the median one. More is a wrong unit


def register(
    scans: Scans | Source,
    output: StrPath,
    *,
    voxel_size: float | None = None,
    rounds: int = 2,
    transport: str = "composition",
    executor: Executor | None = None,
) -> Results:
    """Build subject templates and a group template, and write each scan's total warp.

    Args:
        scans: What `read_scans` returns, or takes with its defaults.
        voxel_size: Of the templates, in mm. By default the scans' own, or 1/128 of their field
            of view if that is coarser.
        rounds: How often the group template is refined by nonlinear registration.
        transport: `"composition"`, or the published pole `"ladder"`.
        executor: Runs the registrations. By default, threads of this process.
    """
    scans = read_scans(scans)
    check_choice("transport", transport, TRANSPORTS)
    if rounds < 1:
        raise InputError(f"rounds must be at least 1, not {rounds}.")
    files = [open_nifti(path) for path in scans.table["path"]]
    for file in files:
        file.check_forms()
    spacing = _working_resolution(files, voxel_size)
    target = Destination.claim(output, "register", [scans.source, *(file.path for file in files)])
    names = [
        [f"{stem}_scan-{visit + 1}" for visit in range(len(rows))]
        for stem, rows in zip(scans.stems, scans.rows, strict=True)
    ]
    warps = [f"{name}_warp.nii.gz" for own in names for name in own]
    listed = scans.table.assign(path=warps)
    settings = {"voxel_size": spacing, "rounds": rounds, "transport": transport}
    with target.workspace(executor) as work:
        digests = work.map("Checking scans", _check, [(file,) for file in files])
        key = key_of(digests, warps, scans.ids, settings)
        record = {"key": key, "settings": settings, **scans.describe(), "notes": list(scans.notes)}
        if finished := target.refresh(record, scans=listed):
            return finished

        visits = [[(files[row], digests[row]) for row in rows] for rows in scans.rows]
        within, between = Recipe(spacing, "Rigid", 2, 1), Recipe(spacing, "Affine", 3, rounds)
        subjects = work.run("Subject templates", _subject, [(own, within) for own in visits])
        group, poses = build_template(subjects, between, work.run)
        (shared,) = work.run("Template", _write_template, [(group,)])
        calls = zip(subjects, poses, visits, names, strict=True)
        totals = work.run(
            "Total warps", _write_warps, [(group, shared, *each, transport) for each in calls]
        )
    checks = pd.DataFrame({"subject": scans.table["subject"], "name": np.concatenate(names)})
    for name in ("match", "coverage", "folded"):
        checks[name] = np.concatenate([total[name] for total in totals])
    checks["scan"] = scans.table["path"]
    return target.publish(record, [shared, *totals], scans=listed, checks=checks)


def _working_resolution(files: Sequence[Nifti], given: float | None) -> float:
    for file in files:
        if file.grid.ndim != files[0].grid.ndim:
            raise InputError(f"Of {files[0].path} and {file.path}, one is 2-D and one 3-D.")
    own = np.median([np.exp(np.log(file.grid.spacing).mean()) for file in files])
    view = np.median([file.grid.width for file in files])
    for file in files:
        if not 1 / MOST_RATIO < file.grid.width / view < MOST_RATIO:
            raise InputError(
                f"{file.path} is {file.grid.width:.3g} mm across, and the others about {view:.3g}. "
                "Correct the voxel size or its unit in the header."
            )
    spacing = float(f"{max(own, view / VOXELS_ACROSS):.3g}") if given is None else given
    finest, coarsest = view / MOST_VOXELS ** (1 / files[0].grid.ndim), view / FEWEST_ACROSS
    if not finest <= spacing <= coarsest:
        raise InputError(
            f"For scans that are {view:.3g} mm across, give a voxel size (--voxel-size) between "
            f"{finest:.2g} and {coarsest:.2g} mm, not {spacing:g}."
        )
    return spacing


def _check(file: Nifti) -> str:
    templates.read_scan(file)
    return file.digest()


def _in_memory(_: str, task: Callable[..., Arrays], calls: Sequence[tuple]) -> list[Arrays]:
    return [task(*call) for call in calls]


def _subject(visits: Sequence[tuple[Nifti, str]], recipe: Recipe) -> Arrays:
    """A subject's template, where all visits see it, and the way from it into each visit."""
    pictures = [templates.read_picture(file, recipe.spacing) for file, _ in visits]
    template, poses = build_template(pictures, recipe, _in_memory)
    linears, warps = zip(*(placement(template, pose) for pose in poses), strict=True)
    return {
        "image": np.where(template["count"] == len(visits), template["image"], np.nan),
        "affine": template["affine"],
        "linears": np.stack(linears),
        "changes": np.stack([warp.displacement for warp in warps], dtype=np.float32),
    }


def _write_template(group: Saved) -> Outputs:
    grid, image = grid_of(group), np.nan_to_num(group["image"])
    head = templates.foreground(image)
    mask = head & (group["count"] == group["members"])
    if not mask.any():
        raise InputError("No part of the head is in all scans. Check their headers and coverage.")
    return {
        "head": head,
        "mask": mask,
        **with_sidecar("template", to_image(image, grid), "The mean of the subject templates."),
        **with_sidecar("mask", to_image(mask, grid), "The foreground that every scan covers."),
    }


def _write_warps(
    group: Saved,
    shared: Saved,
    subject: Saved,
    pose: Saved,
    visits: Sequence[tuple[Nifti, str]],
    names: Sequence[str],
    transport: str,
) -> Outputs:
    grid, mask = grid_of(group), shared["mask"]
    linear, anatomy = placement(group, pose)
    velocity = logarithm(anatomy) if transport == "ladder" else None
    files: Files = {}
    match, coverage, folded = [], [], []
    for k, ((file, _), name) in enumerate(zip(visits, names, strict=True)):
        change, rigid = Warp(grid_of(subject), subject["changes"][k]), subject["linears"][k]
        total = change.after(anatomy.then(linear)).then(rigid)
        image = templates.resample(templates.read_picture(file, grid.spacing[0]), total.positions())
        if velocity is not None:
            # The affine stage has an exact transport, so the ladder climbs only the rest.
            aligned = Warp(grid, np.zeros_like(anatomy.displacement)).then(linear)
            carried = pole_ladder(change.after(aligned).then(np.linalg.inv(linear)), velocity)
            total = anatomy.after(carried).then(rigid @ linear)
        seen = np.isfinite(image)
        jacobians = total.jacobians(np.flatnonzero(mask.ravel("F")))
        match.append(np.corrcoef(image[mask & seen], group["image"][mask & seen])[0, 1])
        coverage.append(seen[shared["head"]].mean())
        folded.append(np.sum(np.linalg.det(jacobians.T) <= 0))
        files |= with_sidecar(
            f"{name}_warp",
            warp_image(total),
            "The total warp as ANTs stores it, with the rigid and affine stages.",
            Units="mm",
            Direction="From the template into the scan, as displacements in LPS axes.",
        )
        files[f"{name}_warped.nii.gz"] = to_image(np.nan_to_num(image), grid)
    return {**files, "match": match, "coverage": coverage, "folded": folded}
