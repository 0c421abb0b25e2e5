"""What a BIDS folder says of its sessions, gathered from all the files that may say it."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from decursus.base.errors import InputError, within
from decursus.cohort.columns import column, find, fold
from decursus.cohort.io.tables import read_table

SUBJECT, SESSION = "participant_id", "session_id"
_PREFIXES = {SUBJECT: "sub-", SESSION: "ses-"}

type _Row = dict[str, str]


class Level(NamedTuple):
    """The cells of one kind of table for each session, and the `Units` that its sidecars give."""

    cells: pd.DataFrame
    units: pd.DataFrame


class Sessions(NamedTuple):
    """All have a row a session, named as in sub-01/ses-2, also for those without an image."""

    people: Level
    own: Level
    scans: Level


def session_of(image: Path) -> str:
    return "/".join(image.parts[-4:-2])


def read_sessions(folder: Path, images: Sequence[Path], encoding: str | None) -> Sessions:
    rows, units = cache(partial(_rows, encoding=encoding)), cache(_units)
    people, shared = rows(folder / "participants.tsv"), rows(folder / "sessions.tsv")
    names, found = {image.name for image in images}, {}
    for home in sorted({image.parents[2] for image in images}):
        subject, listed = home.name, rows(home / f"{home.name}_sessions.tsv")
        sessions = {each.name for each in home.glob("ses-*/")} | {each for _, each in listed}
        for session in sorted(sessions | {each for who, each in shared if who == subject}):
            key, scans = (subject, session), home / session / f"{subject}_{session}_scans.tsv"
            # A participants file may have a row a session, and its ages are then the sessions'.
            own = people.get(key, {}) | shared.get(key, {}) | listed.get(key, {})
            found[f"{subject}/{session}"] = (
                people.get((subject, ""), {}),
                units(folder / "participants.json"),
                own | {SUBJECT: subject, SESSION: session},
                units(folder / "sessions.json") | units(home / f"{subject}_sessions.json"),
                _scan_row(scans, names),
                units(folder / "scans.json") | units(scans.with_suffix(".json")),
            )
    frames = [_frame(each, found) for each in zip(*found.values(), strict=True)]
    return Sessions(Level(*frames[:2]), Level(*frames[2:4]), Level(*frames[4:]))


def _frame(rows: Sequence[_Row], index: Iterable[str]) -> pd.DataFrame:
    """One file's Age is another's age."""
    spelling: dict[str, str] = {}
    alike = [{spelling.setdefault(fold(k), k): x for k, x in row.items()} for row in rows]
    return pd.DataFrame(alike, index=list(index), dtype=object).fillna("")


def _rows(path: Path, encoding: str | None) -> dict[tuple[str, str], _Row]:
    """By subject and session. The session is empty in a table with a row a participant."""
    lines = path.read_bytes().strip().splitlines() if path.exists() else []
    if len(lines) < 2 or not any(re.search(rb"[\t,;|]", line) for line in lines):
        return {}  # labels alone, which the folders have too
    of_people, of_one = path.name == "participants.tsv", path.name.startswith("sub-")
    with within(path):
        table = read_table(path, expect=[SESSION if of_one else SUBJECT], encoding=encoding)
        subjects = [path.parent.name] * len(table) if of_one else _labels(table, SUBJECT)
        repeated = len(set(subjects)) < len(subjects) and find(table.columns, SESSION)
        sessions = _labels(table, SESSION) if repeated or not of_people else [""] * len(table)
    keys = pd.MultiIndex.from_arrays([subjects, sessions])
    if keys.has_duplicates:
        twice = " ".join(keys[keys.duplicated()][0]).strip()
        raise InputError(f"{path} lists {twice} twice. Keep one row.")
    labels = {find(table.columns, name) for name in _PREFIXES}
    cells = [{k: x for k, x in row.items() if k not in labels} for row in table.to_dict("records")]
    return dict(zip(keys, cells, strict=True))


def _labels(table: pd.DataFrame, name: str) -> list[str]:
    return [_PREFIXES[name] + label.removeprefix(_PREFIXES[name]) for label in column(table, name)]


def _scan_row(path: Path, images: set[str]) -> _Row:
    """Each column's entry for one of the images, or else for another file of the session.

    Runs thus share one time. The minutes between them would give a slope of pure noise.
    """
    if not path.exists():
        return {}
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    rows = list(csv.DictReader(lines, delimiter="\t", restval=""))
    rows.sort(key=lambda row: Path(row.get("filename", "")).name in images)
    return {k: x for row in rows for k, x in row.items() if k and x.strip() not in {"", "n/a"}}


def _units(path: Path) -> _Row:
    if not path.exists():
        return {}
    try:
        sidecar = json.loads(path.read_text(encoding="utf-8-sig", errors="replace") or "{}")
        fields = {name: about for name, about in sidecar.items() if isinstance(about, dict)}
    except (ValueError, AttributeError) as error:
        raise InputError(f"{path} is not a JSON object ({error}). Mend or remove it.") from None
    return {k: str(x) for k, each in fields.items() if (x := each.get("Units", each.get("units")))}
