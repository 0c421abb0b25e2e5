"""Treatments whose effect a cohort cannot show, and columns that hold no start."""

import numpy as np

from decursus.base.errors import InputError, check_choice
from decursus.base.notes import Note
from decursus.cohort.cohort import Cohort
from decursus.cohort.visits.subjects import named
from decursus.cohort.visits.treatment import BY_ARM

FEWEST = 5  # subjects on either side of a comparison, whose errors rest on their differences
CODES = ({0, 1}, {1, 2}, {0, 1, 2}, {1, 2, 3})


def check_starts(cohort: Cohort) -> list[Note]:
    """Refuse what is no treatment at all, and note those who began it too late to show it."""
    layout = cohort.layout
    if not layout.treatment_columns:
        return []
    name, (start, arm) = layout.treatment_columns[0], cohort.treatment.to_numpy().T
    start = start.astype(float)
    if layout.control is not None:
        check_choice(f"{layout.arm} entry", layout.control, sorted(set(arm)))
    if np.isnan(start).all():
        raise InputError(f"Column {name!r} gives nobody a treatment. Fill it, or leave it out.")
    if layout.treatment and name not in cohort.trusted:
        _check_clock(cohort, name, start)
    late = start >= cohort.last_visit
    if late.sum() == np.isfinite(start).sum():
        raise InputError(
            f"By column {name!r}, treatment starts after all visits, so nothing shows its effect. "
            f"Give the start on the same clock as {layout.visit_time!r}."
        )
    who = named(cohort.ids[late])
    note = Note(t"No visit follows the start of treatment for {who}, so they count as untreated.")
    return [note] if late.any() else []


def _check_clock(cohort: Cohort, name: str, start: np.ndarray) -> None:
    layout, everyone = cohort.layout, np.arange(len(start))
    remedy = f"If it is meant as it stands, say so with trust={name!r} (--trust)."
    if set(cohort.time_columns(everyone, start)[layout.visit_time]) in CODES:
        raise InputError(
            f"Column {name!r} looks like codes of groups, and must say when treatment began, or "
            f"be empty for the untreated. {BY_ARM} {remedy}"
        )
    if np.nanmedian(cohort.entry - start) > np.ptp(cohort.time):
        raise InputError(
            f"By column {name!r}, treatment starts long before any visit. Give the start on the "
            f"same clock as {layout.visit_time!r}. {remedy}"
        )


def check_arms(cohort: Cohort) -> None:
    """Each arm needs subjects who are seen after their start, and so does the comparison."""
    start, arm = cohort.treatment.start.to_numpy(), cohort.treatment.arm.to_numpy()
    followed = cohort.last_visit > np.fmax(start, cohort.entry)
    for name in np.unique(arm[np.isfinite(start)]):
        if (count := np.sum(followed & np.isfinite(start) & (arm == name))) < FEWEST:
            raise InputError(
                f"{f'Arm {name!r}' if name else 'The treatment'} has {count} subject(s) who are "
                f"followed after their start, and needs {FEWEST}. Join it with another arm, or "
                "leave those subjects out."
            )
    later = cohort.time > cohort.entry[cohort.subject]
    untreated = np.unique(cohort.subject[later & ~(cohort.time > start[cohort.subject])])
    if len(untreated) < FEWEST:
        raise InputError(
            f"Only {len(untreated)} subject(s) are followed without treatment, and a comparison "
            f"needs {FEWEST}. Leave the start empty for the controls, or name their arm with arm= "
            "and control_arm= (--arm, --control-arm)."
        )
