"""Histories as they would be without treatment or varying covariates, for the second stage.

Its learner knows of neither, and would pull every forecast towards the same one.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from decursus.cohort import Cohort
from decursus.course.core.assembly import occasions, traits_of
from decursus.course.core.density import Course
from decursus.course.core.fitted import Fitted
from decursus.course.parts.kinds import Intervention, Offset, of_kind
from decursus.course.parts.records import TYPICAL

SLOWEST = 0.05  # of a clock that has stopped or turned back, so that visits keep their order


class Exposure(NamedTuple):
    """The table's time on subjects' own clocks, and what is added to (markers, rows) then."""

    time: np.ndarray
    added: np.ndarray


def exposure_at(fitted: Fitted, cohort: Cohort, who: np.ndarray, time: np.ndarray) -> Exposure:
    """Of each `who` at a table's time. What is added is in the model's units."""
    added, parts = np.zeros((len(fitted.markers), len(who), 1)), _exposing(fitted.course)
    if not parts:
        return Exposure(time, added[..., 0])
    traits = {name: x[..., who, None] for name, x in traits_of(fitted.frame, cohort).items()}
    visit = {name: x[:, None] for name, x in occasions(fitted.frame, cohort, who, time).items()}
    theta = fitted.theta | {"slowing": np.minimum(fitted.theta.get("slowing", 0), 1 - SLOWEST)}
    process, when = fitted.course.given(theta), visit["time"]
    trajectory = process.trajectory(TYPICAL._replace(traits=traits))
    for each in of_kind(parts, Offset):
        added = added + each.offset(process.weights, when - traits["entry"], visit)
    lost = when - trajectory.lived(when)
    return Exposure(time - fitted.clock.unit * lost[:, 0], trajectory.added(when, added)[..., 0])


def unexposed(fitted: Fitted, cohort: Cohort) -> Cohort:
    """The same rows, with other times and values."""
    if not _exposing(fitted.course):
        return cohort
    time, added = exposure_at(fitted, cohort, cohort.subject, cohort.time)
    values = [
        fitted.scales[name].inverse(fitted.scales[name].forward(y) - added[fitted.axis(name)])
        for name, y in zip(cohort.markers, cohort.values.T, strict=True)
    ]
    entry = exposure_at(fitted, cohort, np.arange(len(cohort.ids)), cohort.entry).time
    return replace(cohort, time=time, values=np.transpose(values), first_visits=entry)


def _exposing(course: Course) -> list:
    """Offsets that are no effects, such as practice, are alike for everyone."""
    offsets = [each for each in of_kind(course.parts, Offset) if each.tested]
    return [*of_kind(course.parts, Intervention), *offsets]
