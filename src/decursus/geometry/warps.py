"""Diffeomorphisms that are invertible whatever their weights, so a fit can move those freely.

Both act on coordinates in which the data span [0, 1], along the leading axis.
"""

import jax
import jax.numpy as jnp
import numpy as np

from decursus.base.arrays import Tensor, namespace, total


def warp(x: Tensor, rises: Tensor) -> Tensor:
    """A quadratic spline of each coordinate, which keeps 0 and 1 in place and is straight beyond.

    Its derivative interpolates between the positive `rises`, (pieces, ...), of its pieces.
    """
    # Dividing last also makes XLA keep the result, which it would otherwise compute many times.
    return (_warp if namespace(x, rises) is np else _differentiable_warp)(x, rises) / sum(rises)


def _warp(x: Tensor, rises: Tensor) -> Tensor:
    t = len(rises) * x
    bends = ((rises[j] - rises[j - 1]) * _ramp(t - j) for j in range(1, len(rises)))
    return sum(bends, rises[0] * t)


def _ramp(t: Tensor) -> Tensor:
    """max(t, 0), with its corner rounded off over ±½."""
    turned = namespace(t).clip(t + 0.5, 0, 1)
    return turned * (t + 0.5 - turned / 2)


_differentiable_warp = jax.custom_jvp(_warp)


@_differentiable_warp.defjvp
def _warp_change(primals: tuple, tangents: tuple) -> tuple[Tensor, Tensor]:
    """Autodiff would make a pass over the data for every piece. This makes one for all."""
    (x, rises), pieces = primals, len(primals[1])
    t, knots = pieces * x, np.arange(pieces, dtype=np.float32).reshape(-1, *[1] * x.ndim)
    turns = ((rises[j] - rises[j - 1]) * jnp.clip(t - j + 0.5, 0, 1) for j in range(1, pieces))
    basis = jnp.where(knots == 0, t, _ramp(t - knots))
    basis -= jnp.where(knots == pieces - 1, 0, _ramp(t - knots - 1))
    change = pieces * sum(turns, rises[0]) * tangents[0] + (basis * tangents[1]).sum(axis=0)
    return _warp(x, rises), change


def unwarp(y: np.ndarray, rises: np.ndarray) -> np.ndarray:
    """The inverse of `warp`."""
    from scipy.optimize.elementwise import find_root  # slow to import, and seldom needed

    reach = 1 + np.abs(y) * rises.mean(axis=0) / rises.min(axis=0)
    return find_root(lambda x, y, *r: warp(x, np.array(r)) - y, (-reach, reach), args=(y, *rises)).x


def shear(x: Tensor, weights: Tensor, *, back: bool = False) -> Tensor:
    """Move each coordinate in turn by a sum of bumps in each of the others.

    `weights` is (coordinates, others, bumps, ...). A step changes one coordinate by a function of
    the rest, so its determinant is 1, and `back` undoes it exactly.
    """
    xp, size, count = namespace(x, weights), len(x), weights.shape[2]
    centres = np.linspace(0, count - 1, count, dtype=np.float32)[:, None, None]

    def bumps(coordinate: Tensor) -> Tensor:
        return xp.exp(-(((count - 1) * coordinate - centres) ** 2) / 2)

    moved, features = list(x), [bumps(coordinate) for coordinate in x]
    for k in range(size)[:: -1 if back else 1]:
        others = features[:k] + features[k + 1 :]
        change = sum(total(w * other) for w, other in zip(weights[k], others, strict=True))
        moved[k] = moved[k] - change if back else moved[k] + change
        features[k] = bumps(moved[k])
    return xp.stack(moved)
