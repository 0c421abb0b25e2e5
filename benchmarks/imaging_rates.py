"""The rates that register and fit find in a phantom whose loss is known.

    python benchmarks/imaging_rates.py VOXEL_SIZE SEEDS [CASE ...]

Each case is a pair of 3-D scans a year apart, with the head moved and 2% of noise.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from decursus.imaging import phantom

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from imaging.heads import rate_of, write_pair

FAULTS = {"bias": 0.3, "scaling": 0.01}
CASES = {
    "clean": {"loss": 0.03},
    "stripped": {"loss": 0.03, "skull": False, "bias": 0.3},
    "bias": {"loss": 0.03, "bias": 0.3},
    "scaling": {"loss": 0.03, **FAULTS},
    "focal": {"loss": 0.03, "focal": True, **FAULTS},
    "focal-quiet": {"loss": 0.03, "focal": True, "noise": 0.005, **FAULTS},
    "rescan": {},
    "faulty-rescan": FAULTS,
    "reversed": {"loss": 0.03, **FAULTS},
}


def measure(name, voxel, seed, folder):
    """The loss in %, or for reversed visits the largest sum of the two rates."""
    scans = write_pair(folder / "scans", ndim=3, voxel=voxel, seed=seed, **CASES[name])
    rate, _, fitted = rate_of(scans, folder)
    if name == "reversed":
        return np.nanmax(np.abs(rate + rate_of(scans.assign(time=[71, 70]), folder)[0]))
    where = phantom.regions(fitted.grid) == 1 if "focal" in name else np.isfinite(rate)
    return -100 * np.expm1(rate[where].mean() / 100)


def main(voxel, seeds, *names):
    for name in names or CASES:
        found = []
        for seed in range(100, 100 + int(seeds)):
            with TemporaryDirectory() as scratch:
                found.append(measure(name, float(voxel), seed, Path(scratch)))
        print(f"{name}: mean {np.mean(found):.3f} of", *(f"{x:.3f}" for x in found), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
