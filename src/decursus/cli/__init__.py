"""The command line: arguments in, one library call, files and messages out.

To add a command, write a module and list it in `COMMANDS`. Import the library inside the
command's function, so that `--help` waits for neither JAX nor pandas.
"""

import io
import logging
import signal
import sys
from collections.abc import Sequence

import typer

from decursus.base.errors import InputError
from decursus.cli.adni import adni
from decursus.cli.brain import brain
from decursus.cli.demo import demo
from decursus.cli.evaluate import evaluate
from decursus.cli.fit import fit
from decursus.cli.forecast import forecast
from decursus.cli.leaspy import import_leaspy
from decursus.cli.simulate import simulate
from decursus.cli.tadpole import tadpole
from decursus.cli.trial import trial

COMMANDS = (demo, fit, forecast, simulate, evaluate, trial, tadpole, import_leaspy)
_STOPS = [each for each in signal.Signals if each.name in {"SIGTERM", "SIGHUP"}]

# Plain help loads faster, and leaves brackets in users' text alone.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in COMMANDS:
    app.command()(command)
app.add_typer(adni)
app.add_typer(brain)


@app.callback()
def _before_any_command() -> None:
    """Disease progression modelling. Start with: decursus demo -o demo"""
    from decursus.cli.cache import keep_compiled_code

    # Commands print their notes themselves.
    logging.getLogger("decursus").handlers = [logging.NullHandler()]
    keep_compiled_code()


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and turn what the user can mend into one message."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Unwind on a polite kill or a closed terminal as on Ctrl-C, so that unfinished files are
    # removed. What `nohup` ignores stays ignored.
    stops = [each for each in _STOPS if signal.getsignal(each) == signal.SIG_DFL]
    for stop in stops:
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        app(arguments, prog_name="decursus")
    except InputError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError:
        _fail("Out of memory. Close other programs, or use fewer rows or markers.")
    finally:
        for stop in stops:
            signal.signal(stop, signal.SIG_DFL)


def _fail(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(1)
