"""Whose scans are corrected for the scanner's scaling, and why the others' are not."""

from collections.abc import Sequence

import numpy as np

from decursus.base.notes import Note
from decursus.cohort.layout import DAYS_IN
from decursus.cohort.visits.subjects import named
from decursus.imaging.runtime.tasks import Arrays
from decursus.imaging.scans.listing import Scans

ADULT = 18  # years. Before that a skull may really grow
MOST_STRETCH = 0.04  # between two visits, along any axis. No scanner is that far off
_REASONS = {
    "none": "no skull was found, so a change of the scanner would count as one of the brain",
    "young": "a child's skull may really grow",
    "much": "their skull's size changes by more than a scanner's scaling does",
}


def choose_rescaled(scans: Scans, subjects: Sequence[Arrays]) -> tuple[list[bool], list[Note]]:
    first = scans.table["time"].groupby(scans.subject).min().to_numpy()
    known = scans.origin == "birth" and scans.unit in DAYS_IN
    young = first * DAYS_IN[scans.unit] < ADULT * DAYS_IN["years"] if known else first != first
    reasons = np.array([_reason(*each) for each in zip(subjects, young, strict=True)])
    notes = [
        Note(t"Scaling is not corrected for {named(who)}, since {why:public}.")
        for reason, why in _REASONS.items()
        if len(who := np.array(scans.ids)[reasons == reason])
    ]
    return (reasons == "").tolist(), notes


def scanner_change(subject: Arrays) -> np.ndarray:
    """How much larger the skull's volume is at each visit than at their mean, in %."""
    found = -100 * np.log(np.linalg.det(subject["scalings"]))
    return found if subject["skull"] else found * np.nan


def _reason(subject: Arrays, young: bool) -> str:
    linears = subject["scalings"][:, :-1, :-1]
    if len(linears) == 1:
        return "single"
    if not subject["skull"]:
        return "none"
    between = np.linalg.svd(linears[:, None] @ np.linalg.inv(linears), compute_uv=False)
    return "young" if young else "much" if np.log(between.max()) > MOST_STRETCH else ""
