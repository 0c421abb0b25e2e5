"""Importance sampling of subjects' posteriors, from clouds of Student-t points about modes."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array, lax
from scipy.constants import golden
from scipy.special import softmax

from decursus.base.arrays import Tensor
from decursus.base.runtime import compiled
from decursus.inference.density import Block, Density, Packed, on_lanes
from decursus.inference.mcmc import CHAINS

BATCH = 8  # sets of chains in one call, so that one program serves every round
INERTIA = 5  # the points that a mode's present place is worth
TAILS = 4.0  # degrees of freedom of those points, since a short run only outlines a mode


class Mode(NamedTuple):
    """A centre and a root of the covariance for each subject, as in `Chains`."""

    mean: np.ndarray
    factor: np.ndarray


class Cloud(NamedTuple):
    """Points, their weights under each reading, and how far each belongs to each mode."""

    z: np.ndarray
    weights: np.ndarray
    memberships: np.ndarray


def weighed(modes: list[Mode], z: np.ndarray, targets: np.ndarray) -> Cloud:
    """Points about all the modes, given their log density under each reading."""
    proposals = np.array([_log_proposal(mode, z) for mode in modes])
    ratios = np.where(np.isfinite(targets), targets, -1e30)  # overflow, far out in the tails
    ratios -= np.logaddexp.reduce(proposals)
    return Cloud(z, softmax(ratios, axis=-1), softmax(proposals, axis=0))


def _log_proposal(mode: Mode, z: np.ndarray) -> np.ndarray:
    """The log density of those points, but for a constant."""
    mean, whiten = (x.astype(z.dtype) for x in (mode.mean, np.linalg.inv(mode.factor)))
    squares = np.sum((whiten @ (z - mean)) ** 2, axis=1)
    volume = np.linalg.slogdet(whiten).logabsdet[:, None]
    return volume - (TAILS + z.shape[1]) / 2 * np.log(TAILS + squares)


def refit(modes: list[Mode], cloud: Cloud) -> list[Mode]:
    """A step of EM towards the targets. A mode with few weighty points stays much as it is."""
    refitted = []
    for mode, membership in zip(modes, cloud.memberships, strict=True):
        weights = (membership * cloud.weights.mean(axis=0))[:, None].astype(float) + 1e-300
        weights /= weights.sum(axis=-1, keepdims=True)
        rate = 1 / (1 + INERTIA * np.sum(weights**2, axis=-1, keepdims=True))
        offsets = cloud.z - mode.mean
        shift = rate * (offsets @ weights.mT)
        second = (1 - rate) * mode.factor @ mode.factor.mT + rate * offsets * weights @ offsets.mT
        refitted.append(Mode(mode.mean + shift, np.linalg.cholesky(second - shift @ shift.mT)))
    return refitted


def resample(z: np.ndarray, weights: np.ndarray, count: int, offsets: Tensor) -> np.ndarray:
    """Draws spread evenly along the first effect, as is any run of them, for the least noise."""
    order = np.argsort(z[:, 0], axis=-1)
    totals = np.cumsum(np.take_along_axis(weights, order, -1), axis=-1)
    ranks = (np.zeros((len(z), 1)) + offsets + golden * np.arange(count)) % 1
    found = np.array(list(map(np.searchsorted, totals[:, :-1], ranks, strict=True)))
    return np.take_along_axis(z, np.take_along_axis(order, found, -1)[:, None], -1).swapaxes(0, 1)


def log_density(model: Density, packed: Packed, block: Block, z: np.ndarray) -> np.ndarray:
    """At (subjects, effects, points). Copies of the subjects fill the block's spare places."""
    (subjects, effects, points), width = z.shape, block.counts.size
    copies = width // subjects
    lanes = np.arange(width) % subjects
    block = jax.device_put(jax.tree.map(lambda x: np.asarray(x)[..., lanes], block))
    z = np.pad(z, ((0, 0), (0, 0), (0, -points % (BATCH * CHAINS * copies))))
    z = z.reshape(subjects, effects, -1, BATCH, CHAINS, copies).transpose(2, 3, 1, 4, 5, 0)
    z = z.reshape(*z.shape[:4], -1).take(np.arange(width), axis=-1, mode="wrap")
    found = np.array([_on_batch(model, packed, block, batch) for batch in z])
    return found[..., : copies * subjects].reshape(-1, subjects)[:points].T


@compiled
def _on_batch(model: Density, packed: Packed, block: Block, batch: Array) -> Array:
    return lax.map(lambda z: model.log_density(on_lanes(packed.theta), z, block), batch)
