"""A long table that would be read as one marker, with all of its tests pooled."""

import re
from collections.abc import Callable
from functools import cache, partial
from itertools import compress, filterfalse

import pandas as pd

from decursus.base.errors import InputError, listed
from decursus.cohort.cells.numbers import is_numeric, parse_numbers
from decursus.cohort.cells.text import as_text
from decursus.cohort.cohort import Cohort
from decursus.cohort.columns import MAYBE_TESTS, TESTS, column, find, fold, has_word, may_matter
from decursus.cohort.limits import MAX_MARKERS
from decursus.cohort.visits.rows import Rows

_VALUE = (
    r"a?val|\w*values?|value(num|asnumber)|\w*results?|score|measure(ment)?|p?chg|..(stres.|orres)"
)
_REPEAT = (
    r"eye|side|laterality|hand|ear|rep(licate|eat)?|run|trial|rater|reader|observer|"
    r"a?vis(it|code)?|session|date|time|day"
)
_SIDES = {"l", "r", "left", "right", "od", "os"}
MANY_TIED = 0.1  # of the visits, sharing their time with the next
TELLS_APART = 0.9  # of the rows that share a time, a column of tests separates nearly all
EXPLAINS = 0.6  # of the spread in rank, it explains more than a side or a repeat would


def check_not_pooled(
    cohort: Cohort, rows: Rows, whole: Callable[[], pd.DataFrame] | None = None
) -> None:
    """`whole` gives a file again with the columns that were skipped, and is called on suspicion."""
    if rows.long:
        return
    layout, table, ties = cohort.layout, rows.table, cohort.ties
    many_tied = len(ties) > MANY_TIED * len(cohort.time)
    names = [name for name in cohort.markers if _is_generic(name)]
    if many_tied:  # a weight that is repeated on each row of a visit is no column of values
        differs = (abs(cohort.values[ties + 1] - cohort.values[ties]) > 0).any(axis=0)
        names = list(compress(cohort.markers, differs)) or names
    names = [name for name in names if find(table.columns, name)]
    if not names:
        return
    if many_tied and whole:
        table = whole().reindex(table.index)
    roles = (*layout.subject, *layout.time_columns, *filterfalse(may_matter, cohort.markers))
    taken = {find(table.columns, x) for x in (*roles, *layout.varying, *layout.treatment_columns)}

    @cache
    def values(name: str) -> pd.Series:
        return pd.Series(parse_numbers(column(rows.table, name), decimal=rows.decimal).values)

    for other, entries in table.items():
        if other in taken or has_word(other, _REPEAT) or not (many_tied or may_matter(other)):
            continue
        test, labels = pd.factorize(as_text(entries) if entries.dtype == object else entries)
        if not 1 < len(labels) <= MAX_MARKERS or {str(x).lower() for x in labels} <= _SIDES:
            continue
        # Nor is what goes with the test, such as its upper limit of normal.
        free = [name for name in names if values(name).groupby(test).nunique().max() > 1]
        if not free or (name := next(filter(_is_generic, free), free[0])) in cohort.trusted:
            continue
        visits = pd.DataFrame(
            {"subject": rows.subject, "time": rows.recorded, "value": values(name), "test": test}
        ).dropna()
        is_text, generic = not is_numeric(entries), _is_generic(name)
        # Several columns of values are a wide table's, unless the tests are named and unalike.
        wide = len(free) > 1 and not generic
        if wide and not (is_text and has_word(other, TESTS) and _explains(visits, ["subject"])):
            continue
        judge = partial(_parts_ties, generic=generic) if many_tied else _takes_turns
        if judge(visits, other, is_text):
            raise InputError(
                f"Column {name!r} seems to hold several markers, which column {other!r} names "
                f"({listed(labels, 3)}). Read them apart with marker_column={other!r}, "
                f"value_column={name!r} (--marker-column, --value-column), or keep the rows of "
                f"one. If they are all one marker, say so with trust={name!r} (--trust)."
            )


def _is_generic(name: str) -> bool:
    return bool(re.fullmatch(_VALUE, fold(name))) or has_word(name, "val")


def _parts_ties(visits: pd.DataFrame, name: str, is_text: bool, *, generic: bool) -> bool:
    """Whether the rows of one subject and time are different tests. `generic` is as in "value"."""
    tied = visits[visits.duplicated(["subject", "time"], keep=False)]
    still = tied.duplicated(["subject", "time", "test"], keep=False).mean()
    if is_text and has_word(name, TESTS):
        return bool(still < 1)
    # Tests are the same for all subjects, as the label of a sample or of a centre is not.
    shared = tied.groupby("test").subject.nunique().median() >= max(2, tied.subject.nunique() / 4)
    if not still <= 1 - TELLS_APART or not (shared or tied.subject.nunique() == 1):
        return False
    named = has_word(name, f"{TESTS}|{MAYBE_TESTS}")
    throughout = generic and is_text and len(tied) > TELLS_APART * len(visits)
    return bool(named or throughout or _explains(tied, ["subject", "time"]))


def _takes_turns(visits: pd.DataFrame, name: str, is_text: bool) -> bool:
    """Whether a subject's rows go back and forth between tests, as between states they do not."""
    ordered = visits.sort_values(["subject", "time"])
    runs = ordered[ordered[["subject", "test"]].diff().ne(0).any(axis=1)]
    if not is_text or not runs.duplicated(["subject", "test"]).any():
        return False
    return has_word(name, TESTS) or (2 * len(runs) > len(visits) and _explains(visits, ["subject"]))


def _explains(visits: pd.DataFrame, within: list[str]) -> bool:
    rank = visits.value.rank()
    rank -= rank.groupby([visits[name] for name in within]).transform("mean")
    between = rank.groupby(visits.test).transform("mean")
    return bool((between**2).sum() > EXPLAINS * (rank**2).sum())
