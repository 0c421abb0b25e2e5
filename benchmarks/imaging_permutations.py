"""The linear test beside Nilearn's `permuted_ols`, and what enhancement adds.

    python benchmarks/imaging_permutations.py [voxels] [enhanced] [power]

100 subjects with two groups and a covariate, in a ball of 200,000 voxels of smooth noise. Ours has
5,000 permutations, and starts from three scans each with unequal follow-up. Nilearn gets the slopes
and is timed at two smaller counts, so that its setting up is counted only once.
"""

import sys
import time

import nibabel as nib
import numpy as np
from nilearn.maskers import NiftiMasker
from nilearn.mass_univariate import permuted_ols
from scipy import ndimage

from decursus import manifold

SUBJECTS, PERMUTATIONS = 100, 5000


def ball(voxels):
    radius = int(np.cbrt(voxels / 4)) + 2
    distance = np.linalg.norm(np.indices((2 * radius,) * 3).T - (radius - 0.5), axis=-1).T
    return distance.argsort(axis=None).argsort().reshape(distance.shape) < voxels


def noise(rng, count, mask, sd):
    fields = (ndimage.gaussian_filter(rng.normal(size=mask.shape), sd)[mask] for _ in range(count))
    return np.array([each / each.std() for each in fields], np.float32)


def timed(run, *arguments, **options):
    start = time.perf_counter()
    run(*arguments, **options)
    return time.perf_counter() - start


def speed(enhanced):
    rng, mask = np.random.default_rng(0), ball(200_000)
    group, age = np.arange(SUBJECTS) % 2.0, rng.normal(70, 5, SUBJECTS)
    y, gap = noise(rng, 3 * SUBJECTS, mask, 1.3), rng.uniform(0.5, 2, SUBJECTS)
    visits = {"subject": np.arange(SUBJECTS).repeat(3), "time": np.outer(gap, range(3)).ravel()}
    slopes = (y[2::3] - y[::3]) / (2 * gap[:, None]).astype(np.float32)
    masker = NiftiMasker(nib.Nifti1Image(mask.astype(np.uint8), np.eye(4))).fit()
    options = {"tfce": True, "masker": masker} if enhanced else {}
    few, more = (4, 24) if enhanced else (20, 220)
    short, long = (
        timed(permuted_ols, group[:, None], slopes, age[:, None], n_perm=n, verbose=0, **options)
        for n in (few, more)
    )
    theirs = short + (long - short) * (PERMUTATIONS - few) / (more - few)
    design, within = manifold.linear_design(group, age), mask if enhanced else None
    ours = timed(
        manifold.linear_test, y, design, **visits, enhance=within, permutations=PERMUTATIONS
    )
    print(f"{'Enhanced' if enhanced else 'By voxel'}: ours {ours:.0f} s, Nilearn's {theirs:.0f} s")
    print(f"  from {short:.1f} s for {few} and {long:.1f} s for {more}: {theirs / ours:.1f} times")


def power(studies=10):
    """Groups of 20 differ by 0.6 SD in a fifth of 20,000 voxels."""
    rng, mask, group, found = np.random.default_rng(0), ball(20_000), np.arange(40) % 2, []
    effect = np.arange(20_000) < 4000
    for seed in range(studies):
        y = noise(rng, 40, mask, 1) + 0.6 * np.outer(group, effect)
        design = manifold.linear_design(group)
        test = manifold.linear_test(y, design, enhance=mask, permutations=99, seed=seed)
        found.append([np.mean(p[effect] <= 0.05) for p in (test.p_fwe, test.tfce_p_fwe)])
    print("Share of the effect found, by voxel and enhanced:", np.mean(found, axis=0).round(3))


if __name__ == "__main__":
    for part in sys.argv[1:]:
        power() if part == "power" else speed(part == "enhanced")
