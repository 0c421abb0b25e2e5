"""A table with a row a measurement gives what the same table with a row a visit gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from decursus.base.errors import InputError
from decursus.cohort import Layout, read_cohort, read_history

RNG = np.random.default_rng(0)
WHO = {"subject": "USUBJID", "time": "ADY"}
WIDE = pd.DataFrame({"USUBJID": np.repeat(list("abcdef"), 3), "ADY": [1, 29, 85] * 6})
WIDE = WIDE.assign(ALT=RNG.integers(20, 60, 18), BILI=RNG.uniform(0.3, 2, 18).round(1))
LONG = WIDE.melt(["USUBJID", "ADY"], var_name="PARAMCD", value_name="AVAL")
ADAM = LONG.assign(
    PARAM=LONG.PARAMCD + " in serum",
    AVISIT="Day " + LONG.ADY.astype(str),
    BASE=LONG.groupby(["USUBJID", "PARAMCD"]).AVAL.transform("first"),
    CHG=lambda x: x.AVAL - x.BASE,
    DTYPE="",
    SEX=np.where(LONG.USUBJID < "c", "F", "M"),
)


@pytest.fixture(scope="module")
def wide():
    return read_cohort(WIDE, **WHO)


def assert_same(cohort, expected):
    assert cohort.markers == expected.markers
    for name in ("ids", "subject", "time", "values", "censored"):
        assert_array_equal(getattr(cohort, name), getattr(expected, name))


@pytest.mark.parametrize("markers", [None, "AVAL", ["ALT", "BILI"]])
@pytest.mark.parametrize("as_file", [False, True])
def test_adam(tmp_path, wide, markers, as_file):
    last = ADAM[ADAM.ADY == 85]
    derived = [last.assign(ADY=169, DTYPE="LOCF"), last.assign(AVISIT="End of treatment")]
    table = pd.concat([ADAM, *derived], ignore_index=True).sample(frac=1, random_state=0)
    table.to_csv(tmp_path / "t.csv", index=False)
    source = tmp_path / "t.csv" if as_file else table
    cohort = read_cohort(source, **WHO, markers=markers, covariates="SEX")
    assert_same(cohort, wide)
    assert cohort.covariates.SEX.tolist() == list("FFMMMM")
    assert cohort.notes == ("Left out 24 derived or copied record(s), by DTYPE, AVISIT.",)
    stored = Layout.model_validate_json(cohort.layout.model_dump_json())
    for history in (source, cohort.to_frame()):
        assert_same(read_history(history, stored), wide)
    assert_same(read_history(source, wide.layout), wide)


def test_sdtm_has_limits_only_as_text():
    table = LONG.rename(columns={"PARAMCD": "LBTESTCD", "AVAL": "LBSTRESN"})
    table = table.assign(LBSTRESC=table.LBSTRESN.astype(str), LBSEQ=range(36))
    table.loc[18, ["LBSTRESN", "LBSTRESC"]] = [np.nan, "<0.2"]
    expected = WIDE.assign(BILI=["<0.2", *WIDE.BILI[1:]])
    assert_same(read_cohort(table, **WHO), read_cohort(expected, **WHO))
    with pytest.raises(InputError, match="'ALT' is in U/L in row 0, and in kat/L in row 17"):
        read_cohort(table.assign(LBSTRESU=["U/L"] * 17 + ["kat/L"] * 19), **WHO)


def test_options_go_by_marker_and_messages_by_row():
    with pytest.raises(InputError, match=r"'AVAL', for 'BILI', has .* in row 18 .*lower bound"):
        read_cohort(LONG, **WHO, bounds={"BILI": (3, None), "ALT": (3, None)})
    with pytest.raises(InputError, match="Did you mean 'BILI'"):
        read_cohort(LONG, **WHO, markers=["ALT", "BILLI"])
    coded = LONG.assign(AVAL=[-4, *LONG.AVAL[1:]])
    assert np.isnan(read_cohort(coded, **WHO, missing={"AVAL": -4}).values).sum() == 1


def test_repeats_are_kept_in_any_order():
    table = pd.concat([LONG, LONG[::5].assign(AVAL=1.25)], ignore_index=True)
    one, other = read_cohort(table, **WHO), read_cohort(table[::-1], **WHO)
    assert np.isfinite(one.values).sum() == len(table)
    assert_array_equal(one.values, other.values)


def test_one_parameter_keeps_the_name_that_it_is_given():
    layout = read_cohort(ADAM[ADAM.PARAMCD == "ALT"], **WHO, markers="AVAL").layout
    assert layout.markers == ("AVAL",)
    with pytest.raises(InputError, match="several markers"):
        read_history(ADAM, layout)


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    ("names", "apart"), [(("test", "value"), 0), (("was", "wert"), 0), (("lab", "result"), 1)]
)
def test_other_long_tables_are_never_pooled(tmp_path, names, apart, named):
    table = LONG.assign(ADY=LONG.ADY + apart * (LONG.PARAMCD == "ALT"))
    table.set_axis([*WHO.values(), *names], axis=1).to_csv(path := tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=f"marker_column='{names[0]}', value_column='{names[1]}'"):
        read_cohort(path, **WHO, markers=names[1] if named else None)
    assert read_cohort(path, **WHO, trust=names[1]).markers == names[1:]
    cohort = read_cohort(path, **WHO, marker_column=names[0], value_column=names[1])
    expected = table.pivot(index=["USUBJID", "ADY"], columns="PARAMCD", values="AVAL")
    assert_same(cohort, read_cohort(expected, **WHO))


def test_a_crossover_is_one_marker():
    table = LONG.assign(drug=np.repeat(["A", "B"], 18), conc=RNG.normal(size=36))
    assert read_cohort(table.drop(columns=["PARAMCD", "AVAL"]), **WHO).markers == ("conc",)


@pytest.mark.parametrize("name", ["outcome", "doctor_name", "lab"])
def test_a_score_beside_a_column_of_words_is_one_marker(name):
    table = WIDE[["USUBJID", "ADY"]].assign(score=RNG.normal(size=18), **{name: list("aba") * 6})
    assert read_cohort(table, **WHO).markers == ("score",)


@pytest.mark.parametrize(("name", "labels"), [("eye", ["L", "R"]), ("n", [1, 2])])
def test_repeated_measurements_are_not_tests(name, labels):
    table = LONG[["USUBJID", "ADY"]].assign(
        value=RNG.normal(size=36), **{name: np.repeat(labels, 18)}
    )
    assert len(read_cohort(table, **WHO, markers="value").time) == 36


@pytest.mark.parametrize("value", ["conc", "lab_val"])
@pytest.mark.parametrize("test", ["test", "was"])
@pytest.mark.parametrize("beside", [["ULN"], ["weight"], ["ULN", "weight"]])
def test_other_numbers_do_not_hide_a_long_table(value, test, beside):
    table = WIDE.assign(weight=RNG.normal(70, 5, 18))
    table = table.melt([*WHO.values(), "weight"], var_name=test, value_name=value)
    table["ULN"] = table[test].map({"ALT": 40, "BILI": 1.2})
    table = table[[*WHO.values(), *beside, test, value]]
    with pytest.raises(InputError, match=f"marker_column='{test}', value_column='{value}'"):
        read_cohort(table, **WHO)
    assert value in read_cohort(table, **WHO, trust=value).markers


def test_a_wide_table_may_have_two_rows_a_visit():
    again = WIDE.assign(ALT=WIDE.ALT + 20, BILI=WIDE.BILI + 1, drug="off")
    table = pd.concat([WIDE.assign(drug="on"), again], ignore_index=True)
    assert read_cohort(table, **WHO).markers == ("ALT", "BILI")
