"""What a trial would measure in each candidate, with and without a treatment."""

from dataclasses import replace

import numpy as np
import pandas as pd

from decursus.base.arrays import Arrays
from decursus.cohort import Cohort
from decursus.course.core.assembly import occasions
from decursus.course.core.fitted import Fitted
from decursus.course.predict.posterior import Posterior, quantiles, summarise_posteriors

DRAWS = 1024  # of each candidate, whose covariances are then known to a few percent
MEASURES = 3  # at baseline, at the end untreated, and at the end treated


def predict_outcomes(
    fitted: Fitted,
    history: Cohort,
    endpoint: str,
    start: np.ndarray,
    *,
    length: float,
    slowing: float,
    seed: int,
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """A table of each candidate's decline, and the means and covariances of their `MEASURES`.

    Means are (candidates, 3) and covariances (candidates, 3, 3), signed so that higher is worse.
    """
    fitted.axis(endpoint)  # refuse an unknown one before sampling
    alone = replace(fitted, layout=fitted.layout.model_copy(update={"markers": (endpoint,)}))
    sign = 1 if fitted.scales[endpoint].rising else -1
    # At a share of their pace, a subject ends where they would have been earlier.
    times = fitted.clock.forward(np.add.outer([length, (1 - slowing) * length], start))
    baselines = occasions(fitted.frame, history, np.arange(len(start)), start)
    extremes = history.extremes[:, [fitted.markers.index(endpoint)]]

    def summary(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
        own = times[:, posterior.members, None].astype(np.float32)
        now = {name: x[posterior.members, None] for name, x in baselines.items()}
        scaled = _measurements(posterior, now, *own)
        worse = sign * alone.recorded(scaled, extremes[..., posterior.members, None])[0]
        decline, mean = worse[1] - worse[0], worse.mean(axis=-1)
        centred = worse - mean[..., None]
        covariance = np.einsum("asd,bsd->abs", centred, centred) / worse.shape[-1]
        spread = [*quantiles(decline, 0.9)[1:], np.mean(decline > 0, axis=-1)]
        return posterior.members, np.vstack([*spread, mean, *covariance])

    results = summarise_posteriors(summary, fitted, history, seed=seed, draws=DRAWS).results
    lower, upper, probability, *moments = results
    baseline, untreated, treated = moments[:MEASURES]
    table = {
        "subject": history.ids,
        "baseline": sign * baseline,
        "decline": untreated - baseline,
        "decline_lower": lower,
        "decline_upper": upper,
        "probability": probability,
        "benefit": untreated - treated,
    }
    covariance = np.transpose(moments[MEASURES:]).reshape(-1, MEASURES, MEASURES)
    return pd.DataFrame(table), np.transpose(moments[:MEASURES]), covariance


def _measurements(
    posterior: Posterior, now: Arrays, end: np.ndarray, slowed: np.ndarray
) -> np.ndarray:
    """Joint draws in the model's units, (markers, `MEASURES`, subjects, draws).

    The baseline is measured afresh. Otherwise the ranking would favour whoever was lucky at their
    last visit, and their return to the mean would pass for a decline that a treatment can slow.
    """
    noise, start = posterior.process.filter, now["time"]
    # Mirrored pairs cancel the noise from a candidate's mean, so that it cannot shuffle the ranks.
    *lanes, draws = posterior.z.shape[1:]
    half = posterior.rng.standard_normal((2, *lanes, draws // 2), np.float32)
    first, second = np.concatenate([half, -half], axis=-1)

    trajectory, state = posterior.at(np.arange(len(posterior.members)), start)
    entry = posterior.subjects.by_draw["entry"]
    predictive = noise.predictive(state, trajectory.at(start), noise.offset(now, entry))
    baseline = noise.laws.quantile(predictive, first)
    visit = dict.fromkeys(("value", "lower", "upper"), baseline) | {"seen": np.float32(1)}
    state = noise.update(state, predictive, visit)

    def at_the_end(lived: np.ndarray) -> np.ndarray:
        later = noise.predict(state, trajectory.elapsed(lived, entry))
        offset = noise.offset(now | {"time": end}, entry)
        return noise.laws.quantile(noise.predictive(later, trajectory.at(lived), offset), second)

    return np.stack([baseline, at_the_end(end), at_the_end(slowed)], axis=1)
