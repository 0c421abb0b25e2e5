import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from decursus.base.errors import InputError
from decursus.cohort import Layout, check_trainable, read_cohort, read_history, read_times

NAN = np.nan


def table(**changes):
    base = {"ID": [9, 9, 10, 10], "TIME": [1, 2, 1, 3], "MMSE": [29, 27, 24, 20]}
    return pd.DataFrame(base | changes)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (table(), {"markers": ["MSSE"]}, "Did you mean 'MMSE'"),
        (table(), {"bounds": {"MSE": (0, 30)}}, "Did you mean 'MMSE'"),
        (table().rename(columns={"TIME": "age"}), {}, "time=.*age"),
        (table(MMSE=[29, "refused", 24, 20]), {}, "'MMSE' has 'refused' in row 1.*missing="),
        (table(MMSE=[29, np.inf, 24, 20]), {}, "'inf' in row 1"),
        (table(), {"bounds": {"MMSE": (0, 28)}}, "'29' in row 0, above its upper bound of 28"),
        (table(), {"bounds": {"MMSE": (21, None)}}, "'20' in row 3, below"),
        (table(), {"bounds": {"MMSE": (30, 0)}}, "lower one first"),
        (table(), {"bounds": {"MMSE": 30}}, "30 as bounds of MMSE"),
        (table(), {"directions": {"MMSE": "down"}}, "'rising' or 'falling'"),
        (table(), {"markers": ["MMSE", "TIME"]}, "'TIME' is used twice"),
        (table(x=3), {"markers": ["MMSE", "x"]}, "'x' is always 3"),
        (table(x=NAN), {"markers": ["MMSE", "x"]}, "'x' has no values"),
        (table(ID=[9, None, 10, 10]), {}, "Row 1 has no subject"),
        (table(TIME=NAN), {}, "'TIME' is empty"),
        (table(TIME=[1, 2, 3, ">89"]), {}, "exact number"),
        (table(ID=[1, 2, 3, 4]), {}, "No subject has two visits"),
        (table(TIME=[1, 1, 2, 2]), {}, "No subject has two visits"),
        (table(sex=list("fmmm")), {"covariates": "sex"}, "'sex' changes .* 9: .* 'f', 'm'"),
        (table(sex=["f", "f", None, ""]), {"covariates": "sex"}, "missing for subject 10"),
        (table(edu=[8, 8, 9, "n/k"]), {"covariates": "edu"}, "'n/k' in row 3, among numbers"),
        (table(edu=[8, 8, -4, -4]), {"covariates": "edu", "missing": -4}, "for subject 10"),
        (table(), {"covariates": "sex"}, "no column 'sex'"),
        (table(TIME=["unk", 2, 1, 3], MMSE=[NAN, 1, 2, 3]), {}, "'unk' in row 0"),
        (table(MMSE=["5%", "6%", "7%", "8%"]), {}, "not numbers: MMSE"),
        (
            table(test=["IST", "CDR"] * 2),
            {"markers": "IST"},
            "entry of column 'test'.*marker_column",
        ),
        (table(MMSE_1=1, MMSE_2=2).drop(columns="MMSE"), {"markers": "MMSE"}, "wide_to_long"),
        (table(**{f"m{k}": [1, 2, 3, 4] for k in range(500)}), {}, "more than 500 markers"),
    ],
)
def test_bad_input(frame, options, message):
    with pytest.raises(InputError, match=message):
        check_trainable(read_cohort(frame, **options))


def test_what_is_left_out_is_noted():
    cohort = read_cohort(
        table(ID=[9, 9, 9, 10], TIME=[1, 2, NAN, 3], MMSE=[3, 2, 1, NAN], site="A", spare=NAN)
    )
    assert cohort.ids.tolist() == [9]
    notes = " ".join(cohort.notes)
    assert "no 'TIME', of subject 9" in notes
    assert "not numbers: site, spare" in notes
    assert "Left out subject 10" in notes


@pytest.mark.parametrize("code", [-4, 999])
def test_codes_are_pointed_out_and_can_be_declared(code):
    frame = table(TIME=[1, 2, 900, code], MMSE=[29, code, 24, 20], x=[1, 2, 3, 4])
    assert any(f"'MMSE' has {code}" in note for note in read_cohort(frame).notes)
    for missing in (code, [str(code)], {"mmse": [code]}):
        cohort = read_cohort(frame, missing=missing)
        assert np.isnan(cohort.values).sum() == 1
        assert code in cohort.time
        assert not cohort.notes


