"""Likelihood-ratio tests and AIC, for models that differ in their effects."""

import textwrap
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from decursus.base.errors import InputError, listed
from decursus.cohort import Cohort, read_history
from decursus.course.core.fitted import Fitted
from decursus.course.fit.nesting import gain_of
from decursus.course.model import History, Model
from decursus.course.parts import SWITCHED
from decursus.course.parts.factors import RiskFactors
from decursus.course.parts.kinds import of_kind
from decursus.course.parts.regression import Regression
from decursus.course.setting.options import FORMULAS
from decursus.inference.blocks import one_blas_thread
from decursus.inference.density import flatten

# Options that make the effects, that are held equal, or that leave the likelihood alone.
MAY_DIFFER = {"formula", *FORMULAS, "recruitment", "sources", "preset", "onset_at", "iterations"}
MAY_DIFFER |= {"seed", "ensemble", "uncertainty"}
ON_TRIAL = [switch for switch, part in SWITCHED.items() if part.on_trial]
MAY_DIFFER |= set(ON_TRIAL)


@dataclass(frozen=True, repr=False)
class Comparison:
    """The second model less the first: in `log_likelihood`, in parameters (`df`) and in `aic`.

    `mc_error` is that of the first of these. `p` is NaN unless one model contains the other.
    """

    log_likelihood: float
    mc_error: float
    df: int
    p: float
    converged: bool

    @property
    def aic(self) -> float:
        """Below zero, it favours the second model."""
        return 2 * (self.df - self.log_likelihood)

    def __repr__(self) -> str:
        test = (
            f"Likelihood-ratio test: χ² = {self.chi2:.1f} on {abs(self.df)} df, p = {self.p:.2g}."
        )
        return textwrap.fill(
            f"The second model less the first: log-likelihood {self.log_likelihood:+.1f} "
            f"(± {self.mc_error:.1f}), parameters {self.df:+}, AIC {self.aic:+.1f} "
            f"(± {2 * self.mc_error:.1f}). "
            + (test if np.isfinite(self.p) else "Neither contains the other, so there is no test.")
            + ("" if self.converged else " NOT CONVERGED: raise iterations."),
            96,
        )

    @property
    def chi2(self) -> float:
        """Twice the gain of the model with more parameters."""
        return max(0.0, 2 * np.sign(self.df).item() * self.log_likelihood)


def compare(a: Model, b: Model, table: History | list[Cohort], *, seed: int = 0) -> Comparison:
    """Compare two models that were fitted to this table, and differ in their covariates.

    Both are fitted again, with the sources and the shrinkage of the one that has more effects.
    In place of the table, a list may give the cohort of each.
    """
    _check_alike(a, b)
    df = _effects(b.fitted) - _effects(a.fitted)
    tables = table if isinstance(table, list) else [table, table]
    cohorts = list(map(_training_cohort, (a, b), tables, strict=True))
    larger, smaller, cohorts = (b, a, cohorts[::-1]) if df >= 0 else (a, b, cohorts)
    censored = bool(cohorts[0].censored.any())
    held = {name: larger.options[name] for name in ("sources", *ON_TRIAL)}
    both = [replace(each.fitted.but(**held), censored=censored) for each in (larger, smaller)]
    nested = _contains(both[0], both[1], *cohorts)
    if nested and not df:
        raise InputError("These models have the same effects, so there is nothing to compare.")
    with one_blas_thread():
        gain, error, settled = gain_of(both[0], both[1], cohorts, seed)
    p = chdtrc(abs(df), max(0, 2 * gain)) if nested else np.nan
    return Comparison(float(gain if df >= 0 else -gain), float(error), df, float(p), settled)


def _check_alike(a: Model, b: Model) -> None:
    if not all(isinstance(each, Model) and each.record for each in (a, b)):
        raise InputError("compare takes two models from fit, and then their table.")
    one, other = a.fitted, b.fitted
    if any(x.layout.cluster or x.options.mixed for x in (one, other)):
        raise InputError(
            "With clusters or subtypes, a ratio of likelihoods is no χ². Test covariates with the "
            "model's joint_tests, and compare forecasts with evaluate."
        )
    treatments = [(x.frame.treatment, x.options.wants("symptomatic")) for x in (one, other)]
    if treatments[0] != treatments[1]:
        raise InputError(
            "These models differ in their treatment, which also changes what the controls may do. "
            "Its tests are in the model's effects and joint_tests."
        )
    if differing := [
        k for k, x in a.options.items() if k not in MAY_DIFFER and x != b.options.get(k)
    ]:
        raise InputError(
            f"These models differ in {listed(differing)}, and their likelihoods cannot settle "
            "that. Compare their forecasts with evaluate."
        )
    if one.options.layers:
        raise InputError("Kernel layers maximise no likelihood. Compare models without them.")
    if (one.clock, one.scales, one.frame.supports) != (
        other.clock,
        other.scales,
        other.frame.supports,
    ):
        raise InputError(
            "These models were fitted to different visits, markers or bounds, so their "
            "likelihoods cannot be compared. Fit both to the same rows, read in the same way."
        )


def _training_cohort(model: Model, table: History) -> Cohort:
    cohort, record = model.read(read_history(table, model.fitted.layout, events=True)), model.record
    cohort = cohort.take(np.ones(len(cohort.time), bool))
    assert record
    if model.fitted.frame.events and cohort.events.empty:
        raise InputError("These models have events. Give the cohort from read_cohort, with them.")
    same = (len(cohort.ids), np.isfinite(cohort.values).sum()) == (record.subjects, record.values)
    if not (same and np.isclose(cohort.time.mean(), model.fitted.clock.centre)):
        raise InputError("This is not the table that the models were fitted to. Give that one.")
    return cohort


def _effects(fitted: Fitted) -> int:
    """How many free parameters are effects."""
    parts, velocity = [x for x in fitted.course.parts if x.tested], fitted.process.velocity.ravel()
    count = len(flatten({name: fitted.theta[name] for name in fitted.effects}))
    return count - sum(len(each.invariances(fitted.theta, velocity)) for each in parts)


def _contains(larger: Fitted, smaller: Fitted, *cohorts: Cohort) -> bool:
    """Whether each of the smaller model's designs lies in the span of the larger one's."""
    wide, narrow = map(_designs, (larger, smaller), cohorts, strict=True)
    for name, x in narrow.items():
        basis = np.vstack([np.ones(x.shape[1]), wide[name]]).T
        if np.abs(x.T - basis @ np.linalg.lstsq(basis, x.T)[0]).max(initial=0) > 1e-4:
            return False
    return True


def _designs(fitted: Fitted, cohort: Cohort) -> dict[str, np.ndarray]:
    """For each kind of effect, what it is proportional to: (columns, subjects or visits)."""
    subjects, (regression,) = fitted.encode(cohort), of_kind(fitted.course.parts, Regression)
    traits, who = subjects.traits, subjects.owner
    found = {name: traits["regressors"][list(x)] for name, x in vars(regression).items()}
    found["varying"] = fitted.frame.varying.design(cohort.varying_at(who, cohort.time), len(who))
    for factors in of_kind(fitted.course.parts, RiskFactors):
        found["hazard"] = traits["regressors"][list(factors.columns)]
    return {"hazard": traits["regressors"][:0]} | found
