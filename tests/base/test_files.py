import errno
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from decursus.base.errors import InputError
from decursus.base.files import atomic, publish, write_table, write_text
from decursus.cohort.tables import read_table


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failed_write_keeps_the_earlier_file(tmp_path, fault):
    write_text(tmp_path / "a", "old")
    with pytest.raises(type(fault)) as caught, atomic(tmp_path / "a") as temporary:
        temporary.write_text("half")
        raise fault
    assert contents(tmp_path) == {"a": "old"}
    if isinstance(fault, OSError):
        assert caught.value.filename == str(tmp_path / "a")


def test_replacing_keeps_permissions_and_links(tmp_path):
    write_text(tmp_path / "a", "old")
    (tmp_path / "a").chmod(0o600)
    (tmp_path / "link").symlink_to(tmp_path / "a")
    write_text(tmp_path / "link", "new")
    assert (tmp_path / "a").read_text() == "new"
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


def test_publishing_replaces_results_and_keeps_other_files(tmp_path):
    write_text(tmp_path / "a", "old")
    write_text(tmp_path / "mine", "mine")
    with publish(tmp_path) as folder:
        write_text(folder / "a", "new")
        write_text(folder / "b", "new")
    assert contents(tmp_path) == {"a": "new", "b": "new", "mine": "mine"}


def test_a_failure_leaves_no_new_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt), publish(tmp_path / "x" / "y") as folder:
        write_text(folder / "a", "new")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("step", range(5))
def test_an_interruption_after_any_rename_restores_the_earlier_result(tmp_path, monkeypatch, step):
    for name in "ac":
        write_text(tmp_path / name, "old")
    rename, calls = Path.replace, []

    def interrupted(path, target):
        rename(path, target)
        assert not {"old", "new"} <= set(contents(tmp_path).values())
        calls.append(path)
        if len(calls) == step + 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), publish(tmp_path) as folder:
        for name in "abc":
            write_text(folder / name, "new")
        monkeypatch.setattr(Path, "replace", interrupted)
    assert contents(tmp_path) == {"a": "old", "c": "old"}


def test_files_and_folders_do_not_replace_each_other(tmp_path):
    write_text(tmp_path / "a" / "mine", "mine")
    with pytest.raises(InputError, match="is a folder"), publish(tmp_path) as folder:
        write_text(folder / "a", "new")
    with pytest.raises(InputError, match="not a plain file"):
        write_text(tmp_path / "a", "new")
    with pytest.raises(InputError, match="is a file"), publish(tmp_path / "a" / "mine"):
        pass
    assert contents(tmp_path / "a") == {"mine": "mine"}


@pytest.mark.parametrize("dtype", [object, "string", pd.ArrowDtype(pa.string())])
def test_text_is_no_formula_and_reads_back(tmp_path, dtype):
    ids = ["=1+1", "+A", "-B", "@C", "'=D", "'E", "-5", "Zoë", "a,b"]
    write_table(pd.DataFrame({"=ID": pd.Series(ids, dtype=dtype), "x": -1.5}), tmp_path / "t.csv")
    raw = pd.read_csv(tmp_path / "t.csv")
    assert raw["'=ID"].tolist()[:4] == ["'=1+1", "'+A", "'-B", "'@C"]
    assert (raw["x"] == -1.5).all()
    assert read_table(tmp_path / "t.csv")["=ID"].tolist() == ids


@pytest.mark.parametrize("full", [False, True])
def test_retired_files_go_only_with_the_new_results(tmp_path, monkeypatch, full):
    for name in "ab":
        write_text(tmp_path / name, "old")

    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left")

    with suppress(OSError), publish(tmp_path, retire=["a", "b", "absent"]) as folder:
        write_text(folder / "a", "new")
        if full:
            monkeypatch.setattr("os.fsync", no_space)
    assert contents(tmp_path) == ({"a": "old", "b": "old"} if full else {"a": "new"})
