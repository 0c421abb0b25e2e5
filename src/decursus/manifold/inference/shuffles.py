"""Permutations of subjects that keep to exchangeability blocks (Winkler et al., 2015)."""

from typing import Any

import numpy as np
import pandas as pd

from decursus.manifold.core.inputs import read_labels
from decursus.manifold.inference.permutation import check_draws


def shuffle(
    count: int, permutations: int, seed: int, *, sites: Any = None, families: Any = None
) -> np.ndarray:
    """(1 + permutations, subjects): whose place each subject takes, first their own.

    Nobody leaves their site. Relatives trade places with one another, and a whole family with
    another that has as many members at each site.
    """
    check_draws(permutations, seed)
    site = (
        np.zeros(count, int) if sites is None else read_labels("sites", sites, count, "subject")[1]
    )
    family = np.arange(count) if families is None else families
    family = read_labels("families", family, count, "subject")[1]
    by_site = np.argsort(site, kind="stable")
    kinds: dict[tuple[int, ...], list[np.ndarray]] = {}
    for places in pd.Series(by_site).groupby(family[by_site], sort=False).indices.values():
        kinds.setdefault(tuple(site[by_site[places]]), []).append(by_site[places])
    rng = np.random.default_rng(seed)
    orders = np.tile(np.arange(count, dtype=np.int32), (1 + permutations, 1))
    for places, alike in kinds.items():
        members = np.array(alike)
        moved = members[rng.permuted(np.tile(np.arange(len(members)), (permutations, 1)), axis=1)]
        for own in (np.equal(places, each) for each in sorted(set(places))):
            moved[..., own] = rng.permuted(moved[..., own], axis=-1)
        orders[1:, members] = moved
    return orders
