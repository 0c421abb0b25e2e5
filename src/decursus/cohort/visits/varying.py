"""Covariates that change over time. A value holds until the next one."""

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.cohort.cells.covariates import read_covariate
from decursus.cohort.columns import column, find
from decursus.cohort.layout import Layout
from decursus.cohort.visits.subjects import named


def read_changes(
    table: pd.DataFrame, layout: Layout, subject: np.ndarray, time: np.ndarray, ids: np.ndarray
) -> pd.DataFrame:
    """Those that the table has, with a row for each subject and time."""
    read = {
        name: read_covariate(column(table, name), decimal=layout.decimal, codes=layout.codes(name))
        for name in layout.varying
        if find(table.columns, name)
    }
    index = pd.MultiIndex.from_arrays([subject, time], names=["subject", "time"])
    rows = pd.DataFrame({name: x.to_numpy() for name, x in read.items()}, index)
    groups = rows.groupby(level=[0, 1])
    for name, distinct in groups.nunique().items():
        if len(clash := distinct.index[distinct > 1].unique("subject")):
            raise InputError(
                f"Column {name!r} has two values at one time for {named(ids[clash])}. Keep one."
            )
    return groups.first()


def filled(changes: pd.DataFrame, names: tuple[str, ...], ids: np.ndarray) -> pd.DataFrame:
    """Without gaps. A subject's first value also stands for the time before it."""
    changes = changes.reindex(columns=list(names)).groupby(level=0).ffill().groupby(level=0).bfill()
    for name, values in changes.items():
        if len(lacking := np.delete(ids, values.dropna().index.unique("subject"))):
            raise InputError(
                f"Column {name!r} has no value with a time for {named(lacking)}. Give each "
                "subject at least one, or leave out the covariate or those subjects."
            )
    return changes
