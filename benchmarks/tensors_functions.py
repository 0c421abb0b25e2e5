"""The time of each function on tensors, as voxels, subjects or one subject's scans grow tenfold.

python benchmarks/tensors_functions.py [FUNCTION ...]
"""

import sys
from pathlib import Path

import numpy as np
from tables import timed

import decursus as dc
from decursus import manifold

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from tensors import tensor_study

SUBJECTS, VOXELS = 36, 500
DESIGNS = {
    "small": ([4] * SUBJECTS, VOXELS),
    "10x voxels": ([4] * SUBJECTS, 10 * VOXELS),
    "10x subjects": ([4] * 10 * SUBJECTS, VOXELS),
    "one with 40 scans": ([4] * (SUBJECTS - 1) + [40], VOXELS),
}
FUNCTIONS = {
    "fit_mglm": lambda y, who, time: manifold.fit_mglm(y, time),
    "fit_linear_mixed": manifold.fit_linear_mixed,
    "fit_nonlinear_mixed": manifold.fit_nonlinear_mixed,
    "subject_effects": manifold.subject_effects,
    "compare_groups": lambda y, who, time: manifold.compare_groups(y, who, time, who % 2),
    "cramer_test": lambda y, who, time: manifold.cramer_test(y, who % 2, who),
    "frechet_mean": lambda y, who, time: np.asarray(manifold.frechet_mean(manifold.SPD(3), y)),
    "fit_spd_course": lambda y, who, time: dc.fit_spd_course(y[:, 0], who, time),
}

if __name__ == "__main__":
    print("Seconds once compiled, and in brackets at the first call, for", ", ".join(DESIGNS))
    studies = [tensor_study(7, visits=n, voxels=count, speed=0.02) for n, count in DESIGNS.values()]
    for name in sys.argv[1:] or FUNCTIONS:
        print(f"\n{name:20}", end="")
        for study in studies:
            given = (study.y.astype(np.float32), study.subject, study.time)
            first, again = (timed(FUNCTIONS[name], *given)[1] for _ in range(2))
            print(f"{again:8.2f} ({first:2.0f})", end="", flush=True)
