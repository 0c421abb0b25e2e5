import os
import subprocess
import sys
from pathlib import Path

import pytest

from decursus.cli.reader import ReaderOptions

TABLE = "ID,TIME,MMSE,x\n1,1,29,-4\n1,2,27,1\n2,1,-4,2\n2,3,20,999\n"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "decursus.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "forecast" in done.stdout
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"jax", "pandas", "numpy", "pydantic"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv -o out", "no file 'absent.csv'"),
        ("fit subjects.csv --markers [/bold] -o out", "no column '[/bold]'"),
        ("fit subjects.csv --bounds MMSE=0:30 -o out", "'-4' in row 4"),
        ("fit subjects.csv --bounds MMSE=0-30 -o out", "--bounds MMSE=0:30"),
        ("fit subjects.csv --bounds MMSE -o out", "--bounds MMSE=0:30"),
        ("fit subjects.csv --onset-at MMSE=low -o out", "'low' is not a number"),
        ("fit subjects.csv -o .", "would be overwritten"),
        ("fit subjects.csv -o subjects.csv", "is a file"),
        ("fit subjects.csv -o subjects.csv/out", "subjects.csv/out: Not a directory"),
        ("forecast m.json subjects.csv -o f.csv", "either --ahead"),
        ("forecast m.json subjects.csv --ahead 1 -o subjects.csv", "would be overwritten"),
    ],
)
def test_bad_input_gives_one_message_and_no_files(run, line, message):
    Path("subjects.csv").write_text(TABLE)
    code, out, err = run(line)
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert [path.name for path in Path().iterdir()] == ["subjects.csv"]


def test_notations(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    options = ReaderOptions(
        markers=["x, MMSE"],
        bounds=["MMSE=0:30", "x=-5:"],
        directions=["x=rising"],
        missing=["999,MMSE=-4"],
    )
    layout = options.read(tmp_path / "t.csv").layout
    assert layout.markers == ("x", "MMSE")
    assert layout.bounds == {"MMSE": (0, 30), "x": (-5, None)}
    assert layout.directions == {"x": "rising"}
    assert (layout.codes("x"), layout.codes("MMSE")) == ((999,), (999, -4))


@pytest.mark.skipif(sys.platform != "linux", reason="sets the cache folder the Linux way")
def test_the_compilation_cache_is_the_users_unless_one_is_named(run, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "named")
    run("fit --help")
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == "named"
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    run("fit --help")
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == str(tmp_path / "decursus" / "jax")
