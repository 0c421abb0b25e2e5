"""The noise laws of a model's markers, as one law of them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np

from decursus.base.arrays import Arrays, Tensor, namespace
from decursus.course.parts.kinds import NoiseLaw, Observation, Part, of_kind
from decursus.course.parts.records import Innovation, Predictive


@dataclass(frozen=True)
class Laws:
    """Each method is that of `NoiseLaw`, at given parameters."""

    parts: tuple[Part, ...]
    weights: Arrays

    def log_density(self, predictive: Predictive, visit: Arrays) -> Tensor:
        only, *others = of_kind(self.parts, Observation)  # which need not be a table's
        if not others:
            return only.log_density(self.weights, predictive, visit)
        return self._each(lambda law: law.log_density, predictive, visit)

    def innovation(self, predictive: Predictive, visit: Arrays) -> Innovation:
        return self._each(lambda law: law.innovation, predictive, visit)

    def normal_scores(self, predictive: Predictive, visit: Arrays) -> tuple[np.ndarray, np.ndarray]:
        return self._each(lambda law: law.normal_scores, predictive, visit)

    def quantile(self, predictive: Predictive, normal: np.ndarray) -> np.ndarray:
        return self._each(lambda law: law.quantile, predictive, normal)

    def sd(self, predictive: Predictive) -> np.ndarray:
        return self._each(lambda law: law.sd, predictive)

    def contamination(self) -> np.ndarray:
        return self._each(lambda law: law.contamination)

    def credulous(self, theta: Arrays) -> Arrays:
        laws = of_kind(self.parts, NoiseLaw)
        return {name: x for law in laws for name, x in law.credulous(theta).items()}

    def _each[T](self, method: Callable[[NoiseLaw], Callable[..., T]], *arguments: object) -> T:
        """Give each law its markers' share of the arguments, and put the results side by side."""
        laws = of_kind(self.parts, NoiseLaw)
        if len(laws) == 1:
            return method(laws[0])(self.weights, *arguments)
        shares = (jax.tree.map(partial(_share, law), arguments) for law in laws)
        results = [method(law)(self.weights, *own) for law, own in zip(laws, shares, strict=True)]
        return jax.tree.map(partial(_joined, laws), *results)


def _share(law: NoiseLaw, x: Tensor) -> Tensor:
    """What all markers have in common goes to every law."""
    return x[np.array(law.markers)] if np.ndim(x) == 3 and len(x) > 1 else x


def _joined(laws: Sequence[NoiseLaw], *pieces: Tensor) -> Tensor:
    xp, lanes = namespace(*pieces), np.broadcast_shapes((1, 1), *(x.shape[-2:] for x in pieces))
    shapes = [(len(law.markers), *lanes) for law in laws]
    whole = xp.concatenate(list(map(xp.broadcast_to, pieces, shapes, strict=True)))
    return whole[np.argsort([marker for law in laws for marker in law.markers])]
