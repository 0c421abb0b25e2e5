"""Markov chains on each subject's effects: where they start, how they move, how they tune.

Only what evaluates the density is compiled. The small linear algebra around it stays in NumPy,
with subjects first, where it costs no more to run and nothing to compile.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from decursus.base.arrays import apply, total
from decursus.base.runtime import compiled
from decursus.inference.blocks import breadth
from decursus.inference.density import Block, Density, Packed, Subjects, on_lanes

CHAINS, FEW_CHAINS = 16, 4
WARM_UP = 14  # sweeps
CORRELATIONS = (0.0, 0.6, 0.0, 0.9)  # of a proposal with the present point, move by move
# How fast running moments forget: slowly enough to average noise, and fast enough to follow θ.
SETTLED, SAMPLING = 0.08, 0.1
NEWTON_STEPS = 12  # at most, to locate a posterior. Each can narrow it by any factor
OVERFLOW = 1e12  # a gradient whose square would soon overflow single precision
TAILS = 8.0  # degrees of freedom of the proposals: a chain in the far tail still finds its way back


class Chains(NamedTuple):
    """The chains are at `mean + factor @ u`, with u of shape (subjects, effects, chains).

    `mean` and `factor @ factor.T` are each subject's running moments.
    """

    u: np.ndarray
    mean: np.ndarray
    factor: np.ndarray

    @property
    def size(self) -> int:
        """How many each subject has."""
        return self.u.shape[-1]

    @property
    def z(self) -> np.ndarray:
        """The positions."""
        return self.mean + self.factor @ self.u


def lanes_last(array: np.ndarray) -> np.ndarray:
    """From (subjects, ...) to the layout of a log density."""
    return np.ascontiguousarray(array.transpose(1, 2, 0), dtype=np.float32)


def sweep(
    model: Density, packed: Packed, block: Block, chains: Chains, rng: np.random.Generator
) -> tuple[Chains, np.ndarray]:
    """A few Metropolis moves, and the share of them that each subject accepted."""
    subjects, effects, count = chains.u.shape
    shape = (len(CORRELATIONS), count, subjects)
    directions = rng.standard_normal((shape[0], effects, count, subjects), np.float32)
    directions /= np.sqrt(2 * rng.standard_gamma((TAILS + effects) / 2, shape, np.float32))[:, None]
    thresholds = rng.standard_exponential(shape, np.float32)
    u, accepted = _moves(model, packed, block, *map(lanes_last, chains), directions, thresholds)
    return chains._replace(u=np.asarray(u)), np.asarray(accepted).mean(axis=0)


@compiled
def _moves(
    model: Density,
    packed: Packed,
    block: Block,
    u: Array,
    mean: Array,
    factor: Array,
    *noise: Array,
) -> tuple[Array, Array]:
    """u' = ρ u + √(1 − ρ²) √(ν + |u|²) ε / χ is a Crank-Nicolson move that leaves the Student-t
    law unchanged, so the target's ratio to that law decides."""
    directions, thresholds = noise

    def move(j: Array, carry: Any) -> Any:
        u, weight, accepted = carry
        # A first move with ρ = 1 weighs the present point, so the density is compiled only once.
        rho = jnp.array((1.0, *CORRELATIONS))[j]
        proposal = rho * u + jnp.sqrt((1 - rho**2) * (TAILS + total(u**2))) * directions[j - 1]
        z = mean + apply(factor[:, :, None], proposal)
        proposed = model.log_density(on_lanes(packed.theta), z, block)
        proposed += (TAILS + len(u)) / 2 * jnp.log(TAILS + total(proposal**2))
        accept = proposed - weight > -thresholds[j - 1] - jnp.where(j, 0, jnp.inf)  # false for NaN
        accepted += accept * (j > 0) / len(CORRELATIONS)
        return jnp.where(accept, proposal, u), jnp.where(accept, proposed, weight), accepted

    start = (u, jnp.full(u.shape[1:], -jnp.inf), jnp.zeros(u.shape[1:]))
    u, _, accepted = lax.fori_loop(0, len(CORRELATIONS) + 1, move, start)
    return u.transpose(2, 0, 1), accepted


def forgetting(step: int, speed: float, inertia: float, least: float = 0.0) -> float:
    """A Robbins-Monro rate, for which the start counts as `inertia` steps."""
    return max(least, speed / (step + inertia))


def slowed(rate: float, chains: int) -> float:
    """Fewer chains have to remember for longer."""
    return rate * min(1, chains / CHAINS) ** 0.5


def adapt(chains: Chains, rate: float) -> Chains:
    """Move the running moments towards those of the chains, which stay where they are."""
    u, rate = chains.u.astype(np.float64), slowed(rate, chains.size)
    shift = rate * u.mean(axis=-1, keepdims=True)
    second = (1 - rate) * np.eye(u.shape[1]) + rate / u.shape[2] * (u @ u.mT)
    change = np.linalg.cholesky(second - shift @ shift.mT)
    u = np.linalg.inv(change) @ (u - shift)
    return Chains(u, chains.mean + chains.factor @ shift, chains.factor @ change)


