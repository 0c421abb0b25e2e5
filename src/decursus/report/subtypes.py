"""The course of each subtype."""

import numpy as np
from matplotlib.figure import Figure

from decursus.base.errors import InputError
from decursus.course.model import Model
from decursus.report.canvas import Markers
from decursus.report.groups import TIMES, draw_cases


def plot_subtypes(model: Model, *, markers: Markers = None) -> Figure:
    """The typical course of each subtype and of any stable class, with 95% bands."""
    if not model.fitted.options.mixed:
        raise InputError("This model has one population. Fit it with subtypes= or stable=True.")
    shares, named = model.parameters.estimate, model.fitted.classes.items()
    cases = {f"{name} ({shares[f'share[{name}]']:.0%})": {"subtype": k} for k, name in named}
    return draw_cases(
        model, np.linspace(*model.fitted.ranges.time.usual, TIMES).tolist(), cases, markers
    )
