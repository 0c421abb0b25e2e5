"""Whether imported models reproduce Leaspy's own estimates.

python benchmarks/leaspy_files.py FOLDER

For each NAME-estimates.csv, the folder has NAME.json and NAME-subjects.csv or NAME-subjects.json.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import decursus as dc

TOLERANCE = 1e-5


def errors(estimates: Path) -> list[float]:
    """The largest absolute difference, for each subject file."""
    name, found = estimates.name.removesuffix("-estimates.csv"), []
    for subjects in sorted(estimates.parent.glob(f"{name}-subjects.*")):
        placed = dc.import_leaspy_subjects(estimates.with_name(f"{name}.json"), subjects)
        markers = pd.read_csv(estimates).columns[2:]  # and the survival of a joint model
        differences = placed.estimate(estimates)[markers] - pd.read_csv(estimates)[markers]
        found.append(np.abs(differences.to_numpy()).max())
        print(f"{subjects.name:45} {differences.size:5} values, largest error {found[-1]:.1e}")
    return found or sys.exit(f"{estimates} has no subject file.")


if __name__ == "__main__":
    files = sorted(Path(sys.argv[1]).glob("*-estimates.csv")) or sys.exit("No estimates files.")
    if not all(error <= TOLERANCE for file in files for error in errors(file)):
        sys.exit(f"An error is above {TOLERANCE}.")
