"""The three models on a chunk of the store, and the maps that they give."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np

from decursus import manifold
from decursus.geometry.symmetric import pack
from decursus.imaging.analysis import rates
from decursus.imaging.analysis.errors import error_maps, wald_tests
from decursus.imaging.analysis.maps import Mask, joined
from decursus.imaging.analysis.occasions import Occasions, without
from decursus.imaging.analysis.store import Store, observations
from decursus.imaging.core import matrices
from decursus.imaging.io.nifti import Files
from decursus.imaging.runtime.results import Record, file_label
from decursus.imaging.runtime.tasks import Outputs, Saved
from decursus.manifold.models.population import population_of

MODELS = ("nonlinear", "linear", "mglm")
MEASURES = ("tensor", "det")
POPULATION = "population.npz"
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


def fit_chunk(
    store: Store, chunk: tuple[int, int], design: Design, occasions: Occasions | None
) -> dict[str, np.ndarray]:
    """Arrays with voxels last. Matrices are relative to the mean, and packed in world axes.

    Names with a dot are the population, against which new subjects are scored.
    """
    logs = adjusted = store.read(chunk)
    found = {"scans": np.sum(~np.isnan(logs[0]), axis=0, dtype=np.int32)}
    if occasions:
        found["norm.occasions"] = occasions.effects(logs)
        adjusted = without(logs, occasions.x, found["norm.occasions"])
    slopes = rates.slopes_of(adjusted, design.subject, design.x[:, 0], "det")
    found |= rates.fit_rates(slopes) if slopes.typical else {}
    # The other models take the covariates themselves.
    y, space = observations(adjusted if design.model == "nonlinear" else logs, design.measure)
    del logs, adjusted
    fit, tensors = _fit(y, space, design), design.measure == "tensor"
    del y
    found |= {"r2": fit.r2, "converged": fit.converged}
    if isinstance(fit, manifold.NonlinearMixedFit):
        found |= {name: getattr(fit, name) for name in ("pace", "change_p", "changing")}
        found |= {"onset": fit.onset.astype(np.float32), "reference_time": fit.reference_time}
        found |= {f"own.{name}": values for name, values in population_of(fit).items()}
        vectors = {"slopes": fit.velocity[None]}
        if tensors:  # with one number a voxel, all of a level goes into onset
            vectors["shift"] = fit.shift
    elif isinstance(fit, manifold.LinearMixedFit):
        vectors = {"slopes": fit.slope, "shift": fit.shift}
    else:
        vectors = {"slopes": fit.slope}
    if tensors:
        found["norm.root"] = root = matrices.inverse_root(pack(fit.base))
        vectors = {name: relative(rows, root) for name, rows in vectors.items()}
    if isinstance(fit, manifold.LinearMixedFit):
        packed, n = (vectors["slopes"], store.grid.ndim) if tensors else (fit.slope[:, None], 1)
        found |= wald_tests(packed, fit.slope_covariance, n, fit.freedom)
    return found | vectors


def relative(rows: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Packed, from tangent vectors (rows, voxels, n, n) at a point with this inverse root."""
    packed = pack(rows)
    turned = matrices.sandwich(np.tile(root, len(rows)), packed.reshape(len(root), -1))
    return turned.reshape(packed.shape).swapaxes(0, 1)


def _fit(y: np.ndarray, space: manifold.Space, design: Design) -> Fit:
    if design.model == "mglm":
        return manifold.fit_mglm(y, design.x, space=space, invalid="omit")
    fit = manifold.fit_linear_mixed if design.model == "linear" else manifold.fit_nonlinear_mixed
    return fit(y, design.subject, design.x, shrinkage=design.shrinkage, space=space, invalid="omit")


def subject_maps(
    mask: Mask, chunks: Sequence[Saved], person: tuple[int, str, str], about: Record
) -> Files:
    """For a subject who is given as (number, file stem, label)."""
    number, stem, label = person
    across = ", across the direction of change" if about["model"] == "nonlinear" else ""
    sidecars: dict[str, Any] = {
        "rate": rates.rate_sidecar(about),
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
        if effect in chunks[0] and (effect in ("rate", "pace") or about["frame"] == "total"):
            values = joined(chunks, effect, number)
            maps |= mask.map(f"{stem}_{effect}", values, **sidecar, Subject=label)
    return maps


def population_maps(mask: Mask, chunks: Sequence[Saved], about: Record) -> Outputs:
    """With the counts of voxels that go on record."""
    unit, labels, scans = about["time_unit"], about["covariates"], joined(chunks, "scans")
    size = "the determinant" if about["of_tensors"] else "volume"
    maps = mask.own_map() | mask.map("scans", scans, "How many scans were usable.")
    maps |= mask.map("r2", joined(chunks, "r2"), "The share of squared distance explained.")
    names = ["change", *(f"effect-{each}" for each in file_label(labels))]
    removed = about["model"] == "nonlinear"  # it has only the covariates that were taken out first
    for k, (name, per) in enumerate(zip(names, [f"time ({unit})", *labels], strict=True)):
        slope = joined(chunks, *(("norm.occasions", k - 1) if k and removed else ("slopes", k)))
        more = {"Units": f"{_LOG_RATIO}, per unit of {per}", "Direction": "Negative is loss."}
        if "slope_se" in chunks[0]:
            tests = {x: joined(chunks, x, k) for x in ("slope_se", "slope_p", "slope_tensor_p")}
            maps |= error_maps(mask, name, tests, more["Units"], slope.ndim == 2)
        if slope.ndim == 2:
            maps |= mask.map(f"{name}_tensor", slope, "The population's slope.", **more)
            slope = matrices.trace(slope)
        maps |= mask.map(name, slope, f"The population's slope of the logarithm of {size}.", **more)
    changing = 0
    if about["model"] == "nonlinear":
        changing, p = joined(chunks, "changing").sum(), joined(chunks, "change_p")
        maps |= mask.map(
            "change_p", p, f"The uncorrected p-value for no change of the {about['measure']}."
        )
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
    counts = {"voxels": len(scans), "changing": changing, "unconverged": stopped.sum()}
    if "rate" not in chunks[0]:
        return {**maps, **counts}
    population = BytesIO()
    np.savez(
        population, allow_pickle=False, **{x: joined(chunks, x) for x in chunks[0] if "." in x}
    )
    maps |= rates.population_maps(mask, chunks, about)
    return {**maps, **counts, POPULATION: population.getvalue()}
