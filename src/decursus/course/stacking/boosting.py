"""A median regression, and LightGBM's trees from there on, as plain data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from decursus.base.errors import InputError
from decursus.course.core.ensemble import DEPTH, LEAF_UNIT, SPLITS, Learner, Trees

REWEIGHTINGS = 8
LEAST_RESIDUAL = 0.05  # of the mean change, which keeps the weights of those steps finite
RIDGE = 0.01  # of a leaf's worth of rows: enough to settle terms that are collinear
ROUNDS = 60
SETTINGS = {
    "objective": "l1",  # since forecasts are medians
    "learning_rate": 0.08,
    "max_depth": DEPTH,
    "num_leaves": 12,
    "feature_fraction": 0.5,
    "max_bin": 63,
    "use_missing": False,
    "num_threads": 1,  # markers and folds run side by side
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


def train(
    terms: np.ndarray, matrix: np.ndarray, y: np.ndarray, weights: np.ndarray, leaf: int
) -> Learner:
    """For the weighted median of y. A leaf has so many rows at least."""
    weights = weights / weights.mean()
    coefficients = _median_regression(terms, y, weights, RIDGE * leaf).round(6)
    trees = _boost(matrix, y - terms @ coefficients, weights, leaf)
    return Learner(coefficients=coefficients.tolist(), trees=trees)


def _median_regression(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, ridge: float
) -> np.ndarray:
    """By iteratively reweighted least squares."""
    size = np.abs(y).mean() or 1.0
    residuals = np.full_like(y, size)
    for _ in range(REWEIGHTINGS):
        weighted = x.T * weights / np.maximum(np.abs(residuals), LEAST_RESIDUAL * size)
        coefficients = np.linalg.solve(weighted @ x + ridge * np.eye(x.shape[1]), weighted @ y)
        residuals = y - x @ coefficients
    return coefficients


def _boost(x: np.ndarray, y: np.ndarray, weights: np.ndarray, leaf: int) -> Trees:
    try:
        import lightgbm  # slow to import, and forecasts do without it
    except OSError as error:
        raise InputError(
            f"LightGBM cannot load ({error}). It needs OpenMP: `brew install libomp` on macOS, or "
            "`apt install libgomp1` on Debian. Or fit with ensemble=False (--without ensemble)."
        ) from None

    data = lightgbm.Dataset(x.astype(np.float32), y, weight=weights)
    booster = lightgbm.train(SETTINGS | {"min_data_in_leaf": leaf}, data, ROUNDS)
    roots = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
    features, thresholds, leaves = zip(*map(_levelled, roots), strict=True)
    return Trees(features=sum(features, ()), thresholds=sum(thresholds, ()), leaves=sum(leaves, ()))


def averaged(learners: Sequence[Learner]) -> Learner:
    """One whose forecast is the mean of theirs."""
    each = [learner.trees for learner in learners]
    trees = Trees(
        features=sum((x.features for x in each), ()),
        thresholds=sum((x.thresholds for x in each), ()),
        leaves=tuple(round(leaf / len(each)) for x in each for leaf in x.leaves),
    )
    coefficients = np.mean([learner.coefficients for learner in learners], axis=0)
    return Learner(coefficients=tuple(coefficients.round(6)), trees=trees)


def _levelled(root: dict[str, Any]) -> tuple[tuple[int, ...], ...]:
    """A tree's nodes level by level. A leaf that comes early stands for both its children."""
    nodes = [root]
    for i in range(SPLITS):
        nodes += [nodes[i].get(side, nodes[i]) for side in ("left_child", "right_child")]
    return (
        tuple(node.get("split_feature", 0) for node in nodes[:SPLITS]),
        tuple(int(node.get("threshold", 0) // 1) for node in nodes[:SPLITS]),
        tuple(round(node["leaf_value"] / LEAF_UNIT) for node in nodes[SPLITS:]),
    )
