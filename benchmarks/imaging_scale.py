"""Time and memory from NIfTI files to maps.

    python benchmarks/imaging_scale.py FOLDER VOXELS SUBJECTS [write] [baseline] [fit]

`write` simulates three ANTs warps a subject into the folder, with a mask of about so many voxels.
`baseline` times their decompression and a fit in memory, and `fit` times the command.
"""

import gzip
import resource
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from decursus import imaging, manifold
from decursus.imaging.analysis.fitting import store_of
from decursus.imaging.analysis.store import observations
from decursus.imaging.core.grids import Grid
from decursus.imaging.io.nifti import to_image, write_image
from decursus.imaging.io.warps import warp_image


def write(folder, voxels, subjects):
    folder.mkdir(parents=True, exist_ok=True)
    radius = 70.0
    spacing = radius * (4 / 3 * np.pi / voxels) ** (1 / 3)
    grid = Grid.around(np.outer([-1, 1], [radius] * 3), spacing, margin=2)
    x, rng = grid.points().astype(np.float32), np.random.default_rng(0)
    distance = np.linalg.norm(x, axis=-1)
    to_image(distance < radius, grid).to_filename(folder / "mask.nii.gz")
    shrink, rows = -0.005 * x * np.exp(-((distance / 60) ** 2))[..., None], []
    for subject in range(subjects):
        anatomy = np.sin(x @ rng.normal(0, 0.05, (3, 3)).astype(np.float32))
        pace, onset, entry = rng.lognormal(0, 0.3), rng.normal(70, 3), rng.normal(68, 3)
        for visit in range(3):
            noise = 0.005 * spacing * rng.standard_normal(x.shape, np.float32)
            moved = anatomy + shrink * pace * (entry + visit - onset) + noise
            rows.append((subject, entry + visit, f"{subject}-{visit}.nii.gz"))
            write_image(warp_image(imaging.Warp(grid, moved)), folder / rows[-1][2])
    pd.DataFrame(rows, columns=["subject", "time", "path"]).to_csv(folder / "list.csv", index=False)


def fit(folder):
    shutil.rmtree(folder / "fit", ignore_errors=True)
    command = [sys.executable, "-m", "decursus.cli", "brain", "fit", folder / "list.csv"]
    start = time.perf_counter()
    subprocess.run([*command, "--mask", folder / "mask.nii.gz", "-o", folder / "fit"], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"Files to maps and report: {time.perf_counter() - start:.1f} s, "
        f"{used.ru_utime + used.ru_stime:.0f} s of CPU, peak {used.ru_maxrss * 1024 / 1e9:.2f} GB"
    )


def baseline(folder):
    """It fits the tensors that `fit` stored, so run that first."""
    scans = imaging.read_scans(folder / "list.csv").table
    start, cpu = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda path: len(gzip.decompress(Path(path).read_bytes())), scans["path"]))
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    print(f"Decompressing on all cores: {seconds:.1f} s, {cpu:.1f} s of CPU")
    store = store_of(imaging.Results.open(folder / "fit"))
    y = np.concatenate([observations(store.read(c), "tensor")[0] for c in store.chunks()], axis=1)
    for name, part in (("Compiling", y[:, :64]), ("Fitting in memory", y)):
        start = time.perf_counter()
        manifold.fit_nonlinear_mixed(part, scans["subject"], scans["time"])
        print(f"{name}: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    folder, voxels, subjects, *steps = sys.argv[1:]
    if "write" in steps:
        write(Path(folder), int(voxels), int(subjects))
    if "fit" in steps:
        fit(Path(folder))
    if "baseline" in steps:
        baseline(Path(folder))
