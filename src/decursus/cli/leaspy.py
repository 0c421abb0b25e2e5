"""`decursus import-leaspy`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import decursus as dc
from decursus.base.files import write_table
from decursus.cli.arguments import OutputFolder, option
from decursus.cli.output import FIT_FILES, results_in, show_notes


def import_leaspy(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="The JSON file that Leaspy saved.")],
    output: OutputFolder,
    subjects: Annotated[
        Path | None, option("FILE", "Its individual parameters, as CSV or JSON.")
    ] = None,
) -> None:
    """Convert a model of Leaspy 1 or 2, for forecast, simulate and trial.

    Writes model.json and, with --subjects, subjects.csv.
    """
    files = ["model.json", "subjects.csv"] if subjects else ["model.json"]
    results = results_in(output, files, model_file, subjects, retire=FIT_FILES)
    model = dc.import_leaspy(model_file)
    with results.publish() as folder:
        model.save(folder / "model.json")
        if subjects:
            placed = dc.import_leaspy_subjects(model_file, subjects)
            show_notes(placed.notes)
            write_table(placed.table, folder / "subjects.csv")
    print(f"{model!r}\n\nWrote {' and '.join(files)} to {output}.")
