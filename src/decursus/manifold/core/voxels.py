"""Run a model over the voxels, a block at a time."""

import warnings
from collections.abc import Callable
from functools import partial, reduce
from operator import add
from threading import Lock
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from decursus.base.arrays import Tensor
from decursus.base.errors import InputError
from decursus.base.progress import progress
from decursus.geometry.algebra import constants
from decursus.geometry.columns import UNFOLDED, Columns
from decursus.geometry.space import Space, precision
from decursus.inference.blocks import in_parallel
from decursus.manifold.core.inputs import Images

CPU_BLOCK, WIDEST = 2**18, 128  # numbers in a block that stays in cache, and its most voxels
GPU_BLOCK = 2**25


class ConvergenceWarning(RuntimeWarning):
    """An iteration stopped short at some voxels, where the result's `converged` is False."""


class Scans(NamedTuple):
    """Packed points (entries, *rows, voxels). Where `present` is 0, a `typical` one stands in."""

    points: Tensor
    present: Tensor
    typical: Tensor
    columns: Columns = UNFOLDED


class Output(NamedTuple):
    """What a kernel returns for a block: arrays (voxels, ...) and (rows, voxels, ...).

    `peaks` is reduced over blocks by its maximum.
    """

    by_voxel: dict[str, Tensor]
    by_row: dict[str, Tensor]
    peaks: Tensor = None


class Task(NamedTuple):
    """`kernel(space, scans, shared, known, *options)`, where the options are compiled in.

    `rows` arranges the scans, with −1 for an empty place, and `columns` says whose they are.
    `shared` is the same for every block, and `known` holds arrays (*voxels, ...) from an earlier
    run. `load` is how many numbers the kernel holds for a voxel, where that is not about the size
    of its scans.
    """

    kernel: Callable[..., Output]
    rows: np.ndarray
    shared: Any
    options: tuple[Any, ...] = ()
    known: dict[str, np.ndarray] | None = None
    load: int | None = None
    columns: Columns = UNFOLDED


def over_voxels(images: Images, task: Task) -> dict[str, np.ndarray]:
    """All of the kernel's outputs by name, with voxels in their own shape.

    Blocks have one width however many voxels there are, so one compiled program serves every chunk
    of an image and gives the same bits.
    """
    count, width = images.values.shape[1], _width(images, task)
    known = {
        name: value.reshape(count, *value.shape[len(images.voxels) :])
        for name, value in (task.known or {}).items()
    }
    with precision(images.dtype):
        design = jax.device_put((task.rows, task.columns, _cast(task.shared, images.dtype)))
    results: dict[str, np.ndarray] = {}
    lock = Lock()

    def work(start: int) -> None:
        with precision(images.dtype):
            y = _cut(images.values, 1, start, width).astype(images.dtype, copy=False)
            part = _cast({k: _cut(v, 0, start, width) for k, v in known.items()}, images.dtype)
            run = partial(_block, task.kernel, images.space, task.options)
            output, codes = jax.device_get(run(y, design, part))
        if images.invalid == "raise" and codes.max() > 0:
            _refuse(images, codes, start)
        with lock:
            _store(results, output, images.voxels, start)
        advance(min(width, count - start))

    with progress("Voxels", count) as advance:
        work(0)  # compiles
        in_parallel(work, range(width, count, width))
    _warn(results.get("converged"))
    return results


def on_cpu() -> bool:
    """Whether JAX has no accelerator."""
    return jax.default_backend() == "cpu"


def _width(images: Images, task: Task) -> int:
    if not images.voxels:
        return 1
    load = task.load or task.rows.size * images.space.dim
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


def _cast(tree: Any, dtype: np.dtype) -> Any:
    return jax.tree.map(lambda x: np.asarray(x, dtype), tree)


@jax.jit(static_argnums=(0, 1, 2))
def _block(
    kernel: Any, space: Space, options: Any, y: Tensor, design: tuple, known: Any
) -> tuple[Output, Tensor]:
    """The kernel's output, and a code for each value: 0, −1 if missing, or its fault's number."""
    rows, columns, shared = design
    entries = jnp.moveaxis(y, (0, 1), (-2, -1))
    flat = entries.reshape(-1, *y.shape[:2])
    size = reduce(add, map(jnp.abs, flat)) if len(flat) <= 9 else jnp.abs(flat).sum(axis=0)
    faults = {**space.faults(entries), "infinite": jnp.isinf(size)}
    code = jnp.zeros(size.shape, y.dtype)
    for k, wrong in enumerate(faults.values()):
        code = jnp.where(wrong, k + 1, code)
    code = jnp.where(jnp.isnan(size), -1, code)
    packed = space.pack(y)
    # A scan of the same voxel stands in for missing ones, since a far point would slow the block.
    first = jnp.where(code == 0, np.arange(len(y), dtype=y.dtype)[:, None], len(y)).min(axis=0)
    typical = jnp.take_along_axis(packed, first.astype(int)[None, None], axis=1, mode="clip")
    typical = jnp.where(first < len(y), typical, constants(space.origin, packed))
    typical = typical.reshape(len(packed), *[1] * rows.ndim, -1)
    present = (code[rows] == 0) & (rows >= 0)[..., None]
    points = jnp.where(present, packed[:, rows], typical)
    scans = Scans(points, present.astype(y.dtype), typical, columns)
    return kernel(space, scans, shared, known, *options), code


def _refuse(images: Images, codes: np.ndarray, start: int) -> None:
    voxel, scan = np.argwhere(codes.T > 0)[0]
    faults = [*images.space.faults(jnp.ones(images.space.shape)), "infinite"]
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
    if output.peaks is not None:
        results["peaks"] = np.fmax(results.get("peaks", np.nan), output.peaks)


def _warn(converged: np.ndarray | None) -> None:
    if converged is not None and not converged.all():
        first = f", first at {tuple(np.argwhere(~converged)[0].tolist())}" if converged.ndim else ""
        warnings.warn(
            f"The mean or the fit did not converge at {np.sum(~converged)} of {converged.size} "
            f"voxels{first}. See `converged`.",
            ConvergenceWarning,
            stacklevel=4,
        )
