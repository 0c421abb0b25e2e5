"""What training fixes before the fit: scales, supports, the coding of covariates, and time."""

import numpy as np

from decursus.base.errors import InputError
from decursus.cohort import Cohort
from decursus.cohort.formulas import Covariates, additive, learn_covariates
from decursus.cohort.markers.trends import find_rising
from decursus.course.core.assembly import encode, law_of
from decursus.course.fit.start import typical_speed
from decursus.course.setting.arms import learn_arms
from decursus.course.setting.causes import learn_causes
from decursus.course.setting.frame import Design, Frame, TimeScale
from decursus.course.setting.options import Options
from decursus.course.setting.ranges import learn_ranges

# The share of the variance of entry that covariates leave. Under the first, the usual limit for
# collinearity, an effect is mostly what rounding left of it. Under the second it is nothing else.
DISTINCT, INDISTINCT = 0.1, 0.01


def learn_frame(cohort: Cohort, options: Options) -> Frame:
    """Time is counted in units over which markers move by one logit."""
    found = find_rising(cohort.subject, cohort.time, cohort.values) | (not options.rescale)
    scales, supports, layout = {}, {}, cohort.layout
    for k, name in enumerate(cohort.markers):
        law, censored = law_of(options, name), cohort.censored[:, k]
        values = law.admit(name, cohort.values[:, k], censored)
        rising = layout.directions.get(name, "rising" if found[k] else "falling") == "rising"
        bounds = layout.bounds.get(name, (None, None))
        scales[name], supports[name] = law.learn(
            values, values[censored == 0], bounds, rising, options
        )
    design = Design(
        entry_mean=np.nanmean(cohort.entry),
        entry_sd=np.nanstd(cohort.entry),
        time_sd=cohort.time.std(),
        spacing=np.median(cohort.gaps[0]),
        follow_up=np.sqrt(np.mean((cohort.time - cohort.entry[cohort.subject]) ** 2)),
    )
    covariates = learn_covariates(options.formula, cohort.covariates)
    frame = Frame(
        clock=TimeScale(centre=cohort.time.mean(), unit=design.time_sd),
        design=design,
        scales=scales,
        supports=supports,
        covariates=covariates,
        varying=learn_covariates(
            additive(layout.varying), cohort.varying_at(cohort.subject, cohort.time)
        ),
        treatment=learn_arms(cohort),
        events=learn_causes(cohort),
        recruitment=design.staggered
        and _regresses_on_entry(cohort, covariates, options.recruitment),
        ranges=learn_ranges(cohort),
    )
    unit = float(f"{1 / typical_speed(encode(options, frame, cohort), options.curve):.3g}")
    clock = TimeScale(centre=frame.clock.centre, unit=frame.clock.unit * unit)
    return frame.model_copy(update={"clock": clock})


def _regresses_on_entry(cohort: Cohort, covariates: Covariates, asked: bool | None) -> bool:
    """A covariate such as age at baseline stands for the time of entry, and takes its effect."""
    if asked is False:
        return False
    known = ~np.isnan(cohort.entry)
    columns = covariates.design(cohort.covariates, len(cohort.ids)).T[known]
    entry = cohort.entry[known] - cohort.entry[known].mean()
    weights = np.linalg.lstsq(columns, entry)[0]
    left = np.var(entry - columns @ weights) / np.var(entry)
    if asked and left < INDISTINCT:
        name = list(covariates.columns)[np.abs(weights).argmax()]
        raise InputError(
            f"Covariate {name!r} is collinear with the time of the first visit, so their effects "
            "cannot be told apart. Leave out the covariate, or recruitment=True (--with)."
        )
    return bool(asked or left > DISTINCT)
