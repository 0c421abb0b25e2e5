"""What a linear test asks: which columns are tested, given which, and who may trade places."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from decursus.base.errors import InputError
from decursus.manifold.core import inputs
from decursus.manifold.core.inputs import Scale, check_rank
from decursus.manifold.inference.shuffles import shuffle

FEWEST_SPARE = 2  # degrees of freedom for the error
TRIAL = 200  # permutations, which are enough to see whether any of them changes the design


class LinearDesign(NamedTuple):
    """Orthonormal columns (subjects, columns). `tested` has lost what `nuisance` explains of it.

    `units` takes the coefficients of `tested` to those of the columns as they were given.
    """

    nuisance: np.ndarray
    tested: np.ndarray
    units: np.ndarray
    sites: np.ndarray | None
    families: np.ndarray | None

    def orders(self, permutations: int, seed: int) -> np.ndarray:
        count = len(self.tested)
        return shuffle(count, permutations, seed, sites=self.sites, families=self.families)

    def least_p(self) -> float:
        """About the share of permutations that give the observed test again, whatever the data."""
        overlap = np.einsum("psa,sb->pab", self.tested[self.orders(10 * TRIAL, 0)[1:]], self.tested)
        return float(np.mean((overlap**2).sum(axis=(1, 2)) > self.tested.shape[1] - 1e-6))


def linear_design(
    tested: ArrayLike,
    covariates: ArrayLike | None = None,
    *,
    sites: Any = None,
    families: Any = None,
) -> LinearDesign:
    """From rows by subject. The intercept is added, and so is a mean for each site."""
    x = inputs.read_numbers("tested", tested, None, "subject")
    count, others = len(x), inputs.read_covariates(covariates, len(x), "subject")
    site, family = (
        None if labels is None else inputs.read_labels(name, labels, count, "subject")[1]
        for name, labels in (("sites", sites), ("families", families))
    )
    means = np.empty((count, 0)) if site is None else np.eye(site.max() + 1)[site, 1:]
    both = np.column_stack([means, others])
    needed = np.linalg.matrix_rank(np.column_stack([np.ones(count), both])) + x.shape[1]
    if count < needed + FEWEST_SPARE:
        raise InputError(
            f"There are {count} subjects, and this design needs at least {needed + FEWEST_SPARE}."
        )
    check_rank("covariates", others, "is constant, or follows from the others. Leave it out.")
    check_rank("tested", x, "is constant, or follows from the other columns.")
    if site is not None and _explains(means, x):
        raise InputError(
            "What is tested does not vary within sites, so it cannot be permuted there, or be told "
            "from the sites' own differences."
        )
    both = both[:, ~inputs.explained(both, inputs.COLLINEAR)]  # as a site's scanner is
    if _explains(both, x):
        raise InputError("What is tested follows from the covariates, so its effect is unknown.")
    basis, triangle = np.linalg.qr(np.column_stack([np.ones(count), Scale.of(both).apply(both), x]))
    signs, first = np.sign(np.diag(triangle)), both.shape[1] + 1
    basis, triangle = basis * signs, triangle * signs[:, None]
    units = np.linalg.inv(triangle[first:, first:])
    design = LinearDesign(basis[:, :first], basis[:, first:], units, site, family)
    if (x[design.orders(TRIAL, 0)] == x).all():
        raise InputError(
            "What is tested cannot be permuted: it is the same within each family, and in all "
            "families of one size and site."
        )
    return design


def _explains(columns: np.ndarray, x: np.ndarray) -> bool:
    idle = inputs.explained(np.column_stack([columns, x]), inputs.COLLINEAR)
    return bool(idle[columns.shape[1] :].any())
