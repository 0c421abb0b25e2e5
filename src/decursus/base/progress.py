"""A progress bar that short runs and log files never see."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

DELAY_SECONDS = 2.0  # a bar that is gone sooner only flickers


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps=1)`, which any thread may call."""
    if "ipykernel" not in sys.modules and not (sys.stderr and sys.stderr.isatty()):
        yield lambda steps=1: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, started = bar.add_task(description, total=total), monotonic()

    def advance(steps: float = 1) -> None:
        bar.advance(task, steps)
        if monotonic() - started >= DELAY_SECONDS:
            bar.start()  # which does nothing the second time

    try:
        yield advance
    finally:
        bar.live.stop()
