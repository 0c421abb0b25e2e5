"""A column that describes subjects, as numbers or as the names of groups."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from decursus.cohort import cells


def read_covariate(
    column: pd.Series, *, decimal: str | None = None, codes: Sequence[float | str] = ()
) -> pd.Series:
    """Numbers if most cells are, and otherwise groups. Either is NaN where missing."""
    groups = read_groups(column, codes)
    truth = groups.dropna().str.lower().isin(["true", "false"]).all()
    if not truth:
        if not cells.is_numeric(column, codes):
            return groups
        numbers = cells.parse_numbers(column, decimal=decimal, codes=codes)
        if numbers.censored.any():  # "<65" and ">=65" are groups
            return groups
        if numbers.unreadable.any():
            raise cells.MaybeCode(
                f"{cells.cell(column, numbers.unreadable)}, among numbers. Correct it, or give "
                "all groups names with letters.",
                cells.as_text(column[numbers.unreadable]).iloc[0][:60],
            )
    return pd.Series(
        cells.read_numbers(column, decimal=decimal, codes=codes).values, name=column.name
    )


def read_groups(column: pd.Series, codes: Sequence[float | str] = ()) -> pd.Series:
    """Labels as text, NaN where missing."""
    text, words = cells.as_label(column), cells.as_words(codes)
    # "None" and "unknown" are as likely to be groups as to be gaps, and so is "-" beside "+".
    meant = ["none", "unknown", *["-", "–"] * bool((text == "+").any())]
    group = text.str.lower().isin(meant) & ~text.isin(words)
    absent = cells.is_missing(text, words) & ~group.to_numpy(bool)
    return pd.Series(
        np.where(absent, np.nan, text.to_numpy(object)), dtype=object, name=column.name
    )
