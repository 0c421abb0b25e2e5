"""`decursus demo`."""

import shlex
from pathlib import Path

import decursus as dc
from decursus.base.files import write_table
from decursus.cli.arguments import OutputFolder, Seed
from decursus.cli.output import FIT_FILES, results_in, show_fit, write_fit

TITLE = "A simulated Alzheimer-like cohort"
VISITS, FORECAST = "simulated-visits.csv", "simulated-forecast.csv"


def demo(output: OutputFolder = Path("demo"), seed: Seed = 0) -> None:
    """Fit and forecast a simulated Alzheimer-like cohort."""
    from decursus.course.demo import demo_cohort

    results = results_in(output, [*FIT_FILES, VISITS, FORECAST])
    cohort = demo_cohort(seed=seed)
    print(f"{TITLE}. No real person is in it.\n", flush=True)
    model = dc.fit(cohort, seed=seed)
    with results.publish() as folder:
        write_table(cohort.to_frame(), folder / VISITS)
        write_table(model.forecast(cohort, ahead=[1, 2, 5]), folder / FORECAST)
        page = write_fit(folder, model, cohort, title=TITLE)
    show_fit(model, page, output)
    files = shlex.join(str(output / name) for name in ("model.json", VISITS))
    print(f"All of it is simulated, as are {VISITS} and {FORECAST} there.")
    print(f"Open {output / 'report.html'}, or try:\n  decursus forecast {files} --ahead 3 -o f.csv")
