"""The list of a study's images: who, when, and which file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.base.notes import Note
from decursus.cohort import read_cohort
from decursus.cohort.cells.covariates import read_covariate, read_groups
from decursus.cohort.cells.numbers import decimal_mark
from decursus.cohort.cells.text import as_text, is_missing
from decursus.cohort.columns import TEXT, Names, as_names, check_role, column, find, fold
from decursus.cohort.formulas import coded
from decursus.cohort.io.tables import Source, is_file, read_table
from decursus.cohort.visits.subjects import named
from decursus.imaging.runtime.results import MANIFEST, Results, file_label
from decursus.imaging.scans.bids import SUBJECT
from decursus.imaging.scans.timing import Options, bids_table

ROLES = ("subject", "time", "path")
FILES = ("affine", "mask")  # optional columns that name files too
_ROW = "row of the scan"


@dataclass(frozen=True, eq=False)
class Scans:
    """A row a scan, by subject and time: `subject`, `time`, `path`, and the user's other columns.

    `registration` is the result of `register`, if the paths are its warps.
    """

    table: pd.DataFrame
    unit: str
    origin: str
    notes: tuple[str, ...] = ()
    source: Path | None = None
    registration: Results | None = None
    trusts_paths: bool = False

    @property
    def subject(self) -> np.ndarray:
        """Each scan's subject, numbered from 0."""
        return pd.factorize(self.table["subject"])[0]

    @property
    def rows(self) -> list[list[int]]:
        """Each subject's scans."""
        return [rows.tolist() for rows in self.table.groupby(self.subject).indices.values()]

    @property
    def followed(self) -> np.ndarray:
        """Which subjects have scans at two times."""
        return self.table["time"].groupby(self.subject).nunique().to_numpy() > 1

    @property
    def ids(self) -> list[str]:
        return self.table["subject"].unique().tolist()

    @property
    def stems(self) -> list[str]:
        """Each subject's part of a file name."""
        return [f"sub-{each}" for each in file_label([i.removeprefix("sub-") for i in self.ids])]

    @property
    def fingerprint(self) -> str:
        """The same for lists whose rows have the same subjects, times and files."""
        rows = self.table[list(ROLES)].to_csv(index=False, lineterminator="\n")
        return sha256(rows.encode()).hexdigest()

    def take(self, chosen: np.ndarray) -> Scans:
        return replace(self, table=self.table[chosen].reset_index(drop=True))

    def joined(self, earlier: pd.DataFrame) -> Scans:
        """With those of a study's rows that are of the same subjects, and are not listed here."""
        own = earlier[earlier["subject"].isin(self.ids)]
        absent = ~own["path"].isin(self.table["path"])
        starts = own["subject"][absent & ~own["subject"].duplicated()]
        if self.origin == "the first visit" and len(starts):
            raise InputError(
                "Times count from each subject's first scan, so list that of "
                f"{named(starts.tolist())} too."
            )
        if absent.any() and ("affine" in own) != ("affine" in self.table):
            raise InputError(
                "Give the new scans a column 'affine' just if the study's list has one."
            )
        table = pd.concat([own[absent], self.table]).fillna(dict.fromkeys(FILES, ""))
        place = pd.Index(self.ids).get_indexer(table["subject"])
        order = np.lexsort((table["path"].to_numpy(str), table["time"], place))
        return replace(self, table=table.iloc[order].reset_index(drop=True))

    def with_columns(self, **columns: pd.Series) -> Scans:
        return replace(self, table=self.table.assign(**columns))

    def columns(self, names: Sequence[str]) -> pd.DataFrame:
        """The subjects and these columns, as text."""
        return self.table[["subject"]].assign(**{name: read_labels(self, name) for name in names})

    def check_several(self) -> None:
        if len(self.table) < 2:
            raise InputError("The list names fewer than two files. A study needs more.")

    def check_clock(self, study: Scans) -> None:
        """New scans must count time as the study does."""
        if (self.unit, self.origin) != (study.unit, study.origin):
            raise InputError(
                f"These times are in {self.unit} since {self.origin}, and the study's in "
                f"{study.unit} since {study.origin}. Give the same time options as for the study."
            )

    def describe(self) -> dict[str, Any]:
        """What every record of results says about its scans."""
        counts = {"scans": len(self.table), "subjects": len(self.ids)}
        return counts | {"time_unit": self.unit, "time_origin": self.origin}


def read_scans(
    source: Scans | Source,
    *,
    subject: str = "subject",
    time: str | None = None,
    path: str = "path",
    suffix: str = "T1w",
    sheet: str | None = None,
    encoding: str | None = None,
    trust: Names = (),
    **spelling: Any,
) -> Scans:
    """Read a table with a row a scan, a BIDS folder, or the folder that `register` wrote.

    Args:
        subject, time, path: The columns. Relative paths start from the table's folder. In BIDS,
            time comes from `age` and `acq_time` together, unless it names one of them.
        suffix: Which of the anatomical images of a BIDS folder to take, as in `"acq-mprage_T1w"`.
        trust: Columns that are meant as they stand: that of times, however implausible, and that
            of paths, even if their names are those of inverse warps.
        spelling: `time_unit`, `birth`, `elapsed`, `elapsed_unit`, `missing`, `decimal` and
            `date_order`, as in `read_cohort`, which also has `sheet` and `encoding`.
    """
    if isinstance(source, Scans):
        return source
    file = Path(source).expanduser().absolute() if is_file(source) else None
    if file and file.is_dir() and (file / MANIFEST).exists():
        file = Results.open(file, "register").folder / "scans.csv"
    trusted = as_names(trust)
    spelling["trust"] = [name for name in trusted if fold(name) != fold(path)]
    if file and file.is_dir():
        timed = bids_table(file, suffix, time, spelling, encoding)
        scans = _read(timed.table, file, (SUBJECT, timed.time, "path"), timed.spelling)
        origin, notes = timed.origin or scans.origin, (*scans.notes, *timed.notes)
        scans = replace(scans, origin=origin, notes=notes)
    elif file and file.name == "scans.csv" and (file.parent / MANIFEST).exists():
        scans = _read_again(file, (subject, time or "time", path), spelling)
    else:
        names = (subject, time or "time", path)
        table = read_table(file or source, expect=names, sheet=sheet, encoding=encoding)
        scans = _read(table, file.parent if file else Path.cwd(), names, spelling)
    listed = file if file and file.is_file() else None
    return replace(scans, source=listed, trusts_paths=len(spelling["trust"]) < len(trusted))