class Gradients(NamedTuple):
    """Each chain's gradient in the flattened parameters and in the effects, subjects first.

    Far from home it may overflow, and counts as zero. `lost` is the share of chains where it did.
    """

    in_theta: np.ndarray
    in_z: np.ndarray
    lost: np.ndarray


def gradients(model: Density, packed: Packed, block: Block, z: np.ndarray) -> Gradients:
    """Of the log density, at z."""
    found = _gradients(model, packed.by_chain(z.shape[-1]), block, lanes_last(z))
    both, lost = map(np.asarray, found)
    return Gradients(both[:, : -z.shape[1]], both[:, -z.shape[1] :], lost)


@compiled
def _gradients(model: Density, packed: Packed, block: Block, z: Array) -> tuple[Array, Array]:
    lanes = z.shape[1:]
    copies = {k: x[..., None].repeat(lanes[1], axis=-1) for k, x in packed.theta.items()}
    in_theta, in_z = jax.grad(lambda t, z: model.log_density(t, z, block).sum(), (0, 1))(copies, z)
    both = jnp.concatenate([*(in_theta[name].reshape(-1, *lanes) for name in sorted(copies)), in_z])
    sound = jnp.abs(both) < OVERFLOW
    both = jnp.where(sound, both, 0.0).reshape(-1, lanes[1]).T.reshape(lanes[1], -1, lanes[0])
    return both, 1 - sound.all(axis=0).mean(axis=0)


def locate(
    model: Density,
    packed: Packed,
    block: Block,
    rng: np.random.Generator,
    count: int,
    near: Chains | None = None,
) -> Chains:
    """Chains near each posterior, however narrow it is."""
    *_, (centre, factor, _) = approach(model, packed, block, rng, count, near)
    return Chains(rng.standard_normal((*centre.shape[:2], count)), centre, factor)


def approach(
    model: Density,
    packed: Packed,
    block: Block,
    rng: np.random.Generator,
    count: int,
    near: Chains | None = None,
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Centres, factors and who has arrived, after each Newton step on a cloud of points.

    Over a whitened cloud, the gradients of a Gaussian have the square of its precision as their
    covariance. That root is positive definite for any target, which a Hessian is not.
    """
    guess = jax.device_get(model).guess(jax.device_get(packed).theta, block.by_subject)
    centre, spread = (x.T[..., None] for x in guess)
    effects = centre.shape[1]
    centre, factor = (near.mean, near.factor) if near else (centre, 0.5 * spread * np.eye(effects))
    for _ in range(NEWTON_STEPS):
        z = centre + factor @ white_cloud(rng, effects)
        slope = factor.mT @ _in_effects(model, packed, block, z, count)
        pull = slope.mean(axis=-1, keepdims=True)
        squares, axes = np.linalg.eigh((slope - pull) @ (slope - pull).mT / CHAINS)
        precision = np.sqrt(np.maximum(squares, 0.25))[:, None]  # widen by √2 at most
        factor = factor @ axes / np.sqrt(precision)
        whitened_step = axes.mT @ pull / np.sqrt(precision.mT)
        step = factor @ whitened_step
        centre = centre + step / np.maximum(1, np.abs(step / spread).max(axis=1, keepdims=True))
        arrived = (np.abs(whitened_step).max(axis=(1, 2)) < 2) & (precision.max(axis=(1, 2)) < 10)
        yield centre, factor, arrived
        if arrived.all():
            return


def _in_effects(
    model: Density, packed: Packed, block: Block, z: np.ndarray, count: int
) -> np.ndarray:
    """The gradient in z. Where passes are dear, it repays the compilation of its own program."""
    if count == CHAINS:
        return gradients(model, packed, block, z).in_z
    sets = np.split(z, CHAINS // count, axis=-1)
    found = np.hstack([_slopes(model, packed, block, lanes_last(x)) for x in sets])
    return np.where(np.abs(found) < OVERFLOW, found, 0).transpose(2, 0, 1)


@compiled
def _slopes(model: Density, packed: Packed, block: Block, z: Array) -> Array:
    return jax.grad(lambda z: model.log_density(on_lanes(packed.theta), z, block).sum())(z)


def chains_for(subjects: Subjects) -> int:
    """Many values make a posterior Gaussian, and so easy to sample."""
    return FEW_CHAINS if breadth(subjects) > 1 else CHAINS


def warm_up(
    model: Density, packed: Packed, block: Block, rng: np.random.Generator, count: int
) -> Chains:
    """Chains that have found a mode of each posterior, and learned its moments."""
    chains = locate(model, packed, block, rng, count)
    for step in range(WARM_UP):
        chains = adapt(sweep(model, packed, block, chains, rng)[0], forgetting(step, 2, 6))
    return chains


def white_cloud(rng: np.random.Generator, effects: int) -> np.ndarray:
    """Points whose mean is exactly 0 and whose covariance is exactly I."""
    points = rng.standard_normal((CHAINS, effects))
    return np.linalg.qr(points - points.mean(axis=0))[0].T * np.sqrt(CHAINS)
