"""What lets one formula serve both compiled JAX code and plain NumPy."""

from typing import Any

import numpy as np

type Tensor = Any  # a NumPy array, a JAX array or a tracer
type Arrays = dict[str, Tensor]

SHORT = 8  # terms of a sum that is written out: more would compile for longer than they save


def namespace(*arrays: Tensor) -> Any:
    """`jax.numpy` if any of the arrays is JAX's, and otherwise NumPy."""
    spaces = (x.__array_namespace__() for x in arrays if hasattr(x, "__array_namespace__"))
    return next((space for space in spaces if space is not np), np)


def total(x: Tensor) -> Tensor:
    """The sum over the leading axis. Lists and short sums are written out, for XLA to fuse."""
    if isinstance(x, list) or 0 < len(x) <= SHORT:
        return sum(x[1:], x[0])
    return x.sum(axis=0)


def apply(matrix: Tensor, vector: Tensor) -> Tensor:
    """Matrix times vector, on the leading axes."""
    return total(matrix.swapaxes(0, 1) * vector[:, None])
