"""Fitted subjects' paths, as the mixed models' results hand them out."""

from typing import Any

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, unknown
from decursus.geometry.space import Space
from decursus.manifold.core.inputs import Images


def find(ids: np.ndarray, subject: Any, count: int) -> np.ndarray:
    """The places of subjects among the fitted ones. One label stands for all rows."""
    labels = [subject] * count if np.ndim(subject) == 0 else list(subject)
    if len(labels) != count:
        raise InputError(f"subject has {len(labels)} entries, but there are {count} times.")
    index = pd.Index(ids).get_indexer(labels)
    if (index < 0).any():
        error = unknown("subject", labels[np.argmax(index < 0)], ids)
        raise InputError(f"{error} For a new subject, call `personalize` with their scans first.")
    return index


def spread_over(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Append axes, so that the leading ones line up with those of another array."""
    return values.reshape(values.shape + (1,) * (like.ndim - values.ndim)).astype(like.dtype)


def follow(space: Space, base: np.ndarray, shift: np.ndarray, travel: np.ndarray) -> np.ndarray:
    """Exp at B_i = Exp_B(shift) of a vector at B, transported there."""
    start = space.exp(base, shift)
    return space.exp(start, space.transport(base, start, travel))


def check_voxels(images: Images, voxels: tuple[int, ...]) -> None:
    """New scans must lie on the voxels of the fit."""
    if images.voxels != voxels:
        raise InputError(f"The fit has voxels of shape {voxels}, but y has {images.voxels}.")
