"""A table's time columns to the model's time axis, and back.

A subject's *origin* is the day on which their axis is zero (dates), or their time at entry
(elapsed time). Plain numbers need none.
"""

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.cohort.cells import cell, read_numbers
from decursus.cohort.columns import column
from decursus.cohort.dates import read_dates, to_dates
from decursus.cohort.layout import DAYS_IN, Layout
from decursus.cohort.subjects import per_subject


def read_clock(cells: pd.Series, layout: Layout, decimal: str | None) -> np.ndarray:
    """One of the time columns as numbers (days, for dates), NaN where it is missing."""
    codes = layout.codes(str(cells.name))
    if layout.kind == "dates":
        return read_dates(cells, order=layout.date_order, codes=codes)
    if cells.dtype.kind == "m":
        unit = layout.elapsed_unit if cells.name == layout.elapsed else layout.time_unit
        if unit not in DAYS_IN:
            raise InputError(f"Column {cells.name!r} holds durations. Give time_unit='days'.")
        return (cells / pd.Timedelta(days=DAYS_IN[unit])).to_numpy(np.float64, na_value=np.nan)
    numbers = read_numbers(cells, decimal=decimal, codes=codes)
    if numbers.censored.any():
        raise InputError(f"{cell(cells, numbers.censored != 0)}. A time must be an exact number.")
    return numbers.values


def read_origins(
    table: pd.DataFrame,
    layout: Layout,
    clock: np.ndarray,
    subject: np.ndarray,
    ids: np.ndarray,
    decimal: str | None,
) -> np.ndarray | None:
    if layout.kind == "numbers":
        return None
    name = layout.time if layout.kind == "elapsed" else layout.birth
    if name is None:
        return pd.Series(clock).groupby(subject).min().to_numpy()
    cells = column(table, name)
    meaning = (
        "date of birth" if layout.birth else f"time at entry, to which {layout.elapsed!r} adds"
    )
    values = pd.Series(read_clock(cells, layout, decimal), name=name)
    origins = per_subject(
        cells, values, subject, ids, remedy=f"Give each subject one {meaning}."
    ).to_numpy()
    if layout.birth and (unborn := clock < origins[subject]).any():
        raise InputError(
            f"{cell(cells, unborn)}, which is after the visit. Correct it, with a four-digit year."
        )
    return origins


def to_axis(layout: Layout, clock: np.ndarray, origin: np.ndarray | None) -> np.ndarray:
    """Model time, from readings of `layout.visit_time` and the origin of each."""
    if origin is None:
        return clock
    if layout.elapsed_unit:
        return origin + clock * (DAYS_IN[layout.elapsed_unit] / DAYS_IN[layout.unit])
    return (clock - origin) / DAYS_IN[layout.unit]


def from_axis(layout: Layout, time: np.ndarray, origin: np.ndarray) -> dict[str, np.ndarray]:
    """The table's own time columns, from model time and the origin of each."""
    if layout.elapsed and layout.elapsed_unit:
        elapsed = (time - origin) * (DAYS_IN[layout.unit] / DAYS_IN[layout.elapsed_unit])
        return {layout.time: origin, layout.elapsed: np.round(elapsed, 9)}
    if layout.kind == "dates":
        born = {layout.birth: to_dates(origin)} if layout.birth else {}
        return {layout.time: to_dates(origin + time * DAYS_IN[layout.unit]), **born}
    return {layout.time: time}
