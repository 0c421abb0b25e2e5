"""Columns of dates to days since 1970, and back."""

import re
import warnings
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, listed
from decursus.cohort.cells.numbers import is_numeric
from decursus.cohort.cells.text import (
    SAMPLE,
    Codes,
    as_text,
    as_words,
    cell,
    fits,
    is_missing,
    rewritten,
)
from decursus.cohort.columns import EPOCH, SPREADSHEET, TEXT

CENTURY = 36525  # days
_EPOCH = np.datetime64(0, "us")
_DAY = np.timedelta64(1, "D")
_YEAR, _MONTH, _OF_MONTH = r"(?:19|20)\d\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
# Dates in digits alone, and each as the parser takes it. A number has lost its leading zero.
_COMPACT = {
    rf"({_YEAR})({_MONTH})": r"\1-\2-01",
    rf"({_YEAR})({_MONTH})({_OF_MONTH})": r"\1-\2-\3",
    rf"({_YEAR}{_MONTH}{_OF_MONTH})([0-2]\d[0-5]\d(?:[0-5]\d)?)": r"\1T\2",
    rf"([1-9]|{_OF_MONTH})({_OF_MONTH})({_YEAR})": r"\1/\2/\3",
}
# Dates that pass for numbers, and cannot be told from them for certain. Zeros at the ends get lost.
_SHORT_MONTH, _SHORT_DAY = r"(?:0?[1-9]|1[0-2])", rf"(?:[1-9]|{_OF_MONTH})"
_LIKE_NUMBERS = {
    "MM.YYYY": rf"{_SHORT_MONTH}[.,](?:(?:19|20)\d\d?|2)",
    "YYYY.MM": rf"{_YEAR}[.,](?:{_MONTH}|1)",
    "YYMMDD": rf"\d{{0,2}}{_MONTH}{_OF_MONTH}|[1-9]{_OF_MONTH}",
    "MMYYYY": rf"{_SHORT_MONTH}{_YEAR}",
    "DDMMYY": rf"{_SHORT_DAY}{_MONTH}\d\d",
    "MMDDYY": rf"{_SHORT_MONTH}{_OF_MONTH}\d\d",
}
FEWEST_ALIKE, NEARLY_ALL = 5, 0.95  # distinct cells, and their share, that no chance makes dates
_NARROW = 9000  # days: counts of them in so narrow a range may all look like dates
_COUNT = r"-?\d{1,5}(?:\.\d+)?"  # of days, in a cell that lost its format
_RECENT = r"[1-5]\d{4}(?:\.\d+)?"  # a count that reaches the last decades, from any usual day
# From 1970 to 2064 in a spreadsheet. As the count of Stata, SAS or R it would be 2030 or later.
_SERIALS = (25569, 60000)
MOST = 0.8  # of a column's numbers must be such counts, so that the rest are typos
_SPELLED_OUT = [
    (r"^(\d\d?[A-Za-z]{3}\d{2,4}):", r"\1 "),  # SAS's 04MAR2020:10:30:00
    (rf"^({_YEAR})[mM](\d\d?)$", r"\1-\2-01"),  # Stata's 2020m3
    *((rf"^{digits}(?:\.0)?$", date) for digits, date in _COMPACT.items()),
]
# A day and a month, each named for the order in which it is the day, and then the year.
_YEAR_LAST = r"^(?P<dmy>\d\d?)[-/. ] ?(?P<mdy>\d\d?)[-/. ] ?(?:\d{4}|\d\d)\b"
# Without a year the parser would supply one, and "12 months" or "V1" would pass as dates.
_HAS_YEAR = r".*(?:(?:1[89]|2[01])\d\d|\d[-/. ]*(?:\d\d?[-/. ]|[A-Za-z]{3,9}[-/., ]*)\d\d).*"


def today() -> float:
    return float(np.datetime64("today", "D").astype(int))


