"""The folder of one step's results. It never holds those of two runs, or loses a user's file."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from decursus.base.errors import InputError
from decursus.base.files import ESCAPED, Claim, StrPath, claim, write_table, write_text
from decursus.base.notes import WITHHELD, anonymous
from decursus.imaging.core.grids import Grid
from decursus.imaging.io.nifti import open_nifti
from decursus.imaging.runtime.tasks import Saved, Workspace, own_or
from decursus.imaging.runtime.unrecorded import earlier_results

MANIFEST, WORK, REPORT = "decursus.json", "decursus-work", "report.html"
MOSAICS = "mosaics.html"
_TEMPORARY = re.compile(r"(?:[0-9a-f]{40}|\.decursus)(?:-[0-9a-f]{12})*")

type Record = Mapping[str, Any]  # as in the manifest


@dataclass(frozen=True, repr=False)
class Results:
    """What a step of the pipeline wrote. `record` has its settings and notes."""

    folder: Path
    record: Record

    @classmethod
    def open(cls, folder: StrPath | Results, command: str | None = None) -> Results:
        folder = folder.folder if isinstance(folder, Results) else Path(folder).expanduser()
        try:
            record = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
            found, _, _ = record["command"], record["key"], record["files"]
        except FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError:
            found = None
        if found is None or command not in {None, found}:
            raise InputError(
                f"{folder} does not hold finished results of decursus brain"
                f"{f' {command}' if command else ''}. Give the folder that it wrote to."
            )
        return cls(folder.absolute(), record)

    @property
    def grid(self) -> Grid:
        return open_nifti(self.path("mask")).grid

    @property
    def space(self) -> str:
        """The key of the registration whose template the warps start from."""
        return self.record.get("space", self.record["key"])

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.nii.gz"

    def has(self, name: str) -> bool:
        return not {f"{name}.nii.gz", f"{name}.csv"}.isdisjoint(self.record["files"])

    def image(self, name: str) -> np.ndarray:
        """The values of the map `name`.nii.gz."""
        return open_nifti(self.path(name)).read()

    def table(self, name: str) -> pd.DataFrame:
        """The table `name`.csv. Labels stay text, so that subject 007 is not 7."""
        labels = dict.fromkeys(["subject", "name", "region"], str)
        table = pd.read_csv(
            self.folder / f"{name}.csv", dtype=labels, keep_default_na=False, na_values=[""]
        )
        return table.replace(ESCAPED, r"\1", regex=True)

    def notes(self, *, ids: bool) -> list[str]:
        """Without `ids`, in wording that names no subject. Older records have none such."""
        notes = self.record["notes"]
        return notes if ids else self.record.get("anonymous_notes", [WITHHELD for _ in notes])

    def write_report(self, page: str, name: str = REPORT) -> None:
        with _claim(self.folder, self, [name]).publish() as new:
            write_text(new / name, page)

    def earlier(self) -> Results | None:
        """The step whose results these were made from, if they are still there."""
        link = self.record.get("earlier")
        if not link or not (self.folder.resolve() / link["folder"] / MANIFEST).exists():
            return None
        found = Results.open((self.folder.resolve() / link["folder"]).resolve())
        return found if found.record["key"] == link["key"] else None

    def __repr__(self) -> str:
        return f"<Results of brain {self.record['command']} in {self.folder}>"


@dataclass(frozen=True)
class Destination:
    """A folder that is new, empty, or from an earlier run of the same command."""

    folder: Path
    command: str

    @classmethod
    def claim(cls, folder: StrPath, command: str, inputs: Iterable[StrPath | None]) -> Destination:
        target = cls(Path(folder).expanduser().resolve(), command)
        if target.folder.is_file():
            raise InputError(f"{folder} is a file. Give the name of a folder for the results.")
        before = target._before()
        ours = before.record["command"] == command if before else target._marker.exists()
        if not ours and any(not each.name.startswith(".") for each in target._others()):
            raise InputError(
                f"{folder} holds other files, which could be overwritten. Give a new folder (-o)."
            )
        for path in filter(None, inputs):
            if Path(path).expanduser().resolve().parent == target.folder:
                raise InputError(
                    f"{path} is an input, and could be overwritten. Choose another -o."
                )
        # These are written on every run. Whether a map is, and which, shows only after the work.
        certain = [MANIFEST, REPORT] if command == "compare" else [MANIFEST, REPORT, "scans.csv"]
        _claim(target.folder, before, certain)
        return target

    @contextmanager
    def workspace(self, executor: Executor | None) -> Iterator[Workspace]:
        """With no executor, tasks run on threads of this process."""
        self._marker.parent.mkdir(parents=True, exist_ok=True)
        self._marker.touch()
        # Tasks fill the cores, and have only tiny matrices, over which BLAS's threads would spin.
        with threadpool_limits(1, "blas"), own_or(executor) as pool:
            yield Workspace(self.folder / WORK, pool)

    def link(self, earlier: Results | None) -> dict[str, str] | None:
        if earlier is None:
            return None
        folder = earlier.folder.resolve()
        same_drive = folder.anchor == self.folder.anchor
        place = os.path.relpath(folder, self.folder) if same_drive else str(folder)
        return {"folder": place, "key": earlier.record["key"]}

    def publish(self, record: Record, saved: Iterable[Saved], **tables: pd.DataFrame) -> Results:
        """Replace all earlier results."""
        before = self._before()
        earlier = [Path(name).name for name in before.record["files"]] if before else []
        with _claim(self.folder, before, retire=[REPORT, MOSAICS, *earlier]).publish() as new:
            for file in (file for each in saved for file in each.files()):
                shutil.copyfile(file, new / file.name)
            files = [file.name for file in new.iterdir()] + [f"{name}.csv" for name in tables]
            about = {"command": self.command, "version": version("decursus")}
            _write(new, {**about, **_with_anonymous(record), "files": sorted(files)}, tables)
        return self._tidy()

    def refresh(self, record: Record, **tables: pd.DataFrame) -> Results | None:
        """The results that are there, if they are whole and have this record's key.

        The tables are renewed, since the list of scans may have gained columns.
        """
        before = self._before()
        if before is None or before.record["key"] != record["key"]:
            return None
        if not all((self.folder / name).exists() for name in before.record["files"]):
            return None
        with _claim(self.folder, before).publish() as new:
            _write(new, {**before.record, **_with_anonymous(record)}, tables)
        return self._tidy()

    @property
    def _marker(self) -> Path:
        return self.folder / WORK / self.command

    def _others(self) -> list[Path]:
        """What is in the folder, apart from a work folder that a kill left empty."""
        entries = list(self.folder.iterdir()) if self.folder.exists() else []
        return [each for each in entries if each.name != WORK or any(each.iterdir())]

    def _before(self) -> Results | None:
        return Results.open(self.folder) if (self.folder / MANIFEST).exists() else None

    def _tidy(self) -> Results:
        """Clear the work, but for the store that a fit leaves for comparisons."""
        results = Results.open(self.folder)
        keep = results.record.get("store")
        for each in [*self.folder.glob(".decursus-*"), *(self.folder / WORK).iterdir()]:
            if each.is_dir() and each.name != keep and _TEMPORARY.fullmatch(each.name):
                # Renamed first, so that a kill leaves no half of a result under its own name.
                doomed = each.rename(each.with_name(f"{each.name}-{os.urandom(6).hex()}"))
                shutil.rmtree(doomed, ignore_errors=True)
        if keep is None:
            self._marker.unlink()
            with suppress(OSError):  # the user has put something there
                self._marker.parent.rmdir()
        return results


def file_label(labels: Sequence[str]) -> list[str]:
    """Users' labels as parts of file names, distinct even where case does not count."""
    plain = [re.sub(r"[^A-Za-z0-9]", "", label)[:40] for label in labels]
    if all(plain) and len({each.lower() for each in plain}) == len(plain):
        return plain
    return [f"{number}x{each}" for number, each in enumerate(plain, 1)]


def _claim(
    folder: Path, before: Results | None, names: Iterable[str] = (), retire: Iterable[str] = ()
) -> Claim:
    adopt = earlier_results(folder / MANIFEST, before.record["files"], REPORT) if before else []
    return claim(folder, names, retire=retire, adopt=adopt)


def _with_anonymous(record: Record) -> Record:
    """A record without notes keeps those of the results that it renews."""
    if "notes" not in record:
        return record
    return {**record, "anonymous_notes": list(map(anonymous, record["notes"]))}


def _write(folder: Path, record: Record, tables: Mapping[str, pd.DataFrame]) -> None:
    for name, table in tables.items():
        write_table(table, folder / f"{name}.csv")
    write_text(folder / MANIFEST, json.dumps(record, indent=2, ensure_ascii=False) + "\n")
