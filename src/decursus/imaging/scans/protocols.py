"""Which images of a BIDS folder make a study: one kind of scan a session, with its runs."""

from collections import Counter
from glob import escape
from itertools import groupby
from pathlib import Path

from decursus.base.errors import InputError, listed
from decursus.base.notes import Note

type Kind = frozenset[tuple[str, str]]  # entities, such as acq-mprage


def find_images(folder: Path, suffix: str) -> tuple[list[Path], list[Note]]:
    """`suffix` may have entities before it, as in acq-mprage_T1w, or ce-_T1w for no such entity."""
    wanted, ending = _entities(suffix), suffix.rpartition("_")[2]
    images = sorted(
        file
        for extension in (".nii", ".nii.gz")
        for file in folder.glob(f"sub-*/ses-*/anat/sub-*_{escape(ending)}{extension}")
        if all(_entities(file.name).get(key, "") == label for key, label in wanted.items())
    )
    if not images:
        raise InputError(
            f"{folder} has no sub-*/ses-*/anat/*_{suffix}.nii[.gz]. Give a BIDS folder with "
            "sessions, the folder that register wrote, or a table of scans."
        )
    sessions = [list(own) for _, own in groupby(images, lambda file: file.parent)]
    counts = Counter(kind for own in sessions for kind in set(map(_kind, own)))
    everywhere = [kind for kind, count in counts.items() if count == len(sessions)]
    keys = {key for kind in counts for key, _ in kind}
    varying = sorted(key for key in keys if len({dict(kind).get(key) for kind in counts}) > 1)
    choices = {
        kind: "".join(f"{key}-{dict(kind).get(key, '')}_" for key in varying) + suffix
        for kind in counts
    }
    tally = listed(f"{choices[kind]} ({n:,} sessions)" for kind, n in counts.most_common())
    notes = []
    if varying == ["acq"] and len(everywhere) == 1:
        images = [file for file in images if _kind(file) == everywhere[0]]
        taken = choices[everywhere[0]]
        notes.append(Note(t"Took {taken:public}, which every session has, of {tally:public}."))
    elif mixed := [own for own in sessions if len(set(map(_kind, own))) > 1]:
        first, second, *_ = {_kind(file): file for file in mixed[0]}.values()
        raise InputError(
            f"{first} and {second} are different kinds of scan from one session. Choose one with "
            f"suffix= (--suffix): {tally}. Or list those to use in a table of subject, time and "
            "path."
        )
    elif varying:
        notes.append(
            Note(
                t"The sessions have {len(counts):,} kinds of scan, and a change of protocol can "
                t"pass for a change of the brain. To take one, give suffix= (--suffix): "
                t"{tally:public}."
            )
        )
    if copies := set(images) & {file.with_name(f"{file.name}.gz") for file in images}:
        raise InputError(f"{min(copies)} is also there without .gz. Keep one of the two.")
    return images, notes


def _entities(name: str) -> dict[str, str]:
    return {key: label for key, _, label in (x.partition("-") for x in name.split("_")[:-1])}


def _kind(file: Path) -> Kind:
    """Runs repeat one measurement. Other entities change the contrast, and with it the shape."""
    return frozenset(x for x in _entities(file.name).items() if x[0] not in {"sub", "ses", "run"})
