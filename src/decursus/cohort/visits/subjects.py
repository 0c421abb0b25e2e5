"""Who each row belongs to, and what is constant for a subject."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decursus.base.errors import InputError, listed
from decursus.base.notes import Note
from decursus.cohort.cells.text import as_label, distinct_labels, fits
from decursus.cohort.columns import column


def read_labels(table: pd.DataFrame, names: Sequence[str], *, from_file: bool) -> pd.DataFrame:
    """The subject columns. A file's labels become integers where that loses nothing (not 007)."""
    labels = {}
    for name in names:
        label = column(table, name)
        position, text = distinct_labels(label)
        if (empty := (text == "").to_numpy(bool)[position]).any():
            raise InputError(
                f"Row {table.index[np.argmax(empty)]} has no subject in column {name!r}. "
                "Give every row its subject, or remove the row."
            )
        if from_file and fits(text, r"0|-?[1-9]\d{0,17}").all():
            label = text.astype("int64").take(position)
        elif from_file and label.dtype == object:
            label = text.take(position)
        labels[name] = label.reset_index(drop=True)
    return pd.DataFrame(labels)


def keys(labels: pd.DataFrame) -> np.ndarray:
    """Text that is equal for the same subject, as 7, 7.0 or "7", and sorts 9 before 10."""
    parts = []
    for name in labels:
        position, text = distinct_labels(labels[name])
        sortable = [f"0{len(x):03}{x}" if x.isdigit() else f"1{x}" for x in text.tolist()]
        parts.append(np.array(sortable, object)[position])
    return reduce(lambda one, other: one + "\x1f" + other, parts)


def group(labels: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """Each row's subject index, and one row of labels a subject, in canonical order."""
    subject, _ = pd.factorize(keys(labels), sort=True)
    first = np.unique(subject, return_index=True)[1]
    return subject, labels.iloc[first].reset_index(drop=True)


def identifiers(labels: pd.DataFrame) -> np.ndarray:
    """One label a row: the user's own, or several joined as in 647/Left."""
    first, *others = (labels[name] for name in labels)
    if not others:
        return first.to_numpy()
    return as_label(first).str.cat([as_label(each) for each in others], sep="/").to_numpy(object)


def per_subject(
    cells: pd.Series,
    values: ArrayLike,
    subject: np.ndarray,
    ids: np.ndarray,
    remedy: str,
    *,
    excused: np.ndarray | bool = False,
) -> pd.Series:
    """Each subject's one value, as read from `cells`. It may stand on only some of their rows.

    Those who are `excused` need none.
    """
    read = pd.Series(values)
    groups = read.groupby(subject, observed=True)
    distinct = groups.nunique().to_numpy()
    if (distinct > 1).any():
        rows = read[subject == np.argmax(distinct > 1)].dropna().drop_duplicates().index
        raise InputError(
            f"Column {cells.name!r} changes within {named(ids[distinct > 1])}: the first has "
            f"{listed(map(repr, as_label(cells.iloc[rows])), 3)}. {remedy}"
        )
    if len(lacking := ids[(distinct == 0) & np.logical_not(excused)]):
        raise InputError(f"Column {cells.name!r} is missing for {named(lacking)}. {remedy}")
    return groups.first().reset_index(drop=True)


def named(ids: Sequence[object] | np.ndarray) -> Note:
    """The first few subjects for a message, or anonymously their number."""
    more = f" and {len(ids) - 5:,} more" if len(ids) > 5 else ""
    word = "subjects" if len(ids) > 1 else "subject"
    names = ", ".join(map(str, ids[:5]))
    return Note.private(f"{word} {names}{more}", instead=f"{len(ids):,} {word}")
