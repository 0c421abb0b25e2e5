"""Symmetric matrices over the parameters: blocks on the diagonal, plus a term of low rank.

With a block for each marker, their cost grows linearly with the markers. One block is the dense
case, which takes the low-rank term in.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Blocked:
    """`blocks` + `axes` diag(`weights`) `axes`ᵀ.

    `index` is (blocks, size) and has each block's parameters. Their count fills its spare places.
    """

    index: np.ndarray
    blocks: np.ndarray
    axes: np.ndarray
    weights: np.ndarray

    @classmethod
    def zero(cls, groups: np.ndarray) -> Self:
        """With a block for each of the labels that the parameters have in `groups`."""
        members = [np.flatnonzero(groups == label) for label in np.unique(groups)]
        size, count = max(map(len, members)), len(groups)
        index = np.array([np.pad(x, (0, size - len(x)), constant_values=count) for x in members])
        return cls(index, np.zeros((len(index), size, size)), np.zeros((count, 0)), np.zeros(0))

    @property
    def is_dense(self) -> bool:
        return len(self.index) == 1

    @property
    def dense(self) -> np.ndarray:
        """As a plain matrix."""
        return self @ np.eye(len(self.axes))

    def __matmul__(self, x: np.ndarray) -> np.ndarray:
        return self._times(self.blocks, x) + self.axes @ (self.weights * (x.T @ self.axes)).T

    def solve(self, x: np.ndarray) -> np.ndarray:
        """By Woodbury's identity, so the blocks must be invertible by themselves."""
        if self.is_dense:
            return np.linalg.solve(self.blocks[0], x)
        first, (pulled, inner) = self._times(self.inverses, x), self._woodbury
        return first - pulled @ (inner @ (self.axes.T @ first))

    def plus(self, axes: np.ndarray, weights: np.ndarray | float) -> Self:
        """This, and `axes` diag(`weights`) `axes`ᵀ."""
        if self.is_dense:
            return self.plus_blocks(axes * weights @ axes.T)
        weights = np.append(self.weights, np.broadcast_to(weights, axes.shape[1]))
        return replace(self, axes=np.hstack([self.axes, axes]), weights=weights)

    def plus_blocks(self, blocks: np.ndarray) -> Self:
        return replace(self, blocks=self.blocks + blocks)

    def plus_diagonal(self, diagonal: np.ndarray) -> Self:
        return self.plus_blocks(self.by_block(diagonal)[..., None] * np.eye(self.index.shape[1]))

    def plus_at(self, rows: np.ndarray, matrices: np.ndarray) -> Self:
        """With a matrix added at each row of parameters, which must lie in one block."""
        places = self.by_parameter(np.arange(self.index.size).reshape(self.index.shape))[rows]
        (block, place), blocks = np.divmod(places, self.index.shape[1]), self.blocks.copy()
        blocks[block[..., None], place[..., None], place[:, None]] += matrices
        return replace(self, blocks=blocks)

    def freed(self, root: np.ndarray) -> Self:
        """The matrix whose inverse is this one's plus `root @ root.T`."""
        pull = self @ root
        return self.plus(pull @ inverse_root(np.eye(root.shape[1]) + root.T @ pull), -1)

    def blocks_alone(self) -> Self:
        return replace(self, axes=self.axes[:, :0], weights=self.weights[:0])

    def by_block(self, x: np.ndarray) -> np.ndarray:
        """From (parameters, ...) to (blocks, size, ...), with zeros in the spare places."""
        return np.concatenate([x, np.zeros_like(x[:1])])[self.index]

    def by_parameter(self, x: np.ndarray) -> np.ndarray:
        """The reverse."""
        return x.reshape(self.index.size, *x.shape[2:])[self._places]

    @cached_property
    def inverses(self) -> np.ndarray:
        """Those of the blocks, with ones on the diagonal of the spare places."""
        spare = (self.index == len(self.axes))[..., None] * np.eye(self.index.shape[1])
        return np.linalg.inv(self.blocks + spare)

    @cached_property
    def _places(self) -> np.ndarray:
        return np.argsort(self.index, axis=None)[: len(self.axes)]

    @cached_property
    def _woodbury(self) -> tuple[np.ndarray, np.ndarray]:
        pulled, weights = self._times(self.inverses, self.axes), np.diag(self.weights)
        inner = np.eye(len(weights)) + weights @ (self.axes.T @ pulled)
        return pulled, np.linalg.solve(inner, weights)

    def _times(self, blocks: np.ndarray, x: np.ndarray) -> np.ndarray:
        columns = x[:, None] if x.ndim == 1 else x
        return self.by_parameter(blocks @ self.by_block(columns)).reshape(x.shape)


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Axes that are orthonormal under a positive definite matrix."""
    return np.linalg.inv(np.linalg.cholesky(matrix)).mT
