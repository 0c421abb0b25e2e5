"""A model where its fit would start."""

from operator import sub
from types import SimpleNamespace

import numpy as np

from decursus.course.core.assembly import assemble, encode
from decursus.course.fit.framing import learn_frame
from decursus.course.fit.presets import resolve
from decursus.course.fit.priors import first_guess
from decursus.course.fit.start import data_span, table_moments
from decursus.course.setting.frame import Setting

# A trajectory that stays at zero, on the calendar's clock.
FLAT = SimpleNamespace(at=lambda _: np.zeros((1, 1, 1), np.float32), elapsed=sub)


def unfitted(cohort, preset, entries=None, **given):
    """The course, its first parameters, and the subjects."""
    options = resolve(preset, given, cohort)
    frame = learn_frame(cohort, options)
    subjects = encode(options, frame, cohort)
    span = data_span(subjects, options.curve)
    setting = Setting(options=options, frame=frame, span=span, entries=entries or {})
    course = assemble(setting)
    theta = first_guess(course, table_moments(setting, subjects))
    return course, theta, course.with_stage_error(subjects, theta)
