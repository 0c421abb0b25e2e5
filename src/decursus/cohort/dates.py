"""Columns of dates to days since 1970, and back."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.cohort.cells import TEXT, as_text, as_words, cell, is_missing, is_numeric

_EPOCH = np.datetime64(0, "us")
_DAY = np.timedelta64(1, "D")
_COMPACT = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
# A date in a spreadsheet cell that lost its format: days since 1899-12-30.
_SERIAL, _SERIAL_OF_EPOCH = r"[1-5]\d{4}(?:\.\d+)?", 25569
_SAS_CLOCK = r"^(\d\d?[A-Za-z]{3}\d{2,4}):"  # as in 04MAR2020:10:30:00
_YEAR_LAST = re.compile(r"(\d\d?)([-/. ]) ?(\d\d?)[-/. ] ?(?:\d{4}|\d\d)\b")
# Without a year the parser would supply one, and "12 months" or "V1" would pass as dates.
_HAS_YEAR = r".*(?:(?:1[89]|2[01])\d\d|\d[-/. ]*(?:\d\d?[-/. ]|[A-Za-z]{3,9}[-/., ]*)\d\d).*"


def is_dates(column: pd.Series, codes: Sequence[float | str] = ()) -> bool:
    """Whether a time column holds dates rather than numbers."""
    if column.dtype.kind == "M":
        return True
    sample = as_text(column.dropna().head(2000))
    sample = sample[~is_missing(sample, as_words(codes))]
    if sample.empty:
        return False
    if is_numeric(sample):
        serial = "date" in str(column.name).lower() and sample.str.fullmatch(_SERIAL).all()
        return bool(serial or sample.str.fullmatch(_COMPACT).all())
    return bool(sample.str.fullmatch(_HAS_YEAR).mean() > 0.5)


def read_dates(
    column: pd.Series, *, order: str | None = None, codes: Sequence[float | str] = ()
) -> np.ndarray:
    """Days since 1970. `order` settles 03/04/2020 where the column itself does not."""
    if column.dtype.kind == "M":
        return _without_codes(_days(pd.to_datetime(column, utc=True)), codes)
    position, distinct = pd.factorize(as_text(column))
    text = pd.Series(distinct, dtype=TEXT)
    absent = is_missing(text, as_words(codes))
    text = text.str.replace(_SAS_CLOCK, r"\1 ", regex=True)
    text = text.str.replace(f"^({_COMPACT})\\.0$", r"\1", regex=True)
    serial = text.str.fullmatch(_SERIAL).to_numpy(bool) & ~absent
    serial_days = text[serial].astype(float).to_numpy() - _SERIAL_OF_EPOCH
    dated = text.str.fullmatch(_HAS_YEAR) & ~text.str.fullmatch(r"\d{1,7}(?:\.\d+)?")
    text = text.where(dated & ~absent, "")
    days = _days(pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True))
    days[serial] = serial_days
    rest = np.isnan(days) & (text != "").to_numpy(bool)
    if rest.any():
        day_first = _day_first(text[rest], order, column)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the names of time zones
            days[rest] = _days(
                pd.to_datetime(
                    text[rest], format="mixed", dayfirst=day_first, errors="coerce", utc=True
                )
            )
    wrong = (np.isnan(days) & ~absent)[position]
    if wrong.any():
        raise InputError(f"{cell(column, wrong)}, which is not a date. Write it as 2020-12-31.")
    return _without_codes(days, codes)[position]


def to_dates(days: np.ndarray) -> np.ndarray:
    """The inverse of `read_dates`, to the millisecond."""
    return _EPOCH + np.round(days * 86_400_000).astype("timedelta64[ms]")


def _without_codes(days: np.ndarray, codes: Sequence[float | str]) -> np.ndarray:
    """A code such as 1900-01-01 stands for that day, however the column spells it."""
    dates = pd.to_datetime(pd.Series(as_words(codes)), format="%Y-%m-%d", errors="coerce", utc=True)
    return np.where(np.isin(days, _days(dates)), np.nan, days)


def _days(dates: pd.Series) -> np.ndarray:
    return (dates.dt.tz_localize(None).to_numpy("datetime64[us]") - _EPOCH) / _DAY


def _day_first(text: pd.Series, order: str | None, column: pd.Series) -> bool:
    matches = [match for each in text if (match := _YEAR_LAST.match(each))]
    day_first = next((match.string for match in matches if int(match[1]) > 12), None)
    month_first = next((match.string for match in matches if int(match[3]) > 12), None)
    if day_first and month_first:
        raise InputError(
            f"Column {column.name!r} has dates with the day first ({day_first}) and with the "
            f"month first ({month_first}). Write them all as 2020-12-31."
        )
    if day_first or month_first:
        return bool(day_first)
    doubtful = [match.string for match in matches if int(match[1]) != int(match[3])]
    if doubtful and order is None:
        raise InputError(
            f"{cell(column, as_text(column).isin(doubtful).to_numpy(bool))}, where the day or the "
            "month may come first. Say which: date_order='dmy' or date_order='mdy' (--date-order)."
        )
    return bool(matches) and order == "dmy"