def is_dates(column: pd.Series, codes: Codes = (), *, meant: bool = False) -> bool:
    """Whether a time column holds dates rather than numbers. They may be `meant` as dates."""
    if column.dtype.kind in "Mm":
        return column.dtype.kind == "M"
    sample = _sample(column, codes)
    if not is_numeric(pd.Series(sample, dtype=TEXT)):
        return _share(sample, _HAS_YEAR) > 1 / 2
    if _share(sample, "|".join(_COMPACT)) > 1 / 2:
        return True
    # Six digits, as in 190722, do not show the year. As dates they are refused, not misread.
    counts = _share(sample, r"\d{6}") > 1 / 2 or _share(sample, _RECENT) > MOST
    return counts and (meant or "date" in str(column.name).lower())


def check_not_disguised(column: pd.Series, codes: Codes = ()) -> None:
    """Refuse times such as 02.1991 or 910204, which would be read as numbers."""
    text = list(dict.fromkeys(_sample(column, codes)))
    digits = np.array([x for x in text if x.isdecimal()], float)
    days = len(digits) and np.ptp(digits) < _NARROW and digits.max() < 100_000
    schedule = _share(text, r"\d+[.,]\d") > 1 / 2  # as 1.2, 2.2, 3.2
    few = len(text) < FEWEST_ALIKE and (len(digits) or "date" not in str(column.name).lower())
    if days or schedule or few or _share(text, "|".join(_COMPACT)) > 1 / 2:
        return
    for style, pattern in _LIKE_NUMBERS.items():
        if _share(text, pattern) >= NEARLY_ALL:
            raise InputError(
                f"Column {column.name!r} seems to hold dates as {style} ({listed(text, 3)}), which "
                "cannot be told from numbers. Write them as 2020-12-31, or 2020-12 for a month. If "
                f"they are numbers, say so with trust={column.name!r} (--trust)."
            )


def is_day_numbers(column: pd.Series, codes: Codes = ()) -> bool:
    """Whether dates are counts of days, from a day that neither they nor the file show."""
    counts = column.dtype.kind != "M" and _share(_sample(column, codes), _RECENT) > MOST
    return counts and epoch_of(column, codes) is None


def epoch_of(column: pd.Series, codes: Codes = ()) -> int | None:
    """The day from which the column's bare numbers count, if they or the file's format show it."""
    counts = [x for x in _sample(column, codes) if re.fullmatch(_COUNT, x)]
    return _epoch(np.array(counts, float), column.attrs.get(EPOCH))


def _epoch(counts: np.ndarray, known: int | None) -> int | None:
    if ((counts > 1850) & (counts < 2100) | (abs(counts) < 130)).all():  # years, or ages
        return None
    return SPREADSHEET if _SERIALS[0] <= np.median(counts) < _SERIALS[1] else known


def _share(sample: Sequence[str], pattern: str) -> float:
    return sum(map(bool, map(re.compile(pattern).fullmatch, sample))) / max(len(sample), 1)


def _sample(column: pd.Series, codes: Codes) -> list[str]:
    text, words = as_text(column.dropna().head(SAMPLE)), as_words(codes)
    filled = (x.removesuffix(".0") for x in text[~is_missing(text, words)].tolist())
    return [x for x in filled if x not in words]


