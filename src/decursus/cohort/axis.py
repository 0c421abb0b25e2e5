"""A table's readings of time to the model's time axis, and back.

A subject's *origin* is the day on which their axis is zero (dates), or their time at entry
(elapsed time). Plain numbers need none.
"""

import numpy as np

from decursus.cohort.cells.dates import to_dates
from decursus.cohort.layout import DAYS_IN, Layout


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
    if layout.day_numbers:
        return {layout.time: np.round(origin + time * DAYS_IN[layout.unit], 6)}
    if layout.kind == "dates":
        born = {layout.birth: to_dates(origin)} if layout.birth else {}
        return {layout.time: to_dates(origin + time * DAYS_IN[layout.unit]), **born}
    return {layout.time: time}
