"""Events are read as people have them, and refused with their subjects where they cannot be."""

import numpy as np
import pandas as pd
import pytest
from simulated_events import EVENTS, READING, event_table

import decursus as dc
from decursus.cohort import read_history
from decursus.cohort.followup import FollowUp

TABLE = event_table(0, 80)
ENTRY = TABLE.groupby("ID").age.transform("min")
DEAD = TABLE.ID[(TABLE.status == "death") & (TABLE.age > ENTRY + 2)].iloc[0]
CODED = TABLE.status.map({"alive": 0, "death": 1, "other": 2})
BIRTH = pd.Timestamp("1930-01-01")


def read(table=TABLE, **options):
    return dc.read_cohort(table, **READING | EVENTS | options)


def dated(years):
    return (BIRTH + pd.to_timedelta(years * 365.25, unit="D")).dt.round("s")


def only_for(subject, name, value):
    return TABLE.assign(**{name: TABLE[name].mask(subject == TABLE.ID, value)})


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (TABLE.sample(frac=1, random_state=0), {}),
        (TABLE.assign(end=TABLE.end.where(TABLE.age == ENTRY)), {}),
        (TABLE.assign(end=TABLE.end - ENTRY), {"event_clock": "entry"}),
        (
            TABLE.assign(end=(TABLE.end - ENTRY) * 365.25),
            {"event_clock": "entry", "event_unit": "days", "time_unit": "years"},
        ),
        (TABLE.assign(age=dated(TABLE.age), end=dated(TABLE.end), born=BIRTH), {"birth": "born"}),
        (
            TABLE.assign(age=dated(TABLE.age), end=TABLE.end - ENTRY, born=BIRTH),
            {"birth": "born", "event_clock": "entry"},
        ),
        (
            TABLE.assign(age=ENTRY, month=12 * (TABLE.age - ENTRY), end=12 * (TABLE.end - ENTRY)),
            {"elapsed": "month", "elapsed_unit": "months"},
        ),
        (
            TABLE.drop(columns=["status", "end"]),
            {"event_table": TABLE.drop_duplicates("ID")[::-1]},
        ),
        (TABLE.assign(first=ENTRY), {"entry": "first"}),
    ],
)
def test_every_way_of_giving_the_times_reads_alike_and_is_written_back(table, options):
    cohort, expected = read(table, **options), read().events
    again = read_history(cohort.to_frame(), cohort.layout, events=True)
    for found in (cohort, again):
        pd.testing.assert_frame_equal(found.events, expected, atol=1e-6, rtol=0)


def test_a_status_at_each_visit_puts_the_event_between_two():
    table = TABLE.assign(ill=TABLE.age > TABLE.end - 3)
    table = table[~table.groupby("ID").ill.transform("all")]
    events = dc.read_cohort(table, **READING, event="ill").events
    well, ill = table[~table.ill].groupby("ID").age.max(), table[table.ill].groupby("ID").age.min()
    assert events.free.tolist() == well.tolist()
    assert events.time.tolist() == ill.reindex(well.index).fillna(well).tolist()
    assert set(events.cause) == {"1"}


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (only_for(DEAD, "end", ENTRY + 1), {}, f"after a terminal event for subject {DEAD}\\."),
        (only_for(DEAD, "end", ENTRY - 1), {}, f"event before entry for subject {DEAD}\\."),
        (only_for(DEAD, "status", "rare"), {}, f"'rare'.* only for subject {DEAD},"),
        (only_for(DEAD, "end", np.nan), {}, f"missing for subject {DEAD}\\."),
        (
            only_for(DEAD, "status", TABLE.status.where(TABLE.age > ENTRY, "alive")),
            {},
            f"changes within subject {DEAD}:",
        ),
        (TABLE.assign(end=TABLE.end - ENTRY), {}, "another clock.* subjects"),
        (TABLE.assign(end=TABLE.end * 12), {}, "another clock.* subjects"),
        (TABLE.assign(end=dated(TABLE.end)), {}, "another clock"),
        (TABLE, {"censored": None}, "alive, death, other. Say which"),
        (TABLE, {"censored": "living"}, "no status 'living'"),
        (TABLE, {"terminal": "dead"}, "Did you mean 'death'"),
        (TABLE, {"event_time": None}, "already at the first visit"),
        (TABLE, {"event": None}, "need their status"),
        (TABLE, {"event_table": TABLE[TABLE.ID != DEAD]}, f"no row for subject {DEAD}\\."),
        (TABLE.assign(status=1 + (CODED > 0)), {"censored": None, "terminal": None}, "as in R"),
    ],
)
def test_bad_events_are_named(table, options, message):
    with pytest.raises(dc.InputError, match=message):
        read(table, **options)


def test_codes_as_in_r_are_read_once_the_censored_are_named():
    table = TABLE.assign(status=1.0 + (CODED > 0))
    assert set(read(table, censored=1, terminal=2).events.cause) == {"", "2"}
    assert set(read(table, censored=0, terminal=None).events.cause) == {"1", "2"}


def test_later_visits_ties_and_an_event_on_the_day_of_a_visit_are_ordinary():
    table = TABLE.assign(end=TABLE.end.where(TABLE.status == "alive", ENTRY + 1))
    events = read(table, terminal=None).events
    assert (events.time - events.entry)[events.cause != ""].to_numpy() == pytest.approx(1)


def test_incidence_is_that_of_statsmodels():
    from statsmodels.duration.survfunc import CumIncidenceRight

    rng = np.random.default_rng(0)
    time, status = rng.integers(1, 30, 200).astype(float), rng.integers(3, size=200)
    expected = CumIncidenceRight(time, status)
    found = FollowUp(time, np.array([status == 1, status == 2])).incidence(expected.times)
    assert found == pytest.approx(np.array(expected.cinc))
