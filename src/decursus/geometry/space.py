"""The interface of a manifold, and the geometry that follows from it.

Every space here is symmetric: one isometry slides the origin along a geodesic, and carries tangent
vectors by parallel transport as it goes. So a space only has to say how to take Exp and Log at its
origin, and how to slide. All else is written once, for any point.

Users' arrays end in the axes of a point. Inside, an array is *packed*: its entries lie on one
leading axis, so that the CPU works on whole vectors of voxels. *Coordinates* are those of a
tangent vector at the origin in an orthonormal basis, also on the leading axis.
"""

import warnings
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from inspect import signature
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from decursus.base.arrays import Tensor, namespace, total
from decursus.base.errors import InputError
from decursus.base.runtime import check_not_forked
from decursus.geometry.algebra import dot, length

TOLERANCE = 1e-4  # how far off a space a point may lie, as one stored with few digits does


def working_type(*arrays: Tensor) -> np.dtype:
    """Single precision if that is all that the arrays have, and otherwise double."""
    single = all(jnp.issubdtype(x.dtype, jnp.floating) and x.dtype.itemsize <= 4 for x in arrays)
    return np.dtype(np.float32 if single else np.float64)


@contextmanager
def precision(dtype: np.dtype) -> Iterator[None]:
    """Compute in this type, on this thread only. GPUs would round matrix products to 10 bits."""
    check_not_forked()
    with jax.enable_x64(bool(dtype == np.float64)), jax.default_matmul_precision("highest"):
        yield


