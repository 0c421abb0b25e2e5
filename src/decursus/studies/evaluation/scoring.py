"""Errors of held-out predictions. Subjects or clusters are resampled and paired."""

from collections.abc import Container

import numpy as np
import pandas as pd

RESAMPLES = 1000  # which leaves 25 beyond each end of a 95% interval


def round_if_better(predictions: pd.DataFrame, methods: Container[str]) -> pd.DataFrame:
    """On whole-number scores, baselines get the better of their rounded and plain forecasts."""
    median = predictions["median"].copy()
    for (method, _), rows in predictions.groupby(["method", "marker"]):
        if method in methods and (rows.observed % 1 == 0).all():
            choices = (rows["median"], rows["median"].round())
            median[rows.index] = min(choices, key=lambda x: (x - rows.observed).abs().sum())
    return predictions.assign(median=median)


def score(
    predictions: pd.DataFrame, methods: list[str], seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Errors by method and marker, and the first method's against each of the others."""
    from scipy.stats import wilcoxon

    errors, comparisons = {}, {}
    for marker, rows in predictions.groupby("marker", sort=False):
        rows = rows.assign(error=(rows["median"] - rows.observed).abs())
        by_subject = rows.groupby(
            ["cluster" if "cluster" in rows else "subject", "method"], sort=False
        ).error
        sums, counts = by_subject.sum().unstack()[methods], by_subject.count().unstack()[methods]
        resampled = dict(
            zip(methods, _bootstrap(sums.to_numpy(), counts.to_numpy(), seed), strict=True)
        )
        mean, first = sums.sum() / counts.sum(), methods[0]
        for method in methods:
            own = rows[(rows.method == method) & rows.lower.notna()]
            errors[method, marker] = {
                "values": counts[method].sum(),
                **_with_interval("mae", mean[method], resampled[method]),
                "coverage": own.observed.between(own.lower, own.upper).mean(),
                "width": (own.upper - own.lower).mean(),
            }
            if method != first:
                differences = (sums[first] - sums[method]) / counts[first]
                with np.errstate(all="ignore"):
                    ratios = (mean[first] / mean[method], resampled[first] / resampled[method])
                p = wilcoxon(differences).pvalue if differences.any() else 1.0
                comparisons[method, marker] = _with_interval("ratio", *ratios) | {"p": p}
    return _table(errors, methods), _table(comparisons, methods)


def _bootstrap(sums: np.ndarray, counts: np.ndarray, seed: int) -> np.ndarray:
    """Each method's mean error, (methods, resamples)."""
    rng = np.random.default_rng(seed)
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(RESAMPLES))
    weights = (np.bincount(draw, minlength=len(sums)) for draw in draws)
    return np.transpose([(w @ sums) / (w @ counts) for w in weights])


def _with_interval(name: str, value: float, resampled: np.ndarray) -> dict[str, float]:
    lower, upper = np.percentile(resampled, [2.5, 97.5])
    return {name: value, f"{name}_lower": lower, f"{name}_upper": upper}


def _table(rows: dict[tuple[str, str], dict], methods: list[str]) -> pd.DataFrame:
    keys = sorted(rows, key=lambda key: methods.index(key[0]))
    index = pd.MultiIndex.from_tuples(keys, names=["method", "marker"])
    return pd.DataFrame([rows[key] for key in keys], index)
