"""Finding columns by name, and what a column carries from its file."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

import pandas as pd

from decursus.base.errors import InputError, listed, unknown

type Names = str | Sequence[str]

TEXT = pd.StringDtype("pyarrow")
POINTS_MAY_GROUP = "points may group"  # in the `attrs` of a table in which 1.234 is in doubt
WITHIN = "within"  # in the `attrs` of a marker's cells: the long table's column that has them
EPOCH = "epoch"  # in the `attrs` of a table whose format says from when it counts days
SPREADSHEET, STATA_AND_SAS = -25569, -3653  # 1899-12-30 and 1960-01-01, in days since 1970
# CDISC's names: those of ADaM's basic data structure, and of SDTM's findings after their domain.
_STANDARD = r"param(cd)?|aval[cu]?|dtype|basetype|avisit|[a-z]{2}(test(cd)?|stres[ncu]|orresu?)"
# Words in the name of a column that names the tests of any other long table.
TESTS = r"\w*test(cd|code|name|id)?|param\w*|variable|(bio)?marker|analyte|loinc"
MAYBE_TESTS = r"var|measure(ment)?|assay|item(id)?|lab|metric|outcome|endpoint|concept|key|name"
# What follows a marker's name in a wide table: _1, .m12, _bl or just 2.
_VISIT = r"(.+?)(?:([_. -])(?:[a-z]{0,5}\d+|bl|base|baseline|pre|post|fu)|\d+)"


def as_list(given: object) -> list:
    """One thing or several, as several."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def as_names(names: Names) -> tuple[str, ...]:
    return tuple(str(name).strip() for name in as_list(names))


def fold(name: str) -> str:
    """A name without the differences that people overlook, such as case and spacing."""
    return "".join(unicodedata.normalize("NFKC", name).replace("_", "").split()).casefold()


def has_word(name: str, pattern: str) -> bool:
    """Whether a word of a name such as visit_no or VisitNo fits a pattern in lower case."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return any(re.fullmatch(pattern, word.lower()) for word in words)


def may_matter(name: str) -> bool:
    """Whether a column may be needed to read or notice a long table, though nobody named it."""
    return bool(re.fullmatch(_STANDARD, fold(name))) or has_word(name, f"{TESTS}|{MAYBE_TESTS}")


def find(names: Iterable[str], name: str) -> str | None:
    """The table's own spelling of `name`, if it is there. An exact match wins."""
    names, folded = list(names), fold(name)
    matches = [name] * names.count(name) or [each for each in names if fold(each) == folded]
    if len(matches) > 1:
        raise InputError(
            f"The table has {len(matches)} columns named {name!r}. Rename all but one."
        )
    return matches[0] if matches else None


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """The column `name`, under that spelling."""
    if (found := find(table.columns, name)) is not None:
        return table[found].rename(name)
    if wide := wide_table(table.columns, name):
        raise wide
    entries = table.iloc[:500, :100].astype(object).eq(name).sum()
    if tests := list(entries.index[entries > 1]):
        raise InputError(
            f"The table has {name!r} as an entry of column {tests[0]!r}. If it has a row a "
            f"measurement, give marker_column={tests[0]!r} and value_column= (--marker-column, "
            "--value-column)."
        )
    raise InputError(f"{unknown('column', name, table.columns)}{_garbled(table)}")


def check_role(table: pd.DataFrame, name: str, role: str) -> None:
    """Refuse a table without the column that has this role, and name the option for it."""
    if not find(table.columns, name):
        wide = wide_table(table.columns) if role == "time" else None
        raise InputError(
            f"The table has no column {name!r}. Name its {role} column with {role}= (--{role}), "
            f"from: {listed(table.columns)}.{f' {wide}' if wide else _garbled(table)}"
        )


def _garbled(table: pd.DataFrame) -> str:
    """A hint, if the names look like another script read as Western text."""
    odd = re.search("[\x80-\xff\u0152-\u0192\u2013-\u2122]{2}", " ".join(table.columns))
    return " If the names are garbled, give encoding= (--encoding), such as gbk." if odd else ""


def wide_table(names: Iterable[str], wanted: str | None = None) -> InputError | None:
    """The recipe for a table with one column a visit, if it has such columns (for `wanted`)."""
    series: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for name in names:
        if match := re.fullmatch(_VISIT, name, re.IGNORECASE):
            series[match[1], match[2] or ""].append(name)
    repeated = {key: members for key, members in series.items() if len(members) > 1}
    for (stem, separator), members in repeated.items():
        if wanted is None or fold(stem) == fold(wanted):
            stems = [each for each, between in repeated if between == separator]
            suffix = ", suffix='[A-Za-z0-9]+'" if separator else ""
            return InputError(
                f"The table looks wide, with a column a visit ({members[0]}, {members[1]}). It "
                f"needs a row a visit: pandas.wide_to_long(table, {stems}, i=SUBJECT_COLUMN, "
                f"j='visit', sep={separator!r}{suffix}).reset_index()."
            )
    return None
