"""A table and its layout to a cohort."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.cohort import cells, subjects
from decursus.cohort.cohort import Cohort, in_canonical_order
from decursus.cohort.columns import column, find
from decursus.cohort.layout import Layout
from decursus.cohort.times import read_clock, read_origins, to_axis

_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average", "median")
_REMARK = r"^[-=_.`~]*$|^[#*]|\S\s+\S+\s+\S|:\s"
_USUAL_CODES = (-1, -4, -7, -8, -9, -88, -99, -888, -999, -9999, 88, 99, 777, 888, 999, 9999, 99999)


def read_visits(table: pd.DataFrame, layout: Layout, *, from_file: bool) -> Cohort:
    """Markers that the table lacks are missing throughout. Subjects without values are kept."""
    present = [name for name in layout.markers if find(table.columns, name)]
    if not present:
        raise InputError(
            f"The table has none of the markers {', '.join(layout.markers)}. "
            "Name its columns as they were when the model was fitted."
        )
    numeric = (*layout.time_columns, *present, *layout.covariates)
    decimal = cells.decimal_mark(column(table, name) for name in numeric) or layout.decimal
    table, notes = _without_footnotes(table, layout, present)
    labels = subjects.read_labels(table, layout.subject, from_file=from_file)
    subject, labels = subjects.group(labels)
    ids = subjects.identifiers(labels)

    clock = read_clock(column(table, layout.visit_time), layout, decimal)
    origins = read_origins(table, layout, clock, subject, ids, decimal)
    values = np.full((len(table), len(layout.markers)), np.nan)
    censored = np.zeros(values.shape, np.int8)
    if layout.kind != "dates":
        # A few visits before baseline are ordinary, so a negative time must also be far off.
        notes += _suspected_codes(layout.visit_time, clock, signed=True)
    for name in present:
        k = layout.markers.index(name)
        values[:, k], censored[:, k] = _read_marker(column(table, name), layout, decimal)
        notes += _suspected_codes(name, values[censored[:, k] == 0, k])
    if absent := [name for name in layout.markers if name not in present]:
        notes.append(f"The table has no column for {', '.join(absent)}: taken as not measured.")
    if (untimed := np.isnan(clock) & ~np.isnan(values).all(axis=1)).any():
        if np.isnan(clock).all():
            raise InputError(f"Column {layout.visit_time!r} is empty. Give each visit its time.")
        notes.append(
            f"Left out {untimed.sum():,} row(s) with no {layout.visit_time!r}, "
            f"of {subjects.named(ids[np.unique(subject[untimed])])}."
        )
        values[untimed] = np.nan
    covariates = {
        name: subjects.per_subject(
            _read_covariate(column(table, name), layout, decimal),
            subject,
            ids,
            remedy="A covariate needs one value for each subject: mend it, or leave it out.",
        )
        for name in layout.covariates
    }
    time = to_axis(layout, clock, None if origins is None else origins[subject])
    frame = pd.DataFrame(covariates, index=pd.RangeIndex(len(ids)))
    cohort = Cohort(layout, ids, subject, time, values, censored, frame, (), labels, origins)
    return replace(in_canonical_order(cohort), notes=tuple(notes))


def _without_footnotes(
    table: pd.DataFrame, layout: Layout, markers: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Drop what people put under a table: a row of totals, and remarks with no time or value."""
    label = cells.as_text(column(table, layout.subject[0]))
    total = label.str.lower().str.rstrip(":").isin(_TOTALS).to_numpy(bool, copy=True)
    total[:-5] = False
    notes = [f"Left out row {row} ({text}), as a summary." for row, text in label[total].items()]
    untimed = np.flatnonzero(_is_blank(column(table, layout.visit_time)))
    empty = np.all([_is_blank(column(table, name).iloc[untimed]) for name in markers], axis=0)
    remark = label.iloc[untimed].str.contains(_REMARK).to_numpy(bool)
    keep = ~total
    keep[untimed[empty & remark]] = False
    return (table if keep.all() else table[keep]), notes


def _is_blank(values: pd.Series) -> np.ndarray:
    if values.dtype.kind != "O":
        return values.isna().to_numpy(bool)
    return cells.is_missing(cells.as_text(values))


def _read_marker(
    entries: pd.Series, layout: Layout, decimal: str | None
) -> tuple[np.ndarray, np.ndarray]:
    name = str(entries.name)
    values, censored, _ = cells.read_numbers(entries, decimal=decimal, codes=layout.codes(name))
    lower, upper = layout.bounds.get(name, (None, None))
    for bound, beyond, side in (
        (lower, np.less, "below its lower"),
        (upper, np.greater, "above its upper"),
    ):
        if bound is not None and (outside := beyond(values, bound)).any():
            raise InputError(
                f"{cells.cell(entries, outside)}, {side} bound of {bound:g}. Correct the value or "
                f"the bounds, or declare a code with missing=[{values[outside][0]:g}] (--missing)."
            )
    return values, censored


def _read_covariate(entries: pd.Series, layout: Layout, decimal: str | None) -> pd.Series:
    codes = layout.codes(str(entries.name))
    if cells.is_numeric(entries, codes):
        numbers = cells.parse_numbers(entries, decimal=decimal, codes=codes)
        if not numbers.censored.any():  # "<65" and ">=65" are groups
            values = cells.read_numbers(entries, decimal=decimal, codes=codes).values
            return pd.Series(values, name=entries.name)
    text = cells.as_text(entries)
    words = [code if isinstance(code, str) else f"{code:g}" for code in codes]
    # "None" and "unknown" are as likely to be groups as to be gaps.
    group = text.str.lower().isin(["none", "unknown"]) & ~text.isin(words)
    absent = cells.is_missing(text, words) & ~group.to_numpy(bool)
    return text.mask(absent).astype(object).reset_index(drop=True)


def _suspected_codes(name: str, values: np.ndarray, *, signed: bool = False) -> Iterator[str]:
    """Usual codes that lie far from all other values, or are the only negative ones."""
    usual = np.isin(values, _USUAL_CODES)
    others = values[~usual & ~np.isnan(values)]
    if not usual.any() or len(others) < 3:
        return
    low, high = others.min(), others.max()
    for code, count in zip(*np.unique(values[usual], return_counts=True), strict=True):
        if (code < 0 <= low and not signed) or max(low - code, code - high) > (high - low) / 2:
            yield (
                f"Column {name!r} has {code:g} in {count:,} row(s), and otherwise {low:g} "
                f"to {high:g}. If that is a code, declare it: missing={{{name!r}: [{code:g}]}} "
                f"(--missing {name}={code:g})."
            )
