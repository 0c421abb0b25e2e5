"""A command that is stopped, or runs out of room, leaves earlier results as they were."""

import signal
import subprocess
import sys

import pytest

from decursus.base.files import RECORD, claim

# A command of its own, so that the fault strikes at a known moment: with one of two files written.
COMMAND = """
import sys
from select import select
from decursus.base.files import claim, write_text
from decursus.cli import main
from decursus.cli.app import app

@app.command()
def work():
    with claim("out", "ab").publish() as folder:
        write_text(folder / "a", "new")
        print("halfway", flush=True)
        # Python would sleep through a signal that came just before a blocking read.
        while not select([sys.stdin], [], [], 0.05)[0]:
            pass
        exec(sys.stdin.readline())
        write_text(folder / "b", "new" * 1000)

main(["work"])
"""

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


@pytest.fixture
def halfway(tmp_path):
    with claim(tmp_path / "out", "ab").publish() as folder:
        for name in "ab":
            (folder / name).write_text("old")
    # A test runner in the background may have been told to ignore these.
    heed = "import signal as s; s.signal(s.SIGINT, s.default_int_handler); s.signal(1, s.SIG_DFL)"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    arguments = [sys.executable, "-c", heed + COMMAND]
    with subprocess.Popen(arguments, cwd=tmp_path, text=True, **pipes) as process:
        assert process.stdout.readline() == "halfway\n"
        yield process


def left(tmp_path, pattern="*"):
    files = (file for file in (tmp_path / "out").glob(pattern) if file.name != RECORD)
    return {file.name: file.is_file() and file.read_text() for file in files}


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_stop_is_quiet_and_leaves_nothing_behind(halfway, tmp_path, name):
    halfway.send_signal(getattr(signal, name))
    assert halfway.wait(30) == 128 + getattr(signal, name)
    assert "Traceback" not in halfway.stderr.read()
    assert left(tmp_path) == {"a": "old", "b": "old"}


def test_ctrl_c_is_quiet_while_the_commands_load(tmp_path):
    (tmp_path / "typer.py").write_text("raise KeyboardInterrupt")
    command = [sys.executable, "-m", "decursus.cli", "--help"]
    stopped = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert (stopped.returncode, stopped.stderr) == (130, b"")


def test_a_kill_leaves_the_earlier_results(halfway, tmp_path):
    halfway.kill()
    halfway.wait(30)
    assert left(tmp_path, "[!.]*") == {"a": "old", "b": "old"}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (100, 100))", "out: File too large."),
        ("bytearray(2**60)", "Out of memory."),
        ("import jax; jax.numpy.ones(2**50).block_until_ready()", "Out of memory on JAX's"),
    ],
)
def test_a_lack_of_room_is_one_message(halfway, tmp_path, fault, message):
    errors = halfway.communicate(fault + "\n", 30)[1]
    assert (halfway.returncode, errors.count("\n")) == (1, 1)
    assert errors.startswith(f"Error: {message}")
    assert left(tmp_path) == {"a": "old", "b": "old"}


@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache as Linux does")
def test_compiled_code_that_was_cut_short_is_replaced(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    monkeypatch.delenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", raising=False)
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)  # which importing JAX sets
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    code = "import decursus.cli.cache as c; c.keep_compiled_code(); import jax; jax.jit(abs)(-1.0)"
    subprocess.run([sys.executable, "-c", code], check=True)
    (entry,) = tmp_path.glob("decursus/jax/*abs*-cache")
    entry.write_bytes(entry.read_bytes()[:20])
    errors = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stderr
    assert b"cache entry" not in errors
    assert entry.stat().st_size > 20
    assert not subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stderr
