"""`decursus demo`."""

import shlex
from pathlib import Path

from decursus.base.files import publish, write_table
from decursus.cli.arguments import OutputFolder, Seed
from decursus.cli.output import show_fit, write_fit

TITLE = "A simulated Alzheimer-like cohort"


def demo(output: OutputFolder = Path("demo"), seed: Seed = 0) -> None:
    """Fit and forecast a simulated Alzheimer-like cohort."""
    import decursus as dc
    from decursus.course.demo import demo_cohort

    cohort = demo_cohort(seed=seed)
    print(f"{TITLE}. No real person is in it.\n", flush=True)
    model = dc.fit(cohort, seed=seed)
    with publish(output) as folder:
        write_table(cohort.to_frame(), folder / "simulated-visits.csv")
        write_table(model.forecast(cohort, ahead=[1, 2, 5]), folder / "simulated-forecast.csv")
        write_fit(folder, model, cohort, title=TITLE)
    show_fit(model, output)
    files = shlex.join(str(output / name) for name in ("model.json", "simulated-visits.csv"))
    print("All of it is simulated, as are simulated-visits.csv and simulated-forecast.csv there.")
    print(f"Open {output / 'report.html'}, or try:\n  decursus forecast {files} --ahead 3 -o f.csv")
