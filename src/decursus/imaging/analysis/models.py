"""The three models on a chunk of the store, and the maps that they give."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from decursus import manifold
from decursus.geometry.symmetric import pack
from decursus.imaging.analysis.maps import Mask, joined
from decursus.imaging.analysis.store import Store, observations
from decursus.imaging.core import matrices
from decursus.imaging.io.nifti import Files
from decursus.imaging.runtime.results import Record, file_label
from decursus.imaging.runtime.tasks import Outputs, Saved

MODELS = ("nonlinear", "linear", "mglm")
MEASURES = ("tensor", "det")
_LOG_RATIO = "natural logarithm of a ratio"

type Fit = manifold.NonlinearMixedFit | manifold.LinearMixedFit | manifold.MGLMFit


class Design(NamedTuple):
    model: str
    measure: str
    shrinkage: bool
    subject: np.ndarray
    x: np.ndarray  # (scans, covariates), with time first


def check_design(design: Design, n: int) -> None:
    """Let the model refuse the subjects and times now, on one voxel of n × n noise.

    This also compiles it, which every thread would otherwise do at once.
    """
    noise = np.random.default_rng(0).normal(0, 0.01, (n * (n + 1) // 2, len(design.x), 1))
    _fit(*observations(noise.astype(np.float32), design.measure), design)


def fit_chunk(store: Store, chunk: tuple[int, int], design: Design) -> dict[str, np.ndarray]:
    """Arrays with voxels last. Matrices are relative to the mean, and packed in world axes."""
    logs = store.read(chunk)
    scans = np.sum(~np.isnan(logs[0]), axis=0, dtype=np.int32)
    y, space = observations(logs, design.measure)
    del logs
    fit = _fit(y, space, design)
    del y
    found = {"r2": fit.r2, "converged": fit.converged, "scans": scans}
    if isinstance(fit, manifold.NonlinearMixedFit):
        found |= {name: getattr(fit, name) for name in ("pace", "change_p", "changing")}
        found |= {"onset": fit.onset.astype(np.float32), "reference_time": fit.reference_time}
        vectors = {"slopes": fit.velocity[None]}
        if design.measure == "tensor":  # with one number a voxel, all of a level goes into onset
            vectors["shift"] = fit.shift
    elif isinstance(fit, manifold.LinearMixedFit):
        vectors = {"slopes": fit.slope, "shift": fit.shift}
    else:
        vectors = {"slopes": fit.slope}
    if design.measure == "det":
        return found | vectors
    root = matrices.inverse_root(pack(fit.base))
    for name, rows in vectors.items():
        packed = pack(rows)
        relative = matrices.sandwich(np.tile(root, len(rows)), packed.reshape(len(root), -1))
        found[name] = relative.reshape(packed.shape).swapaxes(0, 1)
    return found


def _fit(y: np.ndarray, space: manifold.Space, design: Design) -> Fit:
    if design.model == "mglm":
        return manifold.fit_mglm(y, design.x, space=space, invalid="omit")
    fit = manifold.fit_linear_mixed if design.model == "linear" else manifold.fit_nonlinear_mixed
    return fit(y, design.subject, design.x, shrinkage=design.shrinkage, space=space, invalid="omit")


def write_maps(
    mask: Mask, chunks: Sequence[Saved], person: tuple[int, str, str] | None, about: Record
) -> Outputs:
    """The maps of the population, or those of a subject given as (number, file stem, label)."""
    if person is None:
        return _population(mask, chunks, about)
    number, stem, label = person
    across = ", across the direction of change" if about["model"] == "nonlinear" else ""
    sidecars = {
        "pace": {
            "description": "The subject's rate of change over the population's. NaN where the "
            "voxel is not changing.",
            "Direction": "Above 1 is faster than the population.",
        },
        "onset": {
            "description": "When the subject passes the mean of all scans, which is not when "
            "symptoms begin. NaN where the voxel is not changing, or the subject's pace cannot be "
            "told from 0.",
            "Units": f"{about['time_unit']} since {about['time_origin']}",
            "Direction": "Lower is earlier. Compare with reference_time.",
        },
        "shift": {
            "description": f"How the subject's level differs from the mean of all scans{across}.",
            "Units": _LOG_RATIO,
            "Direction": "Positive is larger than the mean.",
        },
    }
    maps: Files = {}
    for effect, sidecar in sidecars.items():
        if effect in chunks[0] and (effect == "pace" or about["frame"] == "total"):
            values = joined(chunks, effect, number)
            maps |= mask.map(f"{stem}_{effect}", values, **sidecar, Subject=label)
    return maps


def _population(mask: Mask, chunks: Sequence[Saved], about: Record) -> Outputs:
    """With the counts of voxels that go on record."""
    unit, labels, scans = about["time_unit"], about["covariates"], joined(chunks, "scans")
    size = "the determinant" if about["of_tensors"] else "volume"
    maps = mask.own_map() | mask.map("scans", scans, "How many scans were usable.")
    maps |= mask.map("r2", joined(chunks, "r2"), "The share of squared distance explained.")
    names = ["change", *(f"effect-{each}" for each in file_label(labels))]
    for k, (name, per) in enumerate(zip(names, [f"time ({unit})", *labels], strict=True)):
        slope = joined(chunks, "slopes", k)
        more = {"Units": f"{_LOG_RATIO}, per unit of {per}", "Direction": "Negative is loss."}
        if slope.ndim == 2:
            maps |= mask.map(f"{name}_tensor", slope, "The population's slope.", **more)
            slope = matrices.trace(slope)
        maps |= mask.map(name, slope, f"The population's slope of the logarithm of {size}.", **more)
    changing = 0
    if about["model"] == "nonlinear":
        changing, p = joined(chunks, "changing").sum(), joined(chunks, "change_p")
        maps |= mask.map("change_p", p, "The uncorrected p-value of the test for no change.")
        maps |= mask.map("change_p_fdr", manifold.fdr(p), "change_p, adjusted for the FDR.")
    if about["model"] == "nonlinear" and about["frame"] == "total":
        maps |= mask.map(
            "reference_time",
            joined(chunks, "reference_time"),
            "When the average subject passes the mean of all scans.",
            Units=f"{unit} since {about['time_origin']}",
        )
    stopped = ~joined(chunks, "converged") & (scans > 0)
    maps |= mask.map("unconverged", stopped, "1 where the mean or the fit did not converge.")
    return {**maps, "voxels": len(scans), "changing": changing, "unconverged": stopped.sum()}
