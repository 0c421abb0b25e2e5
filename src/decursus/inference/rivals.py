"""Posteriors with several modes, by importance sampling.

Chains settle in whichever mode they meet first, and cannot weigh it against another. Here short
runs under other parameters and data find the modes, and the density itself weighs them.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import jax
import numpy as np
from jax import Array, lax
from numpy.random import Generator
from scipy.constants import golden
from scipy.special import softmax

from decursus.base.runtime import compiled
from decursus.inference.blocks import Batch, in_parallel, split
from decursus.inference.density import Block, Density, Packed, Parameters, Subjects, on_lanes, pack
from decursus.inference.mcmc import CHAINS, chains_for, warm_up

ROUNDS = (256, 256, 256, 1024)  # points about each mode. All but the last only move the modes
BATCH = 8  # sets of chains in one call, so that one program serves every round
SHARE = 32  # subjects in a block, so that even few of them keep several cores busy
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


class Rivals(NamedTuple):
    """Several readings of the same visits, and the parameters under which to look for modes.

    The effects must mean the same under all of those. `log_ratio(members, z)` replaces their prior.
    """

    readings: Sequence[Subjects]
    scouts: Sequence[Parameters]
    log_ratio: Callable[[np.ndarray, np.ndarray], np.ndarray]


def over_rivals[T](
    summarise: Callable[[Batch, list[np.ndarray], Generator], T],
    model: Density,
    theta: Parameters,
    rivals: Rivals,
    *,
    draws: int,
    seed: int,
) -> list[T]:
    """`summarise(batch, z, rng)` for each block, with z as in `over_posteriors`, by reading."""
    # As they stand, since a model might arrange each reading for another compiled program.
    versions = [split(subjects, lambda same: same, SHARE) for subjects in rivals.readings]
    model, packed, scouts = jax.device_put(model), pack(theta), list(map(pack, rivals.scouts))
    chains = chains_for(rivals.readings[0])

    def weigh(modes: list[Mode], batches: Sequence[Batch], count: int, rng: Generator) -> Cloud:
        z = np.concatenate([_points(mode, count, rng) for mode in modes], axis=-1)
        proposals = np.array([_log_proposal(mode, z) for mode in modes])
        targets = np.array(
            [_log_density(model, packed, batch.block, z) for batch in batches], float
        )
        with np.errstate(all="ignore"):
            targets += rivals.log_ratio(batches[0].members, z.swapaxes(0, 1))
        ratios = np.where(np.isfinite(targets), targets, -1e30)  # overflow, far out in the tails
        ratios -= np.logaddexp.reduce(proposals)
        return Cloud(z, softmax(ratios, axis=-1), softmax(proposals, axis=0))

    def sample(rng: Generator, *batches: Batch) -> T:
        runs = (warm_up(model, x, each.block, rng, chains) for x, each in product(scouts, batches))
        filled = len(batches[0].members)
        modes = [Mode(run.mean[:filled], run.factor[:filled]) for run in runs]
        for count in ROUNDS[:-1]:
            modes = _refit(modes, weigh(modes, batches, count, rng))
        z, weights, _ = weigh(modes, batches, ROUNDS[-1], rng)
        return summarise(batches[0], [_resample(z, each, draws, rng) for each in weights], rng)

    return in_parallel(sample, np.random.default_rng([seed, 1]).spawn(len(versions[0])), *versions)


def _points(mode: Mode, count: int, rng: Generator) -> np.ndarray:
    """Student-t points about each subject's mode, (subjects, effects, count)."""
    u = rng.standard_normal((mode.mean.shape[1], count))
    u /= np.sqrt(rng.chisquare(TAILS, count) / TAILS)
    return (mode.mean + mode.factor @ u).astype(np.float32)


def _log_proposal(mode: Mode, z: np.ndarray) -> np.ndarray:
    """The log density of those points, but for a constant."""
    mean, whiten = (x.astype(z.dtype) for x in (mode.mean, np.linalg.inv(mode.factor)))
    squares = np.sum((whiten @ (z - mean)) ** 2, axis=1)
    volume = np.linalg.slogdet(whiten).logabsdet[:, None]
    return volume - (TAILS + z.shape[1]) / 2 * np.log(TAILS + squares)


def _refit(modes: list[Mode], cloud: Cloud) -> list[Mode]:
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


def _resample(z: np.ndarray, weights: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """Draws spread evenly along the first effect, as is any run of them, for the least noise."""
    order = np.argsort(z[:, 0], axis=-1)
    totals = np.cumsum(np.take_along_axis(weights, order, -1), axis=-1)
    ranks = (rng.random((len(z), 1)) + golden * np.arange(count)) % 1
    found = np.array(list(map(np.searchsorted, totals[:, :-1], ranks, strict=True)))
    return np.take_along_axis(z, np.take_along_axis(order, found, -1)[:, None], -1).swapaxes(0, 1)


def _log_density(model: Density, packed: Packed, block: Block, z: np.ndarray) -> np.ndarray:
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
