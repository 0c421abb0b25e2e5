"""What a comparison asks, from the columns of the list of scans to a design by subject."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from decursus import manifold
from decursus.base.errors import InputError, check_choice, within
from decursus.base.notes import Note
from decursus.cohort.cells.covariates import read_covariate
from decursus.cohort.cells.numbers import decimal_mark
from decursus.cohort.columns import find
from decursus.cohort.formulas import factors, learn_covariates
from decursus.cohort.visits.subjects import named
from decursus.imaging.analysis.occasions import own_slopes, varying
from decursus.imaging.scans.listing import Scans, read_covariates, read_labels
from decursus.manifold.core.inputs import COLLINEAR, explained
from decursus.manifold.inference.designs import FEWEST_SPARE

MOST_GROUPS = 20  # each gets maps of its own, and a column with more holds no groups
FEWEST = 2 + FEWEST_SPARE  # subjects, for the simplest design
ENTRY = "entry"  # a covariate that every study has: the time of each subject's first scan


class Groups(NamedTuple):
    """All labels of a column, each subject's among them or −1, and those that are compared."""

    labels: list[str]
    of_subject: np.ndarray
    compared: list[int]


class Question(NamedTuple):
    """Tables with a row for each subject who takes part, whose numbers are their index."""

    title: str
    tested: pd.DataFrame
    others: pd.DataFrame
    groups: Groups | None = None
    notes: Sequence[Note] = ()

    @property
    def is_pair(self) -> bool:
        """Whether it is only that of how two groups differ."""
        return self.groups is not None and len(self.groups.compared) == 2 and self.others.empty


class Blocks(NamedTuple):
    sites: str | None
    families: str | None


def with_entry(scans: Scans) -> Scans:
    if find(scans.table.columns, ENTRY):
        return scans
    return scans.with_columns(
        **{ENTRY: scans.table["time"].groupby(scans.subject).transform("min")}
    )


def ask(scans: Scans, group: str | None, between: Sequence[str], against: str | None) -> Question:
    """Groups, a predictor, or with both whether its slope differs between the groups."""
    if not group:
        x = _numbers(scans, str(against)).dropna().to_frame()
        return Question(
            str(against), x, x.iloc[:, :0], notes=_lacking(scans, x.index, [x.columns[0]])
        )
    groups = _read_groups(scans, group, between)
    who = np.flatnonzero(np.isin(groups.of_subject, groups.compared))
    columns = {
        f"{group}={groups.labels[k]}": groups.of_subject[who] == k for k in groups.compared[1:]
    }
    members, known = pd.DataFrame(columns, who, dtype=float), np.flatnonzero(groups.of_subject >= 0)
    if not against:
        return Question(
            group, members, members.iloc[:, :0], groups, _lacking(scans, known, [group])
        )
    x = _numbers(scans, against).dropna()
    others = members.join(x, how="inner")
    slopes = others[members.columns].mul(others[against], axis=0).add_suffix(f":{against}")
    notes = _lacking(scans, np.intersect1d(known, x.index), [group, against])
    return Question(f"{group}:{against}", slopes, others, groups, notes)


def ask_formula(scans: Scans, formula: str, test: str | None) -> Question:
    """One term given the others, but for those that contain it, as in a type II analysis."""
    names = list(dict.fromkeys(each.name for each in factors(formula, None).values()))
    table = pd.DataFrame({name: _values(scans, name) for name in names}).dropna()
    check_count(len(table), f" with values of {', '.join(names)}")
    learned = learn_covariates(formula, table)
    centre, spread = np.array(list(learned.columns.values())).T
    x = learned.design(table, len(table)).T * spread + centre
    columns = pd.DataFrame(x, table.index, list(learned.columns))
    parts = {term: set(term.split(":")) for term in learned.terms}
    top = [term for term in parts if len(parts[term]) == max(map(len, parts.values()))]
    if test is None and len(top) > 1:
        raise InputError(f"Say which term to test with test= (--test): {', '.join(parts)}.")
    wanted = {each.strip() for each in (test or top[0]).split(":")}
    term = next((term for term in parts if parts[term] == wanted), str(test))
    check_choice("term of the formula named", term, parts)
    notes = _lacking(scans, table.index, names)
    if above := [other for other in parts if parts[other] > wanted]:
        notes.append(Note(t"The test of {term:public} leaves out {', '.join(above):public}."))
    rest = [k for other in parts if not parts[other] >= wanted for k in learned.terms[other]]
    return Question(term, columns.iloc[:, learned.terms[term]], columns.iloc[:, rest], None, notes)


def check_count(count: int, which: str = "") -> None:
    if count < FEWEST:
        raise InputError(
            f"There {'is only one subject' if count == 1 else f'are only {count} subjects'}"
            f"{which}. Whole subjects are permuted, so a test needs at least {FEWEST}, however "
            "many scans each has. The fit's sub-*_rate maps describe single subjects."
        )


def nuisance(scans: Scans, who: np.ndarray, names: Sequence[str], *, slopes: bool) -> pd.DataFrame:
    """Covariates at the first scans of these subjects, less any that add nothing.

    What a covariate that changes adds to a subject's rate goes by their slope of it, so with
    `slopes` that is a column too.
    """
    own = scans.take(np.isin(scans.subject, who))
    changing, first = varying(scans, names), [rows[0] for rows in own.rows]
    table = read_covariates(own, [name for name in names if name not in changing]).iloc[first]
    table, extra = table.set_axis(who), read_covariates(scans, changing)
    more = extra.iloc[[scans.rows[k][0] for k in who]].set_axis(who)
    if slopes:
        change = pd.DataFrame(own_slopes(scans, extra.to_numpy(float)), columns=extra.columns)
        more = more.join(change.add_prefix("change of "))
    return with_useful(table, more)


