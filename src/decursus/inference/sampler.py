"""Markov chains on each subject's effects: where they start, how they move, how they tune."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from decursus.base.arrays import total
from decursus.inference.density import Block, Density, Parameters, on_lanes
from decursus.inference.lanes import apply, cholesky, cross_moment

CHAINS = 16
CORRELATIONS = (0.0, 0.6, 0.0, 0.9)  # of a proposal with the present point, move by move
TAILS = 8.0  # degrees of freedom of the proposals: a chain in the far tail still finds its way back


class Chains(NamedTuple):
    """Positions (effects, chains, subjects), with each subject's running moments."""

    z: Any
    mean: Any
    covariance: Any


class Noise(NamedTuple):
    """The random numbers of one sweep. NumPy draws them faster than JAX, and compiles nothing."""

    direction: np.ndarray
    threshold: np.ndarray


def draw_noise(rng: np.random.Generator, chains: Chains) -> Noise:
    """Student-t directions with ν + q degrees of freedom, and exponential thresholds."""
    effects, *lanes = chains.z.shape
    shape = (len(CORRELATIONS), *lanes)
    normal = rng.standard_normal((shape[0], effects, *lanes), dtype=np.float32)
    chi_square = 2 * rng.standard_gamma((TAILS + effects) / 2, shape, dtype=np.float32)
    return Noise(normal / np.sqrt(chi_square[:, None]), rng.standard_exponential(shape, np.float32))


@jax.jit
def sweep(
    model: Density, theta: Parameters, block: Block, chains: Chains, noise: Noise, rate: float
) -> tuple[Chains, Array]:
    """A few Metropolis moves, then an update of the moments at `rate`. Also the share accepted.

    In whitened coordinates u' = ρ u + √(1 − ρ²) √(ν + |u|²) ε is a Crank-Nicolson move that
    leaves the Student-t law unchanged, so the target's ratio to that law decides.
    """
    factor, whitener = cholesky(chains.covariance)
    effects = len(chains.z)

    def move(carry: Any, draw: Any) -> Any:
        u, weight = carry
        rho, direction, threshold = draw
        proposal = rho * u + jnp.sqrt((1 - rho**2) * (TAILS + total(u**2))) * direction
        proposed = model.log_density(on_lanes(theta), chains.mean + apply(factor, proposal), block)
        proposed += (TAILS + effects) / 2 * jnp.log(TAILS + total(proposal**2))
        accept = proposed - weight > -threshold  # false for NaN
        return (jnp.where(accept, proposal, u), jnp.where(accept, proposed, weight)), accept

    # A first move with ρ = 1 weighs the present point, so the density is compiled only once.
    draws = (jnp.array((1.0, *CORRELATIONS)), *(jnp.concatenate([x[:1], x]) for x in noise))
    start = (apply(whitener, chains.z - chains.mean), jnp.full(chains.z.shape[1:], -jnp.inf))
    (u, _), accepted = lax.scan(move, start, draws)
    offset = apply(factor, u)
    shift = rate * offset.mean(axis=-2, keepdims=True)
    covariance = (1 - rate) * chains.covariance + rate * cross_moment(offset, offset)
    covariance -= shift[:, None] * shift[None]
    return Chains(chains.mean + offset, chains.mean + shift, covariance), accepted[1:].mean((0, 1))


@jax.jit
def gradients(model: Density, theta: Parameters, block: Block, z: Array) -> tuple[Array, Array]:
    """Each chain's gradient in the (flattened) parameters and in the effects."""
    lanes = z.shape[1:]
    copies = {k: jnp.broadcast_to(x, x.shape[:-2] + lanes) for k, x in on_lanes(theta).items()}
    in_theta, in_z = jax.grad(lambda *x: model.log_density(*x, block).sum(), (0, 1))(copies, z)
    in_theta = jnp.concatenate([in_theta[name].reshape(-1, *lanes) for name in sorted(theta)])
    sound = jnp.isfinite(total(in_z))
    return jnp.where(sound, in_theta, 0.0), jnp.where(sound, in_z, 0.0)


def locate(model: Density, theta: Parameters, block: Block, rng: np.random.Generator) -> Chains:
    """Chains near each posterior, however narrow it is, by Newton steps on a cloud of points.

    Over a whitened cloud, the gradients of a Gaussian have the square of its precision as their
    covariance. That root is positive definite for any target, which a Hessian is not.
    """
    traits = {name: np.asarray(trait)[..., 0, :] for name, trait in block.traits.items()}
    centre, spread = (x.T[..., None] for x in model.guess(theta, traits))
    subjects, effects, _ = centre.shape
    factor = 0.5 * spread * np.eye(effects)
    for _ in range(12):
        cloud = _white_cloud(rng, effects)
        z = _lanes_last(centre + factor @ cloud)
        slope = factor.mT @ np.asarray(gradients(model, theta, block, z)[1]).transpose(2, 0, 1)
        pull = slope.mean(axis=-1, keepdims=True)
        squares, axes = np.linalg.eigh((slope - pull) @ (slope - pull).mT / CHAINS)
        precision = np.sqrt(np.maximum(squares, 0.25))[:, None]  # widen by √2 at most
        factor = factor @ axes / np.sqrt(precision)
        whitened_step = axes.mT @ pull / np.sqrt(precision.mT)
        step = factor @ whitened_step
        centre = centre + step / np.maximum(1, np.abs(step / spread).max(axis=1, keepdims=True))
        if np.abs(whitened_step).max() < 1.5 and precision.max() < 10:
            break
    z = centre + factor @ rng.standard_normal((subjects, effects, CHAINS))
    covariance = (factor @ factor.mT)[..., None]
    return Chains(_lanes_last(z), _lanes_last(centre), _lanes_last(covariance))


def _white_cloud(rng: np.random.Generator, effects: int) -> np.ndarray:
    """Points whose mean is exactly 0 and whose covariance is exactly I."""
    points = rng.standard_normal((CHAINS, effects))
    return np.linalg.qr(points - points.mean(axis=0))[0].T * np.sqrt(CHAINS)


def _lanes_last(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(array, 0, -1), dtype=np.float32)
