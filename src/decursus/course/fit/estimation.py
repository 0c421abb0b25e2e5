"""The stages of a fit: choose subtypes and sources, try further parts, take in all, unblind, bend.

A choice never draws on the fit's own random numbers, so the resolved options repeat the fit.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from decursus.base.arrays import Arrays
from decursus.cohort import Layout
from decursus.course.core.assembly import assemble
from decursus.course.core.density import Course
from decursus.course.fit import bending, blinding, selection, subtyping
from decursus.course.fit.precision import imprecise
from decursus.course.fit.priors import first_guess, pose
from decursus.course.fit.start import likely_sources, table_moments
from decursus.course.parts import SWITCHED
from decursus.course.parts.kinds import Lasting, of_kind
from decursus.course.parts.records import Moments
from decursus.course.setting.frame import Setting
from decursus.inference.density import Subjects
from decursus.inference.pilot import pilot_sample, with_everyone
from decursus.inference.saem import Solution, maximise


class _Pilot(NamedTuple):
    """A fit without layers, to a sample of a large cohort's `subjects` or to all of a small one."""

    setting: Setting
    layout: Layout
    subjects: Subjects
    moments: Moments
    solution: Solution
    rng: np.random.Generator


class Estimate(NamedTuple):
    """The setting as resolved, the fit, the parameters in kernel layers, and each arm's score."""

    setting: Setting
    solution: Solution
    in_layers: float
    arm_scores: np.ndarray
    search: subtyping.Search | None


def estimate(asked: Setting, layout: Layout, subjects: Subjects) -> Estimate:
    """All the stages."""
    options, scores, in_layers = asked.options, np.zeros(0), 0.0
    blind = blinding.blinded(subjects)
    search = subtyping.search(asked, blind) if options.subtypes != 1 else None
    setting, solution, rng = blind_fit(
        search.setting if search else asked, layout, blind, search.start if search else None
    )
    if asked.frame.treatment:
        subjects = solution.problem.subjects.having(**subjects.traits)
        scores = blinding.score_test(asked.frame, solution, subjects)
        solution = maximise(
            solution.problem._replace(subjects=subjects, tuned=True),
            solution.theta,
            rng,
            iterations=options.iterations,
            after=solution.samplers,
            precise=_precise(setting, layout),
        )
    if options.layers:
        setting, solution, in_layers = bending.bend(
            setting.but(layers=options.layers), solution, rng
        )
    return Estimate(setting, solution, in_layers, scores, search)


def blind_fit(
    asked: Setting, layout: Layout, subjects: Subjects, start: Arrays | None = None
) -> tuple[Setting, Solution, np.random.Generator]:
    """The stages that make choices, of all the subjects."""
    options = asked.options
    if options.sources is None:
        pilot = _choose_sources(asked, layout, subjects)
    else:
        pilot = _pilot(asked, layout, subjects, known=start)
    for switch, part in SWITCHED.items():
        if part.on_trial and options.switches[switch] is not False:
            pilot = _try(switch, pilot, asked=options.wants(switch))
    setting, _, subjects, _, solution, rng = pilot
    precise = _precise(setting, layout)
    solution = with_everyone(
        solution, subjects, rng, iterations=options.iterations, precise=precise
    )
    return setting, solution, rng


def _precise(setting: Setting, layout: Layout) -> Callable[[Solution], bool]:
    return lambda solution: not imprecise(setting, layout, solution)


def _choose_sources(asked: Setting, layout: Layout, subjects: Subjects) -> _Pilot:
    """A spare source settles slowly, so the fit is judged on its way as well as at its end."""
    likely = likely_sources(subjects, asked.options.curve)
    if of_kind(assemble(asked).parts, Lasting):
        # More would only trade places with the markers' own levels, along a flat valley.
        likely = min(likely, len(asked.frame.markers) // 2)

    count = likely

    def spare(solution: Solution) -> bool:
        nonlocal count
        count = selection.needed_sources(cast(Course, solution.problem.model), solution)
        return count < likely

    pilot = _pilot(asked.but(sources=likely), layout, subjects, spare)
    if count < likely or spare(pilot.solution):
        return _pilot(asked.but(sources=count), layout, subjects)
    return pilot


def _pilot(
    asked: Setting,
    layout: Layout,
    subjects: Subjects,
    futile: Callable[[Solution], bool] | None = None,
    known: Arrays | None = None,
) -> _Pilot:
    later = {switch: False for switch, part in SWITCHED.items() if part.on_trial}
    setting, options = asked.but(layers=0, **later), asked.options
    course, moments = assemble(setting), table_moments(setting, subjects)
    start, rng = first_guess(course, moments), np.random.default_rng(options.seed)
    subjects = course.with_stage_error(subjects, start)
    if options.layers:  # refuse too fine a grid before the long work
        z, _ = course.guess(start, subjects.traits)
        bending.control_points(options, subjects, bending.points(course.given(start), subjects, z))
    problem = pose(course, pilot_sample(subjects, rng), moments)
    most, precise = options.iterations, _precise(setting, layout)
    start |= known or {}
    solution = maximise(problem, start, rng, iterations=most, futile=futile, precise=precise)
    return _Pilot(setting, layout, subjects, moments, solution, rng)


def _try(switch: str, pilot: _Pilot, *, asked: bool) -> _Pilot:
    """Go on with one more part, if it was asked for or earns its place."""
    setting, before = pilot.setting.but(**{switch: True}), pilot.solution
    course = assemble(setting)
    problem = pose(course, before.problem.subjects, pilot.moments)
    theta = first_guess(course, pilot.moments) | before.theta
    if not (asked or selection.earns_its_place(before, problem, theta)):
        return pilot
    most, precise = setting.options.iterations, _precise(setting, pilot.layout)
    solution = maximise(
        problem, theta, pilot.rng, iterations=most, after=before.samplers, precise=precise
    )
    return pilot._replace(setting=setting, solution=solution)
