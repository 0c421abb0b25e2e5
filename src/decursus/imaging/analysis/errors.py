"""The errors and p-values of the linear model's effects, each by its own test."""

import numpy as np
from scipy.special import fdtrc

from decursus import manifold
from decursus.imaging.analysis.maps import Mask
from decursus.imaging.io.nifti import Files
from decursus.imaging.runtime.tasks import Arrays


def wald_tests(
    slopes: np.ndarray, covariance: np.ndarray, n: int, freedom: np.ndarray
) -> dict[str, np.ndarray]:
    """The test of volume, and Box's of the whole tensor, as (covariates, voxels).

    Slopes (covariates, dim, voxels) are packed, and their covariance (covariates, voxels, dim, dim)
    is that of orthonormal coordinates. The first `n` of either add up to the volume's.
    """
    volume, variance = slopes[:, :n].sum(axis=1), covariance[..., :n, :n].sum(axis=(-2, -1))
    size = (slopes**2).sum(axis=1) + (slopes[:, n:] ** 2).sum(axis=1)
    trace, covariance = np.trace(covariance, axis1=-2, axis2=-1), covariance.astype(float)
    with np.errstate(divide="ignore", invalid="ignore"):
        dimension = trace.astype(float) ** 2 / (covariance**2).sum(axis=(-2, -1))
        return {
            "slope_se": np.sqrt(np.maximum(variance, 0)),
            "slope_p": fdtrc(1, freedom, volume**2 / variance),
            "slope_tensor_p": fdtrc(dimension, dimension * freedom, size / trace),
        }


def error_maps(mask: Mask, name: str, tests: Arrays, units: str, tensors: bool) -> Files:
    what = f"The standard error of {name}, by the sandwich over subjects."
    maps = mask.map(f"{name}_se", tests["slope_se"], what, Units=units)
    for kind in ("", "_tensor")[: 1 + tensors]:
        p, of = tests[f"slope{kind}_p"], f"{name}{kind}"
        maps |= mask.map(f"{of}_p", p, f"The uncorrected p-value of the test that {of} is 0.")
        maps |= mask.map(f"{of}_p_fdr", manifold.fdr(p), f"{of}_p, adjusted for the FDR.")
    return maps
