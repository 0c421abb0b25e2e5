"""Columns, as people type them, to numbers."""

from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from decursus.base.errors import InputError
from decursus.cohort.cells.text import (
    LIMIT_WORDS,
    SAMPLE,
    Codes,
    MaybeCode,
    as_text,
    cell,
    fits,
    is_missing,
    may_be_text,
    rewritten,
)
from decursus.cohort.columns import POINTS_MAY_GROUP, TEXT

LARGEST = 1e30  # beyond it lie only other programs' codes for no value
_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}

# Each pattern is for a number without its sign. 1,234 and 1.234 fit both conventions.
_EITHER = r"[1-9]\d{0,2}[.,]\d{3}"
_POINT = r"(?:\d*\.\d+|\d+\.)(?:[eE][-+]?\d+)?|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d*)?"
_COMMA = r"\d*,\d+(?:[eE][-+]?\d+)?|[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?"
_WHOLE = r"\d+(?:[eE][-+]?\d+)?"


class Numbers(NamedTuple):
    values: np.ndarray  # NaN where missing or unreadable
    censored: np.ndarray  # -1 for "<", +1 for ">"
    unreadable: np.ndarray


def decimal_mark(columns: Iterable[pd.Series]) -> str | None:
    """The decimal mark that the columns show beyond doubt, if they agree on one."""
    texts = [_typed(_sample(column))[0] for column in columns if may_be_text(column)]
    return _shown_mark(_unsigned(pd.concat(texts).drop_duplicates())) if texts else None


def later_decimal_mark(columns: list[pd.Series], stored: str) -> str:
    """The mark of a table that is read after another, whose mark gives way to clear evidence."""
    shown = decimal_mark(columns) or stored
    if shown == stored:
        return stored
    # The columns of one file may differ, which may be why the mark was stated for the fit.
    for column in columns:
        doubtful = _may_group(_unsigned(_typed(column)[0]), stored)
        if doubtful.any() and decimal_mark([column]) != shown:
            raise InputError(
                f"{cell(column, doubtful)}. The decimal mark was {stored!r} before, and "
                f"other columns here have {shown!r}. Give this table's with decimal= (--decimal)."
            )
    return shown


def parse_numbers(column: pd.Series, *, decimal: str | None = None, codes: Codes = ()) -> Numbers:
    """Read numbers. `decimal` settles 1,234 and 1.234, and without it the column must."""
    if column.dtype.kind in "biuf":
        values = column.to_numpy(np.float64, na_value=np.nan, copy=True)
        absent, censored = np.isnan(values), np.zeros(len(column), np.int8)
    else:
        text, stored = _typed(column)
        absent = is_missing(text, codes)
        text = text.mask(absent)
        text.attrs = column.attrs
        values, censored = _parse_text(text, decimal)
        values[stored], absent[stored] = column[stored].to_numpy(), False
    coded = np.isin(values, [code for code in codes if not isinstance(code, str)]) & (censored == 0)
    unreadable = ~absent & ~coded & ~(np.abs(values) < LARGEST)
    values[coded | unreadable] = np.nan
    return Numbers(values, censored, unreadable)


def read_numbers(column: pd.Series, *, decimal: str | None = None, codes: Codes = ()) -> Numbers:
    """Like `parse_numbers`, but anything unreadable is an error. Yes and no are 1 and 0."""
    values, censored, wrong = parse_numbers(column, decimal=decimal, codes=codes)
    if not wrong.any():
        return Numbers(values, censored, wrong)
    text = as_text(column[wrong])
    if np.isnan(values).all() and (answers := text.str.lower()).isin(_TRUTH).all():
        values[wrong] = answers.map(_TRUTH)
        return Numbers(values, censored, np.zeros_like(wrong))
    problem = f"{cell(column, wrong)}, which is not a usable number."
    limits = fits(text, LIMIT_WORDS).all()
    if not limits and text.nunique() > 1 and wrong.sum() > np.isfinite(values).sum():
        raise InputError(
            f"{problem} Write the column as plain numbers without units, or choose another."
        )
    raise MaybeCode(f"{problem} Correct it, or remove the value or its row.", text.iloc[0][:60])