def read_dates(
    column: pd.Series,
    *,
    order: str | None = None,
    codes: Codes = (),
    latest: np.ndarray | float | None = None,
    epoch: int | None = None,
) -> np.ndarray:
    """Days since 1970.

    `order` settles 03/04/2020. A two-digit year falls in the century that ends on the `latest` day
    (20 years from now), and bare numbers count from `epoch` unless they show their own.
    """
    if column.dtype.kind == "M":
        return _without_codes(_days(column), codes)
    position, distinct = pd.factorize(as_text(column))
    text = pd.Series(distinct, dtype=TEXT)
    absent = is_missing(text.str.removesuffix(".0"), as_words(codes))
    text = rewritten(text, *_SPELLED_OUT)
    counted = fits(text, _COUNT) & ~absent
    counts = text[counted].astype(float).to_numpy()
    text = text.where(text.str.fullmatch(_HAS_YEAR) & ~fits(text, r"-?\d+(\.\d+)?") & ~absent, "")
    days = _days(text, format="ISO8601")
    recent = len(counts) and np.median(counts) >= 10_000
    epoch = _epoch(counts, epoch or (column.attrs.get(EPOCH) if recent else None))
    days[counted] = np.nan if epoch is None else counts + epoch
    rest = np.isnan(days) & (text != "").to_numpy(bool)
    if rest.any():
        day_first = _day_first(text.where(rest, ""), order, column, position)
        with warnings.catch_warnings(action="ignore"):  # about the names of time zones
            days[rest] = _days(text[rest], format="mixed", dayfirst=day_first)
    if (wrong := np.isnan(days) & ~absent).any():
        why = ": spreadsheets, Stata and R count from different days" if counted[wrong][0] else ""
        raise InputError(
            f"{cell(column, wrong[position])}, which is not a date{why}. Write it as 2020-12-31."
        )
    short = (rest & ~text.str.contains(r"(?:1[89]|2[01])\d\d").to_numpy(bool))[position]
    days = _without_codes(days, codes)[position]
    ahead = days - (today() + CENTURY / 5 if latest is None else latest)
    return np.where(short & ~np.isnan(ahead), days - CENTURY * np.ceil(ahead / CENTURY), days)


def date_order(columns: Iterable[pd.Series]) -> str | None:
    """The order of day and month that the columns show beyond doubt, if they agree on one."""
    texts = (as_text(each.drop_duplicates()) for each in columns if each.dtype.kind != "M")
    shown = {order for text in texts for order in _orders(rewritten(text, *_SPELLED_OUT))[0]}
    return shown.pop() if len(shown) == 1 else None


def _orders(text: pd.Series) -> tuple[dict[str, str], pd.DataFrame]:
    """The orders that some date can only have, each with such a date, and the days in each."""
    days = text.str.extract(_YEAR_LAST).astype(float)
    return {order: text[day > 12].iloc[0] for order, day in days.items() if day.max() > 12}, days


def to_dates(days: np.ndarray) -> np.ndarray:
    """The inverse of `read_dates`, to the millisecond."""
    return _EPOCH + np.round(days * 86_400_000).astype("timedelta64[ms]")


def _without_codes(days: np.ndarray, codes: Codes) -> np.ndarray:
    """A code such as 1900-01-01 stands for that day, however the column spells it."""
    coded = _days(pd.Series(as_words(codes)), format="%Y-%m-%d")
    return np.where(np.isin(days, coded), np.nan, days)


def _days(cells: pd.Series, **style: object) -> np.ndarray:
    dates = pd.to_datetime(cells, errors="coerce", utc=True, **style)
    return (dates.dt.tz_localize(None).to_numpy("datetime64[us]") - _EPOCH) / _DAY


def _day_first(text: pd.Series, order: str | None, column: pd.Series, position: np.ndarray) -> bool:
    """For the column's distinct cells, to which `position` leads from its rows."""
    shown, days = _orders(text)
    if len(shown) > 1:
        raise InputError(
            f"Column {column.name!r} has dates with the day first ({shown['dmy']}) and with the "
            f"month first ({shown['mdy']}). Write them all as 2020-12-31."
        )
    if shown and (order is None or order in shown):
        return "dmy" in shown
    doubtful = ((days <= 12).all(axis=1) & (days.dmy != days.mdy)).to_numpy()
    if doubtful.any() and shown:
        raise InputError(
            f"{cell(column, doubtful[position])}, to be read as {order}, but also "
            f"{next(iter(shown.values()))!r}, which cannot be. Correct that date, or date_order= "
            "(--date-order)."
        )
    if doubtful.any() and order is None:
        raise InputError(
            f"{cell(column, doubtful[position])}, where the day or the "
            "month may come first. Say which: date_order='dmy' or date_order='mdy' (--date-order)."
        )
    return "dmy" in shown if shown else order == "dmy" and bool(days.dmy.notna().any())
