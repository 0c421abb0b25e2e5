from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from bands import assert_rate
from simulated_adni import as_tadpole, study
from sklearn.metrics import roc_auc_score

import decursus as dc
from decursus.studies.adni.scores import multiclass_auc, read_truth

COLUMNS = [
    "RID",
    "Forecast Month",
    "Forecast Date",
    "CN relative probability",
    "MCI relative probability",
    "AD relative probability",
    "ADAS13",
    "ADAS13 50% CI lower",
    "ADAS13 50% CI upper",
    "Ventricles_ICV",
    "Ventricles_ICV 50% CI lower",
    "Ventricles_ICV 50% CI upper",
]
WRONG = [0, 0, 1, 80, 79, 81, 0.5, 0.4, 0.6]
SUBMISSION = pd.DataFrame(
    [
        [1, 1, "2018-01", 6, 3, 1, 10, 9, 11, *WRONG[6:]],
        [1, 2, "2018-02", *WRONG[:6], 0.020, 0.019, 0.021],
        [2, 1, "2018-01", *WRONG],
        [2, 2, "2018-02", 0.3, 0.5, 0.2, 20, 18, 22, 0.030, 0.027, 0.033],
        [3, 1, "2018-01", 3, 4, 3, 30, 26, 34, *WRONG[6:]],
        [4, 1, "2018-01", 10, 10, 80, 40, 39, 41, *WRONG[6:]],
    ],
    columns=COLUMNS,
)
TRUTH = pd.DataFrame(
    [
        [1, "2018-01-16", "CN", 12, "2018-01-17", 0.024],
        [2, "2018-01-20", "CN", 21, "2018-02-10", 0.032],
        [3, "2018-01-02", "MCI", 27, None, None],
        [4, "2018-01-02", "AD", None, None, None],
    ],
    columns=["RID", "CognitiveAssessmentDate", "Diagnosis", "ADAS13", "ScanDate", "Ventricles"],
)
QUICK = {"markers": ["ADAS13", "Ventricles", "Diagnosis"], "preset": "dcm", "sources": 1}


def test_metrics_match_a_case_worked_on_paper():
    scores = dc.score_tadpole(SUBMISSION, TRUTH)
    assert scores.score.to_dict() == pytest.approx(
        {
            # CN over MCI wins one, and loses a tie to the later row. MCI over CN wins one of two.
            # AD's four pairs are 1.
            ("Diagnosis", "mAUC"): (0.5 + 0.5 + 4) / 6,
            # The guesses are CN, MCI, MCI, AD: CN's sensitivity is 1/2, MCI's specificity 2/3.
            ("Diagnosis", "BCA"): ((1 / 2 + 1) + (1 + 2 / 3) + (1 + 1)) / 6,
            # Errors of 2, 1 and 3, with widths 2, 4 and 8. The first is outside its interval.
            ("ADAS13", "MAE"): 2,
            ("ADAS13", "WES"): (2 / 2 + 1 / 4 + 3 / 8) / (1 / 2 + 1 / 4 + 1 / 8),
            ("ADAS13", "CPA"): 2 / 3 - 1 / 2,
            # In percent, errors of 0.4 and 0.2, with widths 0.2 and 0.6.
            ("Ventricles_ICV", "MAE"): 0.3,
            ("Ventricles_ICV", "WES"): (3 * 0.4 + 0.2) / 4,
            ("Ventricles_ICV", "CPA"): 0,
        }
    )
    assert scores["values"].tolist() == [4, 4, 3, 3, 3, 2, 2, 2]


def test_mauc_is_scikit_learns_hand_and_till():
    rng = np.random.default_rng(0)
    states, weights = rng.choice(3, 200, p=[0.5, 0.4, 0.1]), rng.uniform(1, 4, (200, 3))
    weights[np.arange(200), states] += 1
    chances = weights / weights.sum(axis=1, keepdims=True)
    expected = roc_auc_score(states, chances, multi_class="ovo")
    assert multiclass_auc(states, chances) == pytest.approx(expected)


def test_a_tie_in_mauc_goes_to_the_later_row_of_the_truth():
    found = dc.score_tadpole(SUBMISSION, TRUTH[::-1]).score["Diagnosis", "mAUC"]
    assert found == pytest.approx((1 + 0.5 + 4) / 6)


@pytest.mark.parametrize("limit", [0, 1])
def test_a_value_on_a_limit_is_outside(limit):
    truth = TRUTH.assign(ADAS13=[10, (18, 22)[limit], (26, 34)[limit], (39, 41)[limit]])
    truth["Ventricles"] = [(0.019, 0.021)[limit], 0.030, None, None]
    scores = dc.score_tadpole(SUBMISSION, truth).score
    assert (scores["ADAS13", "CPA"], scores["Ventricles_ICV", "CPA"]) == (0.25, 0)


