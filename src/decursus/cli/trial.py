"""`decursus trial`."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

import decursus as dc
from decursus.base.files import write_table
from decursus.cli.arguments import Group, ModelFile, OutputFolder, Seed, Table, option, with_groups
from decursus.cli.notations import items, number
from decursus.cli.output import results_in
from decursus.cli.reader import FileOptions

FILES = ("candidates", "designs")


@dataclass(frozen=True)
class PlanOptions(Group):
    """What `decursus.trial` takes."""

    endpoint: Annotated[str, option("MARKER|CAUSE", "What the trial measures.")]
    length: Annotated[float, Option(help="Of the trial, in the model's unit of time.")]
    slowing: Annotated[float, Option(help="The share by which treatment slows pace.")] = 0.3
    keep: Annotated[str, option("SHARE,...", "Of the candidates to enrol, best first.")] = (
        "0.5,0.25"
    )
    power: Annotated[float, Option(help="The power to reach.")] = 0.8
    size: Annotated[int | None, Option(help="Give the power of this many instead.")] = None
    alpha: Annotated[float, Option(help="Two-sided.")] = 0.05
    analysis: Annotated[
        str, option("change|ancova|course", "Change, adjusted for baseline, or this model.")
    ] = "change"
    visits: Annotated[int | None, Option(help="After baseline, for --analysis course.")] = None
    dropout: Annotated[float, Option(help="The share who leave before the end.")] = 0.0
    delay: Annotated[float, Option(help="From the last visit to randomisation.")] = 0.0
    seed: Seed = 0


@with_groups
def trial(
    model_file: ModelFile, table: Table, output: OutputFolder, plan: PlanOptions, files: FileOptions
) -> None:
    """Rank candidates for a trial, and give its size with and without enrichment.

    Writes candidates.csv and designs.csv.
    """
    keywords = plan.keywords()
    keywords["keep"] = [number(text, "--keep 0.5,0.25") for text in items([plan.keep])]
    results = results_in(output, [f"{name}.csv" for name in FILES], model_file, table)
    model = dc.load(model_file)
    with results.publish() as folder:
        result = dc.trial(model, files.read_history(table, model), **keywords)
        for name in FILES:
            write_table(getattr(result, name), folder / f"{name}.csv")
    print(f"{result.summary()}\n\nWrote candidates.csv and designs.csv to {output}.")
