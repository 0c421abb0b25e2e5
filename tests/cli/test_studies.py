from pathlib import Path

import pandas as pd
import pytest
from simulated_adni import as_tadpole, study
from simulated_trials import screen, write_true_model

import decursus as dc
from decursus.base.files import claim

QUICK = "--markers ADAS13,Ventricles,DX --preset dcm --sources 1"


@pytest.fixture
def adni(run):
    table, truth = study(0, 120)
    table.to_csv("merge.csv", index=False)
    as_tadpole(table).to_csv("D1_D2.csv", index=False)
    truth.to_csv("D4.csv", index=False)


def test_a_leaspy_model_plans_a_trial_and_formulas_stay_text(run):
    write_true_model(Path("leaspy.json"))
    screen(0, 50)[0].replace({"ID": {7: "=1+1"}}).to_csv("visits.csv", index=False)
    Path("placed.csv").write_text("ID,tau,xi,sources_0\n=1+1,70,0,0\n")
    assert run("import-leaspy leaspy.json --subjects placed.csv -o fit")[0] == 0
    line = "trial fit/model.json visits.csv --endpoint a --length 2 --keep 0.6 -o plan"
    code, out, _ = run(line)
    assert code == 0 and "slows pace by 30%" in out
    for name in ("fit/subjects.csv", "plan/candidates.csv"):
        assert "'=1+1" in pd.read_csv(name).subject.tolist()
    assert pd.read_csv("plan/designs.csv").candidates.tolist() == [50, 30]
    assert run("import-leaspy leaspy.json -o fit")[0] == 0
    assert [path.name for path in Path("fit").glob("[!.]*")] == ["model.json"]
    code, _, error = run(f"{line}2 --slowing 30")
    assert code == 1 and "30% as 0.3" in error and not Path("plan2").exists()


def test_tadpole_writes_a_submission_that_scores_as_it_says(run, adni):
    code, out, _ = run(f"tadpole D1_D2.csv --truth D4.csv {QUICK} -o out")
    assert code == 0 and "mAUC" in out
    again = dc.score_tadpole("out/submission.csv", "D4.csv")
    assert pd.read_csv("out/scores.csv").score.tolist() == pytest.approx(again.score.tolist())
    with claim("out", []).publish() as folder:
        (folder / "parameters.csv").write_text("as a fit into this folder leaves it")
    assert run(f"tadpole D1_D2.csv {QUICK} -o out")[0] == 0
    assert not Path("out/parameters.csv").exists()
    assert not Path("out/scores.csv").exists()  # they were another submission's
    code, _, error = run("tadpole D1_D2.csv --paper --sources 1 -o other")
    assert code == 1 and "--paper sets" in error and not Path("other").exists()


def test_a_fit_to_adni_forecasts_from_its_own_visits(run, adni):
    assert run(f"adni fit merge.csv --select amyloid {QUICK} -o fit")[0] == 0
    code, _, notes = run("forecast fit/model.json fit/visits.csv --ahead 1 -o ahead.csv")
    assert code == 0 and not notes
    assert set(pd.read_csv("ahead.csv").marker) == {"ADAS13", "Ventricles_ICV", "Diagnosis"}


@pytest.mark.slow
def test_the_papers_experiments_take_one_command_each(run, adni):
    assert run("adni table1 merge.csv --folds 2 -o one")[0] == 0
    table = pd.read_csv("one/table1.csv")
    assert len(table) == 16 and table[["bending", "dcm"]].stack().between(0, 0.3).all()
    mmse = table[table.marker == "MMSE"]
    assert mmse.dcm.tolist() == pytest.approx((mmse.dcm_units / 30).tolist())

    assert run("tadpole D1_D2.csv --truth D4.csv --paper -o two")[0] == 0
    for name, settings in {"bending": (4, 2), "dcm": (0, 3)}.items():
        options = dc.load(f"two/model-{name}.json").options
        assert (options["layers"], options["sources"]) == settings
        assert set(pd.read_csv(f"two/scores-{name}.csv").target) == {"ADAS13", "Ventricles_ICV"}
