"""A BIDS folder as a table of scans, with the best times that it has."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.base.notes import Note
from decursus.cohort.cells.dates import read_dates
from decursus.cohort.cells.numbers import parse_numbers, read_numbers
from decursus.cohort.cells.text import as_text, cell, is_missing
from decursus.cohort.columns import as_names, find
from decursus.cohort.layout import DAYS_IN
from decursus.cohort.visits.subjects import named
from decursus.imaging.scans.ages import Stated, any_of, dated_ages, stated_ages
from decursus.imaging.scans.bids import SUBJECT, Sessions, read_sessions, session_of
from decursus.imaging.scans.protocols import find_images

AGE, DATE = "age", "acq_time"
_SHIFTED_BEFORE = np.datetime64("1926-01-01").astype(int)  # days since 1970
_CAP_MARK = r"^(?:>=?|≥) *| *\+$"
_UNITS = {
    "years": r"\by(?:ea)?rs?\b|^[ya]$",
    "months": r"\bmo(?:nth)?s?\b",
    "weeks": r"\bw(?:ee)?ks?\b|^w$",
    "days": r"\bdays?\b|^d$",
    "hours": r"\bhours?\b|^h$",
}
_BEFORE_BIRTH = r"(?i)gestation|menstrual|concept|\b(?:pma|ga)\b"

type Options = Mapping[str, Any]


class Timed(NamedTuple):
    """A table, its column of times, and the options with which `read_cohort` reads those."""

    table: pd.DataFrame
    time: str
    spelling: Options
    origin: str | None = None
    notes: Sequence[Note] = ()


def bids_table(
    folder: Path, suffix: str, time: str | None, spelling: Options, encoding: str | None
) -> Timed:
    """A row a scan, with what the folder says of its subject and session."""
    images, notes = find_images(folder, suffix)
    sessions, rows = read_sessions(folder, images, encoding), list(map(session_of, images))
    elapsed, birth, unit = (spelling.get(k) for k in ("elapsed", "birth", "time_unit"))
    only = time and find([AGE, DATE], time)
    if elapsed or birth or (time and not only) or (unit and not _unit(unit)):
        timed = _by_column(sessions, time or (DATE if birth else AGE), spelling)
    else:
        timed = _by_best(sessions, rows, only, spelling)
    table = timed.table.loc[rows].assign(path=list(map(str, images)))
    if (_cells(table, elapsed or timed.time) == "").all():
        raise InputError(
            f"No sessions.tsv or scans.tsv in {folder} has {elapsed or time or 'age or acq_time'}, "
            "and labels such as ses-02 are not times. Add the column, or name another with time= "
            "(--time)."
        )
    return timed._replace(table=table, notes=(*notes, *timed.notes))


def _by_column(sessions: Sessions, time: str, spelling: Options) -> Timed:
    elapsed = spelling.get("elapsed")
    cells, labels = _of_sessions(sessions, elapsed or time)
    stated = {"time_unit": labels}
    if elapsed:
        stated = {"time_unit": _cells(sessions.people.units, time), "elapsed_unit": labels}
    units = {}
    for option, each in stated.items():
        if len(found := set(map(_unit, each[cells != ""])) - {None}) > 1:
            raise InputError(f"The sidecars give {each.name!r} in several units. Give it in one.")
        units[option] = spelling.get(option) or next(iter(found), None)
    return Timed(_table(sessions, cells), time, {**spelling, **units})


def _by_days(
    sessions: Sessions, days: pd.Series, spelling: Options, origin: str, unit: str | None = None
) -> Timed:
    """The codes and spellings have been dealt with, so the reader gets plain numbers."""
    unit, name = _unit(spelling.get("time_unit")) or unit or "years", str(days.name)
    trust = [name if find([AGE, DATE], k) else k for k in as_names(spelling.get("trust", ()))]
    table = _table(sessions, (days / DAYS_IN[unit]).round(9))
    return Timed(table, name, {"time_unit": unit, "trust": trust}, origin)


def _by_best(sessions: Sessions, rows: list[str], only: str | None, spelling: Options) -> Timed:
    """Ages, unless dates alone give more of the scans a time."""
    subject, (text, labels) = sessions.own.cells[SUBJECT], _of_sessions(sessions, AGE)
    text, of_people = _without_codes(text, spelling), _cells(sessions.people.units, AGE)
    labels = labels.mask(labels == "", spelling.get("time_unit") or of_people)
    text = text.str[:0] if only == DATE else text
    stated, has_ages = _read_ages(text, labels, subject, spelling), (text != "").any()
    in_doubt = any_of(stated.age.isna() | stated.capped | (stated.step > 0), subject)
    day = _read_days(sessions, in_doubt & (only != AGE or not has_ages), spelling)
    blanked = day.count() > 1 and np.floor(day.min()) == np.floor(day.max()) < _SHIFTED_BEFORE
    if blanked and only != DATE:
        if not has_ages:
            raise InputError(
                "Every acq_time is on one day, before 1926, as when dates are blanked for "
                "anonymity. Give each session its age. If the times are true, give "
                "time='acq_time' (--time)."
            )
        day *= np.nan
    scanned = day.where(day.index.isin(rows))
    since = (day - scanned.groupby(subject).transform("min")).rename("time_since_first_scan")
    if only == DATE:
        return _by_days(sessions, since, spelling, "the first visit")

    # A participant's one age is that at their first session. Some are ranges, such as 20-25.
    entry = _without_codes(_cells(sessions.people.cells, AGE), spelling)
    first = (day == day.groupby(subject).transform("min")) & ~any_of(text != "", subject)
    first &= ~parse_numbers(_unmarked(entry), decimal=".").unreadable
    first &= (entry != "") & (of_people.map(_unit).notna() | (of_people == ""))
    text, labels = text.mask(first, entry), labels.mask(first, of_people)
    stated = _read_ages(text, labels, subject, spelling)
    if (marked := text.str.contains(_CAP_MARK) & day.isna() & text.index.isin(rows)).any():
        raise InputError(
            f"{cell(text, marked.to_numpy())}, which is no exact age. Give the session's acq_time, "
            f"or leave it out with missing=[{text[marked].iloc[0]!r}] (--missing)."
        )
    ages = stated.age if only == AGE and has_ages else dated_ages(stated, day, subject)
    if not only and since[rows].count() > ages[rows].count():
        lacking = named(subject[ages.isna() & scanned.notna()].unique())
        note = Note(
            t"Times count from each subject's first scan, since there is no age for {lacking}."
        )
        timed = _by_days(sessions, since, spelling, "the first visit")
        return timed._replace(notes=(note,) if (text != "").any() else ())
    label, name = labels[(text != "").idxmax()], AGE if has_ages else "age_at_scan"
    origin = f"{AGE} = 0" if re.search(_BEFORE_BIRTH, label) else "birth"
    timed = _by_days(sessions, ages.rename(name), spelling, origin, _unit(label))
    return timed._replace(notes=_notes(stated, ages, first, subject))


def _notes(stated: Stated, ages: pd.Series, first: pd.Series, subject: pd.Series) -> list[Note]:
    notes = []
    if first.any():
        notes.append(Note(t"The age in participants.tsv is taken for that at the first session."))
    if (moved := ages.notna() & ~np.isclose(ages, stated.age, rtol=0, atol=1)).any():
        notes.append(Note(t"The ages of {moved.sum():,} session(s) follow from their acq_time."))
    if (low := stated.capped & ~any_of(stated.age.notna() & ~stated.capped, subject)).any():
        notes.append(
            Note(t"The age of {named(subject[low].unique())} may be capped, and onsets too early.")
        )
    return notes


def _read_ages(text: pd.Series, labels: pd.Series, subject: pd.Series, spelling: Options) -> Stated:
    units = labels.map(lambda label: _unit(label or "years") or _unit(spelling.get("time_unit")))
    if (unknown := units.isna() & (text != "")).any():
        raise InputError(
            f"The sidecar of {unknown.idxmax()} gives age in {labels[unknown].iloc[0]!r}. Say "
            f"which of {', '.join(DAYS_IN)} that is, with time_unit= (--time-unit)."
        )
    values, censored, _ = read_numbers(_unmarked(text), decimal=spelling.get("decimal"))
    if censored.any():
        raise InputError(f"{cell(text, censored != 0)}. A time must be an exact number.")
    numbers, marked = pd.Series(values, text.index), text.str.contains(_CAP_MARK).astype(bool)
    return stated_ages(numbers, marked, units.map(DAYS_IN).astype(float), subject)


def _read_days(sessions: Sessions, wanted: pd.Series, spelling: Options) -> pd.Series:
    """From the sessions files, or else the scans files, whose dates may have another shift."""

    def read(frame: pd.DataFrame, rows: pd.Series) -> pd.Series:
        text = _cells(frame, DATE).where(rows, "")
        days = read_dates(text, order=spelling.get("date_order"), codes=_codes(spelling))
        return pd.Series(days, frame.index)

    subject, own = sessions.own.cells[SUBJECT], read(sessions.own.cells, wanted)
    scans = read(sessions.scans.cells, wanted & any_of(own.isna(), subject))
    return own.fillna(scans + (own - scans).groupby(subject).transform("median").fillna(0))


def _table(sessions: Sessions, times: pd.Series) -> pd.DataFrame:
    """A participant's columns fill the gaps in their sessions', but never those in the times."""
    table = sessions.people.cells.copy()
    for name, cells in sessions.own.cells.items():
        known = find(table.columns, str(name))
        table[known or name] = cells.mask(cells == "", table[known]) if known else cells
    table[find(table.columns, str(times.name)) or times.name] = times
    return table


def _of_sessions(sessions: Sessions, name: str) -> tuple[pd.Series, pd.Series]:
    """A column and its units, from the scans files where the sessions files lack it."""
    lacking = _cells(sessions.own.cells, name) == ""
    pairs = zip(sessions.own, sessions.scans, strict=True)
    cells, units = (_cells(own, name).mask(lacking, _cells(scans, name)) for own, scans in pairs)
    return cells, units


def _cells(frame: pd.DataFrame, name: str) -> pd.Series:
    """Text, which is empty where the cell or the whole column is missing."""
    found = find(frame.columns, name)
    text = as_text(frame[found] if found else pd.Series("", frame.index)).rename(name)
    return text.mask(is_missing(text), "")


def _codes(spelling: Options) -> list[str]:
    missing = spelling.get("missing", ())
    lists = missing.values() if isinstance(missing, Mapping) else [missing]
    return [code for each in lists for code in as_names(each)]


def _without_codes(text: pd.Series, spelling: Options) -> pd.Series:
    return text.mask(text.isin(_codes(spelling)), "")


def _unmarked(text: pd.Series) -> pd.Series:
    return text.str.replace(_CAP_MARK, "", regex=True)


def _unit(label: str | None) -> str | None:
    """The unit that a sidecar's free text names."""
    return next((k for k, words in _UNITS.items() if re.search(words, label or "", re.I)), None)
