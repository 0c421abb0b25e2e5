"""The power of a trial that is analysed with the course model itself."""

from dataclasses import replace

import numpy as np
import pandas as pd

from decursus.cohort import Cohort, Layout
from decursus.course.core.fitted import Fitted
from decursus.course.fitting import fit
from decursus.course.predict.outcomes import further_visits
from decursus.course.setting.arms import Arms

PER_ARM = 500  # in the one trial that is simulated. Its standard error is good to about a tenth


def effect_size(
    fitted: Fitted, history: Cohort, start: np.ndarray, times: np.ndarray, slowing: float, seed: int
) -> float:
    """That of a t-test with the same power, from a large trial among these candidates.

    It sees them at `times` after their `start`, and at no earlier visit.
    """
    layout = Layout(subject=("ID",), time="TIME", markers=fitted.markers, treatment="START")
    layout = layout.model_copy(update={"bounds": fitted.layout.bounds})
    chosen = np.random.default_rng([seed, 8]).permutation(2 * PER_ARM) * len(start) // (2 * PER_ARM)
    last = np.searchsorted(history.subject, chosen, side="right") - 1
    begun = np.where(np.arange(len(chosen)) < PER_ARM, start[chosen], np.nan)
    treatment = pd.DataFrame({"start": begun, "arm": ""})
    enrolled = replace(history.cut_short(last), treatment=treatment)
    who, time = (
        np.arange(len(chosen)).repeat(len(times)),
        np.add.outer(start[chosen], times).ravel(),
    )
    values = further_visits(_slowed(fitted, slowing, times[-1]), enrolled, who, time, 1, seed)[
        :, 0
    ].T
    trial = Cohort(layout, enrolled.ids, who, time, values, np.zeros(values.shape, np.int8))
    options = fitted.options.model_dump(
        exclude={"formula", "recruitment", "baseline", *fitted.options.formulas}
    )
    options |= {"onset_at": None, "ensemble": False, "seed": seed}
    found = fit(replace(trial, treatment=treatment), **options).effects.loc["treatment"]
    return slowing / found.se / np.sqrt(PER_ARM / 2)


def _slowed(fitted: Fitted, slowing: float, length: float) -> Fitted:
    """The model with this treatment, in place of any that it has."""
    arms = Arms(labels=("",), wait=0, length=length)
    frame = fitted.frame.model_copy(update={"treatment": arms, "events": None})
    theta = fitted.theta | {"slowing": np.array([slowing])}
    return replace(fitted.but(symptomatic=False), frame=frame, theta=theta)
