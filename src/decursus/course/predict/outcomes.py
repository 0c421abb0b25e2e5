"""More of a forecast than its quantiles: the chance of passing a threshold, and whole paths."""

from dataclasses import replace

import numpy as np

from decursus.base.errors import InputError
from decursus.base.ragged import rows_of
from decursus.cohort import Cohort
from decursus.course.core.fitted import Fitted
from decursus.course.predict.forecast import DRAWS, NOISES, summarise_draws
from decursus.course.predict.posterior import Piece, Posterior, Summaries, summarise_posteriors
from decursus.course.predict.simulation import MOST_VALUES, observe
from decursus.course.predict.unusual import JUDGED


def probabilities(
    fitted: Fitted,
    history: Cohort,
    who: np.ndarray,
    time: np.ndarray,
    thresholds: dict[str, float],
    seed: int,
) -> Summaries:
    """That what is recorded is at or past each threshold: (thresholds, rows)."""
    fitted.check_thresholds(thresholds)
    columns, extremes = [fitted.markers.index(name) for name in thresholds], history.extremes
    signs = np.array([1 if fitted.scales[name].rising else -1 for name in thresholds])
    limits = signs * list(thresholds.values())

    def summary(draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
        recorded = fitted.recorded(draws, extremes[..., who[rows], None])[columns]
        return np.mean(signs[:, None, None] * recorded >= limits[:, None, None], axis=-1)

    return summarise_draws(summary, fitted, history, who, time, seed)


def paths(
    fitted: Fitted, history: Cohort, who: np.ndarray, time: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """What may be recorded, (markers, draws, rows). A draw is one future of each subject.

    A forecast gives each time its own distribution. Simulated visits give the ranks that join
    those over times and markers, which is known as the Schaake shuffle.
    """
    if not 1 <= count <= DRAWS * NOISES:
        raise InputError(f"count must be from 1 to {DRAWS * NOISES:,}, not {count}.")
    if count * len(who) * len(fitted.markers) > MOST_VALUES:
        raise InputError(f"That is more than {MOST_VALUES:,} values. Lower count.")
    rng, extremes = np.random.default_rng([seed, 2]), history.extremes
    within = rng.random((len(fitted.markers), len(who), 1))

    def strata(draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
        ranks = (np.arange(count) + within[:, rows]) / count * draws.shape[-1]
        chosen = np.take_along_axis(np.sort(draws), ranks.astype(int), axis=-1)
        return np.sort(fitted.recorded(chosen, extremes[..., who[rows], None])).mT

    ordered = summarise_draws(strata, fitted, history, who, time, seed).results
    simulated = further_visits(fitted, history, who, time, count, seed)
    order = np.lexsort([rng.random(simulated.shape), simulated], axis=1)
    return np.take_along_axis(ordered, np.argsort(order, axis=1), axis=1)


def further_visits(
    fitted: Fitted, history: Cohort, who: np.ndarray, time: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """Further visits, each drawn given the real and the drawn ones before it."""
    subject, when = np.r_[history.subject, who], np.r_[history.time, time]
    order, real = np.lexsort([when, subject]), len(history.time)
    blank = np.zeros((len(who), len(fitted.markers)))
    longer = replace(
        history,
        subject=subject[order],
        time=when[order],
        values=np.vstack([history.values, blank + np.nan])[order],
        censored=np.vstack([history.censored, blank])[order],
        first_visits=history.entry,
    )
    subjects = fitted.encode(longer)
    subjects.visits.update(known=order < real, seen=subjects.visits["seen"] | (order >= real))

    def summary(posterior: Posterior) -> Piece:
        own, asked = posterior.members, order[rows_of(subjects.counts, posterior.members)] - real
        drawn = observe(fitted, subjects.take(own), posterior.effects, posterior.rng)
        return asked[asked >= 0], drawn[:, asked >= 0, :count].mT

    draws = count + -count % JUDGED
    return summarise_posteriors(summary, fitted, history, seed=seed, draws=draws).results
