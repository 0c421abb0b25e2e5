"""The tests of a linear design, on subjects' rates or first scans, and their enhancement."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from decursus import manifold
from decursus.imaging.analysis.maps import Mask
from decursus.imaging.analysis.rates import slopes_of
from decursus.imaging.analysis.store import coordinates, packed_from
from decursus.imaging.runtime.tasks import Arrays, Saved, Workspace
from decursus.manifold.core.slopes import Slopes
from decursus.manifold.inference import enhancement, regression
from decursus.manifold.inference.estimates import Estimates

EFFECTS = ("rate", "baseline")
BATCH = 250  # permutations that one task enhances


class Regression(NamedTuple):
    """`rows` are the scans that take part, and the other arrays but `members` have one for each.

    `members` (groups, subjects) says who is in each group whose mean is wanted.
    """

    effect: str
    rows: np.ndarray
    subject: np.ndarray
    time: np.ndarray
    design: manifold.LinearDesign
    members: np.ndarray
    permutations: int
    seed: int
    enhanced: bool

    @property
    def orders(self) -> np.ndarray:
        return self.design.orders(self.permutations, self.seed)


def run_test(logs: np.ndarray, measure: str, test: Regression) -> dict[str, np.ndarray]:
    """Arrays with voxels last, apart from `maxima` and the estimates that enhancement needs."""
    logs = logs[:, test.rows]
    if test.effect == "rate":
        slopes = slopes_of(logs, test.subject, test.time, measure)
    else:
        slopes = Slopes.plain(100 * coordinates(logs, measure))
    fits = regression.fit_design(slopes, test.design)
    found = regression.tally(fits, test.design, test.orders)
    found["incomplete"] = found.pop("subjects") < len(test.design.tested)
    differences, errors = found.pop("difference"), found.pop("se")
    if measure == "tensor":
        clearest = np.nan_to_num((differences**2).sum(axis=2) / (errors**2 + 1e-30)).argmax(axis=0)
        found["change"] = packed_from(differences[clearest, np.arange(len(clearest))])
    else:
        weights = test.members @ fits.weights.T
        means = test.members @ (fits.weights * slopes.values[0]).T
        found["means"] = means / np.where(weights > 0, weights, np.nan)
        found |= {"differences": differences[..., 0], "errors": errors}
        if fits.signed:
            found |= {"difference": differences[0, :, 0], "se": errors[0]}
    return found | {f"fit.{name}": x for name, x in fits._asdict().items() if test.enhanced}


def enhance(
    mask: Mask, chunks: Sequence[Saved], name: str, test: Regression, work: Workspace
) -> dict[str, np.ndarray]:
    """The enhanced map and its family-wise p-values. Permutations are shared out, not voxels."""
    calls = [(mask, chunks, name, test, start) for start in range(0, test.permutations + 1, BATCH)]
    done = work.run("Enhancing", _enhance_batch, calls)
    enhanced, maxima = np.array(done[0]["first"]), np.concatenate([x["maxima"] for x in done])
    return {"tfce": enhanced, "tfce_p_fwe": manifold.family_wise(np.abs(enhanced), maxima)}


def _enhance_batch(
    mask: Mask, chunks: Sequence[Saved], name: str, test: Regression, start: int
) -> Arrays:
    fits = [
        Estimates._make(x[f"{name}_fit.{field}"] for field in Estimates._fields) for x in chunks
    ]
    beside = enhancement.neighbours(mask.inside.T)  # transposed, so that voxels are in file order
    orders = test.orders[start : start + BATCH]
    first, maxima = regression.enhance_images(fits, test.design, orders, beside, observed=not start)
    return {"first": first[: 0 if start else None], "maxima": maxima}
