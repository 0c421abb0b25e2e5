"""The bias field of an image, by SimpleITK's N4 (Tustison et al., 2010)."""

import math

import numpy as np

from decursus.base.extras import require

MOST_VOXELS = 8000  # inside the mask. The field is smooth, so more would only add time
ITERATIONS = (20, 20)  # at each level of splines. Finer ones would take anatomy for bias


def bias_field(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """What an image on an isotropic grid is to be divided by. Its mean in the mask is 1."""
    itk, mask = require("SimpleITK", "imaging"), mask & (image > 0)
    whole = itk.GetImageFromArray(np.where(mask, image, 1).astype(np.float32))
    factors = [math.ceil((mask.sum() / MOST_VOXELS) ** (1 / image.ndim))] * image.ndim
    small = itk.Shrink(itk.GetImageFromArray(mask.astype(np.uint8)), factors)
    n4 = itk.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations(ITERATIONS)
    n4.SetNumberOfThreads(1)  # tasks fill the cores, and sums keep their order
    n4.Execute(itk.Shrink(whole, factors), small)
    logs = itk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(whole))
    field = np.exp(np.clip(logs, logs[mask].min(), logs[mask].max()))
    return field / field[mask].mean()
