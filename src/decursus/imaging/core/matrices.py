"""Compiled algebra on packed symmetric matrices, which are (entries, voxels)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from decursus.base.arrays import Tensor, total
from decursus.geometry import symmetric
from decursus.geometry.small import identity, places, size

BLOCK = 2**14


def in_blocks(kernel: Callable[..., Tensor], *arrays: np.ndarray) -> np.ndarray:
    """Apply a kernel along the last axis, in blocks of one size, so that it compiles once."""
    count, result = arrays[0].shape[-1], None
    for start in range(0, count, BLOCK):
        blocks = [array[..., start : start + BLOCK] for array in arrays]
        if (short := BLOCK - blocks[0].shape[-1]) > 0:
            blocks = [np.pad(b, [(0, 0)] * (b.ndim - 1) + [(0, short)], "edge") for b in blocks]
        found = np.asarray(kernel(*blocks))
        if result is None:
            result = np.empty((*found.shape[:-1], count), found.dtype)
        result[..., start : start + BLOCK] = found[..., : count - start]
    assert result is not None
    return result


def trace(packed: np.ndarray) -> np.ndarray:
    return packed[: size(packed)].sum(axis=0)


def unpack(packed: np.ndarray) -> np.ndarray:
    """From (entries, ...) to (..., n, n)."""
    return np.moveaxis(packed, 0, -1).take(places(size(packed)), axis=-1)


def pack(matrices: np.ndarray) -> np.ndarray:
    """The inverse of `unpack`."""
    return np.moveaxis(matrices, (-2, -1), (0, 1))[symmetric.positions(matrices.shape[-1])]


def turn(packed: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Q M Qᵀ, for one Q."""
    linear = pack(axes @ unpack(np.eye(len(packed))) @ axes.T).astype(packed.dtype)
    return np.einsum("ab,b...->a...", linear, packed)


def lower_triangle(n: int) -> list[int]:
    """Where each entry of NIfTI's order lies in the packed one."""
    return places(n)[np.tril_indices(n)].tolist()


def determinant(matrices: np.ndarray) -> np.ndarray:
    """Of (n, n, voxels), for n of 2 or 3."""
    if len(matrices) == 2:
        return matrices[0, 0] * matrices[1, 1] - matrices[0, 1] * matrices[1, 0]
    return (matrices[0] * np.cross(matrices[1], matrices[2], axis=0)).sum(axis=0)


@jax.jit
def log_stretch(jacobians: Tensor) -> Tensor:
    """log (JᵀJ)^½, from (n, n, voxels)."""
    pairs = zip(*symmetric.positions(len(jacobians)), strict=True)
    return logm(jnp.stack([total(jacobians[:, i] * jacobians[:, j]) for i, j in pairs])) / 2


@jax.jit
def logm(packed: Tensor) -> Tensor:
    """NaN where the matrix is not positive definite."""
    definite = symmetric.is_definite(packed) & jnp.isfinite(packed).all(axis=0)
    logs = symmetric.logm(jnp.where(definite, packed, identity(packed)))
    return jnp.where(definite & jnp.isfinite(logs).all(axis=0), logs, jnp.nan)


expm = jax.jit(symmetric.expm)


@jax.jit
def whitener(base: Tensor) -> Tensor:
    """B^−½."""
    return expm(-logm(base) / 2)


sandwich = jax.jit(symmetric.sandwich)
