"""Whether a subject's visits show one person."""

import numpy as np
import pandas as pd
from scipy import ndimage

from decursus.base.notes import Note
from decursus.cohort.visits.subjects import named

FINE, COARSE = 0.7, 2.0  # the SDs, in voxels, of two kernels whose difference keeps the folds
STRANGER = 0.65  # a likeness below this is that of two people, or of a ruined scan
UNUSUAL, FEWEST = 5, 4  # times the median unlikeness, in a study of at least this many subjects


def likeness(images: np.ndarray, region: np.ndarray) -> np.ndarray:
    """How well each visit's folds correlate with the others', in the weakest link to them.

    Outlines and ventricles are alike in all people, so only fine detail counts. Visits are linked
    through one another, since a brain changes much over a long study.
    """
    region = region & np.isfinite(images).all(axis=0)
    inner = ndimage.binary_erosion(region, iterations=2)
    known = np.nan_to_num(images)
    fine, coarse = (
        ndimage.gaussian_filter(known, sd, axes=range(1, known.ndim)) for sd in (FINE, COARSE)
    )
    links = np.nan_to_num(np.corrcoef((fine - coarse)[:, inner if inner.any() else region]))
    np.fill_diagonal(links, -1)
    for via in range(len(links)):
        links = np.maximum(links, np.minimum(links[:, via, None], links[via]))
    return links[links.sum(axis=1).argmax()]


def verdicts(checks: pd.DataFrame) -> np.ndarray:
    """For each scan: "stranger", "unusual" for this study, or nothing."""
    unlike = 1 - checks["likeness"]
    typical = unlike.groupby(checks["subject"]).min().dropna()
    odd = (unlike > UNUSUAL * max(typical.median(), 1e-3)) & (len(typical) >= FEWEST)
    return np.select([checks["likeness"] < STRANGER, odd], ["stranger", "unusual"], "")


def suspicions(checks: pd.DataFrame) -> list[Note]:
    notes = []
    for verdict, how in (("stranger", "do not look like"), ("unusual", "are unusually unlike")):
        if len(who := checks["subject"][checks["suspect"] == verdict].unique()):
            notes.append(
                Note(
                    t"Scans of {named(who)} {how:public} the same subject's others, and may be of "
                    t"another person or badly damaged. See 'suspect' in checks.csv."
                )
            )
    return notes
