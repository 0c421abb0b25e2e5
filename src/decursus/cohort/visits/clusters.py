"""Subjects who belong together, as a patient's two eyes do."""

import numpy as np
import pandas as pd

from decursus.base.notes import Note
from decursus.cohort.cells.covariates import read_groups
from decursus.cohort.cohort import Cohort
from decursus.cohort.columns import column
from decursus.cohort.visits.rows import Rows
from decursus.cohort.visits.subjects import per_subject

PAIR = 2


def evident_cluster(cohort: Cohort) -> tuple[str | None, list[Note]]:
    """Of two subject columns, the one that has at most two values of the other, if only one has."""
    labels = cohort.subject_columns(np.arange(len(cohort.ids)))
    found = [name for name in labels if labels[name].value_counts().max() <= PAIR]
    if labels.shape[1] != PAIR or len(found) != 1 or labels[found[0]].is_unique:
        return None, []
    name = found[0]
    return name, [
        Note(
            t"Subjects with the same {name!r:public} count as a cluster, in standard errors and "
            t"folds. If they are independent, say cluster=False (--cluster none)."
        )
    ]


def read_clusters(rows: Rows, cohort: Cohort, name: str) -> np.ndarray:
    """Each subject's label."""
    cells, remedy = column(rows.table, name), "Give each subject one cluster."
    own = cohort.subject_columns(rows.subject)
    groups = pd.Series(own[name].astype(str)) if name in own else read_groups(cells)
    return per_subject(cells, groups, rows.subject, cohort.ids, remedy).to_numpy(object)
