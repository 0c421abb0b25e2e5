"""Longitudinal SPD matrices with known effects, made with NumPy alone."""

from typing import NamedTuple

import numpy as np

UNEQUAL = [5] * 25 + [2] * 75  # visits of two groups with very different follow-up


class Study(NamedTuple):
    y: np.ndarray
    subject: np.ndarray
    time: np.ndarray
    pace: np.ndarray
    onset: np.ndarray
    shift: np.ndarray
    velocity: np.ndarray


def matrix_function(function, a):
    values, vectors = np.linalg.eigh(a)
    return (vectors * function(values)[..., None, :]) @ vectors.mT


def expm(a):
    return matrix_function(np.exp, a)


def symmetric(rng, *shape, n=3):
    """Standard normal in every orthonormal coordinate."""
    a = rng.normal(size=(*shape, n, n))
    return (a + a.mT) / 2


def schedule(rng, visits):
    """Subjects enter between 60 and 80, and return about every 18 months."""
    subject = np.repeat(np.arange(len(visits)), visits)
    lag = np.concatenate([np.arange(count) for count in visits]) * 1.5
    return subject, rng.uniform(60, 80, len(visits))[subject] + lag * rng.uniform(
        0.9, 1.1, len(lag)
    )


def tensor_study(
    seed, *, visits=(3,) * 100, voxels=32, n=3, speed=0.04, noise=0.03, shift_sd=0.1, pace_sd=0.2
):
    """The nonlinear mixed model about the identity, with onsets 70 ± 2."""
    rng = np.random.default_rng(seed)
    (subject, time), size = schedule(rng, visits), (len(visits), voxels)
    direction = symmetric(rng, voxels, n=n)
    direction /= np.linalg.norm(direction, axis=(-2, -1), keepdims=True)
    shift = shift_sd * symmetric(rng, *size, n=n)
    shift -= direction * (shift * direction).sum(axis=(-2, -1), keepdims=True)
    pace, onset = 1 + pace_sd * rng.normal(size=size), 70 + 2 * rng.normal(size=size)
    stage = pace[subject] * (time[:, None] - onset[subject])
    root = expm(shift / 2)[subject] @ expm(stage[..., None, None] * speed * direction / 2)
    y = root @ expm(noise * symmetric(rng, len(time), voxels, n=n)) @ root.mT
    return Study(y, subject, time, pace, onset, shift, speed * direction)


def paradox(seed, subject, time, voxels):
    """Numbers whose level rises by 0.05 a year of age, while each subject falls by 0.02."""
    rng, age = (
        np.random.default_rng(seed),
        (np.bincount(subject, time) / np.bincount(subject))[subject],
    )
    levels = 0.05 * rng.normal(size=(subject.max() + 1, voxels))[subject]
    trend = 0.05 * (age - 70) - 0.02 * (time - age)
    return trend[:, None] + levels + 0.01 * rng.normal(size=levels.shape)
