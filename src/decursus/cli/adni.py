"""`decursus adni`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

import decursus as dc
from decursus.base.files import write_table
from decursus.cli.arguments import DateOrder, Folds, Group, OutputFolder, Seed, option, with_groups
from decursus.cli.fit import FitOptions
from decursus.cli.notations import Names
from decursus.cli.output import FIT_FILES, results_in, show_fit, show_notes, write_fit

adni = Typer(
    name="adni", help="Work on ADNIMERGE or a TADPOLE table, as downloaded.", no_args_is_help=True
)

AdniTable = Annotated[Path, Argument(metavar="TABLE", help="ADNIMERGE.csv or TADPOLE_D1_D2.csv.")]


@dataclass(frozen=True)
class AdniOptions(Group):
    """What `read_adni` takes."""

    select: Annotated[
        str | None, option("all|amyloid|alzheimer", "Whom to fit. [default: all]")
    ] = None
    markers: Annotated[
        Names, option("COLUMN,...", "Volumes are divided by ICV, and Diagnosis is DX.")
    ] = None
    covariates: Annotated[Names, option("COLUMN,...", "Such as PTGENDER,APOE4.")] = None


@adni.command()
@with_groups
def fit(
    table: AdniTable,
    output: OutputFolder,
    reader: AdniOptions,
    options: FitOptions,
    date_order: DateOrder = None,
) -> None:
    """Fit a model.

    Writes what `decursus fit` writes, and visits.csv for forecast and trial to read.
    """
    keywords = options.keywords()
    with results_in(output, [*FIT_FILES, "visits.csv"], table).publish() as folder:
        cohort = dc.read_adni(table, date_order=date_order, **reader.keywords())
        show_notes(cohort.notes)
        model = dc.fit(cohort, **keywords)
        page = write_fit(folder, model, cohort, title=table.name)
        write_table(cohort.to_frame(), folder / "visits.csv")
    show_fit(model, page, output)
    print(f"Give {output / 'visits.csv'} to forecast and trial: it has the model's markers.")


@adni.command()
def table1(
    table: AdniTable,
    output: OutputFolder,
    folds: Folds = 5,
    date_order: DateOrder = None,
    seed: Seed = 0,
) -> None:
    """Rerun Table 1 of Gruffaz et al. (2021).

    Writes table1.csv.
    """
    from decursus.studies.adni import gruffaz

    with results_in(output, ["table1.csv"], table).publish() as folder:
        cohort = dc.read_adni(table, date_order=date_order, **gruffaz.TABLE_COHORT)
        show_notes(cohort.notes)
        errors, doubts = gruffaz.table_1(cohort, folds=folds, seed=seed)
        write_table(errors, folder / "table1.csv")
    show_notes(doubts)
    print(
        f"{len(cohort.ids):,} patients and {len(cohort.time):,} visits. Mean absolute error on a "
        "scale of 0 to 1, the p-value of\nWilcoxon's paired test, and the errors in each marker's "
        f"units:\n\n{errors.to_string(float_format='{:.3g}'.format)}\n\n"
        f"Wrote table1.csv to {output}."
    )
