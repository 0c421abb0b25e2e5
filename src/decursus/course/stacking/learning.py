"""Stacking: a learner forecasts from the data alone, and held-out subjects say how well."""

from functools import partial
from itertools import batched, product
from typing import NamedTuple

import numpy as np

from decursus.base.ragged import ranks
from decursus.cohort import Cohort
from decursus.cohort.markers.running import pairs, so_far
from decursus.course.core.ensemble import Correction, Ensemble, Learner, Skill
from decursus.course.core.features import Features, features
from decursus.course.core.fitted import Fitted
from decursus.course.predict.correction import Outlook, corrected, outlook
from decursus.course.predict.exposure import exposure_at, unexposed
from decursus.course.predict.posterior import in_order, quantiles
from decursus.course.stacking import calibration
from decursus.course.stacking.boosting import averaged, train
from decursus.course.stacking.rehearsal import rehearse
from decursus.inference.blocks import in_parallel, join
from decursus.inference.scores import Sampler, thinned

FOLDS = 3
MOST_BLOCKS = 200  # of subjects, who then have more pairs than are wanted
FEWEST_SUBJECTS = 20  # with a later value: the trees of a fold could otherwise make few splits
# Pairs of an earlier and a later visit for the trees: of each marker, and of all markers together.
MOST_PAIRS, MOST_CELLS = 30_000, 600_000
SHARE = 3  # times the average number of pairs, which is the most that one subject gives
LEAF_SUBJECTS, LEAF_PAIRS = 3, 40  # at least, so that a leaf tells of nobody
# What the model forecasts: histories, their visits × markers, and pairs × markers.
HISTORIES, HISTORY_CELLS, REHEARSED_CELLS = 768, 100_000, 100_000
KNOTS = np.linspace(0.02, 0.99, 24)  # quantiles of the horizons
APART = 0.6  # of the usual gap between visits: closer knots would trace the trees' steps


class Pairs(NamedTuple):
    """Rows of the cohort, with the subject and the time between them."""

    earlier: np.ndarray
    later: np.ndarray
    subject: np.ndarray
    horizon: np.ndarray

    def take(self, chosen: np.ndarray) -> Pairs:
        return Pairs(*(x[chosen] for x in self))


class Lessons(NamedTuple):
    """Pairs, the features of the histories that they start from, and each subject's fold."""

    pairs: Pairs
    known: Features
    history: np.ndarray  # of each pair, into `known`
    fold: np.ndarray


def learn(
    fitted: Fitted, cohort: Cohort, samplers: list[Sampler]
) -> tuple[Ensemble | None, dict[str, Skill]]:
    """The second stage, if one can be learned, and how good the forecasts are with it."""
    rng, names = np.random.default_rng([fitted.options.seed, 5]), fitted.frame.markers
    cohort, scores = _sample(cohort, samplers)
    plain = unexposed(fitted, cohort)
    lessons = _lessons(fitted, plain, rng)
    chosen, knots = _to_rehearse(cohort, lessons.pairs, rng), _knots(fitted, lessons.pairs.horizon)
    tested = lessons.pairs.take(chosen)
    draws = rehearse(fitted, cohort, scores, tested.earlier, tested.later)
    tasks = zip(*product(range(len(names)), range(FOLDS)), strict=True)
    trained = in_parallel(partial(_train, fitted, plain, lessons), *tasks)
    added = exposure_at(fitted, cohort, tested.subject, cohort.time[tested.later]).added
    markers, cluster = {}, cohort.cluster[tested.subject]
    for k, own in enumerate(batched(trained, FOLDS, strict=True)):
        if len(learners := [each for each in own if each]) < FOLDS:
            continue
        held_out = _held_out(learners, lessons, chosen, k, knots).plus(added[k])
        outcomes = calibration.outcomes(fitted, cohort, names[k], tested.later, draws[k], rng)
        if found := calibration.calibrate(outcomes, draws[k], held_out, cluster):
            correction = Correction(learner=averaged(learners), weight=found[0], widths=found[1])
            markers[names[k]], draws[k] = correction, corrected(correction, held_out, draws[k])
    ensemble = Ensemble(horizons=knots, markers=markers) if markers else None
    return ensemble, _skill(fitted, cohort, tested, draws)


def _sample(cohort: Cohort, samplers: list[Sampler]) -> tuple[Cohort, np.ndarray]:
    """The subjects of some blocks who have a visit, and their scores, (parameters, subjects)."""
    sample, _ = thinned(samplers, MOST_BLOCKS)
    batches = [each.batch for each in sample]
    members = np.sort(np.concatenate([batch.members for batch in batches]))
    scores = join(batches, [each.scores.T for each in sample])[:, np.isin(members, cohort.subject)]
    return cohort.take(np.isin(cohort.subject, members)), scores


