"""A nonlinear fit's population as plain arrays, so that new subjects can be placed on it later."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from decursus.base.arrays import Tensor
from decursus.geometry.space import Space
from decursus.manifold.core import inputs
from decursus.manifold.models import nonlinear, variance
from decursus.manifold.models.nonlinear import NonlinearMixedFit


def population_of(fit: NonlinearMixedFit) -> dict[str, np.ndarray]:
    """Arrays whose last axis is the voxels, laid out flat, so that chunks can be joined and cut."""
    count, scale = fit.r2.size, fit._settings.scale
    found = {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf[..., :count]
        for path, leaf in jax.tree.leaves_with_path(fit._population)
    }
    settings = np.tile([scale.mean, scale.sd, [fit._settings.ridge]], count)
    return found | {"settings": settings, "changing": fit.changing.ravel()}


def place_subjects(
    population: Mapping[str, np.ndarray], y: Tensor, subject: Any, time: ArrayLike, space: Space
) -> dict[str, np.ndarray]:
    """The pace, onset and shift that `personalize` gives, for y of (scans, voxels, *point)."""
    known: dict[str, Any] = dict(population)
    (mean, sd, ridge), changing = known.pop("settings")[:, :1], known.pop("changing")
    known["across"] = known.pop("across.0"), known.pop("across.1")
    if shrinkage := "model.root" in known:
        known["model"] = variance.Model(*(known.pop(f"model.{x}") for x in variance.Model._fields))
    settings = nonlinear.Settings(inputs.Scale(mean, sd), shrinkage, float(ridge[0]))
    images = inputs.read_images(y, space, "omit")
    visits, times = inputs.read_visits(subject, len(y)), inputs.read_times(time, len(y))
    return nonlinear.blank(nonlinear.run(images, visits, times, settings, known), changing)
