"""Covariates that change between a subject's visits, such as the scanner, and their removal."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.imaging.scans.listing import Scans, read_covariates, read_labels
from decursus.manifold.core.slopes import whitener

IN_STEP = 0.9  # of a covariate's change, which a common slope over time explains
ENOUGH = 0.1  # of that information, which is left once each subject has a slope of their own


class Occasions(NamedTuple):
    """`x` is (scans, covariates), centred. `contrasts` is the part of it that shows their effects.

    That is what subjects' own lines leave of x. Where too little is left, as with two scans each,
    it is what their means leave, beside a last column for a slope that all must then share.
    """

    names: list[str]
    subject: np.ndarray
    x: np.ndarray
    contrasts: np.ndarray

    @property
    def shares_slope(self) -> bool:
        return self.contrasts.shape != self.x.shape

    def effects(self, logs: np.ndarray) -> np.ndarray:
        """(covariates, entries, voxels), from the subjects who have all their scans at a voxel."""
        members = np.eye(self.subject.max() + 1, dtype=np.float32)[self.subject]
        whole, columns = np.isnan(logs[0]).T @ members == 0, self.contrasts
        grams = np.einsum("si,sa,sb->iab", members, columns, columns, optimize=True)
        root, _ = whitener(np.tensordot(whole, grams, 1))
        used = whole[:, self.subject].T
        cross = np.stack([columns.T @ np.where(used, entry, 0) for entry in logs])
        return np.einsum("vab,ebv->aev", root @ root.mT, cross)[: len(self.names)].astype("f4")


def without(logs: np.ndarray, x: np.ndarray, effects: np.ndarray) -> np.ndarray:
    return logs - x.astype(np.float32) @ effects.swapaxes(0, 1)


def varying(scans: Scans, names: Sequence[str]) -> list[str]:
    """Those columns that change within some subject."""
    return [x for x in names if (read_labels(scans, x).groupby(scans.subject).nunique() > 1).any()]


def in_step(scans: Scans, table: pd.DataFrame) -> list[str]:
    """The columns that change much as time does, and in all subjects alike."""
    within, _, left = _changes(scans, table)
    return list(table.columns[left < (1 - IN_STEP) * (within**2).sum(axis=0)])


def read_occasions(scans: Scans, names: Sequence[str]) -> Occasions | None:
    if not names:
        return None
    table, subject = read_covariates(scans, names), scans.subject
    if clocks := in_step(scans, table):
        raise InputError(
            f"Column {clocks[0]!r} changes within subjects in step with time, so its effect cannot "
            "be told from their change. Leave it out, or give each subject its value at their "
            "first scan. For compare, 'entry' is the time of that scan."
        )
    (within, since, left), x = _changes(scans, table), (table - table.mean()).to_numpy()
    own = within - since[:, None] * own_slopes(scans, x)[subject]
    if ((own**2).sum(axis=0) >= ENOUGH * left).all():
        return Occasions(list(table), subject, x, own)
    return Occasions(list(table), subject, x, np.column_stack([within, since / since.std()]))


def _changes(scans: Scans, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns and time less subjects' means, and the squares that a common slope leaves."""
    both = pd.DataFrame(np.column_stack([table, scans.table["time"]]))
    changes = (both - both.groupby(scans.subject).transform("mean")).to_numpy()
    within, since = changes[:, :-1], changes[:, -1]
    left = within - np.outer(since, since @ within / (since @ since or 1))
    return within, since, (left**2).sum(axis=0)


def own_slopes(scans: Scans, x: np.ndarray) -> np.ndarray:
    """Each subject's least-squares slope of each column over time, or 0 if they have none."""
    time, subject = scans.table["time"], scans.subject
    since = (time - time.groupby(subject).transform("mean")).to_numpy() * scans.followed[subject]
    spread = np.bincount(subject, since**2)
    return np.eye(len(spread))[subject].T * since @ x / np.where(spread > 0, spread, 1)[:, None]
