"""What is maximised: a model, its data, and a Gaussian prior on its parameters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from decursus.inference.density import Density, Parameters, Subjects
from decursus.inference.matrices import Blocked

SPARE = 20  # subjects beyond the parameters, without which their scores hardly span them
PINNED = 1e3  # a curvature for each subject, far above any that their data give

type Directions = Callable[[Parameters], np.ndarray]  # rows of flattened parameters


class Ridge(NamedTuple):
    """Parameters whose prior has one strength, for the fit to set. At first it is 1."""

    members: np.ndarray
    bounds: tuple[float, float]
    strength: float = 1.0


class Problem(NamedTuple):
    """`centre` and `precision` are those of the flattened parameters.

    The likelihood is constant by construction along the `invariances`, and others can make up for
    those that are `pinned`. `scale` is a wide range for each parameter, which limits the steps.
    The fit sets the strength of the `ridges`, unless they are `tuned` already, and `prior` gives
    the precision at any strengths.

    Where `precision` has several blocks, so has the curvature. Blocks miss what subjects' effects
    can absorb, so the `collective` directions must span that. Only they move what is pinned then.
    """

    model: Density
    subjects: Subjects
    centre: np.ndarray
    precision: Blocked
    scale: np.ndarray
    invariances: Directions
    collective: Directions
    pinned: np.ndarray
    ridges: tuple[Ridge, ...]
    prior: Callable[[np.ndarray], Blocked]
    tuned: bool = False

    @property
    def size(self) -> int:
        """The number of subjects."""
        return len(self.subjects.counts)

    @property
    def free(self) -> int:
        """The number of parameters that no ridge holds."""
        return len(self.centre) - sum(len(ridge.members) for ridge in self.ridges)

    @property
    def is_scarce(self) -> bool:
        """Whether subjects are too few for their scores to outline the information."""
        return self.size < self.free + SPARE

    @property
    def pins(self) -> np.ndarray:
        """The curvature that holds each pinned parameter."""
        return PINNED * self.size * self.pinned

    def log_prior(self, vector: np.ndarray) -> float:
        """Of flattened parameters, but for a constant."""
        offset = vector - self.centre
        return -offset @ (self.precision @ offset) / 2

    def null_space(self, theta: Parameters) -> np.ndarray:
        """Orthonormal columns that span the invariances."""
        return np.linalg.qr(self.invariances(theta).T)[0]

    def stiffened(self, matrix: Blocked, null: np.ndarray) -> Blocked:
        """A curvature, made so large along the invariances that nothing moves there."""
        return matrix.plus(null, PINNED * self.size)

    def penalty(self, null: np.ndarray) -> Blocked:
        """All the curvature that is not the likelihood's."""
        held = self.precision.plus_diagonal(self.pins * self.precision.is_dense)
        return self.stiffened(held, null)


def without(null: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Moves less their part along the invariances, which turn as a fit goes."""
    return moves - null @ (null.T @ moves)
