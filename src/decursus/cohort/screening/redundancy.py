"""Markers that add nothing to the others: copies, and a few constant ones among many."""

import numpy as np
import pandas as pd

from decursus.base.errors import listed
from decursus.base.notes import Note
from decursus.cohort.cohort import Cohort

FEW = 0.1  # of the markers. If more are constant, the table or its options are probably wrong
ROWS = 2000  # evenly spaced visits, on which candidates are looked for
# Rank correlations: of a candidate, and of a copy, which may be in another unit and rounded.
ALIKE, SAME = 0.99, 0.9999
SHARED = 0.9  # of a copy's values, which the other marker must have too
FEWEST_LEVELS, FEWEST_VALUES = 5, 30  # with fewer, two markers could agree by chance


def without_redundant(cohort: Cohort) -> tuple[Cohort, list[Note]]:
    """A copy would pass for a measurement without noise, and a constant tells of no course."""
    table, notes = pd.DataFrame(cohort.values, columns=list(cohort.markers)), []
    dropped = list(table.columns[~(table.max() > table.min())])
    if len(dropped) > FEW * len(cohort.markers):
        return cohort, []
    if dropped:
        notes.append(Note(t"Left out {listed(dropped):public}, as the same throughout or empty."))
    for copy, original in _copies(table.drop(columns=dropped), cohort.trusted).items():
        dropped.append(copy)
        notes.append(
            Note(
                t"Left out {copy!r:public}, which is perfectly correlated with "
                t"{original!r:public}. To model both, name it in trust= (--trust)."
            )
        )
    return cohort.without_markers(dropped) if dropped else cohort, notes


def _copies(table: pd.DataFrame, trusted: frozenset[str]) -> dict[str, str]:
    """Each with its original: the marker that has more values, or else the earlier name."""
    table = table[sorted(table, key=lambda name: (-table[name].count(), name))]
    alike = table.iloc[:: 1 + len(table) // ROWS].rank().corr().abs().to_numpy() > ALIKE
    found: dict[str, str] = {}
    for original, copy in table.columns.to_numpy()[np.argwhere(np.triu(alike, 1))]:
        if not {original, copy} & found.keys() and copy not in trusted:
            both = table[[original, copy]].dropna()
            telling = len(both) >= FEWEST_VALUES and both[copy].nunique() >= FEWEST_LEVELS
            covered = len(both) >= SHARED * table[copy].count()
            if telling and covered and abs(both.corr("spearman").iloc[0, 1]) > SAME:
                found[copy] = original
    return found
