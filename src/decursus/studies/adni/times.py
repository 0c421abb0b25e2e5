"""The years since baseline, for ADNI tables that do not give them. AGE is always at baseline."""

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.base.notes import Note
from decursus.cohort.cells.dates import read_dates
from decursus.cohort.cells.numbers import parse_numbers
from decursus.cohort.cells.text import as_text, cell, is_missing
from decursus.cohort.columns import column, find
from decursus.cohort.layout import DAYS_IN
from decursus.cohort.visits.subjects import keys, named

CODES = (-4.0, -1.0)
CODE_WORDS = ("-4", "-1", "-4.0", "-1.0")
YEAR = DAYS_IN["years"]


def keys_of(ids: np.ndarray | pd.Series) -> np.ndarray:
    """What is equal for the same RID in any two tables."""
    return keys(pd.DataFrame(ids))


def years_since_baseline(
    table: pd.DataFrame, days: np.ndarray, births: pd.Series | None, date_order: str | None
) -> tuple[np.ndarray, list[Note]]:
    """Of visits on these `days`. Each subject's baseline comes from the best source that has it.

    `births` has dates of birth from another table, by subjects' keys.
    """
    rid = as_text(column(table, "RID"))
    subject, nowhere = keys_of(rid), np.full(len(table), np.nan)

    def least(values: np.ndarray) -> np.ndarray:
        return pd.Series(values).groupby(subject).transform("min").to_numpy()

    stated, known, codes = nowhere, nowhere, pd.Series("", table.index)
    if find(table.columns, "EXAMDATE_bl"):
        stated = read_dates(column(table, "EXAMDATE_bl"), order=date_order, codes=CODES)
    if births is not None:
        age = parse_numbers(column(table, "AGE"), codes=CODES).values
        known = births.reindex(subject).to_numpy() + age * YEAR
    if find(table.columns, "VISCODE"):
        codes = as_text(column(table, "VISCODE"))
    planned = np.where(np.isnan(days), np.nan, _planned_years(codes))
    # Visits slip, so the earliest says most of when the baseline was.
    scheduled = np.where(planned == least(planned), days - planned * YEAR, np.nan)
    sources = {
        "EXAMDATE_bl": stated,
        "their dates in the fitted table": known,
        "the months in VISCODE": scheduled,
    }
    baseline, notes = nowhere, []
    for name, dates in sources.items():
        if (used := np.isnan(baseline) & ~np.isnan(least(dates))).any():
            baseline, who = np.where(used, least(dates), baseline), named(rid[used].unique())
            notes.append(Note(t"With no Years_bl, the ages of {who} follow from {name:public}."))
    if (lacking := np.isnan(baseline) & ~np.isnan(days)).any():
        if (unclear := lacking & ~is_missing(codes, CODE_WORDS)).any():
            raise InputError(
                f"{cell(codes, unclear)}, which does not say how long after baseline that was. Add "
                "Years_bl, or remove VISCODE if AGE is the age at each subject's first EXAMDATE."
            )
        who = named(rid[lacking].unique())
        notes.append(
            Note(t"With no Years_bl, AGE is taken as the age at the first EXAMDATE of {who}.")
        )
    return (days - np.where(np.isnan(baseline), least(days), baseline)) / YEAR, notes


def _planned_years(codes: pd.Series) -> np.ndarray:
    """Of bl, m06 or y1. Screening, a few weeks before baseline, is taken for it."""
    text = codes.str.lower().replace(dict.fromkeys(["bl", "sc", "scmri"], "m0"))
    months, years = (text.str.extract(rf"^{unit}(\d+)$")[0].astype(float) for unit in "my")
    return years.fillna(months / 12).to_numpy()
