"""What commands write and say."""

import gc
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import decursus as dc
from decursus.base.files import Claim, claim, write_table, write_text
from decursus.cli.unrecorded import unrecorded_results

if TYPE_CHECKING:
    from decursus.report.page import Page

FIT_FILES = ("model.json", "parameters.csv", "subjects.csv", "report.html")

Ids = Annotated[bool, Option("--ids", help="Let reports and charts name subjects.")]


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)


def results_in(
    folder: Path, names: Sequence[str], *inputs: Path | None, retire: Sequence[str] = ()
) -> Claim:
    """Claim an output folder. If the first of `names` replaces a model, its files `retire`."""
    stale = retire if (folder / names[0]).expanduser().exists() else ()
    return claim(folder, names, retire=stale, inputs=inputs, adopt=unrecorded_results(folder))


def write_fit(
    folder: Path, model: dc.Model, cohort: dc.Cohort, *, title: str, ids: bool = False
) -> Page:
    """Write `FIT_FILES`, and return the report."""
    from decursus.course.predict.subjects import place

    cohort = model.read(cohort)
    placement = place(model.fitted, cohort)
    model.save(folder / "model.json")
    write_table(model.parameters.rename_axis("name"), folder / "parameters.csv")
    write_table(placement.table, folder / "subjects.csv")
    with _without_garbage_collection():
        from decursus.report.page import render_report

        page = render_report(model, cohort, placement, title=title, ids=ids)
    write_text(folder / "report.html", page.html)
    return page


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Figures make many small objects, and each sweep for garbage would walk all of JAX's too."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def show_fit(model: dc.Model, page: Page, folder: Path) -> None:
    print(model.summary(), "", *page.verdicts.values(), sep="\n")
    print(f"\nWrote {', '.join(FIT_FILES)} to {folder}.")
    if not model.converged:
        print("Warning: the fit did not converge. The summary says why.", file=sys.stderr)
    if failed := page.failed:
        from decursus.report.words import listed

        checks = f"{listed(failed)} {'check' if len(failed) == 1 else 'checks'}"
        print(
            f"Warning: the model fails the {checks}. {folder / 'report.html'} shows where.",
            file=sys.stderr,
        )
