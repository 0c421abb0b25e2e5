import io
import sys

import pytest

from decursus.base import progress as module


@pytest.mark.parametrize(
    ("terminal", "seconds", "shown"), [(True, 3, True), (True, 1, False), (False, 3, False)]
)
def test_the_bar_is_for_long_runs_on_a_terminal(monkeypatch, terminal, seconds, shown):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(module, "monotonic", iter([0, seconds]).__next__)
    with module.progress("Fitting [/x]", total=4) as advance:
        advance()
    assert ("Fitting [/x]" in screen.getvalue()) == shown
