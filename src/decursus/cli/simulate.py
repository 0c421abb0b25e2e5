"""`decursus simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import decursus as dc
from decursus.base.files import protect_inputs, write_table
from decursus.cli.arguments import ModelFile, OutputFile, Seed, option, with_groups
from decursus.cli.reader import FileOptions


@with_groups
def simulate(
    model_file: ModelFile,
    *,
    output: OutputFile,
    subjects: Annotated[int, Option(min=1, help="How many subjects.")] = 200,
    visits: Annotated[int, Option(min=1, help="How many visits each.")] = 5,
    spacing: Annotated[
        float | None, Option(help="Time between visits. [default: as in the fitted table]")
    ] = None,
    like: Annotated[
        Path | None, option("TABLE", "Take visit times and covariates from here.")
    ] = None,
    seed: Seed = 0,
    files: FileOptions,
) -> None:
    """Simulate a table of visits from a model."""
    protect_inputs([output], model_file, like)
    model = dc.load(model_file)
    plan = files.read_history(like, model) if like else None
    table = model.simulate(subjects=subjects, visits=visits, spacing=spacing, like=plan, seed=seed)
    write_table(table, output)
    print(f"Wrote {len(table):,} simulated visits to {output}.")