def test_a_diagnosis_that_nobody_has_counts_with_half_its_sensitivity():
    found = dc.score_tadpole(SUBMISSION, TRUTH[:3]).score["Diagnosis", "BCA"]
    assert found == pytest.approx(((1 / 2 + 1) + (1 + 1 / 2) + (1 / 2 + 1)) / 6)


@pytest.mark.parametrize(
    ("limits", "weighted", "coverage"),
    [
        ([22, 18], (2 / 2 + 1 / 4 + 3 / 8) / (1 / 2 + 1 / 4 + 1 / 8), 1 / 3),
        ([20, 20], 2, 1 / 3),
        ([np.nan, np.nan], (2 / 2 + 3 / 8) / (1 / 2 + 1 / 8), 1 / 3),
        (None, 2, 0),
    ],
)
def test_odd_intervals_score_as_in_the_challenge(limits, weighted, coverage):
    submission = SUBMISSION.astype(dict.fromkeys(COLUMNS[7:9], float))
    submission.loc[3 if limits else slice(None), COLUMNS[7:9]] = limits or np.nan
    scores = dc.score_tadpole(submission, TRUTH).score["ADAS13"]
    assert scores.tolist() == pytest.approx([2, weighted, 0.5 - coverage])


def test_diagnoses_may_have_the_challenges_numbers():
    numbered = dc.score_tadpole(SUBMISSION, TRUTH.assign(Diagnosis=[0.0, 0, 1, 2]))
    pd.testing.assert_frame_equal(numbered, dc.score_tadpole(SUBMISSION, TRUTH))


def test_a_full_submission_takes_the_nearest_month_and_the_earlier_of_two():
    months = pd.date_range("2018-01", periods=60, freq="MS").strftime("%Y-%m")
    full = SUBMISSION.iloc[[0] * 60].assign(**{"Forecast Date": months, "ADAS13": range(12, 72)})
    for date, error in {"2017-11-20": 0, "2018-04-16": 3, "2018-04-17": 4}.items():
        truth = TRUTH[:1].assign(CognitiveAssessmentDate=date)
        assert dc.score_tadpole(full, truth).score["ADAS13", "MAE"] == error


@pytest.mark.parametrize("blank", [np.nan, 0])
def test_a_target_left_empty_is_not_scored(blank):
    scores = dc.score_tadpole(SUBMISSION.assign(**dict.fromkeys(COLUMNS[3:7], blank)), TRUTH)
    assert list(scores.index.unique("target")) == ["Ventricles_ICV"]


@pytest.mark.parametrize(
    ("submission", "truth", "message"),
    [
        (SUBMISSION[:-1], TRUTH, "truth has subject 4"),
        (SUBMISSION, TRUTH.assign(Ventricles=30000), "fraction of ICV"),
        (SUBMISSION, TRUTH.assign(ScanDate=None), "'ScanDate' .* row 0"),
        (SUBMISSION.replace({20: np.nan}), TRUTH, "Row 3 .* ADAS13"),
        (SUBMISSION.assign(Ventricles_ICV=3.1), TRUTH, "Row 1 .* fractions of ICV"),
        (SUBMISSION, TRUTH.replace({"2018-02-10": "2019-02-10"}), "subject 2 near 2019-02-10"),
        (SUBMISSION, TRUTH.assign(Diagnosis=[1, 1, 2, 2]), "no diagnosis"),
        (SUBMISSION.replace({0.2: -0.2}), TRUTH, "Row 3 .* Diagnosis"),
        (SUBMISSION.replace({"2018-02": "2018-01"}), TRUTH, "each month once"),
    ],
)
def test_what_cannot_be_scored_is_refused(submission, truth, message):
    with pytest.raises(dc.InputError, match=message):
        dc.score_tadpole(submission, truth)


def test_a_bad_true_value_gets_a_remedy_that_this_reader_has():
    truth = study(0, 20, visits=14)[1].astype({"ADAS13": object})
    truth.loc[truth.index[0], "ADAS13"] = "refused"
    with pytest.raises(dc.InputError, match=r"'ADAS13' has 'refused'.* or its row\.$"):
        read_truth(truth)


@pytest.fixture(scope="module")
def challenge():
    table, truth = study(0, 200, visits=14)
    unseen = truth.RID[0] == table.RID
    table = table.assign(**{k: table[k].mask(unseen) for k in ("ADAS13", "Ventricles", "DX")})
    return as_tadpole(table), truth


@pytest.fixture(scope="module")
def entry(challenge):
    return dc.tadpole(challenge[0], truth=challenge[1], **QUICK)


