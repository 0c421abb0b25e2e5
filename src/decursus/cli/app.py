"""The commands, gathered.

To add one, write a module and list it in `COMMANDS`. `decursus` loads its names on first use.
Import anything else that needs JAX or pandas inside the command, so that `--help` is quick.
"""

import logging

import typer

from decursus.base.devices import share_gpu
from decursus.cli.adni import adni
from decursus.cli.brain import brain
from decursus.cli.demo import demo
from decursus.cli.evaluate import evaluate
from decursus.cli.fit import fit
from decursus.cli.forecast import forecast
from decursus.cli.leaspy import import_leaspy
from decursus.cli.questions import compare, contrast, curves, draws, probability, residuals, summary
from decursus.cli.risk import risk
from decursus.cli.simulate import simulate
from decursus.cli.tadpole import tadpole
from decursus.cli.trial import trial

COMMANDS = (
    demo,
    fit,
    summary,
    forecast,
    risk,
    probability,
    draws,
    residuals,
    curves,
    contrast,
    compare,
    simulate,
    evaluate,
    trial,
    tadpole,
    import_leaspy,
)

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
    share_gpu()
