import csv
from contextlib import suppress
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decursus.base.errors import InputError
from decursus.base.files import write_table
from decursus.cohort import Layout, read_cohort, read_history

LAYOUT = Layout(subject=("ID",), time="TIME", markers=("b", "a"))
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)

numbers = st.floats(-1e12, 1e12)
cells = st.one_of(st.none(), st.integers(0, 2), numbers, numbers.map("<{}".format))
labels = st.text("0179aé=+-@',; ", min_size=1, max_size=4).map(str.strip).filter(bool)
rows = st.lists(
    st.tuples(labels | st.just("7"), st.integers(0, 2), cells, st.integers(0, 1)), min_size=1
)


def assert_same(one, other):
    assert list(map(str, one.ids)) == list(map(str, other.ids))
    for name in ("subject", "time", "values", "censored"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))


def frame(rows):
    return pd.DataFrame(rows, columns=["ID", "TIME", "a", "b"])


@seeded
@given(rows, st.data())
def test_the_order_of_rows_and_columns_changes_nothing(rows, data):
    shuffled = frame(data.draw(st.permutations(rows))).iloc[:, ::-1]
    cohort = read_history(frame(rows), LAYOUT)
    assert_same(cohort, read_history(shuffled, LAYOUT))
    swapped = read_history(shuffled, LAYOUT.model_copy(update={"markers": ("a", "b")}))
    np.testing.assert_array_equal(swapped.values[:, ::-1], cohort.values)


@seeded
@given(rows)
def test_what_is_written_reads_back_exactly(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    cohort = read_history(frame(rows), LAYOUT)
    write_table(cohort.to_frame(), path)
    assert_same(cohort, read_history(path, LAYOUT))


@pytest.mark.parametrize("kind", [int, float, str, "category", "Int64"])
def test_the_type_of_labels_does_not_change_their_order(kind):
    table = frame([(label, 0, label, 0) for label in (10, 9, 100)]).astype({"ID": kind})
    cohort = read_history(table, LAYOUT)
    assert cohort.values[:, 1].tolist() == [9, 10, 100]
    assert cohort.ids.tolist() == table["ID"].iloc[[1, 0, 2]].tolist()


@settings(seeded, max_examples=100)
@given(st.lists(st.tuples(st.integers(0, 70), st.text('\n\r\0,;."<-e9/é', max_size=3)), max_size=5))
def test_a_damaged_file_gives_a_sound_cohort_or_a_message(tmp_path_factory, damage):
    text = list("ID,TIME,a,b\n1,2020-01-05,1.5,3\n1,2021-03-01,2.5,\n2,2020-06-01,>4,5\n".ljust(71))
    for position, characters in damage:
        text[position] = characters
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes("".join(text).encode())
    with suppress(InputError):
        cohort = read_cohort(path)
        assert np.isfinite(cohort.time).all()
        assert np.isfinite(cohort.values).any(axis=1).all()


visits = st.lists(
    st.tuples(
        st.sampled_from(["007", "7", "NA", "Zoë", "O'Neil", "a b", "x;y", "p,q", 'say "so"']),
        st.dates(date(1980, 1, 1), date(2030, 1, 1)),
        st.none() | st.integers(-(10**6), 10**6).map(lambda n: n / 100),
        st.integers(0, 30),
    ),
    min_size=1,
    max_size=12,
)
habits = st.fixed_dictionaries(
    {
        "sep": st.sampled_from(",;\t|"),
        "decimal": st.sampled_from(".,"),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "lineterminator": st.sampled_from(["\n", "\r\n"]),
        "na_rep": st.sampled_from(["", "NA", ".", "#N/A"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "date_format": st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%d.%m.%Y", "%d%b%Y", "%Y%m%d"]),
    }
)


@settings(seeded, max_examples=60)
@given(visits, habits, st.sampled_from(["", "Memory clinic, 2024; all visits\n\n"]))
def test_any_mix_of_habits_gives_the_clean_result(tmp_path_factory, visits, habits, title):
    table = frame(visits).astype({"TIME": "datetime64[s]", "a": float})
    layout = LAYOUT.model_copy(update={"kind": "dates", "date_order": "dmy"})
    path = tmp_path_factory.getbasetemp() / "habits.csv"
    path.write_bytes((title + table.to_csv(index=False, **habits)).encode(habits["encoding"]))
    assert_same(read_history(table, layout), read_history(path, layout))
