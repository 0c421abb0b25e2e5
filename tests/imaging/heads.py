"""Pairs of scans of the phantom, with a known loss between them."""

import numpy as np
import pandas as pd
from scipy.linalg import expm

from decursus import imaging
from decursus.imaging import phantom
from decursus.imaging.core.grids import Grid
from decursus.imaging.io.nifti import to_image


def write_pair(folder, *, ndim=2, voxel=2.0, loss=0.0, focal=False, skull=True, seed=0, **scanner):
    """A year apart, with the head moved. The `scanner` may add `bias`, `scaling` and `noise`."""
    rng, rows = np.random.default_rng(seed), []
    grid = Grid.around(np.outer([-1, 1], phantom.RADII[:ndim] + 26), voxel)
    folder.mkdir(exist_ok=True)
    for visit in (0, 1):
        turn, strain = rng.normal(0, 0.03, (ndim, ndim)), visit * np.log1p(-loss) / ndim
        x = (grid.points() + rng.normal(0, 2, ndim)) @ expm(turn - turn.T)
        x /= 1 + visit * scanner.get("scaling", 0)
        brain = phantom.unstrain(x, np.full(ndim, strain)) if focal else x / np.exp(strain)
        image = phantom.phantom(brain) + skull * phantom.shell(x, voxel)
        image *= phantom.bias_field(x, scanner.get("bias", 0), rng)
        image += rng.normal(0, scanner.get("noise", phantom.NOISE), grid.shape)
        rows.append(("a", 70 + visit, folder / f"{visit}.nii"))
        to_image(np.abs(image), grid).to_filename(rows[-1][2])
    return pd.DataFrame(rows, columns=["subject", "time", "path"])


def rate_of(scans, folder, **options):
    """The rate map of subject a, and both steps' results."""
    registered = imaging.register(scans, folder / "warps", **options)
    fitted = imaging.fit(registered.folder, folder / "fit", model="mglm", measure="det")
    return fitted.image("sub-a_rate"), registered, fitted