def on_arrays(formula: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Pack the arguments. NumPy arrays keep their precision, and JAX's can be differentiated."""

    def packed(space: Space, *arrays: Tensor) -> Tensor:
        rank = max(x.ndim for x in arrays)
        return formula(space, *(space.pack(x[(None,) * (rank - x.ndim)]) for x in arrays))

    names = list(signature(formula).parameters)[1:]

    @wraps(formula)
    def method(space: Space, *arrays: Tensor) -> Tensor:
        library = namespace(*arrays)
        arrays = tuple(library.asarray(x) for x in arrays)
        for x in arrays:
            space.batch_shape(x.shape)
        if library is not np:
            return packed(space, *(x.astype(jnp.result_type(*arrays, 1.0)) for x in arrays))
        dtype = working_type(*arrays)
        with precision(dtype):
            result = np.array(packed(space, *(x.astype(dtype) for x in arrays)))
            if not np.isfinite(result).all():
                _explain(space, dict(zip(names, arrays, strict=True)), dtype)
        return result

    return method


def _explain(space: Space, arguments: dict[str, np.ndarray], dtype: np.dtype) -> None:
    """Say why a result has NaN. The rest of a batch is sound, so this is no error."""
    for name in ("point", "other"):
        if name in arguments and (fault := space.first_fault(arguments[name].astype(dtype))):
            message = f"{name}{fault}, so its result is not finite."
            warnings.warn(message, RuntimeWarning, stacklevel=3)
            return


class Space(ABC):
    """A Riemannian symmetric space. Subclasses are frozen dataclasses."""

    curvature: ClassVar[float]  # a bound on the size of the sectional curvature

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of one point."""

    @property
    @abstractmethod
    def dim(self) -> int:
        """The number of coordinates."""

    @property
    @abstractmethod
    def origin(self) -> np.ndarray:
        """The packed origin."""

    @abstractmethod
    def point(self, coordinates: Tensor) -> Tensor:
        """Exp at the origin."""

    @abstractmethod
    def chart(self, point: Tensor) -> Tensor:
        """Log at the origin. The average of some packed points must have a chart too."""

    @abstractmethod
    def slide(self, along: Tensor, point: Tensor) -> Tensor:
        """Move a point by the isometry that slides the origin to `self.point(along)`."""

    @abstractmethod
    def vector(self, at: Tensor, coordinates: Tensor) -> Tensor:
        """The tangent vector, transported from the origin to `self.point(at)`."""

    @abstractmethod
    def coordinates(self, at: Tensor, vector: Tensor) -> Tensor:
        """The inverse of `vector`."""

    def faults(self, entries: Tensor) -> dict[str, Tensor]:
        """Where finite arrays, shaped (*shape, ...), are no points, by what is wrong with them."""
        return {}

    def first_fault(self, array: np.ndarray) -> str | None:
        """As in "[2, 0] is not symmetric", for (..., *shape). NaN is a gap, and no fault."""
        gap, faults = jax.device_get(find_faults(self, array))
        for name, wrong in sorted(faults.items()):
            if len(places := np.argwhere(wrong & ~gap)):
                return f"{places[0].tolist() or ''} is {name}"
        return None

    def pack(self, array: Tensor) -> Tensor:
        """From (..., *shape) to (entries, ...)."""
        return jnp.moveaxis(array.reshape(*self.batch_shape(array.shape), -1), -1, 0)

    def unpack(self, packed: Tensor) -> Tensor:
        """The inverse of `pack`."""
        return jnp.moveaxis(packed, 0, -1).reshape(packed.shape[1:] + self.shape)

    def batch_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The axes before those of a point."""
        cut = len(shape) - len(self.shape)
        if cut < 0 or shape[cut:] != self.shape:
            raise InputError(f"An array on {self} must end in the axes {self.shape}, not {shape}.")
        return shape[:cut]

    def seen_from(self, at: Tensor, point: Tensor) -> Tensor:
        """The coordinates of Log(point) at `self.point(at)`, transported to the origin."""
        return self.chart(self.slide(-at, point))

    def reached_from(self, at: Tensor, coordinates: Tensor) -> Tensor:
        """The inverse of `seen_from`."""
        return self.slide(at, self.point(coordinates))

    @on_arrays
    def exp(self, point: Tensor, vector: Tensor) -> Tensor:
        """Where the geodesic from a point with this velocity is after unit time."""
        at = self.chart(point)
        return self.unpack(self.reached_from(at, self.coordinates(at, vector)))

    @on_arrays
    def log(self, point: Tensor, other: Tensor) -> Tensor:
        """The velocity of the shortest geodesic from a point to another."""
        at = self.chart(point)
        return self.unpack(self.vector(at, self.seen_from(at, other)))

    @on_arrays
    def distance(self, point: Tensor, other: Tensor) -> Tensor:
        """The length of the shortest geodesic."""
        return length(self.seen_from(self.chart(point), other))

    @on_arrays
    def inner(self, point: Tensor, vector: Tensor, second: Tensor) -> Tensor:
        """The inner product of two tangent vectors at a point."""
        at = self.chart(point)
        return dot(self.coordinates(at, vector), self.coordinates(at, second))

    @on_arrays
    def transport(self, point: Tensor, other: Tensor, vector: Tensor) -> Tensor:
        """Parallel transport of a vector along the shortest geodesic from a point to another."""
        at = self.chart(point)
        carried = self.vector(self.seen_from(at, other), self.coordinates(at, vector))
        return self.unpack(self.slide_vector(at, carried))

    def slide_vector(self, along: Tensor, vector: Tensor) -> Tensor:
        """The differential of `slide`, which is `slide` itself where that is a linear map."""
        return self.slide(along, vector)


@jax.jit(static_argnums=0)
def find_faults(space: Space, array: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    """Where (..., *shape) has NaN, and where each fault lies. JAX would sort a plain dict."""
    own = range(-len(space.shape), 0)
    entries = jnp.moveaxis(array, own, range(len(own)))
    flat = entries.reshape(-1, *space.batch_shape(array.shape))
    size = total([jnp.abs(x) for x in flat] if len(flat) <= 3 * 3 else jnp.abs(flat))
    return jnp.isnan(size), OrderedDict(space.faults(entries), infinite=jnp.isinf(size))
