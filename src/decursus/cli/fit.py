"""`decursus fit`."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from typer import Option

from decursus.base.errors import check_choice
from decursus.cli.arguments import OutputFolder, Seed, Table, with_groups
from decursus.cli.notations import items, number, pairs
from decursus.cli.output import FIT_FILES, Ids, results_in, show_fit, write_fit
from decursus.cli.reader import ReaderOptions

OTHER_SWITCHES = ("recruitment", "discrete", "uncertainty", "ensemble", "clip", "links", "stable")


@dataclass(frozen=True)
class FitOptions:
    """The options of every command that fits a model. `None` leaves a choice to the preset."""

    preset: Annotated[str, Option(metavar="NAME", help="auto, dcm, shared-speed or bending.")] = (
        "auto"
    )
    sources: Annotated[
        int | None, Option(min=0, help="Ways in which markers may lead or lag in a subject.")
    ] = None
    subtypes: Annotated[str | None, Option(metavar="N|auto", help="How many. [default: 1]")] = None
    curve: Annotated[str | None, Option(metavar="logistic|linear", help="The curves' shape.")] = (
        None
    )
    rescale: Annotated[
        bool | None, Option("--rescale/--no-rescale", help="Or take values as they are.")
    ] = None
    formula: Annotated[
        str | None, Option(metavar="TEXT", help="Of the covariates, as in 'apoe4 * sex'.")
    ] = None
    onset_formula: Annotated[str | None, Option(metavar="TEXT", help="For onset alone.")] = None
    pace_formula: Annotated[str | None, Option(metavar="TEXT", help="For pace alone.")] = None
    shift_formula: Annotated[str | None, Option(metavar="TEXT", help="For shifts; 1 is none.")] = (
        None
    )
    hazard_formula: Annotated[str | None, Option(metavar="TEXT", help="For hazards alone.")] = None
    baseline: Annotated[str | None, Option(metavar="smooth|weibull", help="Of the hazards.")] = None
    layers: Annotated[int | None, Option(help="Kernel layers of Geodesics Bending.")] = None
    width: Annotated[float | None, Option(help="Their kernel's width.")] = None
    kernel: Annotated[str | None, Option(metavar="gaussian|sobolev", help="Their kernel.")] = None
    control: Annotated[
        str | None, Option(metavar="grid|subsample", help="Their control points.")
    ] = None
    add: Annotated[
        list[str] | None,
        Option(
            "--with",
            metavar="PARTS",
            help="Switch on parts such as warp, joint, tempo, tails, spread, drift, levels, "
            "slopes, practice, symptomatic, " + ", ".join(OTHER_SWITCHES) + ".",
        ),
    ] = None
    without: Annotated[list[str] | None, Option(metavar="PARTS", help="Switch them off.")] = None
    noise: Annotated[
        list[str] | None, Option(metavar="MARKER=LAW", help="A marker's own noise law.")
    ] = None
    onset_at: Annotated[
        list[str] | None, Option(metavar="MARKER=VALUE", help="What onset means, as in MMSE=24.")
    ] = None
    iterations: Annotated[int | None, Option(min=1, help="The most iterations to run.")] = None
    seed: Seed = 0

    def keywords(self) -> dict[str, Any]:
        from decursus.course.parts import SWITCHED

        example = "--onset-at MMSE=24"
        anchor = {
            name: number(text, example) for name, text in pairs(self.onset_at, example).items()
        }
        given: dict[str, Any] = asdict(self) | {"onset_at": anchor or None}
        given["noise"] = pairs(self.noise, "--noise MMSE=gaussian") or None
        on, off = items(given.pop("add")), items(given.pop("without"))
        for part in [*on, *off]:
            check_choice("part", part, [*SWITCHED, *OTHER_SWITCHES])
        return given | dict.fromkeys(on, True) | dict.fromkeys(off, False)


@with_groups
def fit(
    table: Table, output: OutputFolder, reader: ReaderOptions, options: FitOptions, ids: Ids = False
) -> None:
    """Fit a model to a table of visits.

    Writes model.json, parameters.csv, subjects.csv and report.html.
    """
    import decursus as dc

    keywords = options.keywords()
    results = results_in(output, FIT_FILES, table, reader.event_table)
    cohort = reader.read(table)
    model = dc.fit(cohort, **keywords)
    with results.publish() as folder:
        page = write_fit(folder, model, cohort, title=table.name, ids=ids)
    show_fit(model, page, output)
