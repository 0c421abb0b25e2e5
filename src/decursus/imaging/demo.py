"""The whole pipeline on a simulated study, and how well it finds the truth."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from decursus.base.errors import InputError
from decursus.base.files import claim, write_table
from decursus.imaging import phantom
from decursus.imaging.analysis.comparing import compare
from decursus.imaging.analysis.fitting import fit
from decursus.imaging.analysis.volumes import regional_table
from decursus.imaging.io.nifti import to_image
from decursus.imaging.registration.registering import register
from decursus.imaging.runtime.results import Results
from decursus.imaging.runtime.unrecorded import earlier_recovery
from decursus.imaging.scans.listing import Scans, read_scans

EFFECTS = ("rate", "pace", "onset", "shift")
_SCANS, _RECOVERY, _REGIONS = "simulated-scans", "recovery.csv", "regions.csv"


class Demo(NamedTuple):
    """The comparison of patients with controls, the truth beside its estimates, and the regions."""

    compared: Results
    recovery: pd.DataFrame
    regions: Path


def run_demo(folder: Path, *, seed: int = 0) -> Demo:
    folder = folder.expanduser()
    if folder.is_dir() and any(folder.iterdir()) and not (folder / _SCANS).is_dir():
        raise InputError(f"{folder} holds other files. Give the demo a new folder (-o).")
    target = claim(folder, [_RECOVERY, _REGIONS], adopt=earlier_recovery(folder / _RECOVERY))
    # Stripped brains have half the voxels of whole heads, and so take half the time.
    study = phantom.simulate_study(
        folder / _SCANS, subjects=14, voxel_size=7, skull=False, bias=0.2, seed=seed
    )
    scans = _with_memory(read_scans(study.table, time="age"), study.truth, seed)
    registered = register(scans, folder / "register", rounds=1, scaling=False)
    fitted = fit(registered.folder, folder / "fit", smooth=10)
    atlas, names = (folder / _SCANS / name for name in ("atlas.nii.gz", "atlas.csv"))
    with claim(folder / _SCANS, [atlas.name, names.name]).publish() as new:
        to_image(phantom.regions(fitted.grid), fitted.grid).to_filename(new / atlas.name)
        labels = pd.DataFrame({"index": [1, 2, 3], "name": ["lesion", "left", "front"]})
        write_table(labels, new / names.name)
    options: dict[str, Any] = {"effects": ["rate"], "permutations": 999, "atlas_names": names}
    compared = compare(fitted, folder / "compare", group="group", atlas=atlas, **options)
    found = recovery(fitted, study.truth)
    with target.publish() as new:
        write_table(found, new / _RECOVERY)
        write_table(regional_table(fitted, atlas, atlas_names=names), new / _REGIONS)
    return Demo(compared, found, folder / _REGIONS)


def _with_memory(scans: Scans, truth: pd.DataFrame, seed: int) -> Scans:
    """A score out of 30 at each scan, which falls on the same clock as the lesion shrinks."""
    own, rng = truth.set_index("subject").loc[scans.table["subject"]], np.random.default_rng(seed)
    stage = own["pace"].to_numpy() * (scans.table["time"] - own["onset"].to_numpy())
    return scans.with_columns(
        memory=(30 * expit(1 - stage / 6) + rng.normal(0, 0.7, len(own))).round(1)
    )


def recovery(fitted: Results, truth: pd.DataFrame) -> pd.DataFrame:
    """The truth, with the median of each subject's maps over the core of the lesion."""
    core, rows = phantom.regions(fitted.grid) == 1, []
    for subject in truth["subject"]:
        *others, shift = (fitted.image(f"sub-{subject}_{effect}")[core] for effect in EFFECTS)
        rows.append(np.nanmedian([*others, shift[:, 0] - shift[:, 2]], axis=1))  # xx − yy
    estimates = pd.DataFrame(rows, columns=EFFECTS).add_prefix("estimated ")
    return truth.assign(rate=-100 * phantom.RATE * truth["pace"]).join(estimates)
