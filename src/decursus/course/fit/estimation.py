"""The stages of a fit: choose the sources, choose joint layers, take in everyone, and bend.

A choice never draws on the fit's own random numbers, so the resolved options repeat the fit.
"""

from typing import NamedTuple

import numpy as np

from decursus.course.file import check_parameters
from decursus.course.fit import bending, selection
from decursus.course.fit.priors import pose
from decursus.course.fit.start import assemble, data_span, first_guess, likely_sources
from decursus.course.setting.frame import Frame, with_blur
from decursus.course.setting.options import Options
from decursus.inference.density import Parameters, Subjects, flatten
from decursus.inference.pilot import pilot_sample, with_everyone
from decursus.inference.saem import Ascent, maximise

# More sources than a few are often spare, and then settle slowly, so a short run judges them.
FEW_SOURCES, SCOUTING = 3, 40


class Training(NamedTuple):
    """The cohort in the model's units, and whether any of its entries is censored."""

    frame: Frame
    subjects: Subjects
    censored: bool


class _Pilot(NamedTuple):
    """A fit without layers, to a sample of a large cohort or to all of a small one."""

    options: Options
    start: Parameters
    ascent: Ascent
    rng: np.random.Generator


def estimate(options: Options, training: Training) -> tuple[Options, Ascent, float]:
    """The resolved options, the fit, and the number of parameters in kernel layers."""
    begin = _choose_sources if options.sources is None else _pilot
    options, start, ascent, rng = begin(options, training)
    most = options.iterations
    if options.joint is not False:
        problem, theta = selection.with_joint_layers(ascent, start)
        joint = options.joint or selection.joint_layers_earn_their_place(ascent, problem, theta)
        options = options.model_copy(update={"joint": joint})
        if joint:
            ascent = maximise(problem, theta, rng, iterations=most, after=ascent.walks)
    ascent = with_everyone(ascent, with_blur(training.subjects, start), rng, iterations=most)
    return options, *(bending.bend(ascent, options, rng) if options.layers else (ascent, 0.0))


def _choose_sources(options: Options, training: Training) -> _Pilot:
    likely = likely_sources(training.subjects, options.curve)
    brief = {"iterations": min(SCOUTING, options.iterations)} if likely > FEW_SOURCES else {}
    pilot = _pilot(options.model_copy(update={"sources": likely} | brief), training)
    needed = selection.needed_sources(pilot.ascent)
    if needed == likely and not brief:
        return pilot
    return _pilot(options.model_copy(update={"sources": needed}), training)


def _pilot(options: Options, training: Training) -> _Pilot:
    frame, subjects, censored = training
    span = data_span(subjects, options.curve)
    course = assemble(options.model_copy(update={"joint": False}), frame, span).censored(censored)
    start, rng = first_guess(course, subjects, frame), np.random.default_rng(options.seed)
    check_parameters(len(flatten(start)))
    subjects = with_blur(subjects, start)
    if options.layers:  # refuse too fine a grid before the long work
        guess = bending.points_at(course, start, subjects, course.guess(start, subjects.traits)[0])
        bending.control_points(options, subjects, guess)
    problem = pose(course, pilot_sample(subjects, rng), start)
    return _Pilot(options, start, maximise(problem, start, rng, iterations=options.iterations), rng)
