"""`decursus forecast`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import decursus as dc
from decursus.base.errors import InputError
from decursus.base.files import atomic, protect_inputs, write_table
from decursus.cli.arguments import ModelFile, OutputFile, Seed, Table, option, with_groups
from decursus.cli.notations import Names, items, named_numbers, number
from decursus.cli.output import Ids, show_notes
from decursus.cli.reader import FileOptions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Level = Annotated[float, Option(help="The share of measurements that an interval should hold.")]


@dataclass(frozen=True)
class When:
    """The times to forecast at."""

    ahead: Annotated[
        Names, option("TIME,...", "After each subject's last visit, in the model's unit.")
    ] = None
    at: Annotated[Path | None, option("FILE", "A table of subjects and times.")] = None

    @property
    def steps(self) -> list[float]:
        return [number(text, "--ahead 1,2,5") for text in items(self.ahead)]

    def keywords(self) -> dict[str, Any]:
        if bool(self.steps) == bool(self.at):
            raise InputError("Say when, with either --ahead 1,2,5 or --at times.csv.")
        return {"at": self.at, "ahead": self.steps or None}

    def show_untimed(self, history: dc.Cohort) -> None:
        from decursus.course.predict.forecast import untimed

        show_notes(() if self.at else untimed(history))


@dataclass(frozen=True)
class ChartOptions:
    """The chart of one subject."""

    chart: Annotated[
        Path | None, option("FILE", "Also draw one subject, as .png, .svg or .pdf.")
    ] = None
    chart_subject: Annotated[
        str | None, option("ID", "Whom to draw, if the table has several.")
    ] = None
    threshold: Annotated[
        Names, option("MARKER=VALUE,...", "Draw when they will pass it, as in MMSE=24.")
    ] = None
    ids: Ids = False

    def check(self, output: Path) -> None:
        if not self.chart and (self.chart_subject or self.threshold or self.ids):
            raise InputError("--chart-subject, --threshold and --ids need --chart FILE. Add it.")
        if self.chart and self.chart.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError(f"Cannot draw {self.chart}. End its name in .png, .svg or .pdf.")
        if self.chart and self.chart.resolve() == output.resolve():
            raise InputError("--chart and -o name the same file. Give each its own.")

    def draw(
        self, model: dc.Model, history: dc.Cohort, steps: list[float], at: Path | None, seed: int
    ) -> Figure:
        """As far as the subject's latest forecast."""
        from decursus.cohort import read_times
        from decursus.report.forecast import one_subject, plot_forecast

        own = one_subject(history, self.chart_subject)
        if at:
            _, who, time, _ = read_times(at, history)
            steps = list(time[history.ids[who] == own.ids[0]] - own.time[-1])
        levels = named_numbers(self.threshold, "--threshold MMSE=24")
        ahead = max((step for step in steps if step > 0), default=None)
        return plot_forecast(model, own, ahead=ahead, thresholds=levels, ids=self.ids, seed=seed)


@with_groups
def forecast(
    model_file: ModelFile,
    table: Table,
    *,
    output: OutputFile,
    when: When,
    level: Level = 0.9,
    seed: Seed = 0,
    drawing: ChartOptions,
    files: FileOptions,
) -> None:
    """Forecast the markers of old or new subjects, with intervals."""
    times = when.keywords()
    drawing.check(output)
    protect_inputs(filter(None, [output, drawing.chart]), model_file, table, when.at)
    model = dc.load(model_file)
    history = files.read_history(table, model)
    result = model.forecast(history, level=level, seed=seed, **times)
    when.show_untimed(history)
    if drawing.chart:
        with atomic(drawing.chart) as image:  # so that a failure of either leaves neither
            drawing.draw(model, history, when.steps, when.at, seed).savefig(image, dpi=200)
            write_table(result, output)
        print(f"Wrote the chart to {drawing.chart}.")
    else:
        write_table(result, output)
    print(f"Wrote {len(result):,} forecasts with {100 * level:g}% intervals to {output}.")
    if "given" in result:
        print(f"They are given {result.given[0]}.")
    if count := result.subject[result.unusual].nunique():
        print(f"The column 'unusual' marks {count:,} subject(s) unlike the training cohort.")