def test_censored_values():
    cohort = read_cohort(table(MMSE=[">1700", "< 8", "≤-0,5", 20]))
    assert cohort.values[:, 0].tolist() == [1700, 8, -0.5, 20]
    assert cohort.censored[:, 0].tolist() == [1, -1, -1, 0]


@pytest.mark.parametrize(
    ("time", "decimal", "first"),
    [("1", ",", 1.234), ("1", ".", 1234), ("0,5", None, 1.234), ("0.5", ",", 1.234)],
)
def test_the_option_or_another_column_settles_a_comma(time, decimal, first):
    frame = table(TIME=[time, "2", "1", "3"], MMSE=["1,234", "5", "6", "7"])
    assert read_cohort(frame, decimal=decimal).values[0, 0] == first


def test_covariates_may_stand_on_one_row():
    frame = table(drug=["None", None, "A", "A"], school=[NAN, 12, 8, 8])
    cohort = read_cohort(frame, covariates=["drug", "school"])
    assert cohort.covariates.to_dict("list") == {"drug": ["None", "A"], "school": [12, 8]}
    part = cohort.take(cohort.subject == 1)
    assert (part.ids.tolist(), part.subject.tolist()) == ([10], [0, 0])
    assert part.covariates.to_dict("list") == {"drug": ["A"], "school": [8]}


def test_the_ways_to_encode_an_accent_are_one_subject():
    cohort = read_cohort(table(ID=["Zoe\u0308", "Zoë", "Al", "Al"], Eye="L"), subject=["ID", "Eye"])
    assert cohort.ids.tolist() == ["Al/L", "Zoë/L"]


def test_several_subject_columns():
    cohort = read_cohort(table(Eye=list("LRLL")), subject=["ID", "Eye"])
    assert cohort.ids.tolist() == ["9/L", "9/R", "10/L"]
    at = pd.DataFrame({"Eye": ["L", "R"], "ID": ["10", "9"], "TIME": 5})
    assert read_times(at, cohort)[1].tolist() == [2, 1]


@pytest.mark.parametrize("as_cohort", [False, True])
def test_a_history_is_matched_by_name(as_cohort):
    layout = Layout(subject=("ID",), time="TIME", markers=("x", "absent", "MMSE"))
    frame = table(x=[1, 2, 3, 4])
    history = read_history(read_cohort(frame) if as_cohort else frame, layout)
    assert_array_equal(history.values.T, [[1, 2, 3, 4], [NAN] * 4, [29, 27, 24, 20]])


def test_a_history_keeps_subjects_without_values():
    layout = read_cohort(table()).layout
    history = read_history(table(MMSE=[NAN, NAN, 5, NAN]), layout)
    assert (history.ids.tolist(), history.subject.tolist()) == ([9, 10], [1])
    assert read_history(history.to_frame(), layout).ids.tolist() == [9, 10]
    assert len(read_history(table(MMSE=NAN), layout).time) == 0
    with pytest.raises(InputError, match="none of the markers MMSE"):
        read_history(table().drop(columns="MMSE"), layout)


def test_a_cohort_in_another_time_unit_is_refused():
    layout = read_cohort(table(), time_unit="years").layout
    with pytest.raises(InputError, match=r"\(days\).*\(years\)"):
        read_history(read_cohort(table(), time_unit="days"), layout)


def test_times_are_echoed_and_unknown_subjects_named():
    history = read_cohort(table())
    at = pd.DataFrame({"ID": ["10", "9", "10"], "TIME": [7, 5, 7]}, index=[4, 4, 2])
    frame, subject, time, _ = read_times(at, history)
    expected = at.set_axis(["subject", "time"], axis=1).reset_index(drop=True)
    pd.testing.assert_frame_equal(frame, expected)
    assert (subject.tolist(), time.tolist()) == ([1, 0, 1], [7, 5, 7])
    with pytest.raises(InputError, match="lacks subject 11"):
        read_times(at.assign(ID=[9, 11, 11]), history)
    with pytest.raises(InputError, match="Row 2 "):
        read_times(at.assign(TIME=[1, 2, NAN]), history)


@pytest.mark.parametrize(
    ("frame", "options", "note"),
    [
        (table(ID=["7", "7", "007", "007"]), {}, "both '7' and '007'"),
        (table(ID=["1.2E+15", "1.2E+15", "a", "a"]), {}, "lost or rounded"),
        (table(sex=["f", "f", "F", "F"]), {"covariates": "sex"}, "both 'f' and 'F'"),
        (table(TIME=[1, 1, 1, 3], MMSE=[29, 29, 24, 20]), {}, "1 row(s) repeat"),
        (table(TIME=1), {}, "2 of 4 rows have the subject and time of another"),
        (table(TIME=["2020-01-05", "1900-01-01"] * 2), {}, "1900-01-01 in 2 row(s)"),
    ],
)
def test_likely_slips_are_pointed_out(frame, options, note, caplog):
    (only,) = read_cohort(frame, **options).notes
    assert note in only
    assert note in caplog.text


