import zlib
from importlib import import_module

import jax
import numpy as np
import pandas as pd
import pytest
from simulated import read
from threadpoolctl import threadpool_limits

import decursus as dc
from decursus.cli import main
from decursus.studies.evaluation.experiments import split_visits

DCM = {"preset": "dcm", "sources": 1, "rescale": False}


@pytest.fixture(scope="module")
def result(table):
    methods = {"dcm": DCM, "last-value": {}, "linear-mixed": {}, "trees": {}}
    import_module("sklearn.ensemble")  # which loads OpenMP, whose idle threads spin on busy cores
    with threadpool_limits(1, "openmp"):
        return dc.evaluate(read(table), methods=methods, folds=2)


def test_the_true_model_wins_and_its_intervals_cover(result):
    assert (result.comparisons.ratio < 1).all()
    assert (result.comparisons.loc["last-value"].p < 1e-6).all()
    assert result.errors.loc["dcm"].coverage.between(0.85, 0.95).all()
    assert (result.errors.mae.loc["trees"] < result.errors.mae.loc["last-value"]).all()
    assert result.errors.mae.between(result.errors.mae_lower, result.errors.mae_upper).all()


def test_the_last_values_error_by_hand(result, table):
    errors = []
    for _, y in table.groupby("ID").y0:
        given = max(2, len(y) // 2)
        errors += list(abs(y.iloc[given:] - y.iloc[given - 1]))
    assert result.errors.mae["last-value", "y0"] == pytest.approx(np.mean(errors))


def test_a_fold_sees_nothing_of_its_subjects_and_compiles_nothing_new(result, table, caplog):
    held_out = table.ID.map(lambda i: zlib.crc32(str(i).encode()) % 2 == 0)
    with jax.log_compiles():
        model = dc.fit(read(table[~held_out]), **DCM)
    assert "Compiling" not in caplog.text
    rows = table[held_out]
    given = rows.groupby("ID").cumcount() < (rows.groupby("ID").y0.transform("size") // 2).clip(2)
    own = model.forecast(rows[given], at=rows[~given]).query("marker == 'y0'")
    found = result.predictions.query("method == 'dcm' and fold == 0 and marker == 'y0'")
    assert found["median"].to_numpy() == pytest.approx(own["median"].to_numpy())


def test_the_papers_experiments_keep_a_visits_rows_together():
    visits = {"ID": [1, 1, 1, 1, 1, 2, 2], "TIME": [0, 1, 2, 3, 3, 0, 1], "y": np.arange(7.0)}
    cohort = dc.read_cohort(pd.DataFrame(visits))
    given, hidden = split_visits(cohort, "last-visit", 2, 0)
    assert (np.flatnonzero(given).tolist(), np.flatnonzero(hidden).tolist()) == ([0, 1], [3, 4])
    for seed in range(10):
        given, hidden = split_visits(cohort, "impute", 2, seed)
        assert len(set(cohort.time[hidden])) == 2 and hidden[3] == hidden[4]
        assert (given ^ hidden).tolist() == [True] * 5 + [False] * 2


def test_the_command(table, tmp_path, capsys):
    table.drop(columns=["onset", "pace"]).to_csv(tmp_path / "visits.csv", index=False)
    options = "--preset dcm --sources 1 --no-rescale --against last-value --experiment impute"
    files = [str(tmp_path / "visits.csv"), "-o", str(tmp_path / "out")]
    with pytest.raises(SystemExit, match="0"):
        main(["evaluate", *files, *options.split(), "--folds", "2"])
    assert (pd.read_csv(tmp_path / "out" / "comparisons.csv").ratio < 1).all()
    assert "Wilcoxon" in capsys.readouterr().out
