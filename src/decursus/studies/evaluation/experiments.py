"""Who is held out, and which of their visits must be predicted from which."""

import zlib

import numpy as np

from decursus.base.errors import InputError, check_choice
from decursus.base.ragged import ranks
from decursus.cohort import Cohort

EXPERIMENTS = ("later-half", "last-visit", "impute")


def folds_of(cohort: Cohort, folds: int) -> np.ndarray:
    """Each row's fold. It follows from its cluster's or subject's label, as any tool can check."""
    if folds < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {folds}.")
    labels = cohort.ids if cohort.clusters is None else cohort.clusters
    return np.array([zlib.crc32(str(i).encode()) % folds for i in labels])[cohort.subject]


def split_visits(
    cohort: Cohort, experiment: str, n: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are given, and those to predict. Subjects with too few visits have neither.

    "later-half" gives the first half of the visits, and two at least. "last-visit" gives the first
    n and asks for the last. "impute" asks for n visits drawn at random.
    """
    check_choice("experiment", experiment, EXPERIMENTS)
    if n < 1:
        raise InputError(f"n counts visits, and must be at least 1, not {n}.")
    # Rows at one time are one visit, or a repeat would give away what is to be predicted.
    new = np.r_[True, (np.diff(cohort.subject) != 0) | (np.diff(cohort.time) != 0)]
    visit, owner = np.cumsum(new) - 1, cohort.subject[new]
    counts = np.bincount(owner)
    number, count = ranks(counts), counts[owner]
    if experiment == "later-half":
        given = number < np.maximum(2, count // 2)
        hidden = ~given
    elif experiment == "last-visit":
        given, hidden = number < n, number == count - 1
    else:
        shuffled = np.lexsort((np.random.default_rng(seed).random(len(owner)), owner))
        hidden = number[shuffled] < n
        given = ~hidden
    enough = count > (2 if experiment == "later-half" else n)
    if not enough.any():
        raise InputError(f"No subject has enough visits for the experiment {experiment!r}.")
    return (given & enough)[visit], (hidden & enough)[visit]
