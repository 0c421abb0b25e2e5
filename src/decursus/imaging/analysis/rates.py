"""Rates of volume change: each subject's, the population's, and new subjects' against it.

A rate is 100 times the slope of log det J. For small changes that is a percentage, and it keeps
its size when time runs backwards.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr

from decursus import manifold
from decursus.imaging.analysis.maps import Mask, joined
from decursus.imaging.analysis.store import coordinates
from decursus.imaging.io.nifti import Files
from decursus.imaging.runtime.results import Record
from decursus.imaging.runtime.tasks import Arrays
from decursus.imaging.scans.listing import Scans
from decursus.manifold.core.slopes import Slopes, precisions, subject_slopes
from decursus.manifold.inference.estimates import estimate

LOSS = "Negative is loss."


def slopes_of(logs: np.ndarray, subject: np.ndarray, time: np.ndarray, measure: str) -> Slopes:
    return subject_slopes(100 * coordinates(logs, measure), subject, time)


def own_rates(slopes: Slopes) -> np.ndarray:
    """(subjects, voxels), unshrunken."""
    return np.where(slopes.spread > 0, slopes.values[0], np.nan).T.astype(np.float32)


def fit_rates(slopes: Slopes) -> dict[str, np.ndarray]:
    """The subjects' rates, the test of their weighted mean, and the norms that they make.

    How much of a rate is noise is itself uncertain, so the variances have equally likely rows.
    """
    count = slopes.spread.shape[1]
    found = estimate(slopes, np.empty((count, 0)), np.ones((count, 1)))
    shares = found.shares.T
    scales = np.array([_scale(slopes, share) for share in shares])
    norms = {
        "mean": found.effect[:, 0, 0],
        "error": found.covariance[:, 0, 0],
        "between": np.float32(scales * (1 - shares)),
        "noise": np.float32(scales * shares * slopes.typical),
        "freedom": found.adjusted,
    }
    own = {"rate": own_rates(slopes), "rate_z": found.z, "rate_p": found.p}
    return own | {f"norm.{name}": values for name, values in norms.items()}


def _scale(slopes: Slopes, share: np.ndarray) -> np.ndarray:
    """The variance of a rate of typical follow-up, if this share of it is noise."""
    w, y = precisions(slopes, share[:, None]), slopes.values[0]
    subjects = (w > 0).sum(axis=1)
    mean = (w * y).sum(axis=1) / np.where(subjects > 1, w.sum(axis=1), np.nan)
    squares = (w * (y - mean[:, None]) ** 2).sum(axis=1) + slopes.squares / (share * slopes.typical)
    return squares / np.maximum(subjects - 1 + slopes.freedom, 1)


def score_rates(slopes: Slopes, norms: Arrays, ahead: float) -> dict[str, np.ndarray]:
    """Subjects' rates against the study's, and the best linear prediction of their next change."""
    mean, error, between, noise, freedom = (
        norms[f"norm.{name}"] for name in ("mean", "error", "between", "noise", "freedom")
    )
    rate, spread, move, square = own_rates(slopes), slopes.spread.T, 0, 0
    with np.errstate(divide="ignore", invalid="ignore"):
        t = (rate - mean) / np.sqrt(between.mean(axis=0) + noise.mean(axis=0) / spread + error)
    # The variance of the step counts twice, as Prasad and Rao (1990) showed that it must.
    for true, false in zip(between, noise + 1e-20, strict=True):
        doubt = false / (true * spread + false)
        step = (1 - doubt) * np.nan_to_num(rate - mean)
        move += step / len(between)
        square += (2 * step**2 + doubt * true + doubt**2 * error) / len(between)
    return {
        "rate": rate,
        "rate_z": -np.sign(t) * ndtri(np.maximum(stdtr(freedom, -np.abs(t)), 1e-300)),
        "forecast": ahead * (mean + move),
        "forecast_sd": ahead * np.sqrt(np.maximum(square - 2 * move**2, 0)),
    }


def rate_units(about: Record) -> str:
    return f"% per unit of time ({about['time_unit']})"


def rate_sidecar(about: Record) -> dict[str, object]:
    size = "the determinant" if about["of_tensors"] else "volume"
    return {
        "description": f"The subject's own change of {size}: 100 times the least-squares slope of "
        "its logarithm. NaN without usable scans at two times.",
        "Units": rate_units(about),
        "Direction": LOSS,
        "AdjustedFor": about["occasions"],
    }


def population_maps(mask: Mask, chunks: Sequence[Arrays], about: Record) -> Files:
    units, p = {"Units": rate_units(about)}, joined(chunks, "rate_p")
    mean, error, between = (joined(chunks, f"norm.{x}") for x in ("mean", "error", "between"))
    between = between.mean(axis=0)
    what = "The mean of the subjects' rates, weighted by their follow-up."
    return {
        **mask.map("rate", mean, what, **units, Direction=LOSS),
        **mask.map("rate_se", np.sqrt(error), "The standard error of the mean rate.", **units),
        **mask.map("rate_sd", np.sqrt(between), "The SD of true rates between subjects.", **units),
        **mask.map("rate_z", joined(chunks, "rate_z"), "The test of a mean of 0.", Direction=LOSS),
        **mask.map("rate_p", p, "The uncorrected p-value of rate_z, on both sides."),
        **mask.map("rate_p_fdr", manifold.fdr(p), "rate_p, adjusted for the FDR."),
    }


def mean_over_voxels(chunks: Sequence[Arrays], name: str) -> np.ndarray:
    """For each subject, a chunk at a time."""
    total = sum(np.nansum(chunk[name], axis=1, dtype=float) for chunk in chunks)
    count = np.sum([np.isfinite(chunk[name]).sum(axis=1) for chunk in chunks], axis=0)
    return total / np.where(count > 0, count, np.nan)


def rates_table(scans: Scans, chunks: Sequence[Arrays]) -> pd.DataFrame:
    times = scans.table["time"].groupby(scans.subject)
    columns = {"subject": scans.ids, "scans": times.size(), "follow_up": times.max() - times.min()}
    return pd.DataFrame(columns).assign(rate=mean_over_voxels(chunks, "rate"))