def with_useful(table: pd.DataFrame, more: pd.DataFrame) -> pd.DataFrame:
    """With those further columns that the table does not already explain."""
    idle = explained(np.column_stack([table, more]).astype(float), 10 * COLLINEAR)
    return pd.concat([table, more.loc[:, ~idle[len(table.columns) :]]], axis=1)


def design_of(
    scans: Scans, question: Question, covariates: pd.DataFrame, blocks: Blocks
) -> manifold.LinearDesign:
    """For the subjects that `covariates` has."""
    who = covariates.index
    tested, others = (
        question.tested.loc[who],
        pd.concat([question.others.loc[who], covariates], axis=1),
    )
    check_independent(tested, others)
    labels = {kind: _blocks(scans, name, who) for kind, name in blocks._asdict().items() if name}
    within_what = "".join(
        f", with {name!r} as {kind}" for kind, name in blocks._asdict().items() if name
    )
    with within(f"the test of {question.title!r}{within_what}"):
        return manifold.linear_design(tested, others, **labels)


def check_independent(tested: pd.DataFrame, others: pd.DataFrame) -> None:
    """Name the columns that one of them follows from."""
    columns = pd.concat([others, tested], axis=1)
    x, names = columns.to_numpy(float), list(columns)
    if len(x) < len(names) + 1 + FEWEST_SPARE:
        raise InputError(
            f"There are {len(x)} subjects to test, and a design with {len(names)} columns needs "
            f"at least {len(names) + 1 + FEWEST_SPARE}. Use fewer covariates or groups."
        )
    if not (idle := explained(x, COLLINEAR)).any():
        return
    k, centred = int(idle.argmax()), x - x.mean(axis=0)
    if np.ptp(x[:, k]) <= COLLINEAR * np.abs(x[:, k]).max():
        raise InputError(f"{names[k]!r} is the same for all subjects who can be tested.")
    parts = np.linalg.lstsq(centred[:, :k], centred[:, k])[0] * x[:, :k].std(axis=0)
    causes = " and ".join(repr(names[j]) for j in np.flatnonzero(abs(parts) > 1e-4 * x[:, k].std()))
    raise InputError(
        f"The design is collinear: {names[k]!r} follows from {causes}, so their effects cannot be "
        "told apart. Leave one of them out."
    )


def _labels(scans: Scans, name: str) -> pd.Series:
    """A column's text for each subject."""
    own = read_labels(scans, name).groupby(scans.subject)
    if (varies := own.nunique() > 1).any():
        raise InputError(
            f"Column {name!r} changes within {named(np.array(scans.ids)[varies])}. Whole subjects "
            "are permuted, so give each one value, such as that at their first scan. Only "
            f"covariates may change, and {ENTRY!r} is the time of the first scan."
        )
    return own.first().rename(name)


def _values(scans: Scans, name: str) -> pd.Series:
    text = _labels(scans, name)
    cells = text.set_axis([f"of {each}" for each in scans.ids])
    return read_covariate(cells, decimal=decimal_mark([text]))


def _numbers(scans: Scans, name: str) -> pd.Series:
    values = _values(scans, name)
    if not pd.api.types.is_numeric_dtype(values):
        raise InputError(f"Column {name!r} holds groups, not numbers. Give it as group= (--group).")
    return values.rename(name)


def _blocks(scans: Scans, name: str, who: pd.Index) -> np.ndarray:
    labels = _labels(scans, name)[who]
    if labels.isna().any():
        lacking = np.array(scans.ids)[who[labels.isna()]]
        raise InputError(
            f"Column {name!r} is missing for {named(lacking)}. Fill it in, with a label of their "
            "own for anyone who is alone."
        )
    return labels.to_numpy(object)


def _lacking(scans: Scans, kept: pd.Index | np.ndarray, names: Sequence[str]) -> list[Note]:
    lacking, what = np.delete(scans.ids, kept), " or ".join(map(repr, names))
    return [Note(t"Left out {named(lacking)}, with no {what:public}.")] if len(lacking) else []


def _read_groups(scans: Scans, name: str, between: Sequence[str]) -> Groups:
    index, distinct = pd.factorize(_labels(scans, name), sort=True)
    labels, between = distinct.tolist(), [str(each) for each in between]
    if not 2 <= len(labels) <= MOST_GROUPS:
        raise InputError(
            f"Column {name!r} has {len(labels):,} group(s): {', '.join(labels[:MOST_GROUPS])}. "
            f"Give a column of 2 to {MOST_GROUPS}, or one of numbers as against= (--against)."
        )
    if len(between) == 1 or len(set(between)) < len(between):
        raise InputError("between= (--between A,B) takes two or more different groups.")
    for label in between or labels:
        check_choice(f"group in {name!r} named", label, labels)
        if np.sum(index == labels.index(label)) < 2:
            raise InputError(f"The group {label!r} has one subject, and a test needs two or more.")
    return Groups(labels, index, [labels.index(label) for label in between or labels])