def is_numeric(column: pd.Series, codes: Codes = ()) -> bool:
    """Whether most entries are numbers, so that the rest are mistakes rather than categories."""
    if not may_be_text(column):
        return column.dtype.kind in "biuf"
    text = as_text(column)
    sample = _sample(text[~is_missing(text, codes)])
    return 2 * are_numbers(sample).sum() >= len(sample)


def are_numbers(text: pd.Series) -> np.ndarray:
    """Which cells of text are numbers, with either decimal mark."""
    if _cast(text) is not None:
        return np.ones(len(text), bool)
    return fits(_unsigned(text.str.normalize("NFKC").astype(TEXT)), f"{_POINT}|{_COMMA}|{_WHOLE}")


def _sample(column: pd.Series) -> pd.Series:
    return column.iloc[:: max(1, len(column) // SAMPLE)]


def _typed(column: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """The text of a column, and where it has numbers instead, which need no decimal mark."""
    if isinstance(column.dtype, pd.StringDtype):
        return as_text(column), np.zeros(len(column), bool)
    stored = np.array([isinstance(x, float | Decimal) and x == x for x in column], bool)
    return as_text(column.astype(object).mask(stored, None)), stored


def _cast(text: pd.Series) -> np.ndarray | None:
    """Exactly rounded and fast, for a column of plain numbers."""
    try:
        return np.asarray(pa.array(text).cast(pa.float64())).copy()
    except pa.ArrowInvalid:
        return None


def _unsigned(text: pd.Series) -> pd.Series:
    """Without a limit's < or >, the sign, and spaces or apostrophes between groups of digits."""
    return rewritten(text, ("^(?:[<>]=?|[≤≥])? *[-+−–]?", ""), (r"\b[ '’](\d{3})", r"\1"))


def _shown_mark(digits: pd.Series) -> str | None:
    clear = digits[~fits(digits, _EITHER)]
    point, comma = fits(clear, _POINT).any(), fits(clear, _COMMA).any()
    return None if point == comma else "." if point else ","


def _may_group(digits: pd.Series, marks: str) -> np.ndarray:
    """The cells such as 1,234, in which one of `marks` may be decimal or part the thousands."""
    return fits(digits, _EITHER.replace(".,", marks))


def _parse_text(column: pd.Series, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Numbers, also with limits (<8), typographic signs, digit groups or decimal commas."""
    groups = ".," if column.attrs.get(POINTS_MAY_GROUP) else ","
    values = None
    if decimal == "," and not column.str.contains(".", regex=False).any():
        values = _cast(column.str.replace(",", ".", regex=False))
    elif decimal == "." or (not decimal and "." not in groups):
        values = _cast(column)
    if values is not None:
        return values, np.zeros(len(column), np.int8)

    position, distinct = pd.factorize(column.fillna(""))
    text = pd.Series(distinct, dtype=TEXT).str.normalize("NFKC")
    digits = _unsigned(text)
    shown = _shown_mark(digits)
    mark = decimal or shown
    if shown and shown != mark and (against := _may_group(digits, shown)).any():
        raise InputError(
            f"{cell(column, against[position])}, which has thousands if the decimal mark is "
            f"{mark!r}, but other cells there have {shown!r} as theirs. Correct decimal= "
            "(--decimal), or write all numbers with one mark."
        )
    if mark is None and (doubtful := _may_group(digits, groups)).any():
        raise InputError(
            f"{cell(column, doubtful[position])}, which may have decimals or thousands. "
            "Give the decimal mark: decimal=',' or decimal='.' (--decimal)."
        )
    comma = np.where(fits(digits, _EITHER), mark == ",", fits(digits, _COMMA))
    readable = comma | fits(digits, f"{_POINT}|{_WHOLE}")
    with_point = digits.str.replace(".", "", regex=False).str.replace(",", ".", regex=False)
    plain = with_point.where(comma, digits.str.replace(",", "", regex=False))
    sign = np.where(fits(text, "[<>=≤≥ ]*[-−–].*"), -1.0, 1.0)
    side = fits(text, "[>≥].*").astype(np.int8) - fits(text, "[<≤].*")
    return (sign * _cast(plain.where(readable)))[position], (side * readable)[position]
