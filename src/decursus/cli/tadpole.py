"""`decursus tadpole`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from decursus.base.errors import InputError
from decursus.base.files import write_table
from decursus.cli.adni import AdniOptions
from decursus.cli.arguments import DateOrder, OutputFolder, option, with_groups
from decursus.cli.fit import FitOptions
from decursus.cli.output import FIT_FILES, results_in, show_notes

FILES = ("model{}.json", "submission{}.csv", "scores{}.csv")


@with_groups
def tadpole(
    table: Annotated[Path, Argument(metavar="TABLE", help="TADPOLE_D1_D2.csv.")],
    *,
    output: OutputFolder,
    truth: Annotated[Path | None, option("FILE", "The test set, to score the forecasts.")] = None,
    history: Annotated[Path | None, option("FILE", "Forecast from this table, such as D3.")] = None,
    paper: Annotated[
        bool, Option("--paper", help="Make the two entries of Gruffaz et al. (2021).")
    ] = False,
    reader: AdniOptions,
    options: FitOptions,
    date_order: DateOrder = None,
) -> None:
    """Fit, write a submission to the TADPOLE challenge, and score it.

    Writes model.json, submission.csv and, with --truth, scores.csv. With --paper, their names
    end in -bending and -dcm.
    """
    from decursus.studies.adni.gruffaz import TADPOLE_COHORT, TADPOLE_METHODS
    from decursus.studies.adni.tadpole import entries

    if paper and (reader.keywords() or replace(options, seed=0) != FitOptions()):
        raise InputError("--paper sets the cohort, markers and models. Leave those options out.")
    cohort, methods = reader.keywords(), {"": options.keywords()}  # by the ending of their files
    if paper:
        cohort = TADPOLE_COHORT
        methods = {f"-{name}": x | {"seed": options.seed} for name, x in TADPOLE_METHODS.items()}
    every = [kind.format(ending) for kind in FILES for ending in methods]
    names = every if truth else every[: -len(methods)]
    earlier = every if paper else [*every, *FIT_FILES]
    with results_in(output, names, table, truth, history, retire=earlier).publish() as folder:
        found = entries(table, [*methods.values()], truth, history, date_order=date_order, **cohort)
        for ending, entry in zip(methods, found, strict=True):
            model, submission, scores = (folder / kind.format(ending) for kind in FILES)
            entry.model.save(model)
            write_table(entry.submission, submission)
            if entry.scores is not None:
                write_table(entry.scores, scores)
    show_notes(entry.notes)
    for entry in found:
        print(f"{entry.model!r}\nForecast {entry.submission.RID.nunique():,} subjects.\n")
        if entry.scores is not None:
            print(entry.scores.to_string(float_format="{:.3f}".format, na_rep=""))
            print("Errors of the ventricles are in percent of ICV. MAE has a 95% interval.\n")
    print(f"Wrote {', '.join(names)} to {output}.")
