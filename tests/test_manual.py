"""The manual's examples run."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SLOW = {"manifold.md", "brain.md"}


def examples(page):
    blocks = re.findall(r"(.*)\n```python\n([\s\S]*?)```", page.read_text(encoding="utf-8"))
    return [code for before, code in blocks if before != "<!-- needs data -->"]


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name in SLOW))
        for page in sorted(ROOT.glob("docs/*.md"))
        if examples(page)
    ],
)
def test_examples_run_and_print(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples(page)), {})
    assert capsys.readouterr().out


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([\w/.-]+\.md)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
