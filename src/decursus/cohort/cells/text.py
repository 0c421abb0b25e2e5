"""Cells as text: labels, the words for no value, and where a bad cell is.

Arrow does the work, since pandas parses a pattern anew at each call, which takes far longer.
"""

import re
from collections.abc import Sequence
from string import ascii_letters

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from decursus.base.errors import InputError
from decursus.cohort.columns import TEXT, WITHIN

_WORDS = "na n/a n.a. nan nat <na> null none nd n.d. missing unknown #n/a #null! \\n . - -- – — ?"
_MISSING = pa.array(
    {"", "NaN", "NaT"}
    | {case(w) for w in _WORDS.split() for case in (str.lower, str.upper, str.title)}
    | {f".{letter}" for letter in ascii_letters}  # the special missing values of Stata and SAS
)
# What laboratories write for a value beyond the limits of an assay, in either case.
LIMIT_WORDS = (
    r"(?i:[<>] ?[a-z].*|n\.?d\.?|[ab](l?loq|lod|[lq][lq]|dl|ld)|[ul]?lo[dq]|tnd"
    r"|(not |un|non-?)detect.*|(below|above) .*)"
)
SAMPLE = 2000  # cells, which show what kind a column is

type Codes = Sequence[float | str]  # what a column has for no value


class MaybeCode(InputError):
    """A bad cell that may be a code for no value. A reader that takes `missing=` offers it."""

    def __init__(self, message: str, code: float | str = "") -> None:
        super().__init__(message)
        self.code = code

    @property
    def remedy(self) -> str:
        """The options that declare the code."""
        code = repr(self.code) if isinstance(self.code, str) else f"{self.code:g}"
        if not re.fullmatch(LIMIT_WORDS, word := str(self.code)):
            return f"If it is a code, declare it with missing=[{code}] (--missing)."
        side = "above" if word[0] in ">aAU" and "detect" not in word.lower() else "below"
        return (
            f"If it means {side} a limit, declare that with {side}={{{code}: LIMIT}} (--{side}), "
            f"and if it means no value, with missing=[{code}] (--missing)."
        )


def may_be_text(column: pd.Series) -> bool:
    """Arrow's strings, as from `dtype_backend="pyarrow"`, are of kind U."""
    return column.dtype.kind in "OU"


def as_text(column: pd.Series) -> pd.Series:
    """Stripped text, empty where the cell is."""
    return _like(column, _stripped(column))


def as_label(column: pd.Series) -> pd.Series:
    """Text in which 7 and 7.0 are the same, as are the ways to encode an accent."""
    text = pc.utf8_normalize(_stripped(column), "NFKC")
    return _like(column, pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1"))


def distinct_labels(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each cell's position among the distinct ones, and their labels, so each is read once."""
    position, distinct = pd.factorize(column, use_na_sentinel=False)
    return position, as_label(pd.Series(distinct))


def fits(text: pd.Series, pattern: str) -> np.ndarray:
    return np.array(pc.match_substring_regex(pa.array(text.array), f"^(?:{pattern})$"), bool)


def rewritten(text: pd.Series, *rules: tuple[str, str]) -> pd.Series:
    """With each pattern replaced in turn."""
    cells = pa.array(text.array)
    for pattern, by in rules:
        cells = pc.replace_substring_regex(cells, pattern, by)
    return _like(text, cells)


def as_words(codes: Codes) -> list[str]:
    """Missing-value codes as they are written in a column of text."""
    return [code if isinstance(code, str) else f"{code:.15g}" for code in codes]


def is_missing(text: pd.Series, codes: Codes = ()) -> np.ndarray:
    own = pa.array([code for code in codes if isinstance(code, str)], pa.string())
    words = pa.concat_arrays([_MISSING, own])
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


def _stripped(column: pd.Series) -> pa.Array:
    return pc.utf8_trim_whitespace(pa.array(column.array.astype(TEXT, copy=False)).fill_null(""))


def _like(column: pd.Series, cells: pa.Array) -> pd.Series:
    return pd.Series(pd.arrays.ArrowStringArray(cells), column.index, name=column.name, copy=False)
