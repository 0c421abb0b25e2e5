import errno
import shutil
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from decursus.base.errors import InputError
from decursus.base.files import RECORD, atomic, claim, write_table, write_text
from decursus.cohort.io.tables import read_table


def contents(folder):
    paths = (path for path in folder.iterdir() if path.name != RECORD)
    return {path.name: path.is_file() and path.read_text() for path in paths}


def publish(folder, **options):
    return claim(folder, [], **options).publish()


def put(folder, names, text, **options):
    with claim(folder, names, **options).publish() as new:
        for name in names:
            write_text(new / name, text)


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
    put(tmp_path, "a", "old")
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


@pytest.mark.parametrize("step", range(6))
def test_an_interruption_after_any_rename_restores_the_earlier_result(tmp_path, monkeypatch, step):
    put(tmp_path, "ac", "old")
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
    put(tmp_path, "abc", "next")


@pytest.mark.parametrize("step", range(7))
def test_a_rerun_works_after_a_kill_at_any_rename(tmp_path, monkeypatch, step):
    put(tmp_path / "out", "ac", "old")
    rename, states = Path.replace, []

    def photographed(path, target):
        rename(path, target)
        states.append(shutil.copytree(tmp_path / "out", tmp_path / str(len(states))))

    with monkeypatch.context() as patch, publish(tmp_path / "out") as folder:
        for name in "abc":
            write_text(folder / name, "new")
        patch.setattr(Path, "replace", photographed)
    put(states[step], "abc", "next")
    assert (states[step] / "c").read_text() == "next"


def test_files_and_folders_do_not_replace_each_other(tmp_path):
    write_text(tmp_path / "a" / "mine", "mine")
    with pytest.raises(InputError, match="would replace"), publish(tmp_path) as folder:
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
    put(tmp_path, "ab", "old")

    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left")

    with suppress(OSError), publish(tmp_path, retire=["a", "b", "absent"]) as folder:
        write_text(folder / "a", "new")
        if full:
            monkeypatch.setattr("os.fsync", no_space)
    assert contents(tmp_path) == ({"a": "old", "b": "old"} if full else {"a": "new"})


def test_a_file_that_was_edited_is_the_users(tmp_path):
    put(tmp_path, "abc", "old")
    (tmp_path / "b").write_text("Old")
    with pytest.raises(InputError, match=r"replace b in .* another folder"):
        claim(tmp_path, "abc", adopt="abc")
    put(tmp_path, "a", "new", retire="abc")
    assert contents(tmp_path) == {"a": "new", "b": "Old"}


def test_a_file_that_arrives_during_the_work_stays(tmp_path):
    with pytest.raises(InputError, match="would replace"), claim(tmp_path, "ab").publish() as new:
        for name in "ab":
            write_text(new / name, "new")
        write_text(tmp_path / "b", "mine")
    assert contents(tmp_path) == {"b": "mine"}


def test_results_stay_known_in_a_copy_through_a_link_and_beside_others(tmp_path):
    put(tmp_path / "out", "a", "old")
    put(tmp_path / "out", "b", "other")
    shutil.copytree(tmp_path / "out", tmp_path / "copy", copy_function=shutil.copyfile)
    (tmp_path / "link").symlink_to(tmp_path / "copy")
    put(tmp_path / "link", "a", "new")
    assert contents(tmp_path / "copy") == {"a": "new", "b": "other"}
    assert len((tmp_path / "copy" / RECORD).read_text().splitlines()) == 2


@pytest.mark.parametrize("name", ["a", RECORD])
@pytest.mark.parametrize("dangling", [False, True])
def test_a_link_is_neither_replaced_nor_followed(tmp_path, name, dangling):
    put(tmp_path, "a", "old")
    (tmp_path / name).rename(tmp_path / "kept")
    (tmp_path / name).symlink_to("absent" if dangling else "kept")
    with pytest.raises(InputError, match="another folder"):
        claim(tmp_path, "a", adopt="a")


def test_an_input_stays_even_if_it_is_a_result(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    put(tmp_path, "ab", "old")
    for name in "ab":
        with pytest.raises(InputError, match="is an input"):
            claim("~", "a", retire="b", inputs=[None, f"~/{name}"])
