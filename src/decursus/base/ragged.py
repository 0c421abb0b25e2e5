"""The ragged layout: rows sorted by subject, of which subject i has `counts[i]`."""

import numpy as np


def starts(counts: np.ndarray) -> np.ndarray:
    """Each subject's first row."""
    return np.cumsum(counts) - counts


def owners(counts: np.ndarray) -> np.ndarray:
    """The subject of each row."""
    return np.repeat(np.arange(len(counts)), counts)


def ranks(counts: np.ndarray) -> np.ndarray:
    """How many rows of the same subject come before each row."""
    return np.arange(counts.sum()) - np.repeat(starts(counts), counts)


def rows_of(counts: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """The rows of these subjects, in the given order, with repeats allowed."""
    return np.repeat(starts(counts)[subjects], counts[subjects]) + ranks(counts[subjects])


def runs(count: int, load: float) -> list[np.ndarray]:
    """Runs of `count` indices, whose work is `load` times what should be done at once."""
    return np.array_split(np.arange(count), max(1, min(count, 1 + int(load))))
