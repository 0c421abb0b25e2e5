import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from imaging.known import Serial, assert_same_maps, maps

from decursus import imaging
from decursus.imaging.analysis.maps import Mask
from decursus.imaging.analysis.models import Design
from decursus.imaging.analysis.regions import Atlas
from decursus.imaging.analysis.store import Store
from decursus.imaging.analysis.study import Input, Preparation
from decursus.imaging.core.grids import Grid
from decursus.imaging.io.nifti import Nifti
from decursus.imaging.registration.templates import Recipe
from decursus.imaging.runtime import keys
from decursus.imaging.runtime.tasks import Saved

QUICK = {"model": "mglm", "measure": "det"}  # compiles soonest


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    study = imaging.simulate_study(folder, subjects=2, visits=2, ndim=2, voxel_size=8.0)
    return imaging.read_scans(study.table, time="age")


def states_of(run, output, monkeypatch):
    """Copies of the output as a kill would leave it, before each change to a name on disk."""
    states, busy = [], []

    def spy(change, *arguments, **options):
        if not busy and output.exists():
            busy.append(True)
            states.append(shutil.copytree(output, output.with_name(f"state-{len(states)}")))
            busy.clear()
        return change(*arguments, **options)

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir", "mkdir"):
            patch.setattr(os, name, partial(spy, getattr(os, name)))
        run()
    return states


@pytest.mark.parametrize("step", ["fit", "register"])
@pytest.mark.parametrize("points", [11, pytest.param(10**6, marks=pytest.mark.slow)])
def test_a_run_killed_at_any_point_resumes(tmp_path, table, scans, monkeypatch, step, points):
    output = tmp_path / "out"
    steps = {
        "fit": (partial(imaging.fit, table, **QUICK, chunk=250), {"smooth": 5}),
        "register": (partial(imaging.register, scans, rounds=1), {"voxel_size": 9}),
    }
    run, other_settings = steps[step]
    expected = maps(run(tmp_path / "whole"))
    run(output, **other_settings)  # these results are being replaced when the kill comes
    states, work = states_of(partial(run, output, executor=Serial()), output, monkeypatch), []
    for state in states[:: 1 + len(states) // points]:
        shutil.rmtree(output)
        state.rename(output)
        executor = Serial()
        assert_same_maps(maps(run(output, executor=executor)), expected)
        assert {p.name for p in output.iterdir()} == {p.name for p in tmp_path.glob("whole/*")}
        work.append(len(executor.tasks))
    print(f"{len(work)} of {len(states)} states")
    assert work == sorted(work, reverse=True)
    assert len(set(work)) > 2


def test_results_of_other_inputs_are_never_used(tmp_path, table):
    imaging.fit(table, tmp_path / "fit", **QUICK)
    changed, times = table.parent / "2-2.nii.gz", (table.parent / "2-2.nii.gz").stat()
    shutil.copyfile(table.parent / "3-0.nii.gz", changed)
    os.utime(changed, ns=(times.st_atime_ns, times.st_mtime_ns))
    for name in ("other-file", "other-times"):
        found = maps(imaging.fit(table, tmp_path / "fit", **QUICK))
        assert_same_maps(found, maps(imaging.fit(table, tmp_path / name, **QUICK)))
        pd.read_csv(table).eval("time = 2 * time").to_csv(table, index=False)


def test_keys_are_those_from_before_the_classes_moved_into_subpackages(monkeypatch):
    monkeypatch.setattr(keys, "_versions", lambda: ("0.1.0.dev0", "1.12.1"))
    path, grid = PurePosixPath("/study"), Grid((2, 2), np.eye(4))
    file = Nifti(path, grid, (2, 2), 0, "", 0.0, "", (np.dtype("<f4"), 352, 1.0, 0.0), None, None)
    key = keys.key_of(
        Input(file, "ants", None),
        Preparation(6.0, False),
        Recipe(2.0, "Rigid", 2, 1),
        Saved(path),
        Store(path, grid),
        Mask(grid, path),
        Design("mglm", "det", True, np.arange(2), np.eye(2)),
        Atlas(np.arange(2), ["a", "b"], np.arange(2)),
    )
    assert key == "359a495131a4d5deaa1a4d5d4baae1ac3f083470"  # as commit 4862107 has it


def test_dask_gives_the_local_result_also_when_a_worker_is_killed(tmp_path, table, scans):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=2, worker_dashboard_address="127.0.0.1:0", **local
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
        imaging.open_executor(cluster.scheduler_address) as executor,
        ThreadPoolExecutor(1) as background,
    ):
        pids, fit = client.run(os.getpid), partial(imaging.fit, table, **QUICK, chunk=40)
        running, killed = background.submit(fit, tmp_path / "dask", executor=executor), None
        while not killed and not running.done():
            for worker, tasks in client.processing().items():
                if not killed and any(task.startswith("_perform") for task in tasks):
                    killed = psutil.Process(pids[worker])
                    killed.kill()
            time.sleep(0.02)
        assert_same_maps(maps(running.result()), maps(fit(tmp_path / "local")))
        assert killed.pid not in client.run(os.getpid).values()

        found = imaging.register(scans, tmp_path / "far", executor=executor)
        assert_same_maps(maps(found), maps(imaging.register(scans, tmp_path / "near")))


@pytest.mark.slow
def test_a_command_that_is_killed_again_and_again_ends_with_the_same_maps(tmp_path, table):
    output = tmp_path / "fit"
    command = [sys.executable, "-m", "decursus.cli", "brain", "fit", table, "-o", output]
    command += ["--model", "mglm", "--measure", "det", "--chunk", "10"]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}
    for sign in ("*/*/logs.zarr", "*/*/logs.zarr/c/5", "*/*/r2.npy", "*/*/r2.nii.gz"):
        with subprocess.Popen(command, env=environment) as process:
            while not any(output.glob(sign)) and process.poll() is None:
                time.sleep(0.002)
            process.kill()
        assert process.returncode != 0
    subprocess.run(command, env=environment, check=True)
    expected = maps(imaging.fit(table, tmp_path / "whole", **QUICK))
    assert_same_maps(maps(imaging.Results.open(output)), expected)
