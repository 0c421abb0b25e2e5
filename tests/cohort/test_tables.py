"""Files as people save them give the clean file's result."""

import io
import re
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest

from decursus.base.errors import InputError
from decursus.cohort import limits, read_cohort, read_history, read_times

CLEAN = """ID,TIME,MMSE,volume
007,70.5,29,7120.5
007,71.25,,6980.25
NA,65.125,24,5900.75
NA,66.75,21,-2.5
Zoë,80.0,30,8011.125
"""
FRAME = pd.read_csv(io.StringIO(CLEAN), dtype={"ID": str}, keep_default_na=False, na_values="")
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN.encode(),
    "semicolons and decimal commas": EUROPEAN.encode(),
    "thousands with points": re.sub(r"(\d)(\d{3},)", r"\1.\2", EUROPEAN).encode(),
    "thousands with commas": re.sub(r"(\d)(\d{3}\.\d+)", r'"\1,\2"', CLEAN).encode(),
    "thousands with spaces": re.sub(r"(\d)(\d{3},)", "\\1\u202f\\2", EUROPEAN).encode(),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "Windows": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "title": f"Memory clinic, 2024\n\n{EUROPEAN}".encode(),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n").encode(),
    "padding": CLEAN.replace(",", " , ").encode(),
    "trailing commas": CLEAN.replace("5\n", "5,,\n").encode(),
    "header case": CLEAN.replace("ID,TIME,MMSE", "Id,time, mmse").encode(),
    "header repeated": CLEAN.replace("Zoë", "ID,TIME,MMSE,volume\nZoë").encode(),
    "footer": f"{CLEAN}Total,353.6,104,28010\nSource: the memory clinic\n".encode(),
    "statistics": f"{CLEAN}Mean,70.7,26,5602\nSD,5.8,4,3200\nN,5,4,5\n".encode(),
    "units": CLEAN.replace("volume\n", "volume\n,years,points,mm³\n").encode(),
    "row names from R": re.sub("(?m)^(?=.)", '"",', CLEAN).encode(),
    "old Mac": CLEAN.replace("\n", "\r").encode(),
    "separator line": f"sep=;\n{EUROPEAN}".encode(),
    "minus sign": CLEAN.replace("-", "−").encode(),
    **{word: CLEAN.replace(",,", f",{word},").encode() for word in ("NA", "n/a", ".", "#N/A")},
}
WRITERS = {
    "csv.gz": lambda path: FRAME.to_csv(path, index=False),
    "parquet": lambda path: FRAME.set_index("ID").to_parquet(path),
    "xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
    "sav": lambda path: pyreadstat.write_sav(FRAME, path),
    "dta": lambda path: pyreadstat.write_dta(FRAME, path),
    "xpt": lambda path: pyreadstat.write_xport(FRAME, path),
}


def check(source, **options):
    cohort = read_cohort(source, markers=["MMSE", "volume"], **options)
    assert cohort.ids.tolist() == ["007", "NA", "Zoë"]
    np.testing.assert_array_equal(cohort.time, FRAME["TIME"])
    np.testing.assert_array_equal(cohort.values, FRAME[["MMSE", "volume"]])


@pytest.mark.parametrize("way", SAVED)
def test_text_files(tmp_path, way):
    (tmp_path / "t.csv").write_bytes(SAVED[way])
    check(tmp_path / "t.csv")


@pytest.mark.parametrize("suffix", WRITERS)
def test_other_formats_whole_and_damaged(tmp_path, suffix):
    path = tmp_path / f"t.{suffix}"
    WRITERS[suffix](path)
    check(path)
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(InputError, match="cannot be read as a table"):
        read_cohort(path)


def test_a_frame_with_subject_and_time_in_its_index():
    check(FRAME.set_index(["ID", "TIME"]))


