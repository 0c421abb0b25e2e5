"""Cut ragged subjects into blocks of fixed shape, and spread blocks over the cores."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from math import prod
from typing import Any, NamedTuple

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from decursus.base.ragged import starts
from decursus.base.runtime import check_not_forked
from decursus.inference.density import Block, Subjects

WIDE, NARROW = 64, 8  # subjects in a block: a wide one still fits the cache
BROAD, SLIM = 32, 32  # with more values than that at a visit, only so many subjects do
CAPACITY = 32  # visits that a block has room for, unless its subjects need more
MANY = 10_000  # subjects: from here on, a snug fit saves more than its compilation costs


class Batch(NamedTuple):
    """A block, and which subjects fill it. Spare places at its end repeat the last of them."""

    members: np.ndarray
    block: Block


def split(
    subjects: Subjects, arrange: Callable[[Subjects], Subjects], most: int = WIDE
) -> list[Batch]:
    """Blocks of subjects with similar numbers of visits, so that little work goes on padding.

    Who shares a block does not depend on how a model arranges the visits. A block has
    `most` members, whatever its width.
    """
    check_not_forked()
    order = np.argsort(-subjects.counts, kind="stable")
    counts = subjects.counts[order]
    # A few very long subjects would hold up a whole wide block, so they get narrow ones.
    typical = counts[min(WIDE, len(counts)) // 2]
    long = int(np.sum(counts > max(CAPACITY, 4 * typical)))
    if len(counts) <= WIDE and typical > CAPACITY:  # one wide block would use only one core
        long = len(counts)
    subjects, narrow = arrange(subjects), NARROW if long > NARROW // 2 else 1
    width = SLIM if breadth(subjects) > 1 else WIDE
    others = _cut(subjects, order[long:], width, min(most, width))
    return _cut(subjects, order[:long], narrow, narrow) + others


def breadth(subjects: Subjects) -> float:
    """How many values a visit has, as a multiple of what counts as many."""
    return max(prod(column.shape[:-1]) for column in subjects.visits.values()) / BROAD


def _cut(subjects: Subjects, order: np.ndarray, width: int, most: int) -> list[Batch]:
    first, longest = starts(subjects.counts), subjects.counts[order].max(initial=0)
    snug, batches = len(order) >= MANY, []
    least = CAPACITY // 4 if breadth(subjects) > 1 else CAPACITY
    for start in range(0, len(order), most):
        index = order[start : start + most]
        filled = np.pad(index, (0, width - len(index)), mode="edge")
        counts = subjects.counts[filled]
        capacity = _room(counts.max(), CAPACITY // 4) if snug else _room(longest, least)
        # Padding repeats a real visit, so that it is valid on any manifold.
        rows = first[filled] + np.minimum(np.arange(capacity)[:, None], counts - 1)
        block = Block(
            counts[None].astype(np.int32),
            {name: _single(trait[..., None, filled]) for name, trait in subjects.traits.items()},
            {name: _by_visit(column, rows) for name, column in subjects.visits.items()},
        )
        batches.append(Batch(index, jax.device_put(block)))
    return batches


def _room(visits: int, least: int) -> int:
    """Few sizes, since each is another compiled program."""
    return least if visits <= least else _room(visits, 4 * least)


def _by_visit(column: np.ndarray, rows: np.ndarray) -> Any:
    if column.shape[-1] == 0:
        column = np.zeros((*column.shape[:-1], 1))
    return _single(np.moveaxis(column[..., rows], -2, 0)[..., None, :])


def _single(array: np.ndarray) -> Any:
    return np.ascontiguousarray(array, dtype=np.float32)


def join(batches: list[Batch], pieces: Iterable[np.ndarray]) -> np.ndarray:
    """Results by block, with subjects on the last axis, put back in the subjects' order."""
    kept = [piece[..., : len(batch.members)] for batch, piece in zip(batches, pieces, strict=True)]
    order = np.argsort(np.concatenate([batch.members for batch in batches]))
    return np.concatenate(kept, axis=-1)[..., order]


def in_parallel[T](work: Callable[..., T], *columns: Iterable[Any]) -> list[T]:
    """`map` on threads: a compiled step uses one core, and lets go of the interpreter."""
    return list(_pool(os.getpid()).map(work, *columns))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Blocks use every core, and BLAS threads that spin beside them slow the work 25-fold."""
    with threadpool_limits(1, "blas"):
        yield


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(min(8, os.process_cpu_count() or 1), thread_name_prefix="decursus")
