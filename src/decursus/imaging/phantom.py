"""A simulated study, in which a made-up brain shrinks in one place by the nonlinear mixed model.

Scans are the phantom's formula evaluated at warped points, so no interpolation blurs the truth.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import expm
from scipy.special import expit

from decursus.base.files import StrPath, claim, write_table
from decursus.imaging.core.grids import Grid
from decursus.imaging.io.nifti import to_image
from decursus.imaging.runtime.unrecorded import earlier_simulation

RADII = np.array([52.0, 62.0, 48.0])  # of the brain, in mm
LESION = np.array([20.0, -14.0, 0.0])
# The lesion's change is uniform within the first radius, and ends at the second.
CORE, REACH = 14.0, 36.0
RATE = 0.03  # the controls' typical yearly loss of log volume
SKULL, THICKNESS = 12.0, 2.3  # mm from the brain to the middle of a bright shell, and its SD
NOISE = 0.02


@dataclass(frozen=True)
class Simulation:
    """The table of scans, and the truth: each subject's group, pace, onset and shift."""

    table: Path
    truth: pd.DataFrame


class _Scanner(NamedTuple):
    skull: bool
    bias: float
    scaling: float


def simulate_study(
    folder: StrPath,
    *,
    subjects: int = 16,
    visits: int = 3,
    voxel_size: float = 5.0,
    ndim: int = 3,
    effect: float = 1.0,
    skull: bool = True,
    bias: float = 0.0,
    scaling: float = 0.0,
    seed: int = 0,
) -> Simulation:
    """Write scans and `scans.csv`. With `effect=0`, patients are like controls.

    `bias` is the strength of each scan's bias field, such as 0.3, and `scaling` the SD of the
    scanner's error in length, such as 0.01.
    """
    rng, table = np.random.default_rng(seed), Path(folder, "scans.csv")
    target = claim(folder, [table.name], adopt=earlier_simulation(table))
    patient = np.arange(subjects) % 2
    truth = pd.DataFrame(
        {
            "subject": [f"{number + 1:02}" for number in range(subjects)],
            "group": np.where(patient, "patient", "control"),
            "sex": rng.permutation(np.where(patient, "F", "M")),
            "pace": np.exp(rng.normal(0.6 * effect * patient, 0.15)),
            "onset": rng.normal(70, 3, subjects),
            "shift": rng.normal(0.2 * effect * (patient - 0.5), 0.04),
        }
    )
    grid = Grid.around(np.outer([-1, 1], RADII[:ndim] + 16 + skull * SKULL), voxel_size)
    with target.publish() as new:
        _write_scans(new, truth, grid, visits, _Scanner(skull, bias, scaling), rng)
    return Simulation(table, truth)


def _write_scans(
    folder: Path,
    truth: pd.DataFrame,
    grid: Grid,
    visits: int,
    scanner: _Scanner,
    rng: np.random.Generator,
) -> None:
    rows, ndim, (faults,) = [], grid.ndim, rng.spawn(1)
    for person in truth.itertuples():
        head = expm(np.diag(rng.normal(rng.normal(0, 0.03), 0.015, ndim)))
        waves, phases = rng.normal(0, 1 / 45, (ndim, 6)), rng.uniform(0, 2 * np.pi, 6)
        bends = rng.normal(0, 0.5, (6, ndim))
        ages = rng.normal(68, 1.5) + 2 * np.arange(visits) + rng.normal(0, 0.15, visits)
        for visit, age in enumerate(ages.round(2), 1):
            turn = rng.normal(0, 0.03, (ndim, ndim))
            points = (grid.points() + rng.normal(0, 2, ndim)) @ expm(turn - turn.T) @ head
            points /= np.exp(faults.normal(0, scanner.scaling))
            points = points + np.sin(points @ waves + phases) @ bends
            strain = -RATE * person.pace * (age - person.onset) / ndim * np.ones(ndim)
            strain[:2] += (person.shift / 2, -person.shift / 2)  # this keeps the volume
            image = phantom(unstrain(points, strain)) + scanner.skull * shell(
                points, grid.spacing[0]
            )
            image *= bias_field(points, scanner.bias, faults)
            image += rng.normal(0, NOISE, grid.shape)
            name = f"sub-{person.subject}_ses-{visit}_T1w.nii.gz"
            to_image(np.abs(image) * rng.uniform(800, 1200), grid).to_filename(folder / name)
            rows.append((person.subject, age, name, person.group, person.sex))
    table = pd.DataFrame(rows, columns=["subject", "age", "path", "group", "sex"])
    write_table(table, folder / "scans.csv")


def phantom(points: np.ndarray) -> np.ndarray:
    """An ellipsoid with folds of two tissues, between 0 and 1."""
    n = points.shape[-1]
    rng = np.random.default_rng(1)  # the anatomy is the same in every study
    waves = rng.normal(size=(n, 24))
    waves *= rng.uniform(0.2, 0.33, 24) / np.linalg.norm(waves, axis=0)
    folds = np.sin(points @ waves + rng.uniform(0, 2 * np.pi, 24)).sum(axis=-1) / np.sqrt(12)
    inside = expit((1 - np.linalg.norm(points / RADII[:n], axis=-1)) * 25)
    return inside * (0.65 + 0.35 * np.tanh(folds))


def shell(points: np.ndarray, voxel_size: float) -> np.ndarray:
    """A skull around the brain, beyond a dark gap. It is blurred, so that voxels resolve it."""
    radii = RADII[: points.shape[-1]] + SKULL
    depth = (np.linalg.norm(points / radii, axis=-1) - 1) * radii.mean()
    return 0.9 * np.exp(-(depth**2) / (THICKNESS**2 + voxel_size**2 / 6) / 2)


def bias_field(points: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """A smooth factor, whose logarithm has an SD of about half of `strength`."""
    waves, phases = rng.normal(0, 1 / 60, (points.shape[-1], 4)), rng.uniform(0, 2 * np.pi, 4)
    return np.exp(strength * np.sin(points @ waves + phases).sum(axis=-1) / np.sqrt(8))


def regions(grid: Grid) -> np.ndarray:
    """An atlas: 1 is the lesion's core, 2 its mirror image, and 3 the front."""
    centres = np.array([LESION, LESION * (-1.5, 1, 1), (-8, 38, 0)])[:, : grid.ndim]
    near = np.linalg.norm(grid.points()[..., None, :] - centres, axis=-1) < CORE
    return near @ np.arange(1, 4)


def unstrain(points: np.ndarray, strain: np.ndarray) -> np.ndarray:
    """Where points were before the lesion's core was stretched by exp(strain) along the axes."""
    offset, steps = points - LESION[: len(strain)], 8
    for _ in range(steps):
        fade = np.clip((np.linalg.norm(offset, axis=-1) - CORE) / (REACH - CORE), 0, 1)
        offset = offset * np.exp(-strain / steps * np.cos(np.pi / 2 * fade)[..., None] ** 2)
    return offset + LESION[: len(strain)]
