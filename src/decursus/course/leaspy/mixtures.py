"""Leaspy's mixture, as one population with subtypes about its mean."""

import numpy as np

from decursus.base.arrays import Arrays


def pooled(given: Arrays) -> tuple[Arrays, Arrays]:
    """Its parameters as if it had one class, with `sources_centre`, and those of our subtypes."""
    if "probs" not in given:
        return given, {}
    order = np.argsort(-given["probs"], kind="stable")
    shares = given["probs"][order] / given["probs"].sum()
    means, logs = (
        np.column_stack([given[f"{name}_{what}"] for name in ("tau", "xi")])[order]
        for what in ("mean", "std")
    )
    logs = np.log(logs)
    sources = given.get("sources_mean", np.zeros(0)).reshape(-1, len(order)).T[order]
    (tau, xi), (tau_sd, xi_sd) = shares @ means, np.exp(shares @ logs)
    whole = {"tau_mean": tau, "xi_mean": xi, "tau_std": tau_sd, "xi_std": xi_sd}
    whole |= {"sources_mean": np.zeros(()), "sources_centre": shares @ sources}
    return given | whole, {
        "class_logit": np.log(shares),
        "class_timing": means / [-tau_sd, xi_sd],  # a later onset is an earlier stage
        "class_spreads": logs,
        "class_sources": sources,
    }
