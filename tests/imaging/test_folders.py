"""What a step may replace in its folder, and what its report may say."""

import json
import os
from functools import partial

import numpy as np
import pandas as pd
import pytest
from imaging.known import POINTS, write_plane

from decursus import InputError, imaging
from decursus.base.files import RECORD
from decursus.report.brain import render_brain_report


@pytest.fixture
def fit(tmp_path, table):
    return partial(imaging.fit, table, tmp_path / "fit", model="mglm", measure="det")


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("name", ["scans.csv", "mask.nii.gz", "report.html"])
def test_a_rerun_keeps_what_the_user_changed_or_added(fit, name, recorded):
    folder = fit().folder
    if not recorded:
        (folder / RECORD).unlink()
    for mine in (folder / "decursus-work" / "notes", folder / ".decursus-notes"):
        mine.mkdir()
    (folder / name).write_text("mine")
    os.utime(folder / name, (0, (folder / name).stat().st_mtime + 60))
    with pytest.raises(InputError, match=f"would replace {name} in"):
        fit(smooth=5)
    assert (folder / name).read_text() == "mine"
    (folder / name).rename(folder / "subjects.csv")
    assert fit(smooth=5).record["settings"]["smooth"] == 5
    assert (folder / "subjects.csv").read_text() == "mine"
    assert len(list(folder.glob("**/*notes"))) == 2


def test_a_simulation_replaces_only_a_simulation(tmp_path):
    simulate = partial(imaging.simulate_study, tmp_path, subjects=2, ndim=2, voxel_size=8.0)
    first = simulate().table.read_text()
    (tmp_path / RECORD).unlink()
    table = simulate(seed=1).table
    assert table.read_text() != first
    table.write_text("mine")
    with pytest.raises(InputError, match=r"would replace scans\.csv"):
        simulate()


def test_a_report_names_subjects_only_on_request(table, fit):
    scans = pd.read_csv(table).assign(subject=lambda x: "Secret" + x["subject"].astype(str))
    scans.loc[len(scans)] = scans.loc[0].mask(scans.columns == "time")
    scans.loc[4, "path"] = "Secret.nii"
    write_plane(table.parent / "Secret.nii", np.where(POINTS > 20, np.nan, 0.01 * POINTS))
    scans.to_csv(table, index=False)
    results = fit()
    page = render_brain_report(results)
    assert "Secret" not in page
    assert "of 1 subject" in page
    assert render_brain_report(results, ids=True).count("Secret") > 3
    results.write_report(page)

    older = {name: x for name, x in results.record.items() if name != "anonymous_notes"}
    (results.folder / "decursus.json").write_text(json.dumps(older))
    assert "Secret" not in render_brain_report(imaging.Results.open(results.folder))
    (results.folder / RECORD).unlink()
    fit().write_report("new")
    assert (results.folder / "report.html").read_text() == "new"