def _read_again(file: Path, names: tuple[str, ...], spelling: Options) -> Scans:
    """The list that an earlier step wrote, whose times were checked when they were first read."""
    earlier, own_times = Results.open(file.parent), names[1] == "time"
    spelling = {**spelling, "trust": ["time"]} if own_times else spelling
    scans = _read(read_table(file, expect=names), file.parent, names, spelling)
    if own_times and not spelling.get("time_unit"):
        record = earlier.record
        scans = replace(scans, unit=record["time_unit"], origin=record["time_origin"])
    return replace(scans, registration=earlier if earlier.record["command"] == "register" else None)


def _read(table: pd.DataFrame, folder: Path, names: tuple[str, ...], spelling: Options) -> Scans:
    subject, time, path = names
    for role, name in zip(ROLES, names, strict=True):
        check_role(table, name, role)
    paths = as_text(column(table, path))
    absent = is_missing(paths)
    if absent.all():
        raise InputError(f"Column {path!r} names no file.")
    if (~absent).sum() == 1:  # a new scan to score. A cohort needs two values, so it stands twice
        twice = table.iloc[np.flatnonzero(~absent).repeat(2)].reset_index(drop=True)
        scans = _read(twice, folder, names, spelling)
        return replace(scans.take(np.arange(2) == 0), notes=())
    # With each scan's row as its one marker, times and subjects are read as in any other table.
    numbered = table.assign(**{_ROW: np.where(absent, np.nan, np.arange(len(table)) + 0.5)})
    options = {**spelling, "trust": (*as_names(spelling.get("trust") or ()), _ROW)}
    cohort = read_cohort(numbered, subject=subject, time=time, markers=[_ROW], **options)
    rows = cohort.values[:, 0].astype(int)
    notes = list(cohort.notes)
    dated = ~is_missing(as_text(column(table, time)))
    if (unscanned := absent & dated).any():
        notes.append(Note(t"Left out {unscanned.sum():,} row(s) with no file in {path!r:public}."))
    found = {
        "subject": as_text(pd.Series(cohort.ids)).to_numpy(object)[cohort.subject],
        "time": cohort.time,
        "path": [str(_locate(folder, text)) for text in paths.iloc[rows]],
    }
    if repeats := pd.Series(found["path"]).duplicated().sum():
        notes.append(Note(t"{repeats:,} row(s) name a file that another row has too."))
    used = {find(table.columns, name) for name in (subject, path)}
    used |= {find(table.columns, time)} if fold(time) == "time" else set()
    others = table.iloc[rows].loc[:, [name not in used for name in table.columns]]
    others = others.rename(columns=lambda name: f"given {name}" if fold(name) in ROLES else name)
    for role in FILES:
        if given := find(others.columns, role):
            texts = as_text(others.pop(given))
            found[role] = np.where(is_missing(texts), "", [str(_locate(folder, t)) for t in texts])
    frame = pd.concat([pd.DataFrame(found), others.reset_index(drop=True)], axis=1)
    # Paths break ties in time, so that the order of rows changes nothing.
    order = np.lexsort((found["path"], cohort.time, cohort.subject))
    layout = cohort.layout
    unit = "years" if layout.origin == "birth" and not layout.time_unit else layout.unit
    return Scans(frame.iloc[order].reset_index(drop=True), unit, layout.origin, tuple(notes))


def _locate(folder: Path, text: str) -> Path:
    """A listed file. A list typed on Windows has backslashes."""
    typed = folder / Path(text).expanduser()
    return typed if "\\" not in text or typed.exists() else folder / text.replace("\\", "/")


def read_labels(scans: Scans, name: str) -> pd.Series:
    """A column as text for each scan. A subject's one value need not be on all their rows."""
    text = read_groups(column(scans.table, name)).astype(TEXT)
    own = text.groupby(scans.subject)
    return text.fillna(own.transform("first").where(own.transform("nunique") == 1))


def read_covariates(scans: Scans, names: Sequence[str]) -> pd.DataFrame:
    """Numbers for each scan. Categories become indicators of all but the first."""
    columns: dict[str, np.ndarray] = {}
    for name in as_names(names):
        text = read_labels(scans, name)
        if text.isna().any():
            lacking = scans.table["subject"][text.isna()].unique()
            raise InputError(f"Column {name!r} is missing for {named(lacking)}. Fill it in.")
        if text.nunique() == 1:
            raise InputError(f"Column {name!r} is the same for all. Leave it out.")
        cells = text.set_axis("of " + scans.table["subject"])
        columns |= coded(name, read_covariate(cells, decimal=decimal_mark([text])))
    return pd.DataFrame(columns, index=scans.table.index)