def test_the_submission_is_valid_even_for_a_subject_without_values(challenge, entry):
    found, truth = entry.submission, challenge[1]
    assert list(found) == COLUMNS and found.notna().all(axis=None)
    assert found.RID.tolist() == np.repeat(np.sort(truth.RID), 60).tolist()
    assert found.iloc[[0, 59], 1:3].to_numpy().tolist() == [[1, "2018-01"], [60, "2022-12"]]
    assert found[COLUMNS[3:6]].sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-4)
    for value, lower, upper in (found[COLUMNS[k : k + 3]].to_numpy().T for k in (6, 9)):
        assert np.all((lower >= 0) & (lower <= value) & (value <= upper) & (lower < upper))


def test_a_month_is_the_models_forecast_at_that_age(challenge, entry):
    table = challenge[0]
    first = table[(table.VISCODE == "bl") & (table.D2 == 1)].sort_values("RID")
    first = first[challenge[1].RID[0] != first.RID]
    years = (pd.Timestamp("2019-04-01") - pd.to_datetime(first.EXAMDATE)).dt.days / 365.25
    history = dc.read_adni(table, markers=QUICK["markers"])
    direct = entry.model.forecast(history, at=first.assign(Years_bl=years), level=0.5)
    direct = direct[direct.marker == "ADAS13"][["median", "lower", "upper"]].to_numpy()
    found = entry.submission.query("`Forecast Date` == '2019-04' and RID in @first.RID")
    # A year's slip would shift them by 3 points, and a month's by a quarter of one.
    assert np.abs(np.mean(found[COLUMNS[6:9]].to_numpy() - direct, axis=0)).max() < 0.12


def test_the_entry_forecasts_the_truth(challenge, entry):
    table, truth = challenge
    latest = table.sort_values("Years_bl").assign(x=pd.to_numeric(table.ADAS13, errors="coerce"))
    carried = latest[latest.x >= 0].groupby("RID").x.last() - truth.set_index("RID").ADAS13
    assert entry.scores.score["ADAS13", "MAE"] < carried.abs().mean() / 2
    assert entry.scores.score["Diagnosis", "mAUC"] > 0.8


def test_with_a_history_its_subjects_are_kept_out_of_the_fit(challenge):
    table, truth = challenge
    single = table[(table.VISCODE == "bl") & (table.D2 == 1)]
    single = single[["RID", "EXAMDATE", "AGE", "DX", "ADAS13"]]
    found = dc.tadpole(table, history=single, **QUICK)
    assert found.model.record.subjects == 200 - len(truth) and found.scores is None
    assert set(found.submission.RID) == set(truth.RID)
    assert any("no Ventricles" in note for note in found.notes)


def test_d3_is_forecast_at_the_ages_of_its_last_visits(challenge, entry, monkeypatch):
    monkeypatch.setattr(
        import_module("decursus.studies.adni.tadpole"), "fit", lambda _: entry.model
    )
    table = challenge[0]
    last = table[table.D2 == 1].sort_values("Years_bl").groupby("RID").tail(1)
    last = last[["RID", "VISCODE", "EXAMDATE", "AGE", "Years_bl", "DX", "ADAS13"]]
    told, *others = (
        dc.tadpole(table, history=last.drop(columns=gone), markers=QUICK["markers"]).submission
        for gone in ([], ["Years_bl"], ["Years_bl", "VISCODE"])
    )
    for found in others:
        assert (found.ADAS13 - told.ADAS13).abs().mean() < 0.01


def test_faults_are_found_before_the_fit(challenge):
    table, truth = challenge
    with pytest.raises(dc.InputError, match="Nobody has D2 = 1"):
        dc.tadpole(table.drop(columns="D2"), preset="never reached")
    with pytest.raises(dc.InputError, match="truth has subject 1,"):
        dc.tadpole(table, truth=truth.assign(RID=1), preset="never reached")


@pytest.mark.slow
def test_the_default_entrys_intervals_hold_half_the_truth():
    table, truth = study(1, 500, visits=14)
    found = dc.tadpole(table, markers=QUICK["markers"]).submission
    month = (pd.to_datetime(truth.ScanDate) + pd.Timedelta(days=15)).dt.strftime("%Y-%m")
    both = truth.assign(**{"Forecast Date": month}).merge(found, on=["RID", "Forecast Date"])
    assert_rate(both.ADAS13_x.between(*both[COLUMNS[7:9]].to_numpy().T), 0.5)
    assert_rate(both.Ventricles.between(*both[COLUMNS[10:]].to_numpy().T), 0.5)
    assert_rate(both.Diagnosis == "AD", both["AD relative probability"].mean())
