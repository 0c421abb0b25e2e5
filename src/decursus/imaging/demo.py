"""The whole pipeline on a simulated study, and how well it finds the truth."""

from pathlib import Path

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.base.files import claim, write_table
from decursus.imaging import phantom
from decursus.imaging.analysis.comparing import compare
from decursus.imaging.analysis.fitting import fit
from decursus.imaging.io.nifti import to_image
from decursus.imaging.registration.registering import register
from decursus.imaging.runtime.results import Results
from decursus.imaging.runtime.unrecorded import earlier_recovery
from decursus.imaging.scans.listing import read_scans

_SCANS, _RECOVERY = "simulated-scans", "recovery.csv"


def run_demo(folder: Path, *, seed: int = 0) -> tuple[Results, pd.DataFrame]:
    """The comparison of patients with controls, and the truth beside its estimates."""
    folder = folder.expanduser()
    if folder.is_dir() and any(folder.iterdir()) and not (folder / _SCANS).is_dir():
        raise InputError(f"{folder} holds other files. Give the demo a new folder (-o).")
    target = claim(folder, [_RECOVERY], adopt=earlier_recovery(folder / _RECOVERY))
    study = phantom.simulate_study(folder / _SCANS, voxel_size=6.0, seed=seed)
    registered = register(read_scans(study.table, time="age"), folder / "register", rounds=1)
    fitted = fit(registered.folder, folder / "fit", smooth=10)
    atlas, names = (folder / _SCANS / name for name in ("atlas.nii.gz", "atlas.csv"))
    with claim(folder / _SCANS, [atlas.name, names.name]).publish() as new:
        to_image(phantom.regions(fitted.grid), fitted.grid).to_filename(new / atlas.name)
        labels = pd.DataFrame({"index": [1, 2, 3], "name": ["lesion", "left", "front"]})
        write_table(labels, new / names.name)
    compared = compare(
        fitted, folder / "compare", group="group", atlas=atlas, atlas_names=names, permutations=999
    )
    found = recovery(fitted, study.truth)
    with target.publish() as new:
        write_table(found, new / _RECOVERY)
    return compared, found


def recovery(fitted: Results, truth: pd.DataFrame) -> pd.DataFrame:
    """The truth, with the median of each subject's maps over the core of the lesion."""
    core, rows = phantom.regions(fitted.grid) == 1, []
    for subject in truth["subject"]:
        pace, onset, shift = (
            fitted.image(f"sub-{subject}_{effect}")[core] for effect in ("pace", "onset", "shift")
        )
        rows.append(np.nanmedian([pace, onset, shift[:, 0] - shift[:, 2]], axis=1))  # xx − yy
    estimates = pd.DataFrame(rows, columns=["pace", "onset", "shift"]).add_prefix("estimated ")
    return truth.join(estimates)
