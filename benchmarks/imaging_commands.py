"""The time of each brain command, on simulated scans of some subjects and of ten times as many.

python benchmarks/imaging_commands.py
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from commands import process

from decursus import imaging

SIZES = (8, 80)
LINES = (
    "brain register {scans} --time age -o warps",
    "brain fit warps --smooth 10 -o nonlinear",
    "brain fit warps --smooth 10 --model linear -o linear",
    "brain fit warps --smooth 10 --model mglm -o mglm",
    "brain compare nonlinear --group group -o groups",
)

if __name__ == "__main__":
    for subjects in SIZES:
        with TemporaryDirectory() as scratch:
            study = imaging.simulate_study(Path(scratch, "scans"), subjects=subjects, voxel_size=8)
            for line in LINES:
                seconds = process(Path(scratch), line.format(scans=study.table))
                print(f"{subjects} subjects, {line}: {seconds:.1f} s", flush=True)
            print(imaging.Results.open(Path(scratch, "nonlinear")).image("mask").sum(), "voxels")
