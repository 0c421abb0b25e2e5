"""A BIDS folder as a table of scans."""

import re
from glob import escape
from pathlib import Path

import pandas as pd

from decursus.base.errors import InputError, within
from decursus.cohort.cells import as_text, is_missing
from decursus.cohort.columns import column, find
from decursus.cohort.tables import read_table


def bids_table(
    folder: Path, suffix: str, time: str | None, *, elapsed: str | None
) -> tuple[pd.DataFrame, str]:
    """A row a scan with what the folder says of its subject and session, and the time column."""
    files = sorted(
        file
        for ending in (".nii", ".nii.gz")
        for file in folder.glob(f"sub-*/ses-*/anat/sub-*_{escape(suffix)}{ending}")
    )
    if not files:
        raise InputError(
            f"{folder} has no sub-*/ses-*/anat/*_{suffix}.nii[.gz]. Give a BIDS folder with "
            "sessions, the folder that register wrote, or a table of scans."
        )
    people = _rows(folder / "participants.tsv", "participant_id")
    subjects = {file.parents[2] for file in files}
    sessions = {s.name: _rows(s / f"{s.name}_sessions.tsv", "session_id") for s in subjects}
    visits = []
    kinds: dict[Path, tuple[str, Path]] = {}
    for file in files:
        subject, session = file.parents[2].name, file.parents[1].name
        # Runs repeat one measurement. Other entities change the contrast, and with it the shape.
        kind = re.sub(r"_run-\d+", "", file.name), file
        if (other := kinds.setdefault(file.parent, kind))[0] != kind[0]:
            raise InputError(
                f"{other[1]} and {file} are different kinds of scan from one session. "
                "List those to use in a table of subject, time and path."
            )
        visits.append({"participant_id": subject, "session_id": session})
        visits[-1] |= sessions[subject].get(session, {}) | {"path": str(file)}
    timed = pd.DataFrame(visits)
    candidates = [elapsed or time] if elapsed or time else ["age", "acq_time"]
    known = [
        name
        for name in candidates
        if name and find(timed.columns, name) and not is_missing(as_text(column(timed, name))).all()
    ]
    if not known:
        raise InputError(
            f"No sub-*/sub-*_sessions.tsv in {folder} has {' or '.join(map(repr, candidates))}, "
            "and labels such as ses-02 are not times. Add the column, or name another with "
            "time= (--time)."
        )
    rows = [people.get(visit["participant_id"], {}) | visit for visit in visits]
    table = pd.DataFrame(rows, index=["/".join(file.parts[-4:-2]) for file in files])
    if not elapsed:
        # A participant's one age must not stand in for that of a session which has none.
        table[find(timed.columns, known[0])] = column(timed, known[0]).to_numpy()
    return table.fillna(""), (time or "age") if elapsed else known[0]


def _rows(path: Path, key: str) -> dict[str, dict[str, str]]:
    if not path.exists():
        return {}
    with within(path):
        table = read_table(path, expect=[key])
        labels = column(table, key)
    if labels.duplicated().any():
        raise InputError(f"{path} lists {labels[labels.duplicated()].iloc[0]} twice. Keep one row.")
    prefix = f"{'sub' if key == 'participant_id' else 'ses'}-"
    records = table.drop(columns=find(table.columns, key)).to_dict("index").values()
    names = [prefix + label.removeprefix(prefix) for label in labels]
    return dict(zip(names, records or [{}] * len(names), strict=True))
