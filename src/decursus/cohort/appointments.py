"""The times to forecast at, placed on the time axis of a history."""

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, within
from decursus.base.notes import announce
from decursus.cohort.axis import to_axis
from decursus.cohort.cells.dates import CENTURY, today
from decursus.cohort.cells.numbers import decimal_mark
from decursus.cohort.cohort import Cohort
from decursus.cohort.columns import column
from decursus.cohort.io.tables import Source, is_file, read_table
from decursus.cohort.visits import subjects
from decursus.cohort.visits.remarks import without_remarks
from decursus.cohort.visits.spelling import respelled
from decursus.cohort.visits.times import read_clock


def read_times(source: Source, history: Cohort) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Read the times to forecast at.

    Returns the columns `subject` and `time` as the user gave them, each row's index into
    `history.ids`, and its time on the model's axis.
    """
    with within("the times to forecast at"):
        return _read(source, history)


def _read(source: Source, history: Cohort) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    layout, from_file = history.layout, is_file(source)
    table = read_table(
        source, expect=(*layout.subject, layout.visit_time), only=True, encoding=layout.encoding
    )
    # Day numbers can only be placed among the history's own.
    layout = respelled(table, layout, stated={"day_numbers"})
    table, notes = without_remarks(table, layout, ())
    announce(notes)
    labels = subjects.read_labels(table, layout.subject, from_file=from_file)
    known = history.subject_columns(np.arange(len(history.ids)))
    index = pd.Index(subjects.keys(known)).get_indexer(subjects.keys(labels))
    ids = subjects.identifiers(labels)
    if (index < 0).any():
        raise InputError(
            f"The history lacks {subjects.named(pd.unique(ids[index < 0]))}. Add their visits to "
            f"it, or spell them as it does ({subjects.named(history.ids[:3])})."
        )
    cells = column(table, layout.visit_time)
    decimal = layout.decimal or decimal_mark([cells])
    clock = read_clock(cells, layout, decimal, latest=today() + CENTURY / 2)
    time = to_axis(layout, clock, None if history.origins is None else history.origins[index])
    if np.isnan(time).any():
        row = np.argmax(np.isnan(time))
        raise InputError(
            f"Row {table.index[row]} cannot be placed in time. Give "
            f"subject {ids[row]} a {layout.visit_time!r}, there and in the history."
        )
    as_typed = not from_file or (layout.kind == "dates" and not layout.day_numbers)
    echo = {
        "subject": labels.iloc[:, 0] if labels.shape[1] == 1 else ids,
        "time": cells.reset_index(drop=True) if as_typed else clock,
    }
    return pd.DataFrame(echo), index, time
