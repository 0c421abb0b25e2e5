"""Fewer rows for markers that are measured on different days."""

import numpy as np

from decursus.base.ragged import starts
from decursus.inference.density import Subjects

WORTHWHILE = 0.7  # of the rows: a smaller saving would not repay another compiled program


def abreast(subjects: Subjects) -> Subjects:
    """Put each marker's j-th value in the subject's j-th row, with a time of its own.

    A row costs as much as a full one, however many of its cells are empty. The empty cells that
    remain come last, at the time of the subject's last visit.
    """
    seen, owner = subjects.visits["seen"], subjects.owner
    counts = np.max([np.bincount(owner[own], minlength=len(subjects.counts)) for own in seen], 0)
    if counts.sum() >= WORTHWHILE * len(owner):
        return subjects
    first, time = starts(subjects.counts)[owner], subjects.visits["time"]
    kept = np.arange(len(owner)) - first < counts[owner]
    rows = np.argsort(2 * owner + ~seen, kind="stable")[:, kept]
    visits = subjects.visits | {
        "time": np.where(seen, time, time[first + subjects.counts[owner] - 1])
    }
    moved = {
        name: np.take_along_axis(np.broadcast_to(cells, seen.shape), rows, -1)
        for name, cells in visits.items()
    }
    return Subjects(counts, subjects.traits, moved)
