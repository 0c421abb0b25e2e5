"""What the engine asks of a model, and the arrays that it hands over.

Inside a log density every array ends in two axes, (chains, subjects), of which either may have
length 1. Whatever is summed then lies on a leading axis, and the CPU works on whole vectors.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import register_dataclass

from decursus.base.arrays import Arrays
from decursus.base.ragged import owners, rows_of

type Parameters = Arrays


class Subjects(NamedTuple):
    """Ragged data, with subjects or visits on the last axis. Visits are sorted by subject."""

    counts: np.ndarray
    traits: dict[str, np.ndarray]
    visits: dict[str, np.ndarray]

    def take(self, index: np.ndarray) -> Subjects:
        """The given subjects, in the given order, with repeats allowed."""
        rows = rows_of(self.counts, index)
        return Subjects(
            self.counts[index],
            {name: trait[..., index] for name, trait in self.traits.items()},
            {name: column[..., rows] for name, column in self.visits.items()},
        )

    def having(self, **traits: np.ndarray) -> Subjects:
        """With these traits added or replaced."""
        return self._replace(traits=self.traits | traits)

    @property
    def by_draw(self) -> Arrays:
        """The traits, for arrays that end in the axes (subjects, draws)."""
        return {name: trait[..., None] for name, trait in self.traits.items()}

    @property
    def owner(self) -> np.ndarray:
        """The subject of each visit."""
        return owners(self.counts)


class Block(NamedTuple):
    """A fixed number of subjects side by side. `visits[name][j]` holds everyone's j-th visit."""

    counts: Array
    traits: dict[str, Array]
    visits: dict[str, Array]

    @property
    def by_subject(self) -> Arrays:
        """The traits, as `Subjects` has them."""
        return {name: np.asarray(trait)[..., 0, :] for name, trait in self.traits.items()}


class Density(Protocol):
    """A model for one subject. It is a JAX pytree, so that equal structures share compiled code."""

    def log_density(self, theta: Parameters, z: Array, block: Block) -> Array:
        """log p(visits, z | theta), in coordinates z that make the posterior nearly Gaussian."""

    @property
    def truncated(self) -> bool:
        """Whether subjects were only seen because they passed a selection."""

    def log_selection(self, theta: Parameters, traits: Arrays) -> Array:
        """The log of each subject's chance of that. `log_density` is the density of passing too."""

    def guess(self, theta: Parameters, traits: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """A rough centre and spread of z before any visit is seen, each (effects, subjects)."""

    def guesses(self, theta: Parameters, traits: Arrays) -> Iterable[tuple[np.ndarray, ...]]:
        """The weight of each mode of the prior, with such a centre and spread."""

    def arrange(self, subjects: Subjects) -> Subjects:
        """The same data, in whatever rows make their density cheapest."""


def flatten(theta: Parameters) -> np.ndarray:
    """All parameters in one vector, in the order of their sorted names."""
    return np.concatenate([np.ravel(theta[name]) for name in sorted(theta)])


def unflatten(vector: Any, like: Parameters) -> Parameters:
    """The inverse of `flatten`. Further axes of `vector` stay at the end of every parameter."""
    theta, start = {}, 0
    for name in sorted(like):
        stop = start + np.size(like[name])
        theta[name] = vector[start:stop].reshape(np.shape(like[name]) + vector.shape[1:])
        start = stop
    return theta


@register_dataclass
@dataclass(frozen=True)
class Packed:
    """Parameters on their way into compiled code, where each separate array costs a transfer."""

    vector: Any
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = field(metadata={"static": True})

    def by_chain(self, chains: int) -> Packed:
        """With a column for each chain, unless it has them."""
        columns = np.asarray(self.vector).reshape(len(self.vector), -1)
        return Packed(columns.repeat(chains // columns.shape[1], axis=1), self.shapes)

    @property
    def theta(self) -> Parameters:
        """The parameters by name."""
        return unflatten(self.vector, {name: np.empty(shape) for name, shape in self.shapes})


def pack(theta: Parameters, steps: np.ndarray | None = None) -> Packed:
    """In the engine's single precision. `steps` has a column for each chain, and serves once."""
    shapes = tuple((name, np.shape(theta[name])) for name in sorted(theta))
    if steps is None:
        return Packed(jax.device_put(flatten(theta).astype(np.float32)), shapes)
    return Packed((flatten(theta)[:, None] + steps).astype(np.float32), shapes)


def on_lanes(theta: Parameters) -> Parameters:
    """Parameters that broadcast over chains and subjects."""
    return {name: value[..., None, None] for name, value in theta.items()}


type Step = Callable[[Any, Any, Any, dict[str, Array]], tuple[Any, Any]]


def _visit(step: Step, model: Any, block: Block, j: Array | int, shared: Any, state: Any) -> Any:
    visit = {name: column[j] for name, column in block.visits.items()}
    state, term = step(model, shared, state, visit)
    return state, jax.tree.map(lambda x: jnp.where(j < block.counts, x, 0.0), term)


def sum_over_visits(step: Step, model: Any, shared: Any, state: Any, block: Block) -> Any:
    """Σ_j of the pytrees of terms in `state, term = step(model, shared, state, visit_j)`.

    The loop stops at the block's longest subject, so one compiled program serves any number of
    visits. JAX cannot reverse such a loop, hence the explicit backward pass below. Gradients
    reach `shared` and `state`, which may start with fewer lanes than it comes to have.
    """
    after = jax.eval_shape(partial(_visit, step, model, block, 0), shared, state)
    start = state, jax.tree.map(lambda _: 0.0, after[1])
    start = jax.tree.map(lambda x, like: jnp.broadcast_to(x, like.shape), start, after)
    return _loop(step, model, shared, start, block)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _loop(step: Step, model: Any, shared: Any, start: Any, block: Block) -> Array:
    return _forward(step, model, shared, start, block)[0]


def _forward(step: Step, model: Any, shared: Any, start: Any, block: Block) -> tuple[Array, Any]:
    visit, (state, total) = partial(_visit, step, model, block), start

    def advance(j: Array, carry: Any) -> Any:
        state, total, history = carry
        history = jax.tree.map(lambda past, now: past.at[j].set(now), history, state)
        state, term = visit(j, shared, state)
        return state, jax.tree.map(jnp.add, total, term), history

    capacity = len(next(iter(block.visits.values())))
    # Left unset where the device allows, since most of it is never used.
    history = jax.tree.map(lambda leaf: lax.empty((capacity, *leaf.shape), leaf.dtype), state)
    _, total, history = lax.fori_loop(0, block.counts.max(), advance, (state, total, history))
    return total, (model, shared, history, block)


def _backward(step: Step, saved: Any, weight: Array) -> tuple[None, Any, Any, None]:
    model, shared, history, block = saved
    length = block.counts.max()

    def retreat(back: Array, carry: Any) -> Any:
        j = length - 1 - back
        state = jax.tree.map(lambda past: past[j], history)
        _, pull_back = jax.vjp(partial(_visit, step, model, block, j), shared, state)
        to_shared, to_state = pull_back((carry[1], weight))
        return jax.tree.map(jnp.add, carry[0], to_shared), to_state

    last = jax.tree.map(lambda past: past[0], history)
    zero = jax.tree.map(jnp.zeros_like, (shared, last))
    to_shared, to_state = lax.fori_loop(0, length, retreat, zero)
    return None, to_shared, (to_state, weight), None


_loop.defvjp(_forward, _backward)
