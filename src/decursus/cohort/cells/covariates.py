"""A column that describes subjects, as numbers or as the names of groups."""

import numpy as np
import pandas as pd

from decursus.cohort.cells.numbers import is_numeric, parse_numbers, read_numbers
from decursus.cohort.cells.text import (
    Codes,
    MaybeCode,
    as_label,
    as_text,
    as_words,
    cell,
    is_missing,
)


def read_covariate(
    column: pd.Series, *, decimal: str | None = None, codes: Codes = ()
) -> pd.Series:
    """Numbers if most cells are, and otherwise groups. Either is NaN where missing."""
    groups = read_groups(column, codes)
    if groups.dropna().str.lower().isin(["true", "false"]).all():
        return pd.Series(read_numbers(column, codes=codes).values, name=column.name)
    if not is_numeric(column, codes):
        return groups
    values, censored, wrong = parse_numbers(column, decimal=decimal, codes=codes)
    if censored.any():  # "<65" and ">=65" are groups
        return groups
    if wrong.any():
        raise MaybeCode(
            f"{cell(column, wrong)}, among numbers. Correct it, or give all groups names with "
            "letters.",
            as_text(column[wrong]).iloc[0][:60],
        )
    return pd.Series(values, name=column.name)


def read_groups(column: pd.Series, codes: Codes = ()) -> pd.Series:
    """Labels as text, NaN where missing."""
    text, words = as_label(column), as_words(codes)
    # "None" and "unknown" are as likely to be groups as to be gaps, and so is "-" beside "+".
    meant = ["none", "unknown", "-", "–"] if (text == "+").any() else ["none", "unknown"]
    group = text.str.lower().isin(meant) & ~text.isin(words)
    absent = is_missing(text, words) & ~group.to_numpy(bool)
    return text.astype(object).mask(absent, np.nan).reset_index(drop=True)
