"""`decursus tadpole`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from decursus.base.errors import InputError
from decursus.base.files import write_table
from decursus.cli.adni import AdniOptions, DateOrder
from decursus.cli.arguments import OutputFolder, with_groups
from decursus.cli.fit import FitOptions
from decursus.cli.output import earlier_results, results_in, show_notes

if TYPE_CHECKING:
    from decursus.studies.adni.tadpole import Entry

FILES = ("model{}.json", "submission{}.csv", "scores{}.csv")


@with_groups
def tadpole(
    table: Annotated[Path, Argument(metavar="TABLE", help="TADPOLE_D1_D2.csv.")],
    *,
    output: OutputFolder,
    truth: Annotated[
        Path | None, Option(metavar="FILE", help="The test set, to score the forecasts.")
    ] = None,
    history: Annotated[
        Path | None, Option(metavar="FILE", help="Forecast from this table, such as D3.")
    ] = None,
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
    import decursus as dc
    from decursus.studies.adni.gruffaz import TADPOLE_METHODS, tadpole_entries

    if paper and (reader.keywords() or replace(options, seed=0) != FitOptions()):
        raise InputError("--paper sets the cohort, markers and models. Leave those options out.")
    keywords = reader.keywords() | options.keywords()
    given: dict[str, Any] = {"truth": truth, "history": history, "date_order": date_order}
    endings = {name: f"-{name}" for name in TADPOLE_METHODS} if paper else {options.preset: ""}
    every = [kind.format(ending) for kind in FILES for ending in endings.values()]
    names = every if truth else every[: -len(endings)]
    earlier = earlier_results(output, every)
    with results_in(output, names, table, truth, history, retire=earlier).publish() as folder:
        if paper:
            found = tadpole_entries(table, seed=options.seed, **given)
        else:
            found = {options.preset: dc.tadpole(table, **given | keywords)}
        for name, entry in found.items():
            _write(entry, *(folder / kind.format(endings[name]) for kind in FILES))
    show_notes(entry.notes)
    for entry in found.values():
        _show(entry)
    print(f"Wrote {', '.join(names)} to {output}.")


def _write(entry: Entry, model: Path, submission: Path, scores: Path) -> None:
    entry.model.save(model)
    write_table(entry.submission, submission)
    if entry.scores is not None:
        write_table(entry.scores, scores)


def _show(entry: Entry) -> None:
    print(f"{entry.model!r}\nForecast {entry.submission.RID.nunique():,} subjects.\n")
    if entry.scores is not None:
        print(entry.scores.to_string(float_format="{:.3f}".format, na_rep=""))
        print("Errors of the ventricles are in percent of ICV. MAE has a 95% interval.\n")
