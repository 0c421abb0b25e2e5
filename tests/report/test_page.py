"""report.html, for a table whose names are markup, mathematics and formulas."""

import os
import re
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from browser import CHROMIUM, visit
from markupsafe import escape
from simulated import cohort_table

import decursus as dc
from decursus import report
from decursus.cli.output import show_fit, write_fit
from decursus.report import words
from decursus.report.page import render_report

MARKERS = ["<img src=x>", r"$\nope{$ & $ WMH_VOLUME_MM3_WHOLE_WHITE_MATTER", "=1+1"]
TIME, GROUP, UNIT = "<i>$t_$", "<u>$^$", "</text>$_$"
SECTIONS = (
    "cohort course order curves realigned subjects observed effects groups0 "
    "predictive residual pattern traces"
)


def rendered(model, table):
    return render_report(model, model.read(table), title="", ids=False).html


@pytest.fixture(scope="module")
def odd():
    """Subject 0 has no values, a row of 1 has no time, and 2 has a repeated row and a twin."""
    table = cohort_table(1, subjects=120)
    table.loc[table.ID == 0, ["y0", "y1", "y2"]] = np.nan
    table.loc[table.index[table.ID == 1][0], "TIME"] = np.nan
    table = pd.concat([table, table[table.ID == 2][:1]], ignore_index=True)
    table["arm"] = np.where(table.ID % 2, GROUP, "<q>")
    table["ID"] = [f"=<s>$_$ who{i}" if i != 3 else "=<s>$_$ WHO2" for i in table.ID]
    table = table.rename(
        columns=dict(zip(["TIME", "y0", "y1", "y2"], [TIME, *MARKERS], strict=True))
    )
    options = {"time": TIME, "markers": MARKERS, "covariates": "arm", "units": {MARKERS[0]: UNIT}}
    cohort = dc.read_cohort(table, **options)
    return dc.fit(cohort, preset="dcm", sources=1, warp=True, iterations=20), cohort


