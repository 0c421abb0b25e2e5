"""Where the table lies in a grid of text: which row names the columns, and which hold data."""

import re
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from decursus.base.files import ESCAPED
from decursus.cohort.columns import TEXT, fold, may_matter
from decursus.cohort.limits import HEADER_WITHIN


class Wanted(NamedTuple):
    """The columns that a reader looks for, and whether it has no use for others."""

    names: Sequence[str]
    only: bool

    def among(self, row: Iterable[str]) -> int:
        return len({fold(cell) for cell in row} & {fold(name) for name in self.names})

    def choose(self, header: Sequence[str]) -> dict[int, str]:
        """Names by position. If a wanted one is absent, all are kept for the message to list."""
        named = {position: name for position, name in enumerate(header) if name}
        wanted = {fold(name) for name in self.names}
        if not self.only or self.among(header) < len(wanted):
            return named
        return {
            position: name
            for position, name in named.items()
            if fold(name) in wanted or may_matter(name)
        }


def find_header(rows: Sequence[Sequence[str]], wanted: Wanted) -> tuple[int, dict[int, str]]:
    """The first row with most wanted names, or else the first well-filled one, and its columns.

    Of a header in two rows, that is the second.
    """
    tops = [_clean(pa.array(row, pa.string())).to_pylist() for row in rows[:HEADER_WITHIN]]
    filled = [len(row) - row.count("") for row in tops]
    scores = [(wanted.among(row), 2 * n > max(filled)) for row, n in zip(tops, filled, strict=True)]
    header = scores.index(max(scores))
    for last in (header + 1, header):
        if 0 < last < len(tops) and _are_one_header(
            tops[last - 1], tops[last], wanted, last > header
        ):
            return last, wanted.choose(join_rows(tops[last - 1], tops[last], wanted))
    return header, wanted.choose(tops[header])


def _are_one_header(upper: list[str], lower: list[str], wanted: Wanted, found_upper: bool) -> bool:
    """Whether the names need both rows. A title above them, or units below, add none."""
    if len(upper) != len(lower) or len(upper) - upper.count("") < 2 or not any(lower):
        return False
    if any(re.fullmatch(r"[-+<>]?\d[-\d.,/: TZ]*", cell) for cell in upper + lower):
        return False
    joined, pairs = join_rows(upper, lower, wanted), list(zip(upper, lower, strict=True))
    if wanted.among(joined) > max(wanted.among(upper), wanted.among(lower)):
        return True
    if not found_upper:
        return any(a and not b for a, b in pairs[1:]) or len(set(joined)) > len(set(lower))
    # Below a group's name, which is merged over its columns, stand those of its members.
    grouped = any(b and a in ("", before) for before, (a, b) in zip(upper, pairs[1:], strict=False))
    return grouped and any(wanted.among([a]) and b in ("", a) for a, b in pairs)


def join_rows(upper: Sequence[str], lower: Sequence[str], wanted: Wanted) -> list[str]:
    """One name a column: a wanted one, or else the lower, after its group's if it is not unique."""
    names, group = [], ""
    for top, name in zip(upper, lower, strict=True):
        group = top or group
        both = f"{group} {name}".strip() if name else top
        options = [name, both, top] if lower.count(name) == 1 else [both, top]
        if upper.count(top) > 1:
            options.pop()
        names.append(next((x for x in options if wanted.among([x])), options[0] or top))
    return names


def as_table(columns: Sequence[pa.Array], names: Sequence[str], rows: np.ndarray) -> pd.DataFrame:
    """The text below a header, without blank rows or the header repeated."""
    if not names:
        return pd.DataFrame()
    columns = [_clean(column) for column in columns]
    blank, again = (
        reduce(pc.and_, map(pc.equal, columns, cells, strict=True))
        for cells in ([""] * len(names), names)
    )
    data = ~np.asarray(pc.or_(blank, again))
    table = pa.table(columns, names=[str(k) for k in range(len(names))])
    frame = (table if data.all() else table.filter(data)).to_pandas(types_mapper=lambda _: TEXT)
    return frame.set_axis(names, axis=1).set_axis(rows[data])


def _clean(cells: pa.Array) -> pa.Array:
    """Strip padding, quotes that followed a space, and the apostrophe of `write_table`."""
    cells = pc.utf8_trim_whitespace(cells)
    if pc.any(pc.starts_with(cells, "'")).as_py():
        cells = pc.utf8_trim_whitespace(pc.replace_substring_regex(cells, ESCAPED, r"\1"))
    if pc.any(pc.ends_with(cells, '"')).as_py():
        cells = pc.replace_substring_regex(cells, r'^=?"([^"]*)"$', r"\1")
    return cells
