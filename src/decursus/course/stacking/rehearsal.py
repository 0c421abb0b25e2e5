"""The model's forecasts of its own subjects' later visits, as if it had not been fitted to them."""

from dataclasses import replace

import numpy as np

from decursus.cohort import Cohort
from decursus.course.core.assembly import occasions
from decursus.course.core.fitted import Fitted
from decursus.course.predict.forecast import measurements
from decursus.course.predict.posterior import Piece, Posterior, sampler
from decursus.inference.blocks import Batch

DRAWS = 128  # few, since their errors average out over many forecasts


def rehearse(
    fitted: Fitted, cohort: Cohort, scores: np.ndarray, earlier: np.ndarray, later: np.ndarray
) -> np.ndarray:
    """Sorted draws, (markers, pairs, draws), at each later row from the visits up to the earlier.

    Without a subject, the estimates would move by minus their covariance times the subject's
    `scores`, (parameters, subjects). That is the infinitesimal jackknife. What it does to a
    forecast follows, by regression, from the errors that the draws carry anyway.
    """
    cuts, who = np.unique(earlier, return_inverse=True)
    history = cohort.cut_short(cuts)
    visits = occasions(fitted.frame, cohort, cohort.subject[later], cohort.time[later])
    fitted = replace(fitted, censored=bool(cohort.censored.any()))
    subjects = fitted.course.with_stage_error(fitted.encode(history), fitted.theta)
    together = np.zeros_like(scores.T)
    np.add.at(together, cohort.cluster, scores.T)  # a subject's fellows are left out with them
    process, scores = fitted.process.single(), together[cohort.cluster[cohort.subject[cuts]]]

    def of_block(
        batch: Batch, z: np.ndarray, response: np.ndarray | None, rng: np.random.Generator
    ) -> list[Piece]:
        block = Posterior(batch.members, subjects.take(batch.members), process, z, rng, response)
        pieces = []
        for rows, draws, errors in measurements(fitted, block, who, visits, noises=1):
            if errors:
                influence = scores[who[rows]] @ errors.in_parameters
                draws = draws - np.mean(errors.in_draws * influence, axis=-1, keepdims=True)
            pieces.append((rows, np.sort(draws).mT))
        return pieces

    blocks = sampler(fitted)(
        of_block,
        fitted.course,
        fitted.theta,
        subjects,
        draws=DRAWS,
        seed=fitted.options.seed,
        respond=fitted.root.size > 0,
    )
    pieces = (piece for block in blocks for piece in block)
    rows, draws = (np.concatenate(x, axis=-1) for x in zip(*pieces, strict=True))
    return draws.mT[:, np.argsort(rows)]
