"""The commands that answer questions give what the library does."""

import pandas as pd
import pytest
from simulated import read
from simulated_treatment import trial_table

import decursus as dc


@pytest.fixture(scope="module")
def saved(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("questions")
    table = table.assign(carrier=table.ID % 2, site=(table.ID % 3).map("abc".__getitem__))
    cohort = read(table, covariates=["carrier", "site"])
    dc.fit(cohort, preset="dcm", sources=1).save(folder / "model.json")
    table[table.ID < 5].to_csv(folder / "visits.csv", index=False)
    return folder


@pytest.mark.parametrize(
    ("line", "call"),
    [
        (
            "curves MODEL --covariate carrier=0,carrier=1,site=b --times 70,75 --average",
            lambda m, _: m.curves({"carrier": [0, 1], "site": "b"}, times=[70, 75], average=True),
        ),
        (
            "contrast MODEL --of site=b --against site=a --threshold y0=0.5",
            lambda m, _: m.contrast({"site": "b"}, {"site": "a"}, thresholds={"y0": 0.5}),
        ),
        (
            "probability MODEL VISITS --threshold y0=0.5 --ahead 1,2",
            lambda m, visits: m.probability(visits, {"y0": 0.5}, ahead=[1, 2]),
        ),
        (
            "draws MODEL VISITS --ahead 1 --count 7",
            lambda m, visits: m.draws(visits, ahead=1, count=7),
        ),
        ("residuals MODEL VISITS", lambda m, visits: m.residuals(visits)),
    ],
    ids=["curves", "contrast", "probability", "draws", "residuals"],
)
def test_a_command_writes_the_table_of_its_call(run, saved, line, call):
    model, visits = saved / "model.json", saved / "visits.csv"
    code, *_ = run(line.replace("MODEL", str(model)).replace("VISITS", str(visits)) + " -o out.csv")
    assert code == 0
    found, expected = pd.read_csv("out.csv"), call(dc.load(model), visits)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-6)


def test_a_trial_is_fitted_compared_and_summarised(run):
    table = trial_table(0, 120, ratio=0.3).assign(
        dose=lambda x: x.index % 3, sex=lambda x: x.ID % 3
    )
    table.to_csv("trial.csv", index=False)
    fit = (
        "fit trial.csv --time age --markers y0,y1 --preset dcm --treatment start --with symptomatic"
    )
    assert run(f"{fit} -o a")[0] == 0
    code, printed, _ = run(f"{fit} --varying dose --covariates sex --pace-formula 1 -o b")
    assert code == 0 and "time_saved" in printed and "pace[sex]" not in printed
    code, printed, _ = run("compare a/model.json b/model.json trial.csv")
    assert code == 0 and "on 4 df" in " ".join(printed.split())
    code, printed, _ = run("summary b/model.json")
    assert code == 0 and "placebo[y1]" in printed and "Joint tests" in printed
