"""`decursus evaluate`."""

from typing import Annotated

from typer import Option

import decursus as dc
from decursus.base.files import write_table
from decursus.cli.arguments import Folds, OutputFolder, Table, option, with_groups
from decursus.cli.fit import FitOptions
from decursus.cli.notations import Names, items, number
from decursus.cli.output import results_in
from decursus.cli.reader import ReaderOptions

FILES, RISK_FILES = ("predictions", "errors", "comparisons"), ("risks", "risk_scores")


@with_groups
def evaluate(
    table: Table,
    output: OutputFolder,
    reader: ReaderOptions,
    options: FitOptions,
    against: Annotated[
        str, option("METHODS", "Presets, last-value, linear-mixed or trees.")
    ] = "dcm,last-value",
    experiment: Annotated[
        str, option("later-half|last-visit|impute", "Which visits to predict.")
    ] = "later-half",
    n: Annotated[int, Option("-n", help="Visits given (last-visit) or removed (impute).")] = 1,
    landmarks: Annotated[Names, option("TIME,...", "Since entry, to score risks at.")] = None,
    horizon: Annotated[float | None, Option(help="Of those risks.")] = None,
    folds: Folds = 5,
    level: Annotated[float, Option(help="Of the intervals.")] = 0.9,
) -> None:
    """Cross-validate a preset against others and against baselines.

    Writes predictions.csv, errors.csv and comparisons.csv, and with events risks.csv and
    risk_scores.csv.
    """
    keywords = options.keywords()
    methods = [keywords.pop("preset"), *items([against])]
    keywords |= {"experiment": experiment, "n": n, "folds": folds, "level": level}
    times = [number(text, "--landmarks 1,2") for text in items(landmarks)]
    keywords |= {"landmarks": times or None, "horizon": horizon}
    names = FILES + RISK_FILES * bool(reader.event)
    files, stale = (
        [f"{name}.csv" for name in x] for x in (names, () if reader.event else RISK_FILES)
    )
    with results_in(output, files, table, reader.event_table, retire=stale).publish() as folder:
        result = dc.evaluate(reader.read(table), methods=methods, **keywords)
        for name in names:
            write_table(getattr(result, name), folder / f"{name}.csv")
    print(result.summary())
