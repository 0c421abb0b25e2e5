"""When each subject's treatment began, and which one it was."""

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, listed
from decursus.base.notes import Note
from decursus.cohort.cells.covariates import read_groups
from decursus.cohort.cells.dates import CENTURY, today
from decursus.cohort.cohort import Cohort
from decursus.cohort.columns import column, find
from decursus.cohort.layout import Layout
from decursus.cohort.visits.subjects import per_subject
from decursus.cohort.visits.times import read_time

BY_ARM = "If it names the arms, give it as arm= with control_arm= (--arm, --control-arm)."


def read_treatment(
    table: pd.DataFrame, layout: Layout, subject: np.ndarray, cohort: Cohort
) -> tuple[pd.DataFrame, list[Note]]:
    """Each subject's `start` on the model's axis, NaN for the untreated, and their `arm`."""
    if not any(find(table.columns, name) for name in layout.treatment_columns):
        absent = listed(layout.treatment_columns)
        note = Note(t"The table has no column for {absent:public}: taken as untreated.")
        return pd.DataFrame({"start": np.full(len(cohort.ids), np.nan), "arm": ""}), [note]
    start, arm = cohort.entry, pd.Series("", range(len(cohort.ids)))
    if layout.treatment:
        start = _starts(column(table, layout.treatment), layout, subject, cohort)
    if layout.arm:
        cells = column(table, layout.arm)
        groups, remedy = read_groups(cells, layout.codes(layout.arm)), "Give each subject one arm."
        arm = per_subject(cells, groups, subject, cohort.ids, remedy, excused=np.isnan(start))
        start = np.where(arm == layout.control, np.nan, start)
    return pd.DataFrame({"start": start, "arm": arm.fillna("").astype(str)}), []


def _starts(cells: pd.Series, layout: Layout, subject: np.ndarray, cohort: Cohort) -> np.ndarray:
    try:
        recorded = read_time(cells, layout, latest=today() + CENTURY / 2)
    except InputError as error:
        raise InputError(
            f"{error} The column must say when treatment began, as {layout.visit_time!r} says when "
            f"a visit was, and be empty for the untreated. {BY_ARM}"
        ) from None
    remedy = "Give each subject one start, and leave it empty for the untreated."
    own = per_subject(cells, recorded, subject, cohort.ids, remedy, excused=True).to_numpy(float)
    return layout.to_axis(own, cohort.origins)