@pytest.mark.parametrize(
    ("cells", "read"),
    [
        (["+", "-"], ["+", "-"]),
        (["<65", ">=65"], ["<65", ">=65"]),
        (["3/4", "3/3"], ["3/4", "3/3"]),
        (["TRUE", "false"], [1, 0]),
        (["12,5", "8"], [12.5, 8]),
    ],
)
def test_a_covariate_is_groups_or_numbers(cells, read):
    cohort = read_cohort(table(c=np.repeat(cells, 2)), covariates="c")
    assert cohort.covariates["c"].tolist() == read


@pytest.mark.parametrize("ids", [["A", "A", "Mean", "Mean"], ["Al", "Al", "Al", "Max"]])
def test_a_subject_is_not_taken_for_a_summary(ids):
    assert len(read_cohort(table(ID=ids, TIME=range(4))).time) == 4


def test_the_recipe_for_a_wide_table_works():
    wide = pd.DataFrame({"ID": [1], "age_bl": 70, "age_m12": 71, "x_bl": 5, "x_m12": 6})
    with pytest.raises(InputError, match="looks wide") as caught:
        read_cohort(wide, time="age")
    recipe = str(caught.value).partition("visit: ")[2].removesuffix(".")
    long = eval(recipe, {"pandas": pd, "table": wide, "SUBJECT_COLUMN": "ID"})
    assert read_cohort(long, time="age").values.tolist() == [[5], [6]]


def test_text_kept_by_arrow_is_read_like_any_other():
    typed = {"tau": ["<8", "9", "10", "11"], "years": ["12", "12", "8", "8"], "sex": list("ffFF")}
    frame = table(**typed)
    arrow = frame.astype(dict.fromkeys(typed, pd.ArrowDtype(pa.string())))
    usual, found = (read_cohort(each, covariates=["years", "sex"]) for each in (frame, arrow))
    assert found.markers == ("MMSE", "tau") and found.covariates.years.tolist() == [12, 8]
    assert found.notes == usual.notes and "'f' and 'F'" in found.notes[0]
    pd.testing.assert_frame_equal(found.to_frame(), usual.to_frame())


@pytest.mark.parametrize("code", ["ND", "n.d.", "BLQ", "<LOD", "BDL"])
def test_a_code_for_a_limit_must_be_declared(code):
    frame = table(CRP=[code, code, code, "4.5"])
    with pytest.raises(InputError, match=f"'CRP' has '{code}' in row 0.*below=.*missing="):
        read_cohort(frame)
    for below in ({code: 0.5}, {"crp": {code.lower(): 0.5}}):
        cohort = read_cohort(frame, below=below)
        for each in (cohort, read_history(frame, cohort.layout)):
            assert each.values[:, 1].tolist() == [0.5, 0.5, 0.5, 4.5]
            assert each.censored[:, 1].tolist() == [-1, -1, -1, 0]
    assert (
        np.isnan(
            read_history(frame, read_cohort(table(CRP=[code, 5, 4, 1]), missing=code).layout).values
        ).sum()
        == 3
    )


def test_a_number_may_be_the_code_for_a_limit():
    cohort = read_cohort(table(CRP=[0, 999, 2, 4]), below={"CRP": {0: 1}}, above={"CRP": {999: 90}})
    assert cohort.to_frame().CRP.tolist() == ["<1.0", ">90.0", 2, 4]


def test_a_stated_mark_is_never_overruled():
    frame = table(MMSE=["1,234", "0.5", "6", "7"])
    assert read_cohort(frame, decimal=",").values[:2, 0].tolist() == [1.234, 0.5]
    with pytest.raises(InputError, match="'1,234' in row 0, which has thousands"):
        read_cohort(frame.replace("0.5", "0,5"), decimal=".")


def test_a_stored_mark_gives_way_to_a_later_table():
    layout = read_cohort(table(), decimal=",").layout
    assert read_history(table(MMSE=["1,234", 5, 6, 7]), layout).values[0, 0] == 1.234
    later = table(TIME=["0.5", 2, 1, 3], MMSE=["1.234", 5, 6, 7])
    assert read_history(later, layout).values[0, 0] == 1.234
    assert read_history(later, layout, decimal=",").values[0, 0] == 1234
    with pytest.raises(InputError, match=r"was ',' before.*decimal="):
        read_history(later.replace("1.234", "1,234"), layout)
