"""The commands from end to end."""

from functools import partial
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

import decursus as dc
from decursus.base.files import RECORD
from decursus.cli import main
from decursus.cli.output import FIT_FILES
from decursus.course.demo import demo_cohort


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", "")
        patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        # What the fit would choose, after compiling and fitting a rival model as well.
        patch.setattr(dc, "fit", partial(dc.fit, sources=2, joint=False))
        main(["demo", "-o", str(folder)])
    assert stop.value.code == 0
    return folder


def test_the_demo_says_that_it_is_simulated(demo):
    extras = {RECORD, "simulated-visits.csv", "simulated-forecast.csv"}
    assert {path.name for path in demo.iterdir()} == {*FIT_FILES, *extras}
    assert "simulated" in (demo / "report.html").read_text(encoding="utf-8")


def test_fit_repeats_the_demo_from_its_table(run, demo, monkeypatch):
    """The same cohort and options give the same fit, so the demo's stands in for a second one."""
    monkeypatch.setattr(dc, "fit", fit := Mock(return_value=dc.load(demo / "model.json")))
    options = "--time age --time-unit years --bounds MMSE=0:30,ADAS13=0:85"
    options += " --units hippocampus=mL,amyloid=pg/mL"
    code, out, _ = run(f"fit {demo}/simulated-visits.csv {options} -o out")
    assert code == 0
    (cohort,), options = fit.call_args
    assert {k: x for k, x in options.items() if x is not None} == {"preset": "auto", "seed": 0}
    simulated = demo_cohort()
    assert cohort.layout == simulated.layout
    assert cohort.to_frame().to_csv() == simulated.to_frame().to_csv()
    assert "Onset: " in out and "Predictive check: " in out and "Residual check: " in out
    for name in ("parameters.csv", "subjects.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(f"out/{name}"), pd.read_csv(demo / name))


def test_forecast_matches_the_library(run, demo):
    Path("new.csv").write_text("ID;age;MMSE\n=A1;70,5;28\n=A1;72;25\n")
    Path("at.csv").write_text("ID,age\n'=A1,73\n'=A1,74.5\n")
    expected = dc.load(demo / "model.json").forecast("new.csv", ahead=[1, 2.5], level=0.5)
    for when in ("--ahead 1,2.5", "--at at.csv"):
        assert run(f"forecast {demo}/model.json new.csv {when} --level 0.5 -o f.csv")[0] == 0
        found = pd.read_csv("f.csv")
        assert set(found["subject"]) == {"'=A1"}
        for name in ("time", "median", "lower", "upper"):
            assert found[name].tolist() == pytest.approx(expected[name].tolist())


def test_simulate_writes_a_table_that_the_model_reads(run, demo):
    assert run(f"simulate {demo}/model.json --subjects 7 --visits 3 -o s.csv")[0] == 0
    history = dc.load(demo / "model.json").read("s.csv")
    assert (len(history.ids), len(history.time)) == (7, 21)


def test_a_damaged_model_keeps_the_earlier_output(run, demo):
    Path("model.json").write_bytes((demo / "model.json").read_bytes()[:200])
    Path("s.csv").write_text("earlier")
    code, _, err = run("simulate model.json -o s.csv")
    assert code == 1
    assert "model.json" in err
    assert Path("s.csv").read_text() == "earlier"


def test_forecast_draws_a_chart_or_writes_nothing(run, demo):
    line = f"forecast {demo}/model.json two.csv --ahead 4 -o f.csv --chart c.png"
    Path("two.csv").write_text("ID,age,MMSE\na,70,28\nb,72,25\n")
    code, _, err = run(line)
    assert (code, "--chart-subject" in err) == (1, True)
    assert not Path("f.csv").exists()
    assert run(f"{line} --chart-subject b --threshold MMSE=20")[0] == 0
    assert Path("c.png").read_bytes().startswith(b"\x89PNG")
