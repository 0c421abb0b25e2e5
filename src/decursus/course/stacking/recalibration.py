"""A factor for each cause's hazard in risks, so that they expect as many events as there were.

A risk takes the visits to come as planned. Real ones often come because someone is worse, which
makes the latest values look more fateful than they are when forecast.
"""

from dataclasses import replace

import numpy as np

from decursus.cohort import Cohort
from decursus.cohort.followup import at_landmark
from decursus.course.core.fitted import Fitted
from decursus.course.predict import risks

WINDOWS, MOST_SUBJECTS = 4, 1000
INERTIA = 5  # events, which hold the factor of a rare cause near 1


def recalibrated(fitted: Fitted, cohort: Cohort) -> Fitted:
    """Observed over expected events, in successive windows of the usual time to an event."""
    causes, seed = fitted.frame.causes, fitted.options.seed
    chosen = np.random.default_rng([seed, 9]).permutation(len(cohort.ids)) < MOST_SUBJECTS
    cohort, window = cohort.take(chosen[cohort.subject]), causes.usual * fitted.frame.design.time_sd
    plain = replace(fitted, root=fitted.root[:, :0])
    observed, expected = np.full((2, len(causes.labels)), float(INERTIA))
    for landmark in window * np.arange(WINDOWS):
        history, (time, events) = at_landmark(cohort, landmark, causes.labels)
        if not len(time):
            continue
        start = history.events.entry.to_numpy() + landmark
        at = np.arange(len(time)), start + np.minimum(time, window)
        risk = risks.incidence(plain, history, start, *at, seed=seed)[0]
        overall = risk.sum(axis=0).clip(1e-12, 1 - 1e-6)
        observed += np.sum(events & (time <= window), axis=1)
        expected += risk @ (-np.log1p(-overall) / overall)
    causes = causes.model_copy(update={"factors": tuple(np.round(observed / expected, 3).tolist())})
    return replace(fitted, frame=fitted.frame.model_copy(update={"events": causes}))
