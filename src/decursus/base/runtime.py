"""Compiled code that behaves alike whatever the caller's program has done with JAX."""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
from jax._src.xla_bridge import backends_are_initialized  # there is no public way to ask

from decursus.base.errors import InputError

# Together they halve the time of a density, and take a quarter off its compilation. A NaN may then
# be lost in a maximum, but only where the effects are so far out that their prior rules them out.
TUNED = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_enable_fast_min_max": True,
    "xla_backend_optimization_level": 1,
}

# JAX's threads do not survive a fork, and a child that calls on them waits for ever.
_orphaned = False


def _after_fork() -> None:
    global _orphaned
    _orphaned = backends_are_initialized()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def check_not_forked() -> None:
    """Refuse to go on where JAX would hang."""
    if _orphaned:
        raise InputError(
            "This process was forked from one that had already used JAX, which cannot run here. "
            "Start workers with multiprocessing.get_context('spawn') or 'forkserver'."
        )


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit` in single precision, under JAX's default rules for types and shapes."""
    jitted = jax.jit(function, compiler_options=TUNED)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        with (
            jax.enable_x64(False),
            jax.numpy_dtype_promotion("standard"),
            jax.numpy_rank_promotion("allow"),
        ):
            return jitted(*arguments)

    return call
