"""Whether a fit can be trusted and, if not, why."""

import numpy as np
from scipy.special import ndtr

from decursus.cohort.markers.trends import within_subjects
from decursus.course.core.fitted import Doubt
from decursus.course.fit.start import seen_values
from decursus.inference.density import Subjects
from decursus.inference.saem import Solution

LEVEL = 0.05  # of the test for any trend, over all markers
CLEARLY = (
    5  # standard errors of a slope: the direction was the user's, so the evidence must be plain
)
STUCK, SOME = 0.05, 0.05  # a rate of acceptance, and a share of subjects, that chance does not give


def judge(solution: Solution, markers: list[str], *, saddle: bool) -> tuple[Doubt, ...]:
    """The data's shortcomings come first, since more iterations would not cure them."""
    return (*_of_trends(solution.problem.subjects, markers), *of_run(solution, saddle=saddle))


def _of_trends(subjects: Subjects, markers: list[str]) -> list[Doubt]:
    values = seen_values(subjects)
    _, z, tests = within_subjects(subjects.owner, subjects.visits["time"].astype(float), values)
    clear = 2 * ndtr(-np.abs(z)) < LEVEL / tests
    if not clear.any():
        return [
            Doubt(
                reason="No marker changes with time within subjects by more than chance would, so "
                "the data cannot tell onset or pace.",
                remedy="Add subjects, longer follow-up or markers that progress, and check the "
                "time column.",
            )
        ]
    return [
        Doubt(
            reason=f"{marker} clearly moves against the direction that it was given.",
            remedy="Correct its direction, or let the fit find it (no direction, rescale=True).",
        )
        for marker, wrong in zip(markers, clear & (z < -CLEARLY), strict=True)
        if wrong
    ]


def of_run(solution: Solution, *, saddle: bool) -> list[Doubt]:
    """What went wrong with the algorithm itself."""
    doubts = []
    if not solution.settled:
        doubts.append(
            Doubt(
                reason=f"The estimates were still moving after {len(solution.trace)} iterations.",
                remedy="Raise iterations, or lower sources if there are few subjects.",
            )
        )
    if saddle:
        doubts.append(
            Doubt(
                reason="The likelihood curves upwards in some direction, so the estimates are at "
                "no maximum and have no standard errors.",
                remedy="Raise iterations, try another seed, or lower sources.",
            )
        )
    if lost := np.sum(np.concatenate([sampler.lost for sampler in solution.samplers]) > 0.5):
        doubts.append(
            Doubt(
                reason=f"The gradient was not finite for {lost:,} subject(s), whom the estimates "
                "therefore ignore.",
                remedy="Look for times, values and covariates that are far from all others.",
            )
        )
    stuck = np.mean(np.concatenate([sampler.acceptance for sampler in solution.samplers]) < STUCK)
    if stuck > SOME:
        doubts.append(
            Doubt(
                reason=f"The sampler hardly moved for {stuck:.0%} of subjects.",
                remedy="Look for gross errors, and for markers that are free of noise or computed "
                "from one another. Then lower sources.",
            )
        )
    return doubts
