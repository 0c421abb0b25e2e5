import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from decursus.base.errors import InputError
from decursus.cohort import read_cohort, read_history, read_times

DATES = pd.Series(pd.to_datetime(["2020-03-04", "2021-03-14", "2019-01-02", "2019-02-01"]))
YEARS = np.array([0, 375, 0, 30]) / 365.25
FORMATS = "%Y-%m-%d;%d/%m/%Y;%m/%d/%y;%d.%m.%Y;%Y/%m/%d;%Y%m%d;%d%b%Y;%B %d, %Y;%Y-%m-%dT%H:%MZ"


def table(time, **more):
    return pd.DataFrame({"ID": [1, 1, 2, 2], "TIME": time, "x": [1, 2, 3, 4], **more})


@pytest.mark.parametrize(
    "dates",
    [DATES, DATES.dt.date, DATES.dt.tz_localize("UTC"), DATES.dt.strftime("%Y%m%d").astype(int)]
    + [DATES.dt.strftime(each) for each in FORMATS.split(";")],
)
def test_dates_count_from_the_first_visit(dates):
    cohort = read_cohort(table(dates))
    assert_allclose(cohort.time, YEARS)
    assert (cohort.layout.unit, cohort.layout.origin) == ("years", "the first visit")


def test_spreadsheet_serial_numbers_are_dates_only_under_that_name():
    frame = table([43894, 44269, 43467, 43497])
    cohort = read_cohort(frame.rename(columns={"TIME": "EXAMDATE"}), time="EXAMDATE")
    assert cohort.to_frame()["EXAMDATE"].tolist() == DATES.tolist()
    assert read_cohort(frame).time[0] == 43894


def test_ambiguous_dates_need_the_order():
    frame = table(["01/01/2020", "01/02/2020", "03/03/2020", "03/03/2020"])
    with pytest.raises(InputError, match=r"'01/02/2020' in row 1.*date_order"):
        read_cohort(frame)
    assert read_cohort(frame, date_order="dmy", time_unit="days").time[1] == 31
    assert read_cohort(frame, date_order="mdy", time_unit="days").time[1] == 1


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (table(["13/01/2020", "01/13/2020"] * 2), {}, "day first.*month first"),
        (table(["2020-01-01"] * 3 + ["2020-02-30"]), {}, "row 3, which is not a date"),
        (table(["2020-01-01"] * 3 + ["12 May"]), {}, "row 3, which is not a date"),
        (table(DATES, born="2020-01-01"), {"birth": "born"}, "row 2.*after the visit"),
        (table(DATES, born=1950), {"birth": "born"}, "not a date"),
        (table(YEARS, born="1950-01-01"), {"birth": "born"}, "needs dates of visits"),
        (table(60, day=[0, 1, 0, 1]), {"elapsed": "day"}, "elapsed_unit"),
        (table(60, day=1), {"elapsed": "day", "elapsed_unit": "dys"}, "Did you mean 'days'"),
        (table(YEARS, day=1), {"elapsed": "day", "elapsed_unit": "days"}, "changes within"),
    ],
)
def test_bad_times(frame, options, message):
    with pytest.raises(InputError, match=message):
        read_cohort(frame, **options)


@pytest.mark.parametrize(
    ("frame", "options", "start"),
    [
        (table(DATES), {}, [0, 0]),
        (table(DATES, born=["2016-03-04", None, "2011-01-02", None]), {"birth": "born"}, [4, 8]),
        (
            table([60, None, 70, 70], day=[0, 375, 0, 30]),
            {"elapsed": "day", "elapsed_unit": "days"},
            [60, 70],
        ),
    ],
)
def test_the_origin_survives_taking_rows(frame, options, start):
    expected = YEARS + np.repeat(start, 2)
    cohort = read_cohort(frame, **options)
    assert_allclose(cohort.time, expected)
    later = cohort.take(np.array([False, True, False, True]))
    assert_allclose(read_history(later.to_frame(), cohort.layout).time, expected[1::2])
    assert_allclose(read_times(frame[["ID", cohort.layout.visit_time]], later)[2], expected)