@pytest.fixture(scope="module")
def folder(odd, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    write_fit(folder, *odd, title="<script>x</script>", ids=True)
    report.write_report(folder / "nameless.html", *odd)
    return folder


@pytest.mark.skipif(not (CHROMIUM or os.environ.get("CI")), reason="needs Chromium")
def test_in_a_browser_the_page_is_legible_offline_and_keeps_text_as_text(folder):
    assert CHROMIUM
    page = (folder / "report.html").read_text(encoding="utf-8")
    faulty = (
        '<img src="missing.png"><svg><g class="axes"/><text y="20">a</text><text y="22">b</text>'
        '<text y="900">c</text></svg>'
    )
    (folder / "faulty.html").write_text(page + faulty, encoding="utf-8")
    good, bad = visit(folder / "report.html", folder / "faulty.html")
    assert (good["faults"], good["requests"]) == ([], [])
    assert good["panels"] == 65
    assert not {"img", "script", "i", "u", "q", "s"} & set(good["tags"])
    for text in (*MARKERS, TIME, GROUP, UNIT, "=<s>$_$ who", "<script>x</script>"):
        assert text in good["text"]
    assert r"\$" not in good["text"]
    assert (len(bad["faults"]), len(bad["requests"])) == (3, 1)


def test_the_page_has_every_section(folder):
    page = (folder / "nameless.html").read_text(encoding="utf-8")
    assert re.findall(r'id="figure-(\w+)"', page) == SECTIONS.split()
    assert "do not model death" in page
    assert "noise[=1+1]" in page
    assert "<img" not in page


def test_subjects_are_named_only_on_request(odd, folder):
    named, nameless = (
        (folder / name).read_text(encoding="utf-8") for name in ("report.html", "nameless.html")
    )
    assert sum("who" in note for note in odd[1].notes) == 4
    assert re.search(r"who\d", named)
    assert not re.search(r"who\d", nameless, re.IGNORECASE)
    assert "Left out 1 subject, with no timed value" in nameless


def test_a_leading_equals_sign_stays_text_in_spreadsheets(folder):
    for name in ("parameters.csv", "subjects.csv"):
        cells = pd.read_csv(folder / name, header=None, dtype=str).stack()
        assert cells.str.startswith("'=").any()
        assert not cells.str.startswith("=").any()


def test_every_figure_names_its_units_and_draws_a_dollar_as_a_dollar(odd):
    model, cohort = odd
    figures = [
        report.plot_cohort(cohort),
        report.plot_course(model),
        report.plot_order(model),
        report.plot_curves(model),
        report.plot_realigned(model, cohort, markers=MARKERS[1]),
        report.plot_subjects(model, cohort, ids=True),
        report.plot_effects(model),
        report.plot_groups(model),
        report.plot_observed(model, cohort),
        report.plot_fits(model, cohort, markers=MARKERS[1]),
        report.plot_traces(model),
        report.plot_check(report.residual_check(model, cohort), markers=MARKERS[1]),
        report.plot_check(report.predictive_check(model, cohort), markers=MARKERS[1]),
        report.plot_forecast(model, cohort, cohort.ids[5], thresholds={MARKERS[1]: 0.5}, ids=True),
    ]
    for figure in figures:
        assert figure._repr_png_().startswith(b"\x89PNG")  # read as mathematics, the names raise
        for plot in figure.axes:
            for name in filter(None, (plot.get_xlabel(), plot.get_ylabel())):
                assert re.search(r" \(.+\)$", name)
            assert plot.get_xlabel()


def test_the_page_has_the_verdicts_of_the_public_checks(odd, folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    for check in (report.predictive_check, report.residual_check):
        assert str(escape(words.verdict_of(check(*odd)))) in page


def test_a_notebook_keeps_text_as_text(odd):
    html = odd[0]._repr_html_()
    assert "&lt;img src=x&gt;" in html
    assert not re.search("<(img|i|u)[ >]", html)


@pytest.mark.parametrize(
    ("part", "phrase"),
    [
        ("warp", "a monotone spline"),
        ("tempo", "a pace that differs by marker"),
        ("joint", "markers bend one another"),
        ("discrete", "treated as intervals"),
        ("tails", "heavy-tailed"),
        ("spread", "varies with the level"),
        ("drift", "slow deviations"),
    ],
)
def test_the_methods_name_each_part_that_is_on(model, part, phrase):
    switched = replace(model, fitted=model.fitted.but(**{part: True}))
    assert phrase in words.methods(switched)
    assert phrase not in words.methods(model)


@pytest.mark.slow
def test_the_page_stops_growing_with_the_cohort(model):
    sizes = [
        len(rendered(model, model.simulate(subjects=n, visits=3)).encode()) for n in (2000, 100_000)
    ]
    assert sizes[1] < min(1.1 * sizes[0], 5e6)


def test_a_model_without_a_record_has_a_report_for_one_visit(model, table):
    imported = dc.Model(replace(model.fitted, root=model.fitted.root[:, :0]), None)
    page = rendered(imported, table[:1])
    assert "estimated by other software" in page
    assert "figure-traces" not in page
    assert not re.search(r"\bnan\b", page)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (86.834, 0.96, "86.83"),
        (-12345.6, 250, "−12,346"),
        (-0.0001, 0.3, "0.00"),
        (0, np.nan, "0"),
        (2.5e-7, 1e-8, "2.5e−07"),
        (np.nan, np.nan, "–"),
    ],
)
def test_numbers_are_as_precise_as_their_errors(value, error, text):
    assert words.number(value, error) == text


def test_failed_checks_reach_the_user_and_are_computed_once(
    model, table, tmp_path, monkeypatch, caplog, capsys
):
    noisy = table.assign(y1=table.y1 + np.random.default_rng(0).normal(0, 0.3, len(table)))
    checks = report.write_report(tmp_path / "r.html", model, noisy)
    assert not checks["residual"].table.passed["y1"]
    assert re.search(r"Warning: Residual check: Fails for [^.]*y1.*r\.html", caplog.text)

    check = Mock(return_value=checks["predictive"])
    monkeypatch.setattr("decursus.report.page.predictive", check)
    show_fit(model, write_fit(tmp_path, model, model.read(noisy), title="noisy"), tmp_path)
    out, error = capsys.readouterr()
    assert re.search(r"Predictive check: Fails for [^.]*y1", out) and check.call_count == 1
    assert "Warning: the model fails the predictive, residual and pattern checks" in error
