"""`decursus risk`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import decursus as dc
from decursus.base.files import protect_inputs, write_table
from decursus.cli.arguments import ModelFile, OutputFile, Seed, Table, option, with_groups
from decursus.cli.forecast import When
from decursus.cli.reader import FileOptions


@with_groups
def risk(
    model_file: ModelFile,
    table: Table,
    *,
    output: OutputFile,
    when: When,
    given: Annotated[
        Path | None,
        option("FILE", "When subjects were last free of events. [default: their last visit]"),
    ] = None,
    level: Annotated[float, Option(help="Of the intervals.")] = 0.9,
    seed: Seed = 0,
    files: FileOptions,
) -> None:
    """Each subject's risk of each cause of events, with intervals."""
    protect_inputs([output], model_file, table, when.at, given)
    times, model = when.keywords(), dc.load(model_file)
    history = files.read_history(table, model)
    result = model.risk(history, given=given, level=level, seed=seed, **times)
    if not given:
        when.show_untimed(history)
    write_table(result, output)
    since = f"the times in {given}" if given else "their last visit"
    print(f"Wrote {len(result):,} risks to {output}, for subjects with no event by {since}.")
