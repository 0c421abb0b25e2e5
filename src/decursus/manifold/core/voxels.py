"""Run a model over the voxels, a block at a time."""

import warnings
from collections.abc import Callable, Hashable
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from decursus.base.arrays import Tensor
from decursus.base.errors import InputError
from decursus.base.progress import progress
from decursus.geometry.algebra import constants
from decursus.geometry.columns import Columns
from decursus.geometry.space import Space, find_faults, precision, working_type
from decursus.inference.blocks import in_parallel
from decursus.manifold.core.inputs import Images

CPU_BLOCK, WIDEST = 2**18, 128  # numbers in a block that stays in cache, and its most voxels
GPU_BLOCK = 2**25  # enough to keep a GPU busy

type Population = dict[str, Tensor]  # estimates (..., voxels) that new subjects are fitted under


class ConvergenceWarning(RuntimeWarning):
    """An iteration stopped short at some voxels, where the result's `converged` is False."""


class Scans(NamedTuple):
    """Packed points (entries, *rows, voxels). Where `present` is 0, a `typical` one stands in.

    `known` is empty unless these are new subjects of a fitted population.
    """

    space: Space
    points: Tensor
    present: Tensor
    typical: Tensor
    columns: Columns
    known: Population


class Output(NamedTuple):
    """What a kernel returns for a block: arrays (voxels, ...) and (rows, voxels, ...).

    Of `maxima`, the greatest over all blocks is kept.
    """

    by_voxel: dict[str, Tensor]
    by_row: dict[str, Tensor]
    population: Population | None = None
    maxima: Tensor = None


def over_voxels(
    kernel: Callable[..., Output],
    images: Images,
    *options: Hashable,
    columns: Columns | None = None,
    known: Population | None = None,
    load: int | None = None,
    **shared: Tensor,
) -> dict[str, Any]:
    """The outputs of `kernel(scans, *options, **shared)`, with voxels in their own shape.

    The options are compiled in. `columns` arranges the scans, which are otherwise one list. `load`
    is how many numbers the kernel holds for a voxel, if that is not about the size of its scans.

    Blocks have one width however many voxels there are, so one compiled program serves every chunk
    of an image and gives the same bits.
    """
    count, dtype = images.values.shape[1], working_type(images.values)
    columns = columns or Columns(np.arange(len(images.values), dtype=np.int32))
    width = _width(images, load or columns.members.size * images.space.dim)
    cast = partial(jax.tree.map, lambda x: np.asarray(x, dtype))
    with precision(dtype):
        design = jax.device_put((columns, cast(shared)))
    results: dict[str, Any] = {}
    lock = Lock()

    def work(start: int) -> Population | None:
        with precision(dtype):
            y = _cut(images.values, 1, start, width).astype(dtype, copy=False)
            part = cast(jax.tree.map(lambda x: _cut(x, x.ndim - 1, start, width), known or {}))
            output, codes = jax.device_get(_block(kernel, images.space, options, y, design, part))
        if images.invalid == "raise" and codes.max() > 0:
            _refuse(images, codes, start)
        with lock:
            _store(results, output, images.voxels, start)
        advance(min(width, count - start))
        return output.population

    with progress("Voxels", count) as advance:
        first = work(0)  # compiles
        rest = in_parallel(work, range(width, count, width))
    if first:
        results["_population"] = jax.tree.map(lambda *x: np.concatenate(x, -1), first, *rest)
    _warn(results.get("converged", np.True_))
    return results


def iterate[T](
    step: Callable[[Tensor, T], tuple[T, Tensor]], start: T, done: Tensor, most: int
) -> tuple[T, Tensor]:
    """Repeat `step(count, state)`, which also says where it is done. Each voxel stops by itself."""

    def advance(carry: tuple[Tensor, T, Tensor]) -> tuple[Tensor, T, Tensor]:
        count, old, done = carry
        new, settled = step(count, old)
        return count + 1, jax.tree.map(partial(jnp.where, done), old, new), done | settled

    return lax.while_loop(lambda c: (c[0] < most) & ~c[2].all(), advance, (0, start, done))[1:]


