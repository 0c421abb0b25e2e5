"""Workers on other machines, whose files come late, and which may die."""

import os
import subprocess
import sys
from concurrent.futures import CancelledError
from pathlib import Path
from threading import Timer

import numpy as np
import pytest
from distributed import LocalCluster
from imaging.known import Serial

from decursus import InputError, imaging
from decursus.cli.failures import explain
from decursus.imaging.runtime import tasks

LOCAL = {"host": "127.0.0.1", "n_workers": 1, "threads_per_worker": 1}
LOCAL |= dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")


def task():
    return {"values": np.arange(3), "a.json": "a", "b.json": "b"}


@pytest.fixture
def saved(tmp_path):
    return tasks.Workspace(tmp_path, Serial()).run("", task, [()])[0]


@pytest.mark.parametrize("late", ["", "values.npy", "b.json"])
def test_a_result_that_is_not_yet_listed_is_waited_for(tmp_path, saved, late):
    hidden = (saved.folder / late).rename(tmp_path / "elsewhere")
    Timer(0.2, Path.rename, (hidden, saved.folder / late)).start()
    assert ("values" in saved, "others" in saved) == (True, False)
    assert [file.read_text() for file in saved.files()] == ["a", "b"]
    assert saved["values"].tolist() == [0, 1, 2]


def test_a_result_that_never_comes_is_an_error(saved, monkeypatch):
    monkeypatch.setattr(tasks, "PATIENCE", 0)
    (saved.folder / "b.json").unlink()
    with pytest.raises(InputError, match=r"b\.json was written, but cannot be seen"):
        saved.files()


def test_a_worker_leaves_the_gpu_to_others_before_jax_starts(tmp_path, monkeypatch):
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    code = """if True:
        import os, pathlib, jax._src.xla_bridge as bridge
        from decursus.imaging.runtime.tasks import _perform
        def task():
            print(os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"], bridge.backends_are_initialized())
            return {}
        _perform(task, (), pathlib.Path("result"))"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert done.stdout.split() == [b"false", b"False"]


def test_dead_workers_and_a_lost_scheduler_are_explained(tmp_path):
    with (
        LocalCluster(**LOCAL, scheduler_kwargs={"allowed_failures": 0}) as cluster,
        imaging.open_executor(cluster.scheduler_address) as executor,
    ):
        work = tasks.Workspace(tmp_path, executor)
        with pytest.raises(Exception, match="died") as dead:
            work.map("", os._exit, [(1,)])
    assert "workers died" in explain(dead.value)
    assert "scheduler went away" in explain(CancelledError())
    assert explain(RuntimeError("a fault of ours")) is None
