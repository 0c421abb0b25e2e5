"""From scans to each one's total deformation in the frame of the group."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, check_choice
from decursus.base.files import StrPath
from decursus.cohort.io.tables import Source
from decursus.cohort.visits.subjects import named
from decursus.imaging.io.nifti import Nifti, open_nifti
from decursus.imaging.registration import likeness, spaces, standard, templates
from decursus.imaging.registration.joining import with_earlier_visits
from decursus.imaging.registration.pairwise import FEWEST_ACROSS
from decursus.imaging.registration.scaling import choose_rescaled, scanner_change
from decursus.imaging.registration.templates import Recipe, build_template
from decursus.imaging.registration.totals import Member, write_warps
from decursus.imaging.registration.visits import Visit, subject_template
from decursus.imaging.runtime.keys import key_of
from decursus.imaging.runtime.results import Destination, Results
from decursus.imaging.runtime.tasks import Arrays, Saved, Workspace
from decursus.imaging.scans.listing import Scans, read_scans

TRANSPORTS = ("composition", "ladder")
VOXELS_ACROSS = 128  # the field of view, at the default working resolution
MOST_VOXELS = 2**26  # of a template, whose registration then takes many GB
MOST_RATIO = 4  # of a field of view to the median one. More is a wrong unit

type Placed = tuple[Arrays, Saved, Sequence[Arrays]]  # the group, its space, and subjects' poses


def register(
    scans: Scans | Source,
    output: StrPath,
    *,
    template: StrPath | None = None,
    onto: StrPath | Results | None = None,
    voxel_size: float | None = None,
    rounds: int = 2,
    transport: str = "composition",
    bias_correction: bool = True,
    scaling: bool = True,
    executor: Executor | None = None,
) -> Results:
    """Build subject templates and a group template, and write each scan's total warp.

    Args:
        scans: What `read_scans` returns, or takes with its defaults.
        template: A standard image, such as MNI's, in whose space the warps then lie.
        onto: The folder of an earlier `register`, whose template and settings these scans take.
        voxel_size: Of the templates, in mm. By default the scans' own, or 1/128 of their field
            of view if that is coarser.
        rounds: How often the group template is refined by nonlinear registration.
        transport: `"composition"`, or the published pole `"ladder"`.
        bias_correction: Of each subject's template, by N4. Visits are matched to it either way.
        scaling: Correct the scanner's scaling between visits, where there is a skull to show it.
        executor: Runs the registrations. By default, threads of this process.
    """
    scans = read_scans(scans)
    check_choice("transport", transport, TRANSPORTS)
    if rounds < 1:
        raise InputError(f"rounds must be at least 1, not {rounds}.")
    if onto and (template or voxel_size):
        raise InputError("With onto= (--onto), the template and voxel size are the study's.")
    settings: dict[str, Any] = {"voxel_size": voxel_size, "rounds": rounds, "transport": transport}
    settings |= {"bias_correction": bias_correction, "scaling": scaling}
    if study := Results.open(onto, "register") if onto else None:
        scans, settings = with_earlier_visits(scans, study), settings | study.record["settings"]
    scans.check_several()
    files, masks = [open_nifti(path) for path in scans.table["path"]], _open_masks(scans)
    given = (
        [template] if template else [study.path("template"), study.path("mask")] if study else []
    )
    fixed = [open_nifti(path) for path in given]
    opened = [*files, *fixed, *filter(None, masks)]
    for file in opened:
        file.check_forms()
    spacing = settings["voxel_size"] = _working_resolution(files, opened, settings["voxel_size"])
    target = Destination.claim(output, "register", [scans.source, *(file.path for file in opened)])
    names = [
        [f"{stem}_scan-{visit + 1}" for visit in range(len(rows))]
        for stem, rows in zip(scans.stems, scans.rows, strict=True)
    ]
    warps = [f"{name}_warp.nii.gz" for own in names for name in own]
    listed = scans.table.drop(columns="affine", errors="ignore").assign(path=warps)
    with target.workspace(executor) as work:
        digests = work.map("Checking scans", _check, list(zip(files, masks, strict=True)))
        space_digest = "".join(work.map("Checking scans", _check, [(each,) for each in fixed[:1]]))
        key = key_of(
            digests, space_digest, warps, scans.ids, scans.table["time"].tolist(), settings
        )
        record = {"key": key, "settings": settings, **scans.describe()}
        if finished := target.refresh(record, scans=listed):
            return finished

        visits = [[Visit(files[k], masks[k], digests[k]) for k in rows] for rows in scans.rows]
        calls = [(own, spacing, settings["bias_correction"]) for own in visits]
        subjects = work.run("Subject templates", subject_template, calls)
        if study:
            group, space, poses = _join(subjects, fixed, space_digest, spacing, work)
        else:
            recipe = Recipe(spacing, "Affine", 3, rounds)
            group, space, poses = _found(subjects, fixed, space_digest, recipe, work)
        rescaled, notes = choose_rescaled(scans, subjects)
        if not settings["scaling"]:
            rescaled, notes = [False] * len(subjects), []
        members = map(Member, subjects, poses, visits, names, rescaled, strict=True)
        ways = [(group, space, member, settings["transport"]) for member in members]
        totals = work.run("Total warps", write_warps, ways)
    checks = _checks(scans, np.concatenate(names), subjects, totals)
    record["notes"] = [*scans.notes, *likeness.suspicions(checks), *notes]
    record["standard"] = study.record.get("standard", False) if study else bool(template)
    record["space"] = study.space if study else key
    return target.publish(record, [space, *totals], scans=listed, checks=checks)


def _found(
    subjects: list[Saved], fixed: list[Nifti], digest: str, recipe: Recipe, work: Workspace
) -> Placed:
    """A template of these subjects, in its own space or in that of a standard image."""
    group, poses = build_template(subjects, recipe, work.run)
    if fixed:
        call = group, fixed[0], digest, recipe.spacing
        (space,) = work.run("Standard space", spaces.standard_space, [call])
    else:
        (space,) = work.run("Template", spaces.own_space, [(group,)])
    return group, space, poses


def _join(
    subjects: list[Saved], fixed: list[Nifti], digest: str, spacing: float, work: Workspace
) -> Placed:
    """The template and space of an earlier study."""
    (group,) = work.run("Template", standard.read_fixed, [(fixed[0], digest, spacing)])
    (space,) = work.run("Template", spaces.earlier_space, [(*fixed, digest)])
    poses = work.run("Joining", standard.register_to, [(group, each) for each in subjects])
    return group, space, poses


def _open_masks(scans: Scans) -> list[Nifti | None]:
    paths = scans.table.get("mask", pd.Series("", scans.table.index))
    masked = (paths != "").groupby(scans.table["subject"]).any()
    if masked.any() and not masked.all():
        raise InputError(
            f"Column 'mask' has no file for {named(masked.index[~masked])}. Give a brain mask for "
            "at least one scan of every subject, or for none."
        )
    return [open_nifti(path) if path else None for path in paths]


def _checks(
    scans: Scans, names: np.ndarray, subjects: Sequence[Arrays], totals: Sequence[Arrays]
) -> pd.DataFrame:
    checks = pd.DataFrame({"subject": scans.table["subject"], "name": names})
    for name in ("match", "coverage", "folded"):
        checks[name] = np.concatenate([total[name] for total in totals])
    checks["scan"] = scans.table["path"]
    checks["likeness"] = np.concatenate([subject["likeness"] for subject in subjects])
    checks["scaling"] = np.concatenate([scanner_change(subject) for subject in subjects])
    return checks.assign(suspect=likeness.verdicts(checks))


def _working_resolution(
    files: Sequence[Nifti], opened: Sequence[Nifti], given: float | None
) -> float:
    """From the scans. Their masks and any template, also `opened`, must be of a like size."""
    for file in opened:
        if file.grid.ndim != files[0].grid.ndim:
            raise InputError(f"Of {files[0].path} and {file.path}, one is 2-D and one 3-D.")
    own = np.median([np.exp(np.log(file.grid.spacing).mean()) for file in files])
    view = np.median([file.grid.width for file in files])
    for file in opened:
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


def _check(*files: Nifti | None) -> str:
    for file in filter(None, files):
        templates.read_scan(file)
    return "".join(file.digest() for file in filter(None, files))
