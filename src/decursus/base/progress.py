"""A progress bar that short runs and log files never see."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from time import monotonic
from typing import Any

DELAY_SECONDS = 2.0


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps=1)`, which any thread may call."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    started, lock = monotonic(), Lock()
    done: float = 0
    bar: Any = None

    def advance(steps: float = 1) -> None:
        nonlocal done, bar
        with lock:
            done += steps
            if bar is None and watched and monotonic() - started >= DELAY_SECONDS:
                bar = _start(description, total, done)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.stop()


def _start(description: str, total: float | None, done: float) -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task(description, total=total, completed=int(done))
    bar.start()
    return bar
