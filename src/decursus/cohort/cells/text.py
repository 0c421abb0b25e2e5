"""Cells as text: labels, the words for no value, and where a bad cell is."""

from collections.abc import Sequence
from string import ascii_letters

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from decursus.base.errors import InputError
from decursus.cohort.columns import TEXT, WITHIN

_WORDS = "na n/a n.a. nan nat <na> null none nd n.d. missing unknown #n/a #null! \\n . - -- – — ?"
MISSING_WORDS = sorted(
    {"", "NaN", "NaT"}
    | {case(w) for w in _WORDS.split() for case in (str.lower, str.upper, str.title)}
    | {f".{letter}" for letter in ascii_letters}  # the special missing values of Stata and SAS
)
# What laboratories write for a value beyond the limits of an assay, in either case.
LIMIT_WORDS = (
    r"[<>] ?[a-z].*|n\.?d\.?|[ab](l?loq|lod|[lq][lq]|dl|ld)|[ul]?lo[dq]|tnd|(not |un|non-?)detect.*"
    r"|(below|above) .*"
)


class MaybeCode(InputError):
    """A bad cell that may be a code for no value. A reader that takes `missing=` offers it."""

    def __init__(self, message: str, code: float | str = "") -> None:
        super().__init__(message)
        self.code = code


def may_be_text(column: pd.Series) -> bool:
    """Arrow's strings, as from `dtype_backend="pyarrow"`, are of kind U."""
    return column.dtype.kind in "OU"


def as_text(column: pd.Series) -> pd.Series:
    """Stripped text, empty where the cell is."""
    return column.astype(TEXT).fillna("").str.strip()


def as_label(column: pd.Series) -> pd.Series:
    """Text in which 7 and 7.0 are the same, as are the ways to encode an accent."""
    typed = as_text(column)
    if typed.str.contains("[^ -~]").any():
        typed = typed.str.normalize("NFKC").astype(TEXT)
    text = pc.replace_substring_regex(pa.array(typed), r"^(-?\d+)\.0$", r"\1")
    return pd.Series(pd.array(text, TEXT), column.index, name=column.name)


def as_words(codes: Sequence[float | str]) -> list[str]:
    """Missing-value codes as they are written in a column of text."""
    return [code if isinstance(code, str) else f"{code:.15g}" for code in codes]


def is_missing(text: pd.Series, codes: Sequence[float | str] = ()) -> np.ndarray:
    words = pa.array(MISSING_WORDS + [code for code in codes if isinstance(code, str)])
    return np.array(pc.is_in(pa.array(text, pa.large_string()), words), bool)


def is_blank(column: pd.Series) -> np.ndarray:
    return is_missing(as_text(column)) if may_be_text(column) else column.isna().to_numpy(bool)


def cell(column: pd.Series, wrong: np.ndarray) -> str:
    """The start of a message about the first cell that is `wrong`."""
    first, others = int(np.argmax(wrong)), int(np.sum(wrong)) - 1
    more = f" (and {others:,} more)" if others else ""
    shown = str(column.iloc[first])[:60]
    place = repr(column.name)
    if WITHIN in column.attrs:
        place = f"{column.attrs[WITHIN]!r}, for {place},"
    return f"Column {place} has {shown!r} in row {column.index[first]}{more}"
