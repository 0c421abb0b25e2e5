"""`decursus forecast`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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

Ahead = Annotated[
    Names, option("TIME,...", "After each subject's last visit, in the model's unit.")
]
At = Annotated[Path | None, option("FILE", "A table of subjects and times.")]
Level = Annotated[float, Option(help="The share of measurements that an interval should hold.")]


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
            _, who, time = read_times(at, history)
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
    ahead: Ahead = None,
    at: At = None,
    level: Level = 0.9,
    seed: Seed = 0,
    drawing: ChartOptions,
    files: FileOptions,
) -> None:
    """Forecast the markers of old or new subjects, with intervals."""
    from decursus.course.predict.forecast import untimed

    steps = [number(text, "--ahead 1,2,5") for text in items(ahead)]
    if bool(steps) == bool(at):
        raise InputError("Say when, with either --ahead 1,2,5 or --at times.csv.")
    drawing.check(output)
    protect_inputs(filter(None, [output, drawing.chart]), model_file, table, at)
    model = dc.load(model_file)
    history = files.read_history(table, model)
    result = model.forecast(history, at=at, ahead=steps or None, level=level, seed=seed)
    show_notes(() if at else untimed(history))
    if drawing.chart:
        with atomic(drawing.chart) as image:  # so that a failure of either leaves neither
            drawing.draw(model, history, steps, at, seed).savefig(image, dpi=200)
            write_table(result, output)
        print(f"Wrote the chart to {drawing.chart}.")
    else:
        write_table(result, output)
    print(f"Wrote {len(result):,} forecasts with {100 * level:g}% intervals to {output}.")
    if count := result.subject[result.unusual].nunique():
        print(f"The column 'unusual' marks {count:,} subject(s) unlike the training cohort.")
