"""Parallel transport from geodesics alone (Lorenzi and Pennec, 2014)."""

from decursus.base.arrays import Tensor
from decursus.geometry.space import Space


def schilds_ladder(
    space: Space, point: Tensor, other: Tensor, vector: Tensor, *, rungs: int = 10
) -> Tensor:
    """Transport by a chain of geodesic parallelograms. The error falls as 1/rungs²."""
    scale, path = rungs**2, space.log(point, other)
    here, tip = point, space.exp(point, vector / scale)
    for rung in range(1, rungs + 1):
        ahead = space.exp(point, path * (rung / rungs))
        middle = space.exp(tip, space.log(tip, ahead) / 2)
        here, tip = ahead, _mirror(space, middle, here)
    return space.log(other, tip) * scale


def pole_ladder(
    space: Space, point: Tensor, other: Tensor, vector: Tensor, *, rungs: int = 1
) -> Tensor:
    """Transport by mirroring through points of the path. One rung is exact on a symmetric space."""
    path, tip = space.log(point, other), space.exp(point, vector)
    for rung in range(rungs):
        tip = _mirror(space, space.exp(point, path * ((rung + 0.5) / rungs)), tip)
    return space.log(other, tip) * (-1) ** rungs


def _mirror(space: Space, centre: Tensor, point: Tensor) -> Tensor:
    return space.exp(centre, -space.log(centre, point))
