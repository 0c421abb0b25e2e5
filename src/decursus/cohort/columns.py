"""Finding columns by name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from decursus.base.errors import InputError, unknown


def fold(name: str) -> str:
    """A name without the differences that people overlook, such as case and spacing."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def find(names: Iterable[str], name: str) -> str | None:
    """The table's own spelling of `name`, if it is there. An exact match wins."""
    names = list(names)
    matches = [each for each in names if each == name]
    matches = matches or [each for each in names if fold(each) == fold(name)]
    if len(matches) > 1:
        raise InputError(
            f"The table has {len(matches)} columns named {name!r}. Rename all but one."
        )
    return matches[0] if matches else None


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """The column `name`, under that spelling."""
    found = find(table.columns, name)
    if found is None:
        raise wide_table(table.columns, name) or unknown("column", name, table.columns)
    return table[found].rename(name)


def wide_table(names: Iterable[str], wanted: str | None = None) -> InputError | None:
    """The recipe for a table with one column a visit, if it has such columns (for `wanted`)."""
    series: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for name in names:
        if match := re.fullmatch(r"(.+?)([_. -][A-Za-z]{0,5}|)\d+", name):
            series[match[1], match[2]].append(name)
    series = defaultdict(list, {key: each for key, each in series.items() if len(each) > 1})
    for (stem, separator), members in series.items():
        if wanted is None or fold(stem) == fold(wanted):
            stems = [each for each, between in series if between == separator]
            return InputError(
                f"The table looks wide, with a column a visit ({members[0]}, {members[1]}). It "
                f"needs a row a visit: pandas.wide_to_long(table, {stems}, i=SUBJECT_COLUMN, "
                f"j='visit', sep={separator!r}).reset_index()."
            )
    return None
