"""Files in a folder with no record of checksums, as the first release left its folders.

The forms are those of that release, and do not follow later changes.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from decursus.base.files import RECORD

# A run, or a copy, writes one file after another. An edit comes later than that.
MOST_SECONDS_BETWEEN = 1
_REPORT = r"(?s)<!doctype html>\n.*?<title>Longitudinal change in the brain</title>.*</html>"
_SCAN = r"sub-\d+_ses-\d+_T1w\.nii\.gz"
_SIMULATION = rf"subject,age,path,group,sex\r\n(?:\d+,[\d.]+,{_SCAN},(?:patient|control),[FM]\r\n)+"
_ATLAS = "index,name\r\n1,lesion\r\n2,left\r\n3,front\r\n"
_RECOVERY = r"subject,group,sex,pace,onset,shift(?:,estimated \w+){3}\r\n(?:[^\r\n]+\r\n)+"


def earlier_results(manifest: Path, names: Iterable[str], report: str) -> list[str]:
    """A step's files that nobody has touched since its manifest, which was written last."""
    if _is_recorded(manifest):
        return []
    reports = [report] if _has_form(manifest.with_name(report), _REPORT) else []
    return [manifest.name, *_untouched(manifest, names), *reports]


def earlier_simulation(table: Path) -> list[str]:
    """The simulated scans and their list, with the atlas that the demo adds."""
    if not _has_form(table, _SIMULATION):
        return []
    scans = _untouched(table, re.findall(_SCAN, table.read_text()))
    atlas = table.with_name("atlas.csv")
    regions = _untouched(atlas, [atlas.name, "atlas.nii.gz"]) if _has_form(atlas, _ATLAS) else []
    return [table.name, *scans, *regions]


def earlier_recovery(table: Path) -> list[str]:
    return [table.name] if _has_form(table, _RECOVERY) else []


def _is_recorded(file: Path) -> bool:
    return file.with_name(RECORD).exists()


def _has_form(file: Path, pattern: str) -> bool:
    if _is_recorded(file) or not file.is_file():
        return False
    return bool(re.fullmatch(pattern, file.read_bytes().decode(errors="replace")))


def _untouched(last: Path, names: Iterable[str]) -> list[str]:
    files = [file for name in names if (file := last.parent / name).is_file()]
    found, until = [], last.stat().st_mtime
    for written, name in sorted((file.stat().st_mtime, file.name) for file in files):
        if written > until + MOST_SECONDS_BETWEEN:
            break
        found.append(name)
        until = max(until, written)
    return found
