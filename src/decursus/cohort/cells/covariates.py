"""A column that describes subjects, as numbers or as the names of groups."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from decursus.cohort.cells.numbers import (
    is_numeric,
    parse_numbers,
    read_numbers,
)
from decursus.cohort.cells.text import (
    MaybeCode,
    as_label,
    as_text,
    as_words,
    cell,
    is_missing,
)


def read_covariate(
    column: pd.Series, *, decimal: str | None = None, codes: Sequence[float | str] = ()
) -> pd.Series:
    """Numbers if most cells are, and otherwise groups. Either is NaN where missing."""
    groups = read_groups(column, codes)
    truth = groups.dropna().str.lower().isin(["true", "false"]).all()
    if not truth:
        if not is_numeric(column, codes):
            return groups
        numbers = parse_numbers(column, decimal=decimal, codes=codes)
        if numbers.censored.any():  # "<65" and ">=65" are groups
            return groups
        if numbers.unreadable.any():
            raise MaybeCode(
                f"{cell(column, numbers.unreadable)}, among numbers. Correct it, or give "
                "all groups names with letters.",
                as_text(column[numbers.unreadable]).iloc[0][:60],
            )
    return pd.Series(read_numbers(column, decimal=decimal, codes=codes).values, name=column.name)


def read_groups(column: pd.Series, codes: Sequence[float | str] = ()) -> pd.Series:
    """Labels as text, NaN where missing."""
    text, words = as_label(column), as_words(codes)
    # "None" and "unknown" are as likely to be groups as to be gaps, and so is "-" beside "+".
    meant = ["none", "unknown", *["-", "–"] * bool((text == "+").any())]
    group = text.str.lower().isin(meant) & ~text.isin(words)
    absent = is_missing(text, words) & ~group.to_numpy(bool)
    return pd.Series(
        np.where(absent, np.nan, text.to_numpy(object)), dtype=object, name=column.name
    )