def on_cpu() -> bool:
    """Whether JAX has no accelerator."""
    return jax.default_backend() == "cpu"


def _width(images: Images, load: int) -> int:
    if not images.voxels:
        return 1
    if on_cpu():
        most = min(CPU_BLOCK // load, WIDEST)
    else:
        most = min(GPU_BLOCK // load, 2 * images.values.shape[1])
    return 1 << max(most.bit_length() - 1, 0)


def _cut(array: Tensor, axis: int, start: int, width: int) -> Tensor:
    """A block of voxels. The last is filled up with copies of the last voxel."""
    if isinstance(array, np.ndarray) and start + width <= array.shape[axis]:
        return array[(slice(None),) * axis + (slice(start, start + width),)]
    index = np.minimum(np.arange(start, start + width), array.shape[axis] - 1)
    return array[(slice(None),) * axis + (index,)]


@jax.jit(static_argnums=(0, 1, 2))
def _block(
    kernel: Callable, space: Space, options: tuple, y: Tensor, design: tuple, known: Population
) -> tuple[Output, Tensor]:
    """The kernel's output, and a code for each value: 0, −1 if missing, or its fault's number."""
    (columns, shared), (gap, faults) = design, find_faults(space, y)
    code = jnp.zeros(gap.shape, y.dtype)
    for k, wrong in enumerate(faults.values()):
        code = jnp.where(wrong, k + 1, code)
    code, packed, rows = jnp.where(gap, -1, code), space.pack(y), columns.members
    # A scan of the same voxel stands in for missing ones, since a far point would slow the block.
    first = jnp.where(code == 0, np.arange(len(y), dtype=y.dtype)[:, None], len(y)).min(axis=0)
    typical = jnp.take_along_axis(packed, first.astype(int)[None, None], axis=1, mode="clip")
    typical = jnp.where(first < len(y), typical, constants(space.origin, packed))
    typical = typical.reshape(len(packed), *[1] * rows.ndim, -1)
    present = (code[rows] == 0) & (rows >= 0)[..., None]
    points = jnp.where(present, packed[:, rows], typical)
    scans = Scans(space, points, present.astype(y.dtype), typical, columns, known)
    return kernel(scans, *options, **shared), code


def _refuse(images: Images, codes: np.ndarray, start: int) -> None:
    voxel, scan = np.argwhere(codes.T > 0)[0]
    faults = list(find_faults.eval_shape(images.space, np.ones(images.space.shape))[1])
    place = tuple(map(int, np.unravel_index(start + voxel, images.voxels)))
    where = f" at voxel {place[0] if len(place) == 1 else place}" if place else ""
    raise InputError(
        f"Scan {scan}{where} is {faults[int(codes[scan, voxel]) - 1]}. Set it to NaN, or pass "
        "invalid='omit' to leave out every such value at its own voxel."
    )


def _store(results: dict[str, Any], output: Output, voxels: tuple[int, ...], start: int) -> None:
    for axis, arrays in enumerate([output.by_voxel, output.by_row]):
        for name, block in arrays.items():
            before, after = block.shape[:axis], block.shape[axis + 1 :]
            if name not in results:
                results[name] = np.empty((*before, *voxels, *after), block.dtype)
            flat = results[name].reshape(*before, int(np.prod(voxels)), *after)
            place = flat.swapaxes(0, axis)[start : start + block.shape[axis]]
            place[...] = block.swapaxes(0, axis)[: len(place)]
    if output.maxima is not None:
        results["maxima"] = np.fmax(results.get("maxima", np.nan), output.maxima)


def _warn(converged: np.ndarray) -> None:
    if not converged.all():
        first = f", first at {tuple(np.argwhere(~converged)[0].tolist())}" if converged.ndim else ""
        warnings.warn(
            f"The mean or the fit did not converge at {np.sum(~converged)} of {converged.size} "
            f"voxels{first}. See `converged`.",
            ConvergenceWarning,
            stacklevel=4,
        )
