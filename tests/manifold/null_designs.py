"""Null studies of slopes, with unequal follow-up and a confounder, for each kind of design."""

import numpy as np
from scipy import ndimage

from decursus import manifold

KINDS = ("groups", "three groups", "continuous", "interaction", "sites", "families", "tensors")


def null_study(kind, rng, *, count=40, shape=(12, 12), noise=1.0, visits=4):
    """Arguments of `linear_test`. Age and follow-up go with the predictor, and slopes with age."""
    site, family = np.arange(count) % 4, np.repeat(np.arange(count), [1, 2, 3, 2] * (count // 4))
    family, score = family[:count], rng.normal(size=count)
    score += {"sites": site / 2, "families": rng.normal(size=count)[family]}.get(kind, 0)
    rank = score.argsort().argsort() / count
    age, group = 0.6 * score + rng.normal(size=count), rank >= 0.6
    tested, covariates = group, age
    if kind == "three groups":
        tested = np.column_stack([rank >= 0.4, rank >= 0.75])
    elif kind == "continuous":
        tested = score
    elif kind == "interaction":
        tested, covariates = group * age, np.column_stack([age, group])
    scans = np.where(group, rng.integers(2, visits + 1, count), 2)
    gap = rng.uniform(0.5, 1.5, count) * np.where(group, 1.5, 1)
    subject = np.repeat(np.arange(count), scans)
    time = np.concatenate([np.arange(each) for each in scans]) * gap[subject]

    def fields(number):
        white = rng.normal(size=(number, *shape, 3 if kind == "tensors" else 1))
        smooth = ndimage.gaussian_filter(white, 1, mode="wrap", axes=range(1, len(shape) + 1))
        return (smooth / smooth.std()).reshape(number, -1, white.shape[-1])

    slopes = 0.5 * fields(count) + (age + (kind == "interaction") * group)[:, None, None]
    if kind in ("sites", "families"):
        slopes += fields(count)[site if kind == "sites" else family]
    y = slopes[subject] * time[:, None, None] + noise * fields(len(subject))
    blocks = {"sites": {"sites": site}, "families": {"families": family}}.get(kind, {})
    return {
        "values": y * [2, 1, 0.5] if kind == "tensors" else y[..., 0],
        "design": manifold.linear_design(tested, covariates, **blocks),
        "subject": subject,
        "time": time,
        "vectors": kind == "tensors",
    }