def _lessons(fitted: Fitted, cohort: Cohort, rng: np.random.Generator) -> Lessons:
    found, fold = _pairs(cohort, rng), np.zeros(len(cohort.ids), int)
    followed = np.unique(cohort.cluster[found.subject])
    fold[followed] = rng.permutation(len(followed)) % FOLDS
    cuts, history = np.unique(found.earlier, return_inverse=True)
    return Lessons(found, features(fitted.frame, cohort, cuts), history, fold[cohort.cluster])


def _pairs(cohort: Cohort, rng: np.random.Generator) -> Pairs:
    """In random order. A history takes in all the rows of its last visit."""
    most = min(MOST_PAIRS, MOST_CELLS // len(cohort.markers))
    earlier, later = pairs(np.bincount(cohort.subject), 4 * most, rng)
    found = Pairs(earlier, later, cohort.subject[later], cohort.time[later] - cohort.time[earlier])
    found = found.take(rng.permutation(np.flatnonzero(~np.isin(earlier, cohort.ties))))
    counts, turn = np.bincount(found.subject), np.zeros(len(found.subject), int)
    turn[np.argsort(found.subject, kind="stable")] = ranks(counts)
    return found.take(np.flatnonzero(turn < SHARE * counts[counts > 0].mean())[:most])


def _to_rehearse(cohort: Cohort, taught: Pairs, rng: np.random.Generator) -> np.ndarray:
    """The pairs of some histories, drawn at random."""
    cuts, markers = rng.permutation(np.unique(taught.earlier))[:HISTORIES], len(cohort.markers)
    visits = 1 + ranks(np.bincount(cohort.subject))[cuts]
    cuts = cuts[(np.cumsum(visits) - visits) * markers < HISTORY_CELLS]
    return np.flatnonzero(np.isin(taught.earlier, cuts))[: REHEARSED_CELLS // markers]


def _knots(fitted: Fitted, horizons: np.ndarray) -> tuple[float, ...]:
    """In round numbers of the usual gap, so that they are nobody's."""
    spacing = fitted.frame.design.spacing
    first, *others = (spacing * float(f"{x:.2g}") for x in np.quantile(horizons / spacing, KNOTS))
    knots = [first]
    for knot in others:
        if knot > knots[-1] + APART * min(spacing, knots[-1]):
            knots.append(knot)
    return tuple(knots) if len(knots) > 1 else (first, (1 + APART) * first)


def _train(
    fitted: Fitted, cohort: Cohort, lessons: Lessons, marker: int, held_out: int
) -> Learner | None:
    """A marker's learner, without the subjects of one fold."""
    (_, later, subject, horizon), known, history, fold = lessons
    name, last = fitted.frame.markers[marker], known.last[history, marker]
    scale = fitted.scales[name]
    change = scale.forward(cohort.values[later, cohort.markers.index(name)]) - last
    rows = np.flatnonzero(~np.isnan(change) & (fold[subject] != held_out))
    counts = np.bincount(subject[rows])
    if np.count_nonzero(counts) < FEWEST_SUBJECTS * (FOLDS - 1) // FOLDS:
        return None
    own, horizon = known.take(history[rows], slice(marker, marker + 1)), horizon[rows]
    weights = 1 / np.abs(scale.slope(scale.inverse(last[rows])))  # to count errors in its own unit
    leaf = max(LEAF_PAIRS, LEAF_SUBJECTS * int(counts.max()))
    return train(own.terms(0, horizon), own.matrix(0, horizon), change[rows], weights, leaf)


def _held_out(
    learners: list[Learner],
    lessons: Lessons,
    chosen: np.ndarray,
    marker: int,
    knots: tuple[float, ...],
) -> Outlook:
    """Of each chosen pair, by the learner that has not seen its subject."""
    found = np.zeros((len(Outlook._fields), len(chosen)))
    for fold, learner in enumerate(learners):
        held = lessons.fold[lessons.pairs.subject[chosen]] == fold
        used, owner = np.unique(lessons.history[chosen[held]], return_inverse=True)
        known, horizon = lessons.known.take(used), lessons.pairs.horizon[chosen[held]]
        found[:, held] = outlook(learner, known, marker, knots, owner, horizon)
    return Outlook(*found)


def _skill(fitted: Fitted, cohort: Cohort, tested: Pairs, draws: np.ndarray) -> dict[str, Skill]:
    """Of the exact values that have an earlier one to compare with."""
    recorded = fitted.recorded(quantiles(draws, calibration.LEVEL))
    last = so_far(cohort.subject, cohort.values)[tested.earlier]
    found = {}
    for k, (median, lower, upper) in enumerate(map(in_order, recorded)):
        y = cohort.values[tested.later, k]
        rows = ~np.isnan(y + last[:, k]) & (cohort.censored[tested.later, k] == 0)
        if rows.any():
            found[cohort.markers[k]] = Skill(
                values=rows.sum(),
                error=np.abs(median - y)[rows].mean(),
                last_value_error=np.abs(last[:, k] - y)[rows].mean(),
                coverage=((lower <= y) & (y <= upper))[rows].mean(),
            )
    return found
