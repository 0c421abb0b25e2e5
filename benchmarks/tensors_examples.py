"""The manual's two worked examples on real data.

python benchmarks/tensors_examples.py FOLDER rats | fmri
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.linalg import sqrtm
from scipy.spatial import Delaunay

from decursus import manifold


def rats(folder):
    """Vilmann's skulls: the deformation of each triangle of landmarks from the mean skull."""
    table = pd.read_csv(folder / "rats.csv")
    marks = table.iloc[:, 2:].to_numpy().reshape(-1, 8, 2)
    corners = marks[:, Delaunay(marks.mean(axis=0)).simplices]
    edges = (corners[:, :, 1:] - corners[:, :, :1]).mT
    jacobian = edges @ np.linalg.inv(edges.mean(axis=0))
    unfolded = (np.linalg.det(jacobian) > 0).all(axis=0)  # slivers along the base flip over
    jacobian = jacobian[:, unfolded]
    y, time = sqrtm(jacobian.mT @ jacobian), np.log(table.day)
    print(f"{unfolded.sum()} of {len(unfolded)} triangles never fold")
    fit = manifold.fit_nonlinear_mixed(y, table.rat, time)
    rates = np.sort(np.linalg.eigvals(np.linalg.solve(fit.base, fit.velocity)).real)
    columns = {
        "r2 mglm": manifold.fit_mglm(y, time).r2,
        "r2 linear": manifold.fit_linear_mixed(y, table.rat, time).r2,
        "r2 nonlinear": fit.r2,
        "change p": fit.change_p,
        "least growth": rates[:, 0],
        "most growth": rates[:, 1],
        "pace sd": fit.pace.std(axis=0),
        "pace se": fit.pace_se.mean(axis=0),
        "converged": fit.converged,
    }
    print(pd.DataFrame(columns).to_string(float_format="%.3g"))


def fmri(folder):
    """Correlations of 12 regions, in patients of whom some returned after three months."""
    scans = np.load(folder / "fmri-12-regions.npz")
    y = np.array([np.corrcoef(scans[name]) for name in scans])
    subject, months = [name[:7] for name in scans], [3 * name.endswith("2") for name in scans]
    fit, linear = (
        f(y, subject, months) for f in (manifold.fit_nonlinear_mixed, manifold.fit_linear_mixed)
    )
    print(f"condition numbers {np.percentile(np.linalg.cond(y), [0, 50, 100]).round()}")
    print(f"change p {fit.change_p:.3f}, changing {fit.changing}, converged {fit.converged}")
    print(f"r2: mglm {manifold.fit_mglm(y, months).r2:.3f}, linear {linear.r2:.3f}")
    print(f"level sd {linear.level_sd:.3f}, noise sd {linear.noise_sd:.3f}")


if __name__ == "__main__":
    {"rats": rats, "fmri": fmri}[sys.argv[2]](Path(sys.argv[1]))
