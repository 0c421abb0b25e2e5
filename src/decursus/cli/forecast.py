"""`decursus forecast`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from decursus.base.errors import InputError
from decursus.base.files import write_table
from decursus.cli.arguments import ModelFile, OutputFile, Seed, Table, items, number, with_groups
from decursus.cli.output import protect_inputs
from decursus.cli.reader import FileOptions

Ahead = Annotated[
    list[str] | None,
    Option(metavar="TIME,...", help="After each subject's last visit, in the model's unit."),
]
At = Annotated[Path | None, Option(metavar="FILE", help="A table of subjects and times.")]
Level = Annotated[float, Option(help="The share of measurements that an interval should hold.")]


@with_groups
def forecast(
    model_file: ModelFile,
    table: Table,
    *,
    output: OutputFile,
    ahead: Ahead = None,
    at: At = None,
    level: Level = 0.9,
    seed: Seed = 0,
    files: FileOptions,
) -> None:
    """Forecast the markers of old or new subjects, with intervals."""
    import decursus as dc

    steps = [number(text, "--ahead 1,2,5") for text in items(ahead)]
    if bool(steps) == bool(at):
        raise InputError("Say when, with either --ahead 1,2,5 or --at times.csv.")
    protect_inputs([output], model_file, table, at)
    model = dc.load(model_file)
    history = files.read_history(table, model.fitted.layout)
    result = model.forecast(history, at=at, ahead=steps or None, level=level, seed=seed)
    write_table(result, output)
    print(f"Wrote {len(result):,} forecasts with {100 * level:g}% intervals to {output}.")
