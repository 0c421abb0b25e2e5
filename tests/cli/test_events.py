"""Events through the command line."""

import pandas as pd
import pytest
from simulated_events import event_table

import decursus as dc

READ = "--time age --markers y0,y1 --event status --event-time end --censored alive"
READ += " --event-table subjects.csv --terminal death,other --preset dcm --no-rescale"


@pytest.fixture
def files(tmp_path):
    table = event_table(4, 400)
    table[["ID", "age", "y0", "y1"]].to_csv(tmp_path / "visits.csv", index=False)
    table.drop_duplicates("ID")[["ID", "status", "end"]].to_csv(tmp_path / "subjects.csv")
    table.drop_duplicates("ID", keep="last").eval("age = age + 0.5").to_csv(tmp_path / "alive.csv")


def test_fit_risk_and_the_chart(run, files, tmp_path):
    code, printed, _ = run(f"fit visits.csv -o fit {READ}")
    assert code == 0 and "link_course[death]" in printed
    assert "Aalen-Johansen" in (tmp_path / "fit/report.html").read_text()
    assert run("risk fit/model.json visits.csv --ahead 1,3 --given alive.csv -o r.csv")[0] == 0
    expected = dc.load("fit/model.json").risk("visits.csv", ahead=[1, 3], given="alive.csv")
    assert pd.read_csv("r.csv").risk.tolist() == pytest.approx(expected.risk, abs=1e-5)
    chart = f"--chart c.svg --chart-subject {expected.subject[0]}"
    assert run(f"forecast fit/model.json visits.csv --ahead 3 -o f.csv {chart}")[0] == 0
    assert "Risk of death" in (tmp_path / "c.svg").read_text()
    assert run(f"fit visits.csv -o . {READ}")[0] != 0  # it would overwrite the table of subjects


def test_evaluate_scores_risks_against_a_cox_model(run, files):
    asked = "--against last-value --folds 2 --landmarks 0,2 --horizon 4"
    assert run(f"evaluate visits.csv -o e {READ} {asked}")[0] == 0
    scores = pd.read_csv("e/risk_scores.csv").query("cause == 'death' and landmark == 'mean'")
    assert sorted(scores.method) == ["dcm", "landmark-cox"] and (scores.auc > 0.7).all()
