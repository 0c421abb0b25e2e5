"""Geometry's packed symmetric matrices, (entries, voxels), compiled for images of any size."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from decursus.base.arrays import Tensor, total
from decursus.geometry import symmetric
from decursus.geometry.small import identity, places, positions, size

BLOCK = 2**14  # voxels, few enough for a kernel's temporaries to stay in the cache


def _in_blocks(kernel: Callable[..., Tensor]) -> Callable[..., np.ndarray]:
    """Apply a kernel along the last axis, in blocks of one size, so that it compiles once."""
    compiled = jax.jit(kernel)

    def apply(*arrays: np.ndarray) -> np.ndarray:
        count, parts = arrays[0].shape[-1], []
        for start in range(0, count, BLOCK):
            blocks = [array[..., start : start + BLOCK] for array in arrays]
            if (short := BLOCK - blocks[0].shape[-1]) > 0:
                blocks = [np.pad(b, [(0, 0)] * (b.ndim - 1) + [(0, short)], "edge") for b in blocks]
            parts.append(np.asarray(compiled(*blocks))[..., : count - start])
        return np.concatenate(parts, axis=-1)

    return apply


def trace(packed: np.ndarray) -> np.ndarray:
    return packed[: size(packed)].sum(axis=0)


def turn(packed: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Q M Qᵀ, for one Q."""
    linear = symmetric.pack(axes @ symmetric.unpack(np.eye(len(packed))) @ axes.T)
    return np.einsum("ab,b...->a...", linear.astype(packed.dtype), packed)


def lower_triangle(n: int) -> list[int]:
    """Where each entry of NIfTI's order lies in the packed one."""
    return places(n)[np.tril_indices(n)].tolist()


def determinant(matrices: np.ndarray) -> np.ndarray:
    """Of (n, n, voxels), for n of 2 or 3, without a call of LAPACK for each voxel."""
    if len(matrices) == 2:
        return matrices[0, 0] * matrices[1, 1] - matrices[0, 1] * matrices[1, 0]
    return (matrices[0] * np.cross(matrices[1], matrices[2], axis=0)).sum(axis=0)


def _logm(packed: Tensor) -> Tensor:
    """NaN where the matrix is not positive definite."""
    definite = symmetric.is_definite(packed) & jnp.isfinite(packed).all(axis=0)
    logs = symmetric.logm(jnp.where(definite, packed, identity(packed)))
    return jnp.where(definite & jnp.isfinite(logs).all(axis=0), logs, jnp.nan)


@_in_blocks
def log_stretch(jacobians: Tensor) -> Tensor:
    """log (JᵀJ)^½, from (n, n, voxels)."""
    pairs = zip(*positions(len(jacobians)), strict=True)
    return _logm(jnp.stack([total(jacobians[:, i] * jacobians[:, j]) for i, j in pairs])) / 2


inverse_root = _in_blocks(lambda packed: symmetric.expm(-_logm(packed) / 2))
logm, expm, sandwich = _in_blocks(_logm), _in_blocks(symmetric.expm), _in_blocks(symmetric.sandwich)
