"""Columns, as people type them, to numbers."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from decursus.base.errors import InputError
from decursus.cohort.cells.text import (
    LIMIT_WORDS,
    MaybeCode,
    as_text,
    cell,
    is_missing,
    may_be_text,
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


def may_be_thousands(column: pd.Series, mark: str) -> np.ndarray:
    """The cells such as 1,234, in which `mark` may be the decimal mark or part the thousands."""
    digits = _unsigned(_typed(column)[0])
    return _fits(digits, _EITHER) & digits.str.contains(mark, regex=False).to_numpy(bool)


def parse_numbers(
    column: pd.Series, *, decimal: str | None = None, codes: Sequence[float | str] = ()
) -> Numbers:
    """Read numbers. `decimal` settles 1,234 and 1.234, and without it the column must."""
    censored = np.zeros(len(column), np.int8)
    if column.dtype.kind in "biuf":
        values = column.to_numpy(np.float64, na_value=np.nan, copy=True)
        absent = np.isnan(values)
    else:
        text, stored = _typed(column)
        absent, points_may_group = is_missing(text, codes), column.attrs.get(POINTS_MAY_GROUP)
        text, values = text.mask(absent), None
        if decimal == "," and not text.str.contains(".", regex=False).any():
            values = _cast(text.str.replace(",", ".", regex=False))
        elif decimal == "." or not (decimal or points_may_group):
            values = _cast(text)
        if values is None:
            text.attrs = column.attrs
            values, censored = _parse_typed(text.fillna(""), decimal, bool(points_may_group))
        values[stored], absent[stored] = column[stored].to_numpy(), False
    coded = np.isin(values, [code for code in codes if not isinstance(code, str)]) & (censored == 0)
    unreadable = ~absent & ~coded & ~(np.abs(values) < LARGEST)
    values[coded | unreadable] = np.nan
    return Numbers(values, censored, unreadable)


def read_numbers(
    column: pd.Series, *, decimal: str | None = None, codes: Sequence[float | str] = ()
) -> Numbers:
    """Like `parse_numbers`, but anything unreadable is an error. Yes and no are 1 and 0."""
    values, censored, wrong = parse_numbers(column, decimal=decimal, codes=codes)
    if not wrong.any():
        return Numbers(values, censored, wrong)
    text = as_text(column[wrong])
    if np.isnan(values).all() and (answers := text.str.lower()).isin(_TRUTH).all():
        values[wrong] = answers.map(_TRUTH)
        return Numbers(values, censored, np.zeros_like(wrong))
    problem = f"{cell(column, wrong)}, which is not a usable number."
    limits = text.str.fullmatch(LIMIT_WORDS, case=False).all()
    if not limits and text.nunique() > 1 and wrong.sum() > np.isfinite(values).sum():
        raise InputError(
            f"{problem} Write the column as plain numbers without units, or choose another."
        )
    raise MaybeCode(f"{problem} Correct it, or remove the value or its row.", text.iloc[0][:60])


def is_numeric(column: pd.Series, codes: Sequence[float | str] = ()) -> bool:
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
    return _fits(_unsigned(text.str.normalize("NFKC").astype(TEXT)), f"{_POINT}|{_COMMA}|{_WHOLE}")


def _sample(column: pd.Series) -> pd.Series:
    return column.iloc[:: max(1, len(column) // 2000)]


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
    text = text.str.replace("^(?:[<>]=?|[≤≥])? *[-+−–]?", "", regex=True)
    return text.str.replace("(\\d)[ '’](\\d{3})", r"\1\2", regex=True).str.replace(
        "(\\d{4})[ '’](\\d{3})", r"\1\2", regex=True
    )


def _fits(digits: pd.Series, pattern: str) -> np.ndarray:
    return digits.str.fullmatch(f"(?:{pattern})").to_numpy(bool)


def _shown_mark(digits: pd.Series) -> str | None:
    clear = digits[~_fits(digits, _EITHER)]
    point, comma = _fits(clear, _POINT).any(), _fits(clear, _COMMA).any()
    return None if point == comma else "." if point else ","


def _parse_typed(
    column: pd.Series, decimal: str | None, points_may_group: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Numbers with limits (<8), typographic signs, digit groups or decimal commas."""
    position, distinct = pd.factorize(column)
    text = pd.Series(distinct, dtype=TEXT).str.normalize("NFKC")
    digits = _unsigned(text)
    shown = _shown_mark(digits)
    mark, either = decimal or shown, _fits(digits, _EITHER)
    if shown and shown != mark:
        against = either & digits.str.contains(shown, regex=False).to_numpy(bool)
        if against.any():
            raise InputError(
                f"{cell(column, against[position])}, which has thousands if the decimal mark is "
                f"{mark!r}, but other cells there have {shown!r} as theirs. Correct decimal= "
                "(--decimal), or write all numbers with one mark."
            )
    doubtful = either & (points_may_group | digits.str.contains(",", regex=False).to_numpy(bool))
    if mark is None and doubtful.any():
        raise InputError(
            f"{cell(column, doubtful[position])}, which may have decimals or thousands. "
            "Give the decimal mark: decimal=',' or decimal='.' (--decimal)."
        )
    comma = np.where(either, mark == ",", _fits(digits, _COMMA))
    readable = comma | _fits(digits, f"{_POINT}|{_WHOLE}")
    with_point = digits.str.replace(".", "", regex=False).str.replace(",", ".", regex=False)
    plain = with_point.where(comma, digits.str.replace(",", "", regex=False))
    sign = np.where(_fits(text, "[<>=≤≥ ]*[-−–].*"), -1.0, 1.0)
    side = _fits(text, "[>≥].*").astype(np.int8) - _fits(text, "[<≤].*")
    return (sign * _cast(plain.where(readable)))[position], (side * readable)[position]
