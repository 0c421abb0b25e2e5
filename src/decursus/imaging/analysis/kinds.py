"""What kind of change a difference in tensors is: one of volume, of shape, or of both."""

import numpy as np

from decursus.geometry.small import size
from decursus.geometry.symmetric import unpack
from decursus.imaging.core import matrices

EVEN, SHAPE = 2 / 3, 1 / 9  # shares of volume. Change along one axis alone has 1/3, or 1/2 in 2-D
_AXES = ("left-right", "front-back", "up-down")


def volume_share(packed: np.ndarray) -> np.ndarray:
    """The part of the squared norm that is the same in all directions."""
    n = size(packed)
    norm = (packed**2).sum(axis=0) + (packed[n:] ** 2).sum(axis=0)
    return matrices.trace(packed) ** 2 / n / np.where(norm > 0, norm, np.nan)


def kinds(packed: np.ndarray, *, of_volume: bool = True) -> list[str]:
    """In words, for each of (entries, places) in world axes. The axis is the nearest anatomical."""
    values, axes = np.linalg.eigh(unpack(np.nan_to_num(packed).astype(float)))
    words, what = [], "volume" if of_volume else "size"
    for share, own, directions in zip(volume_share(packed), values, axes, strict=True):
        main = np.abs(own).argmax()
        axis = _AXES[np.abs(directions[:, main]).argmax()]
        whole = f"{'more' if own.sum() > 0 else 'less'} {what}"
        along = f"{'longer' if own[main] > 0 else 'shorter'} {axis}"
        word = (
            whole if share >= EVEN else f"shape: {along}" if share <= SHAPE else f"{whole}: {along}"
        )
        words.append("" if np.isnan(share) else word)
    return words
