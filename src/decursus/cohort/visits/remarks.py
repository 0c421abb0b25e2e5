"""Rows that people put around their data: units, totals and footnotes."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.base.notes import Note
from decursus.cohort.cells.numbers import are_numbers
from decursus.cohort.cells.text import as_text, is_blank, is_missing
from decursus.cohort.columns import column
from decursus.cohort.layout import Layout

MOST_SUMMARIES = 12  # rows: one for each of these words
_SUMMARY = r"(?:(?:grand )?totals?|sum|mean|average|median|sd|std|min|max|count|n):?"
_REMARK = r"^[-=_.`~\x1a]*$|^[#*`]|\S\s+\S+\s+\S|:\s"


def without_remarks(
    table: pd.DataFrame, layout: Layout, markers: Sequence[str]
) -> tuple[pd.DataFrame, list[Note]]:
    """The rows of data, and notes on any others that held a time or a value."""
    label, time = column(table, layout.subject[0]), column(table, layout.visit_time)
    keep, notes = np.ones(len(table), bool), []
    for back, text in _summaries(as_text(label.tail(MOST_SUMMARIES)).tolist()).items():
        notes.append(Note(t"Left out {_row(table.index[back])} ({text}), as a summary."))
        keep[back] = False
    if len(remarks := np.flatnonzero(is_blank(time))):
        remarks = remarks[as_text(label.iloc[remarks]).str.contains(_REMARK).to_numpy(bool)]
        for name in markers:  # a row with a value is no remark
            remarks = remarks[is_blank(column(table, name).iloc[remarks])]
        keep[remarks] = False
    if _is_legend(table.iloc[:2], layout, markers):
        notes.append(Note(t"Left out {_row(table.index[0])}, as a part of the header."))
        keep[0] = False
    if not keep.any():
        raise InputError("The table has no rows of data. It needs one row a visit.")
    return (table if keep.all() else table[keep]), notes


def _row(label: object) -> Note:
    """A DataFrame's index may hold its subjects' names."""
    return Note.private(f"row {label}", instead="a row")


def _summaries(last: list[str]) -> dict[int, str]:
    """The statistics, counted from the end. Max or N with several rows, or alone, is a subject."""
    words = [label.lower() for label in last]
    found = {x for x in words if re.fullmatch(_SUMMARY, x) and words.count(x) == 1}
    if found <= {"min", "max", "n", "sd"}:
        return {}
    return {back: x for back, x in enumerate(last, -len(last)) if x.lower() in found}


def _is_legend(top: pd.DataFrame, layout: Layout, markers: Sequence[str]) -> bool:
    """Whether the first row holds units or descriptions, where the next has a time."""
    time = as_text(column(top, layout.visit_time))
    if [bool(re.search(r"\d", x)) for x in time] != [False, True]:
        return False
    label, following = as_text(column(top, layout.subject[0]))
    if label == following or any(map(str.isdigit, label)):  # a subject's row, badly filled in
        return False
    first = pd.concat([time[:1], *(as_text(column(top, name))[:1] for name in markers)])
    filled = first[~is_missing(first, layout.missing)]
    return len(filled) > 0 and not are_numbers(filled).any()