def test_the_sheet_is_found_or_asked_for(tmp_path):
    path = tmp_path / "t.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["Exported in May"]}).to_excel(book, sheet_name="About")
        FRAME.to_excel(book, sheet_name="Visits")
    check(path)
    with pd.ExcelWriter(path, mode="a") as book:
        FRAME.head(2).to_excel(book, sheet_name="Draft")
    with pytest.raises(InputError, match=r"Visits, Draft.*sheet="):
        check(path)
    check(path, sheet="Visits")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("ID,TIME,x\n", "no rows"),
        ("ID,TIME,x\n1,1,1\n1,2,2,5\n2,1,3\n", "Row 3 has 4 cells"),
        ("Title\n\nID,TIME,x\n1,1,1\n\n1\n1,2,two\n2,1,3\n", "'two' in row 7"),
        ('ID,TIME,x\n1,1,1\n"1,2,2\n2,1,3\n2,2,4\n', "Row 3 opens a quotation"),
        ("ID,TIME,x,x\n1,1,1,2\n1,2,2,3\n", "2 columns named 'x'"),
        ("ID;TIME;x\n1;1;1,234\n1;2;2,345\n", "'1,234' in row 2.*decimal="),
    ],
)
def test_messages_name_the_row_as_a_spreadsheet_shows_it(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_cohort(tmp_path / "t.csv")


def test_a_workbook_names_its_own_rows_and_errors(tmp_path):
    frame = FRAME.assign(MMSE=[29, "#N/A", "#DIV/0!", 21, 30])
    frame.to_excel(tmp_path / "t.xlsx", index=False, startrow=3, startcol=2)
    with pytest.raises(InputError, match="'#DIV/0!' in row 7,"):
        check(tmp_path / "t.xlsx")


def test_numbers_in_a_workbook_need_no_decimal_mark(tmp_path):
    frame = pd.DataFrame({"ID": 1, "TIME": [1, 2], "x": [1.234, "<0,5"]})
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    assert read_cohort(tmp_path / "t.xlsx").values.tolist() == [[1.234], [0.5]]


def test_codes_that_spss_declares_are_missing(tmp_path):
    coded = FRAME.fillna(99)
    pyreadstat.write_sav(coded, tmp_path / "t.sav", missing_ranges={"MMSE": [99]})
    check(tmp_path / "t.sav")


@pytest.fixture(scope="module")
def history():
    return read_cohort(FRAME)


@pytest.mark.parametrize("way", SAVED)
def test_forecast_times_are_read_as_visits_are(tmp_path, history, way):
    (tmp_path / "t.csv").write_bytes(SAVED[way])
    _, subject, time, _ = read_times(tmp_path / "t.csv", history)
    assert (subject.tolist(), time.tolist()) == ([0, 0, 1, 1, 2], FRAME["TIME"].tolist())


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(
    ("limit", "message"),
    [("ROWS", " rows, and"), ("COLUMNS", " columns, and"), ("CELLS", " cells"), ("BYTES", "1 GiB")],
)
def test_limits_hold_for_every_format(tmp_path, monkeypatch, suffix, limit, message):
    WRITERS[suffix](tmp_path / f"t.{suffix}")
    monkeypatch.setattr(limits, f"MAX_{limit}", 3)
    with pytest.raises(InputError, match=message):
        read_cohort(tmp_path / f"t.{suffix}")


@pytest.mark.parametrize(
    "text",
    [
        FRAME.to_csv(sep=" ", index=False),
        FRAME.to_csv(sep=" ", index=False, decimal=",", na_rep="NA"),
        FRAME.to_string(index=False),
        *(
            FRAME.assign(note='a, "b" c')
            .rename(index=str)
            .to_csv(sep=x, index_label=False, quoting=2)
            for x in " \t,"
        ),
        *(FRAME.to_csv(sep=x, index_label=False, na_rep="NA") for x in " \t,"),
    ],
)
def test_spaces_and_the_row_names_of_r(tmp_path, text):
    (tmp_path / "t.txt").write_text(text, encoding="utf-8")
    check(tmp_path / "t.txt")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ID  TIME  x  y\n1   1     5  6\n1   2        7\n", "Row 3 has 3 cells, not 4"),
        ("ID,TIME,x\n1,70,2,5\n2,71,3,5\n", "Row 2 has 4 cells"),
        ("ID\tTIME\tx\n1\t70\t2\t5\n1\t71\t3\t5\n", "Row 2 has 4 cells"),
    ],
)
def test_cells_never_slide_into_other_columns(tmp_path, text, message):
    (tmp_path / "t.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_cohort(tmp_path / "t.txt")


def test_a_zipped_table(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "t.zip", "w") as archive:
        for name, text in {"a/t.csv": CLEAN, "__MACOSX/._t.csv": "\0", "README.txt": "Hi"}.items():
            archive.writestr(name, text)
    check(path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(InputError, match=r"a/t.csv, b.csv.*sheet="):
        check(path)
    check(path, sheet="b.csv")


def test_an_arrow_stream():
    table = pa.Table.from_pandas(FRAME)
    check(table)
    check(table.set_column(0, "ID", table["ID"].cast(pa.string_view())).to_reader())
    check(table.set_column(0, "ID", table["ID"].dictionary_encode()))
    assert read_times(table, read_cohort(table))[2].tolist() == FRAME.TIME.tolist()


@pytest.mark.parametrize(
    "header",
    [
        [["ID", "TIME", "Tests", ""], ["", "", "MMSE", "volume"]],
        [["ID", "TIME", "Tests", "Tests"], ["ID", "TIME", "MMSE", "volume"]],
        [["ID", "Visit", "Cognition", "MRI"], ["", "TIME", "MMSE", "volume"]],
        [["Visit", "", "Tests", ""], ["ID", "TIME", "MMSE", "volume"]],
        [["", "", "Tests", "volume"], ["ID", "TIME", "MMSE", ""]],
        [["ID", "TIME", "MMSE", "volume"], ["", "years", "points", "mm3"]],
    ],
)
def test_two_header_rows(tmp_path, header):
    path = tmp_path / "t.xlsx"
    pd.DataFrame(header + FRAME.to_numpy().tolist()).to_excel(path, header=False, index=False)
    check(path)
    assert read_cohort(path).markers == ("MMSE", "volume")


def test_a_name_under_two_groups_takes_the_name_of_each(tmp_path):
    names = [("ID", ""), ("TIME", ""), ("MMSE", "total"), ("MMSE", "recall"), ("ADAS", "total")]
    frame = FRAME.assign(x=[5, 3, 4, 9, 2]).set_axis(pd.MultiIndex.from_tuples(names), axis=1)
    frame.to_excel(tmp_path / "t.xlsx")
    for source in (frame, tmp_path / "t.xlsx"):
        assert read_cohort(source).markers == ("MMSE total", "recall", "ADAS total")


@pytest.mark.parametrize("encoding", ["shift_jis", "gbk", "big5"])
def test_an_encoding_reaches_histories_and_forecast_times(tmp_path, encoding):
    text = "患者,年,得分\n山田,70,29\n山田,71,27\n田中,65,24\n"
    (path := tmp_path / "t.csv").write_bytes(text.encode(encoding))
    with pytest.raises(InputError, match="encoding="):
        read_cohort(path, subject="患者", time="年")
    cohort = read_cohort(path, subject="患者", time="年", encoding=encoding)
    for saved in (encoding, "utf-8", "utf-16"):
        path.write_bytes(text.encode(saved))
        history = read_history(path, cohort.layout)
        assert history.ids.tolist() == ["山田", "田中"]
        assert read_times(path, history)[1].tolist() == [0, 0, 1]
    with pytest.raises(InputError, match="Did you mean 'shift_jis'"):
        read_cohort(path, encoding="shiftjs")
