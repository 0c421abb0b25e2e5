"""Real pairs from scans to a regional table in MNI space, and the same with two visits swapped.

    python benchmarks/imaging_standard.py FOLDER OUTPUT [study] [swapped]

The folder holds patient01_visit1_T1w.nii.gz and its like, and demographics.csv. The template is the
one that Nilearn bundles. It has no atlas, so the regions are its tissues, by side.
"""

import subprocess
import sys
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn import datasets
from scipy import ndimage

NAMES = [f"{side} {part}" for part in ("grey", "white", "ventricle") for side in ("left", "right")]


def run(*words, check=True):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "decursus.cli", "brain", *map(str, words)], check=check)
    print(f"{words[0]}: {time.perf_counter() - start:.0f} s", flush=True)


def write_space(folder):
    template = datasets.load_mni152_template(1)
    grey, white = (
        load(1).get_fdata()
        for load in (datasets.load_mni152_gm_template, datasets.load_mni152_wm_template)
    )
    x, y, z = (np.indices(grey.shape).T + template.affine[:3, 3]).T
    middle = (np.abs(x) < 32) & (np.abs(y + 10) < 42) & (np.abs(z - 18) < 14) & (np.abs(x) > 2)
    fluid = ndimage.binary_opening((grey + white < 0.3) & middle)
    labels = np.select([grey > 0.5, white > 0.5, fluid], [1, 3, 5])
    labels += (labels > 0) & (x > 0)
    template.to_filename(folder / "mni.nii.gz")
    nib.Nifti1Image(labels.astype(np.int16), template.affine).to_filename(folder / "atlas.nii.gz")
    pd.DataFrame({"index": range(1, 7), "name": NAMES}).to_csv(folder / "atlas.csv", index=False)


def list_scans(data):
    rows = []
    for each in pd.read_csv(data / "demographics.csv").itertuples():
        for visit, days in ((1, 0), (2, each.days_between_studies)):
            path = data / f"patient{each.patient_id:02}_visit{visit}_T1w.nii.gz"
            rows.append(
                (f"p{each.patient_id}", each.patient_age_at_first_study + days / 365.25, path)
            )
    return pd.DataFrame(rows, columns=["subject", "age", "path"])


def main(data, output, *parts):
    scans, out = list_scans(Path(data).absolute()), Path(output)
    out.mkdir(exist_ok=True)
    if "study" in parts:
        write_space(out)
        scans.to_csv(out / "scans.csv", index=False)
        standard = "--template", out / "mni.nii.gz"
        run("register", out / "scans.csv", "--time", "age", *standard, "-o", out / "warps")
        run("fit", out / "warps", "--smooth", 8, "--measure", "det", "-o", out / "fit")
        atlas = "--atlas", out / "atlas.nii.gz", "--atlas-names", out / "atlas.csv"
        run("regions", out / "fit", *atlas, "-o", out / "regions.csv")
        print(pd.read_csv(out / "warps" / "checks.csv").drop(columns="scan").to_string())
        print(pd.read_csv(out / "regions.csv").round(2).to_string())
    if "swapped" in parts:
        scans.assign(path=scans["path"].to_numpy()[[0, 3, 2, 1]]).to_csv(
            out / "swap.csv", index=False
        )
        run("register", out / "swap.csv", "--time", "age", "--rounds", 1, "-o", out / "swapped")
        print(pd.read_csv(out / "swapped" / "checks.csv").drop(columns="scan").to_string())
        run("fit", out / "swapped", "-o", out / "swapped-fit", check=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
